"""The configurations that have been seen."""

from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.cli.render import more, table
from superwitness.configurations.catalogue import configuration_texts, configurations
from superwitness.configurations.population import Population
from superwitness.configurations.selectors import Selector, format_selector
from superwitness.errors import Refusal
from superwitness.operations import Arguments, Context, operation
from superwitness.paging import Cursor, Limit, paged
from superwitness.runs.tables import runs
from superwitness.times import format_time

MAX_CONFIGURATIONS = 500
TEXT_FACETS = "prompt", "tools"


class Configuration(Struct):
    id: str
    selector: str
    """It also matches configurations that have more facets; `id=…` matches this one alone."""
    facets: dict[str, str]
    runs: int
    first_at: str
    last_at: str


class ConfigurationList(Struct):
    configurations: list[Configuration]
    next_cursor: str | None


class WholeConfiguration(Configuration):
    prompt: str | None
    tools: str | None


def seen(*conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    """The configurations of these runs, the last used first."""
    first, last = sa.func.min(runs.c.sort_at).label("first_at"), sa.func.max(runs.c.sort_at).label("last_at")
    counted = sa.select(runs.c.config_id, sa.func.count().label("runs"), first, last)
    use = counted.where(*conditions).group_by(runs.c.config_id).subquery()
    query = sa.select(configurations, use.c.runs, use.c.first_at, use.c.last_at)
    return query.join(use, use.c.config_id == configurations.c.id).order_by(
        use.c.last_at.desc(), configurations.c.id
    )


def text_of(connection: sa.Connection, hash: str | None) -> str | None:
    query = sa.select(configuration_texts.c.text).where(configuration_texts.c.hash == hash)
    text: str | None = connection.scalar(query)
    return text


def _fields(row: sa.Row[Any]) -> dict[str, Any]:
    facets = dict(sorted(row.facets.items()))
    times = {"first_at": format_time(row.first_at), "last_at": format_time(row.last_at)}
    return {"id": row.id, "selector": format_selector(facets), "facets": facets, "runs": row.runs, **times}


def _show(answer: dict[str, Any]) -> Any:
    from rich.console import Group

    headers = "Id", "Runs", "First", "Last", "Facets"
    rows = [
        (each["id"], each["runs"], each["first_at"][:10], each["last_at"][:10], each["selector"])
        for each in answer["configurations"]
    ]
    return (
        Group(table(headers, rows, whole=headers[:4]), *more(answer)) if rows else "No configurations match."
    )


class ListConfigurations(Population):
    config: Selector | None = Field(None, description="Only those with these facets: `agent=support`.")
    cursor: Cursor = None
    limit: Limit = 100


@operation("GET /v1/configurations", grant="read", command="config list", show=_show)
def list_configurations(context: Context, args: ListConfigurations) -> ConfigurationList:
    """List the configurations that runs have used, the last used first, with their facets and run counts."""
    query = seen(*args.runs_of(args.config).conditions(context.host))
    with context.host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit, MAX_CONFIGURATIONS)
    return ConfigurationList([Configuration(**_fields(row)) for row in rows], cursor)


class GetConfiguration(Arguments):
    id: str = Field(description="A configuration's id, as the list gives it.")


@operation("GET /v1/configurations/{id}", grant="read", command="config show ID")
def get_configuration(context: Context, args: GetConfiguration) -> WholeConfiguration:
    """Read one configuration, with its system prompt and tool definitions. They outlive telemetry."""
    with context.host.db.read() as connection:
        row = connection.execute(seen(runs.c.config_id == args.id, runs.c.merged_into.is_(None))).first()
        if row is None:
            raise Refusal(404, "configuration_not_found", f"no run has the configuration {args.id}")
        prompt, tools = (text_of(connection, row.facets.get(name)) for name in TEXT_FACETS)
    return WholeConfiguration(**_fields(row), prompt=prompt, tools=tools)
