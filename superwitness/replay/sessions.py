"""Sessions: conversations of runs."""

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.errors import Refusal
from superwitness.operations import Arguments, Context, operation
from superwitness.paging import Cursor, Limit, offset_cursor, page_of, read_offset
from superwitness.replay.entries import DEFAULT_CHARS, Replay
from superwitness.replay.reading import Chars, read_run, replay_of
from superwitness.replay.terminal import show_session, show_sessions
from superwitness.runs.filters import RunFilter
from superwitness.runs.listing import MAX_RUNS, ListedRun, listed_run
from superwitness.runs.refs import RunRef
from superwitness.runs.tables import ORIGINS, runs
from superwitness.runs.totals import get_stats
from superwitness.steps.usage import Usage
from superwitness.times import format_time
from superwitness.verdicts.history import HistoricVerdict, latest_verdicts, list_verdicts

_OLDEST_FIRST = runs.c.sort_at, runs.c.id


class ListedSession(Struct, kw_only=True):
    """Its figures cover the runs that pass the filter."""

    id: str
    title: str | None
    user_id: str | None
    runs: int
    failed_runs: int
    started_at: str
    last_at: str
    input_tokens: int | None
    output_tokens: int | None
    usd: float | None


class SessionList(Struct):
    sessions: list[ListedSession]
    next_cursor: str | None


class ListSessions(RunFilter):
    cursor: Cursor = None
    limit: Limit = 50


def _latest_sessions(
    connection: sa.Connection, shown: list[sa.ColumnElement[bool]], wanted: int
) -> list[str]:
    """It reads back from the newest run until it has met enough sessions."""
    newest = sa.select(runs.c.session_id).where(*shown).order_by(runs.c.sort_at.desc(), runs.c.session_id)
    most = wanted
    while True:
        most *= 10
        turns = connection.scalars(newest.limit(most)).all()
        sessions = list(dict.fromkeys(turns))
        if len(sessions) >= wanted or len(turns) < most:
            return sessions[:wanted]


@operation("GET /v1/sessions", grant="read", command="sessions", show=show_sessions)
def list_sessions(context: Context, args: ListSessions) -> SessionList:
    """List sessions, the most recently active first. It takes the filters of the run list."""
    offset, limit = read_offset(args.cursor), min(args.limit, MAX_RUNS)
    shown = [runs.c.session_id.is_not(None), *args.conditions(context.host)]
    turn = runs.alias("turn").c
    turns = sa.select(turn.title).where(turn.session_id == runs.c.session_id, turn.merged_into.is_(None))
    query = sa.select(
        runs.c.session_id,
        turns.order_by(turn.sort_at, turn.id).limit(1).scalar_subquery().label("title"),
        sa.func.max(runs.c.user_id).label("user_id"),
        sa.func.count().label("runs"),
        sa.func.count().filter(runs.c.status == "failed").label("failed"),
        sa.func.min(runs.c.sort_at).label("started_at"),
        sa.func.max(runs.c.sort_at).label("last_at"),
        *(sa.func.sum(runs.c[name]).label(name) for name in ("input_tokens", "output_tokens", "usd")),
    )
    query = query.where(*shown).group_by(runs.c.session_id).order_by(sa.desc("last_at"), runs.c.session_id)
    with context.host.db.read() as connection:
        ids = _latest_sessions(connection, shown, offset + limit + 1)[offset:]
        rows = connection.execute(query.where(runs.c.session_id.in_(ids[:limit]))).all()
    sessions = [
        ListedSession(
            id=row.session_id,
            title=row.title,
            user_id=row.user_id,
            runs=row.runs,
            failed_runs=row.failed,
            started_at=format_time(row.started_at),
            last_at=format_time(row.last_at),
            input_tokens=row.input_tokens if row.input_tokens is None else int(row.input_tokens),
            output_tokens=row.output_tokens if row.output_tokens is None else int(row.output_tokens),
            usd=row.usd and round(row.usd, 12),
        )
        for row in rows
    ]
    return SessionList(sessions, offset_cursor(offset + limit) if len(ids) > limit else None)


class Session(Struct, kw_only=True):
    id: str
    total: int
    usage: Usage
    verdicts: list[HistoricVerdict]
    runs: list[ListedRun]
    replays: list[Replay]
    """With `replay`, the first page of each of `runs`, without the history that it resends."""
    next_cursor: str | None


class GetSession(Arguments):
    session_id: str = Field(min_length=1, max_length=200)
    scope: str | None = Field(None, description="Only its runs in this project.")
    replay: bool = Field(False, description="Give each run's conversation too.")
    chars: Chars = DEFAULT_CHARS
    cursor: Cursor = None
    limit: Limit = 20


@operation("GET /v1/sessions/{session_id}", grant="read", command="session SESSION_ID", show=show_session)
def get_session(context: Context, args: GetSession) -> Session:
    """Read a session as its runs in order, with its totals and the verdicts on it."""
    host, offset, limit = context.host, read_offset(args.cursor), min(args.limit, MAX_RUNS)
    chosen = {"session": args.session_id, "scope": args.scope, "origin": list(ORIGINS)}
    stats = get_stats(context, **chosen)
    if not stats.runs and host.summaries.catch_up():
        stats = get_stats(context, **chosen)
    if not stats.runs:
        raise Refusal(404, "session_not_found", f"no run belongs to the session {args.session_id}")
    query = sa.select(runs).where(*RunFilter.model_validate(chosen).conditions(host)).order_by(*_OLDEST_FIRST)
    with host.db.read() as connection:
        rows = connection.execute(query.offset(offset).limit(limit)).all()
        latest = latest_verdicts(connection, [row.ref for row in rows])

    def conversation(index: int) -> Replay:
        replay = replay_of(host, *read_run(host, RunRef.of(rows[index].ref)), chars=args.chars)
        for entry in replay.entries if offset + index else ():
            entry.input = [said for said in entry.input if not said.earlier]
        return replay

    replays = page_of(range(len(rows)), 0, limit, conversation)[0] if args.replay else []
    rows = rows[: len(replays)] if args.replay else rows
    end = offset + len(rows)
    return Session(
        id=args.session_id,
        total=stats.runs,
        usage=stats.usage,
        verdicts=list_verdicts(context, subject_kind="session", subject_ref=args.session_id).verdicts,
        runs=[listed_run(host, row, latest.get(row.ref)) for row in rows],
        replays=replays,
        next_cursor=offset_cursor(end) if end < stats.runs else None,
    )
