"""Topics with their volume, quality and cost; their runs; and their map."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct, structs
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, Refusal, operation
from superwitness.plugin.commands import dollars, table
from superwitness.plugin.operations import Cursor, Limit, RunFilter, paged
from superwitness.plugin.quality import Group
from superwitness.plugin.reading import run_page, runs
from superwitness.plugin.store import unix_seconds
from superwitness.plugin.text import format_time, from_ns
from superwitness_evals.public import may_evaluate
from superwitness_monitor.fields import show_list
from superwitness_monitor.kpis import Window
from superwitness_monitor.models import JudgedWindow, quality_words
from superwitness_monitor.tables import clusterings, run_topics, topics
from superwitness_monitor.topics.model import OTHER_ID
from superwitness_monitor.topics.refreshing import REFRESH, TOPICS_LOCK, refresh

MAX_PAGE = 1000
FRESH_FOR = timedelta(minutes=10)
_WAIT_S = 20
_TOPIC = sa.select(run_topics.c.topic_id).where(run_topics.c.run_id == runs.c.id).scalar_subquery()


class Topic(Group):
    id: str
    name: str
    keywords: list[str]
    trend: dict[str, int]
    """Runs by UTC day."""


class Topics(Struct):
    topics: list[Topic]
    """The busiest first, and last `other`, for the runs that fit none."""
    unplaced: int
    """Runs in the window that show no request, or are too old or too new for the last clustering."""
    standard: str
    judge: str | None
    method: str
    """`words`, or the embedding model."""
    note: str | None
    made_at: str


def _staleness(host: Host) -> Literal["fresh", "aged", "outgrown"]:
    with host.db.read() as connection:
        made = connection.execute(sa.select(clusterings)).first()
        last_run = connection.scalar(sa.select(sa.func.max(runs.c.id))) or 0
    if made is None or last_run > 1.5 * made.last_run:
        return "outgrown"
    return "aged" if last_run > made.last_run and host.now() - made.made_at > FRESH_FOR else "fresh"


def _freshen(host: Host) -> None:
    """Topics are worked out only for somebody who looks, so they cost an unwatched server nothing."""
    host.summaries.catch_up(0.5)
    if (staleness := _staleness(host)) == "outgrown":
        with host.db.exclusive("clustering", wait_s=_WAIT_S) as alone:
            if alone and _staleness(host) == "outgrown":
                refresh(host)
    elif staleness == "aged":
        with host.db.write() as connection:
            host.jobs.enqueue(connection, REFRESH.kind, key="")
        host.jobs.hurry(REFRESH)


def _in_window(host: Host, args: Window, *columns: Any) -> sa.Select[Any]:
    query = sa.select(*columns).select_from(run_topics).join(runs, runs.c.id == run_topics.c.run_id)
    return query.where(*RunFilter.model_validate(args.chosen(host)).conditions(host))


def _show(answer: dict[str, Any]) -> Any:
    from rich.console import Group as Lines
    from rich.text import Text

    rows = [
        (t["id"], t["name"], t["runs"], quality_words(t["quality"]), dollars(t["usd"]))
        for t in answer["topics"]
    ]
    if not rows:
        return answer["note"] or "No runs in this window; try --window all."
    listed = table(("Id", "Topic", "Runs", "Quality", "Cost"), rows, whole=["Id"])
    return Lines(listed, Text(answer["note"])) if answer["note"] else listed


def _topics(host: Host, args: JudgedWindow) -> Topics:
    judge, groups = args.groups(host, _TOPIC)
    day = unix_seconds(runs.c.sort_at, postgres=host.db.is_postgres) // sa.literal_column("86400", sa.Integer)
    by_day = _in_window(host, args, run_topics.c.topic_id, day, sa.func.count()).group_by(
        run_topics.c.topic_id, day
    )
    with host.db.read() as connection:
        made = connection.execute(sa.select(clusterings)).first()
        named = {row.id: (row.name, row.keywords) for row in connection.execute(sa.select(topics))}
        days: Sequence[Any] = connection.execute(by_day.order_by(day)).all()
    found = [
        Topic(
            **structs.asdict(groups[id]),
            id=id,
            name=name,
            keywords=keywords,
            trend={
                format_time(from_ns(at * 86400 * 10**9))[:10]: count for its, at, count in days if its == id
            },
        )
        for id, (name, keywords) in (named | {OTHER_ID: ("Other", [])}).items()
        if id in groups
    ]
    found.sort(key=lambda topic: (topic.id == OTHER_ID, -topic.runs, topic.name))
    unplaced = sum(group.runs for group in groups.values()) - sum(topic.runs for topic in found)
    how = (
        (made.method, made.note, format_time(made.made_at))
        if made
        else ("words", None, format_time(host.now()))
    )
    return Topics(found, unplaced, args.standard, judge, *how)


@operation("GET /v1/topics", grant="read", command="topic list", show=_show)
def list_topics(context: Context, args: JudgedWindow) -> Topics:
    """List what agents are asked, clustered into topics, with the volume, quality and cost of each."""
    _freshen(context.host)
    return _topics(context.host, args)


@operation(
    "POST /v1/topics", grant="verdicts:write", authorize=may_evaluate, command="topic refresh", show=_show
)
def refresh_topics(context: Context, args: JudgedWindow) -> Topics:
    """Cluster the newest runs now. A topic that continues an earlier one keeps its id and name."""
    context.caller.require_project(None)
    context.host.summaries.catch_up()
    refresh(context.host)
    return _topics(context.host, args)


class RenameTopic(Arguments):
    id: str = Field(max_length=64)
    name: str = Field(max_length=80, pattern=r"\S")


class Named(Struct):
    id: str
    name: str


@operation(
    "POST /v1/topics/{id}",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="topic rename ID NAME",
    show=lambda topic: f"{topic['id']} is now {topic['name']}",
)
def rename_topic(context: Context, args: RenameTopic) -> Named:
    """Give a topic a name of your own, which it keeps."""
    context.caller.require_project(None)
    with context.host.db.write(TOPICS_LOCK) as connection:
        rename = topics.update().where(topics.c.id == args.id).values(name=args.name.strip(), renamed=True)
        if not connection.execute(rename).rowcount:
            raise Refusal(404, "topic_not_found", f"there is no topic {args.id}")
    return Named(args.id, args.name.strip())


class GetTopicMap(Window):
    topic: str | None = Field(None, max_length=64, description="Only this topic's runs.")
    cursor: Cursor = None
    limit: Limit = 100


class Place(Struct):
    ref: str
    page: str
    title: str | None
    status: str
    at: str
    topic: str
    x: float
    y: float


class TopicMap(Struct):
    runs: list[Place]
    next_cursor: str | None


_show_map = show_list("runs", "ref topic status title", "No runs have a topic here.")


@operation("GET /v1/topic-map", grant="read", command="topic runs", show=_show_map)
def get_topic_map(context: Context, args: GetTopicMap) -> TopicMap:
    """List runs, the newest first, each with its topic and its place on the map, from 0 to 1."""
    host = context.host
    query = _in_window(host, args, runs.c.ref, runs.c.title, runs.c.status, runs.c.sort_at, run_topics)
    query = query.where(run_topics.c.topic_id == args.topic) if args.topic else query
    with host.db.read() as connection:
        newest = query.order_by(runs.c.sort_at.desc(), runs.c.id)
        rows, cursor = paged(connection, newest, args.cursor, args.limit, MAX_PAGE)
    places = [
        Place(r.ref, run_page(host, r.ref), r.title, r.status, format_time(r.sort_at), r.topic_id, r.x, r.y)
        for r in rows
    ]
    return TopicMap(places, cursor)
