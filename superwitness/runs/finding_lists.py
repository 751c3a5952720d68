"""Findings across runs."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from msgspec import Meta, Struct, structs
from pydantic import Field

from superwitness.errors import Refusal
from superwitness.operations import Context, operation
from superwitness.paging import Cursor, Limit, read_cursor, write_cursor
from superwitness.runs.filters import RunFilter, has_finding
from superwitness.runs.findings import SEVERITIES, Finding, Severity
from superwitness.runs.refs import RunArguments, find_run, run_page
from superwitness.runs.tables import run_findings, runs
from superwitness.runs.terminal import show_findings
from superwitness.times import format_optional

MAX_LISTED = 500
_RUNS_AT_ONCE = 500


class ListedFinding(Finding, kw_only=True):
    ref: str
    title: str | None
    started_at: str | None
    page: str


class FindingList(Struct):
    findings: list[ListedFinding]
    next_cursor: str | None
    counts: dict[str, int]
    """How many runs have each kind, whatever `finding` and `severity` ask for."""


class _Position(Struct):
    """The next finding to list: its run's time and key, and its place among that run's."""

    t: Annotated[datetime, Meta(tz=True)]
    r: Annotated[int, Meta(ge=0, le=2**62)]
    n: Annotated[int, Meta(ge=0)]


class ListFindings(RunFilter):
    finding: str | None = Field(None, description="Findings of this kind.")
    ref: str | None = Field(None, description="Findings of this one run.")
    severity: Severity = Field("note", description="Findings that are at least this severe.")
    cursor: Cursor = None
    limit: Limit = 50

    def wants(self, finding: Finding) -> bool:
        severe = SEVERITIES.index(finding.severity) >= SEVERITIES.index(self.severity)
        return severe and (self.finding or "any") in ("any", finding.kind)


@operation("GET /v1/findings", grant="read", command="findings", show=show_findings)
def list_findings(context: Context, args: ListFindings) -> FindingList:
    """List what detectors found wrong, newest run first: loops, tool errors, cut-off output, waste and more.

    Each finding names its run and its steps. The kind `cause` says where a failed run first went wrong.
    """
    host, limit, chosen = context.host, min(args.limit, MAX_LISTED), _chosen_runs(context, args)
    kind = run_findings.c.kind
    counting = sa.select(kind, sa.func.count()).join(runs, runs.c.id == run_findings.c.run_id).where(*chosen)
    with host.db.read() as connection:
        counts = dict(connection.execute(counting.group_by(kind).order_by(kind)).all())
        found = list(islice(_newest_first(connection, chosen, args), limit + 1))
    listed = [
        ListedFinding(
            **structs.asdict(finding),
            ref=run.ref,
            title=run.title,
            started_at=format_optional(run.started_at),
            page=run_page(host, run.ref),
        )
        for _, run, finding in found[:limit]
    ]
    return FindingList(listed, write_cursor(found[limit][0]) if found[limit:] else None, counts)


def _newest_first(
    connection: sa.Connection, chosen: list[sa.ColumnElement[bool]], args: ListFindings
) -> Iterator[tuple[_Position, sa.Row[*tuple[Any, ...]], Finding]]:
    """The wanted findings from the cursor on, each with its position and its run."""
    columns = runs.c.id, runs.c.sort_at, runs.c.ref, runs.c.title, runs.c.started_at, runs.c.findings
    query = sa.select(*columns).where(*chosen, has_finding(args.finding or "any"))
    query = query.order_by(runs.c.sort_at.desc(), runs.c.id.desc()).limit(_RUNS_AT_ONCE)
    at = read_cursor(args.cursor, _Position) if args.cursor else None
    while True:
        rest = [runs.c.sort_at <= at.t, sa.or_(runs.c.sort_at < at.t, runs.c.id <= at.r)] if at else []
        rows = connection.execute(query.where(*rest)).all()
        for run in rows:
            for index, finding in enumerate(msgspec.convert(run.findings or [], list[Finding])):
                if args.wants(finding) and not (at and at.r == run.id and index < at.n):
                    yield _Position(run.sort_at, run.id, index), run, finding
        if len(rows) < _RUNS_AT_ONCE:
            return
        at = _Position(rows[-1].sort_at, rows[-1].id, len(rows[-1].findings or ()))


def _chosen_runs(context: Context, args: ListFindings) -> list[sa.ColumnElement[bool]]:
    if not args.ref:
        return args.model_copy(update={"finding": None}).conditions(context.host)
    ref = RunArguments.named(context.host, {"ref": args.ref})["ref"]
    if (row := find_run(context.host, ref)) is None:
        raise Refusal(404, "run_not_found", f"there is no run {ref}")
    return [runs.c.id == row.id]
