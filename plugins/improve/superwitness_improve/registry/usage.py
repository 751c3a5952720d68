"""Which runs used which version. It is read from facets, so it costs ingest nothing and reaches back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.configurations import configuration_facets, configuration_texts, format_selector
from superwitness.plugin.operations import RUN_PATH, RunArguments
from superwitness.plugin.reading import find_run, runs
from superwitness.plugin.text import as_text, short_hash
from superwitness_evals.public import read_tools
from superwitness_improve.registry.versions import Row, hash_of, tool_text
from superwitness_improve.tables import versions

NAMED = "prompt_version"
"""The facet that the attribute `superwitness.prompt` sets."""
MAX_TOOL_SETS = 500
IS_LIVE = sa.and_(runs.c.merged_into.is_(None), runs.c.origin.in_(["production", "import"]))
_facet, _text = configuration_facets.c, configuration_texts.c


def has_facet(name: str, values: Iterable[str] | None = None) -> sa.ColumnElement[bool]:
    configs = sa.select(_facet.config_id).where(_facet.name == name)
    return runs.c.config_id.in_(configs if values is None else configs.where(_facet.value.in_(list(values))))


def _hash_of_tool(tool: Mapping[str, Any]) -> str:
    return hash_of("tool", tool_text(as_text(tool["description"]), tool["parameters"]))


def offers_of(connection: sa.Connection, tool: str) -> dict[str, dict[str, Any]]:
    """How this tool was defined in each set of tools that runs were offered, by their `tools` facet."""
    sets = sa.select(_facet.value).where(_facet.name == "tools")
    query = sa.select(_text.hash, _text.text).where(_text.hash.in_(sets))
    query = query.where(_text.text.contains(tool, autoescape=True)).order_by(_text.hash).limit(MAX_TOOL_SETS)
    return {
        hash: offered
        for hash, text in connection.execute(query)
        for offered in read_tools(text)
        if offered["name"] == tool
    }


def sets_by_hash(connection: sa.Connection, tool: str) -> defaultdict[str, list[str]]:
    """The `tools` facets that hold each definition of the tool, by the hash that its version would have."""
    found = defaultdict(list)
    for facet, offered in offers_of(connection, tool).items():
        found[_hash_of_tool(offered)].append(facet)
    return found


def hashes_of_prompt(text: str) -> list[str]:
    """A file ends in a newline that agents often strip."""
    return list(dict.fromkeys([short_hash(text), short_hash(text.strip())]))


def runs_by_facet(connection: sa.Connection, name: str, values: Iterable[str]) -> dict[str, int]:
    query = sa.select(_facet.value, sa.func.count()).join(runs, runs.c.config_id == _facet.config_id)
    query = query.where(_facet.name == name, _facet.value.in_(list(values)), IS_LIVE).group_by(_facet.value)
    return dict(connection.execute(query).all())


class Usage(NamedTuple):
    selector: str | None
    runs: int


def usage_of(connection: sa.Connection, rows: Sequence[Row]) -> list[Usage]:
    """For versions of one prompt or tool. A selector cannot say "or", so each gets its busiest."""
    if rows and rows[0].kind == "tool":
        sets = sets_by_hash(connection, rows[0].name)
        terms = [[("tools", facet) for facet in sets[row.hash]] for row in rows]
    else:
        terms = [
            [(NAMED, f"{row.name}@{row.version}"), *(("prompt", hash) for hash in hashes_of_prompt(row.text))]
            for row in rows
        ]
    every = [term for some in terms for term in some]
    counts = {
        (name, value): count
        for name in {name for name, _ in every}
        for value, count in runs_by_facet(connection, name, {v for n, v in every if n == name}).items()
    }
    best = [max((t for t in some if t in counts), key=counts.__getitem__, default=None) for some in terms]
    return [Usage(format_selector(dict([term])), counts[term]) if term else Usage(None, 0) for term in best]


class Used(Struct):
    kind: str
    name: str
    version: int
    page: str


def versions_in(connection: sa.Connection, facets: Mapping[str, str]) -> list[Used]:
    """Where several versions say the same, a run that names none is given the latest."""
    name, _, number = facets.get(NAMED, "").partition("@")
    texts = dict(
        connection.execute(
            sa.select(_text.hash, _text.text).where(
                _text.hash.in_([facets.get("prompt"), facets.get("tools")])
            )
        ).all()
    )
    if number.isdecimal() and len(number) < 10:
        prompt = sa.and_(versions.c.name == name, versions.c.version == int(number))
    else:
        sent = texts.get(facets.get("prompt"))
        prompt = versions.c.hash.in_([facets.get("prompt"), sent and short_hash(sent + "\n")])
    tools = [(as_text(t["name"]), _hash_of_tool(t)) for t in read_tools(texts.get(facets.get("tools"), ""))]
    query = sa.select(versions.c.kind, versions.c.name, sa.func.max(versions.c.version)).where(
        sa.or_(
            sa.and_(versions.c.kind == "prompt", prompt),
            sa.and_(versions.c.kind == "tool", sa.tuple_(versions.c.name, versions.c.hash).in_(tools)),
        )
    )
    key = versions.c.kind, versions.c.name
    return [
        Used(kind, name, version, f"/{kind}s/{name}?version={version}")
        for kind, name, version in connection.execute(query.group_by(*key).order_by(*key))
    ]


class UsedVersions(Struct):
    versions: list[Used]


@operation(f"GET {RUN_PATH}/versions", grant="read", command="registry used REF")
def get_run_versions(context: Context, args: RunArguments) -> UsedVersions:
    """List the versions of registered prompts and tools that a run used."""
    if not (row := find_run(context.host, args.ref)):
        raise Refusal(404, "run_not_found", f"there is no run {args.ref}")
    with context.host.db.read() as connection:
        return UsedVersions(versions_in(connection, row.config or {}))
