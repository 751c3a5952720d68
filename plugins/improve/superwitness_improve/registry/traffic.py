"""Tools that runs call and nobody has registered."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, Refusal, operation
from superwitness.plugin.commands import more
from superwitness.plugin.operations import Cursor, Limit, Time, paged
from superwitness.plugin.reading import run_usage, runs
from superwitness.plugin.text import as_text, format_time
from superwitness_evals.public import load_subject, suppress_refusal
from superwitness_improve.access import may_draft
from superwitness_improve.registry.entries import Tool, check_parameters, save_tool, show_saved
from superwitness_improve.registry.usage import IS_LIVE, offers_of, runs_by_facet
from superwitness_improve.registry.versions import NAME, Name
from superwitness_improve.tables import versions

WINDOW = timedelta(days=30)
_line = run_usage.c


def called(tool: str, *, failed: bool = False) -> sa.ColumnElement[bool]:
    lines = sa.exists().where(_line.run_id == runs.c.id, _line.kind == "tool", _line.name == tool)
    return (lines.where(_line.failed_calls > 0) if failed else lines).correlate(runs)


class ListUnregistered(Arguments):
    since: Time | None = Field(None, description="Count runs from this time. By default, the last 30 days.")
    cursor: Cursor = None
    limit: Limit = 50


class SeenTool(Struct):
    name: str
    calls: int
    failed_calls: int
    runs: int
    last_at: str
    can_register: bool
    """False for a name that no model's API would take, such as one with a space."""


class SeenTools(Struct):
    tools: list[SeenTool]
    next_cursor: str | None


def _show(answer: dict[str, Any]) -> str:
    lines = ["{name}  {failed_calls:,} of {calls:,} calls failed".format(**tool) for tool in answer["tools"]]
    return "\n".join(lines + more(answer)) or "Every tool that was called is registered."


@operation("GET /v1/unregistered-tools", grant="read", command="tool unregistered", show=_show)
def list_unregistered_tools(context: Context, args: ListUnregistered) -> SeenTools:
    """List the tools that runs called and that are not registered, those with most failed calls first."""
    host = context.host
    calls, failed = sa.func.sum(_line.calls), sa.func.sum(_line.failed_calls)
    query = (
        sa.select(_line.name, calls, failed, sa.func.count(runs.c.id.distinct()), sa.func.max(runs.c.sort_at))
        .join_from(runs, run_usage, _line.run_id == runs.c.id)
        .where(IS_LIVE, runs.c.sort_at >= (args.since or host.now() - WINDOW), _line.kind == "tool")
        .where(_line.name.not_in(sa.select(versions.c.name).where(versions.c.kind == "tool")))
        .group_by(_line.name)
        .order_by(failed.desc(), calls.desc(), _line.name)
    )
    with host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
    tools = [
        SeenTool(name, int(made), int(bad), count, format_time(at), bool(re.fullmatch(NAME, name)))
        for name, made, bad, count, at in rows
    ]
    return SeenTools(tools, cursor)


class DraftTool(Arguments):
    name: Name
    max_runs: int = Field(
        5000, ge=1, le=100_000, description="Read the calls of this many runs, newest first."
    )


class ToolDraft(Struct):
    name: str
    description: str
    parameters: dict[str, Any]
    basis: str
    """A sentence that says where the schema comes from."""


def _as_offered(host: Host, name: str) -> ToolDraft | None:
    with host.db.read() as connection:
        offers = offers_of(connection, name)
        counts = runs_by_facet(connection, "tools", offers)
    for facet in sorted(counts, key=lambda facet: -counts[facet]):
        description, parameters = as_text(offers[facet]["description"]), offers[facet]["parameters"]
        with suppress(ValueError):
            if isinstance(parameters, dict) and check_parameters(parameters):
                return ToolDraft(name, description, parameters, "As it was most often offered to the model.")
    return None


def _from_calls(host: Host, name: str, max_runs: int) -> ToolDraft:
    from genson import SchemaBuilder

    query = sa.select(runs.c.ref).where(IS_LIVE, runs.c.erased.is_(None), called(name))
    with host.db.read() as connection:
        refs = connection.scalars(query.order_by(runs.c.sort_at.desc()).limit(max_runs + 1)).all()
    builders = {failed: SchemaBuilder(schema_uri=None) for failed in (False, True)}
    counts = dict.fromkeys(builders, 0)
    for ref in refs[:max_runs]:
        with suppress_refusal():
            for call in load_subject(host, "run", ref).calls:
                if call.name == name and isinstance(call.arguments, dict):
                    builders[call.failed].add_object(call.arguments)
                    counts[call.failed] += 1
    # A call may have failed because of its arguments, so those that failed count only if all did.
    failed = not counts[False]
    if not counts[failed]:
        raise Refusal(404, "no_calls", f"no call of {name} is stored with its arguments; register it by hand")
    among = f" in the newest {max_runs:,} runs that called it" if refs[max_runs:] else ""
    basis = f"From the calls that {'failed' if failed else 'succeeded'}{among}: {counts[failed]:,}."
    return ToolDraft(name, "", builders[failed].to_schema(), basis)


@operation("GET /v1/unregistered-tools/{name}", grant="read", command="tool draft NAME")
def draft_tool(context: Context, args: DraftTool) -> ToolDraft:
    """Draft a tool's schema: the definition that runs were offered, else one that fits all its good calls."""
    return _as_offered(context.host, args.name) or _from_calls(context.host, args.name, args.max_runs)


@operation(
    "POST /v1/unregistered-tools/{name}",
    grant="verdicts:write",
    authorize=may_draft,
    command="tool register NAME",
    show=show_saved,
)
def register_tool(context: Context, args: DraftTool) -> Tool:
    """Register a tool that runs have called, with the schema that draft_tool gives."""
    draft = draft_tool.function(context, args)
    given = {"description": draft.description, "parameters": draft.parameters, "note": draft.basis}
    return save_tool(context, name=args.name, base_version=0, **given)
