"""Lists of runs."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.operations import Context, operation
from superwitness.paging import Cursor, Limit, read_cursor, write_cursor
from superwitness.runs.filters import RunFilter
from superwitness.runs.findings import Finding
from superwitness.runs.recording import Notice
from superwitness.runs.refs import run_page
from superwitness.runs.rollups import add_up_runs
from superwitness.runs.tables import STATUSES, runs
from superwitness.runs.terminal import show_runs
from superwitness.search.snippets import Match, find_matches
from superwitness.steps.usage import RunUsage
from superwitness.times import format_optional
from superwitness.verdicts.history import LatestVerdict, latest_verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

MAX_RUNS = 200
NEWEST_FIRST = runs.c.sort_at.desc(), runs.c.source, runs.c.external_ref
_MANY_RUNS = 2000
_TIMES = ("started_at", "ended_at", "reported_at", "first_seen_at", "updated_at")


class Named(Struct):
    id: str | None
    name: str | None


class RunLinks(Struct):
    self: str
    spans: str
    logs: str
    steps: str
    page: str


class ListedRun(Struct, kw_only=True):
    source: str
    external_ref: str
    ref: str
    scope: Named | None
    executor: Named | None
    title: str | None
    status: str
    source_status: str
    started_at: str | None
    ended_at: str | None
    reported_at: str
    first_seen_at: str
    updated_at: str
    latest_verdict: LatestVerdict | None
    stage_key: str | None
    card_id: str | None
    origin: str
    session_id: str | None
    case_id: str | None
    user_id: str | None
    config: dict[str, str]
    config_id: str | None
    input: str | None
    """The start of the question; the run's document has all of it. The same goes for `output`."""
    output: str | None
    error: str | None
    usage: RunUsage
    findings: list[Finding]
    notices: list[Notice]
    links: RunLinks
    match: Match | None = None
    """With `q`, where the run has the words."""


class RunList(Struct):
    runs: list[ListedRun]
    next_cursor: str | None
    counts: dict[str, int]


def links_of(host: "Host", ref: str) -> RunLinks:
    page = run_page(host, ref)
    return RunLinks(f"/v1{page}", f"/v1{page}/spans", f"/v1{page}/logs", f"/v1{page}/steps", page)


def listed_run(host: "Host", row: sa.Row[Any], latest: LatestVerdict | None = None) -> ListedRun:
    run = row._asdict()
    scope, executor = (run["scope_id"], run["scope_name"]), (run["executor"], run["executor_name"])
    return msgspec.convert(
        run
        | {name: format_optional(run[name]) for name in _TIMES}
        | {
            "scope": Named(*scope) if scope[0] else None,
            "executor": Named(*executor) if any(executor) else None,
            "latest_verdict": latest,
            "config": run["config"] or {},
            "usage": run,
            "findings": run["findings"] or [],
            "notices": run["notices"] or [],
            "links": links_of(host, run["ref"]),
        },
        ListedRun,
    )


class _Position(Struct):
    t: Annotated[datetime, msgspec.Meta(tz=True)]
    s: Annotated[str, msgspec.Meta(pattern="^[^\0]*$")]
    r: Annotated[str, msgspec.Meta(pattern="^[^\0]*$")]


class ListRuns(RunFilter):
    cursor: Cursor = None
    limit: Limit = 50
    snippets: bool = Field(True, description="With `q`, whether to give each run's `match`.")


@operation("GET /v1/runs", grant="read", command="runs", show=show_runs)
def list_runs(context: Context, args: ListRuns) -> RunList:
    """List runs, newest first, with their usage, findings and latest verdict; `q` searches their text.

    `counts` ignores `status`.
    """
    counts = add_up_runs(context.host, args, (), by_status=False)
    by_status: dict[str, int] = {
        status: int(sum(n for _, its, n in counts if its == status)) for status in STATUSES
    }
    matches = sum(by_status.values())
    # Finding none can take as long as counting them did.
    page = _page_of_runs(context.host, args, matches) if matches or args.cursor else ([], None)
    return RunList(*page, by_status)


def _page_of_runs(host: "Host", args: ListRuns, matches: int) -> tuple[list[ListedRun], str | None]:
    """The runs and the next cursor, without counting again. `matches` only guides the query's plan."""
    limit = min(args.limit, MAX_RUNS)
    page = sa.select(runs).where(*args.conditions(host, many=matches > _MANY_RUNS))
    if args.cursor:
        last = read_cursor(args.cursor, _Position)
        later_name = sa.tuple_(runs.c.source, runs.c.external_ref) > (last.s, last.r)
        page = page.where(runs.c.sort_at <= last.t, sa.or_(runs.c.sort_at < last.t, later_name))
    page = page.order_by(*NEWEST_FIRST).limit(limit + 1)
    with host.db.read() as connection:
        rows = connection.execute(page).all()
        latest = latest_verdicts(connection, [row.ref for row in rows[:limit]])
    end = rows[limit - 1] if len(rows) > limit else None
    listed = [listed_run(host, row, latest.get(row.ref)) for row in rows[:limit]]
    if args.q and args.q.strip() and args.snippets:
        for run, match in zip(listed, find_matches(host, rows[:limit], args.q), strict=True):
            run.match = match
    return listed, write_cursor(_Position(end.sort_at, end.source, end.external_ref)) if end else None
