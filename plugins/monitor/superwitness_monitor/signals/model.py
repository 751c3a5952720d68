"""What a signal is."""

from datetime import datetime
from typing import Any, Literal, get_args

import sqlalchemy as sa
from msgspec import Struct

from superwitness.plugin import Refusal
from superwitness.plugin.reading import Origin
from superwitness.plugin.text import format_time, short_hash, write_json
from superwitness_monitor.tables import signals

WATCHED_ORIGINS: list[Origin] = ["production", "import"]
Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Status = Literal["open", "acknowledged", "resolved", "muted"]
STATUSES: tuple[Status, ...] = get_args(Status)
Kind = Literal[
    "failure",
    "finding",
    "low_score",
    "downvote",
    "outcome",
    "scorer_error",
    "regression",
    "threshold",
    "gate",
]
KINDS: tuple[Kind, ...] = get_args(Kind)


RANK = sa.case({name: rank for rank, name in enumerate(SEVERITIES)}, value=signals.c.severity, else_=0)


def at_least(severity: str) -> tuple[Severity, ...]:
    return SEVERITIES[SEVERITIES.index(severity) :]


class Cause(Struct, frozen=True):
    """What occurrences are grouped by. Its texts must hold nothing that is particular to one run."""

    kind: Kind
    title: str
    scope: str | None = None
    agent: str | None = None
    rule: str | None = None
    severity: Severity = "medium"
    summary: str = ""
    link: str | None = None
    key: str | None = None
    """What tells it from other causes, if not its title."""

    @property
    def id(self) -> str:
        parts = [self.kind, self.scope, self.agent, self.rule, self.key or self.title]
        return f"sig_{short_hash(write_json(parts), 16)}"


class Sighting(Struct):
    cause: Cause
    at: datetime
    ref: str = ""
    occasion: str = ""
    subject_kind: str | None = None
    run_id: int | None = None
    step: str | None = None
    score: float | None = None
    is_news: bool = True
    """What is found in the past is counted, but reopens nothing and is announced to nobody."""


class Signal(Struct):
    id: str
    kind: str
    title: str
    summary: str
    severity: str
    status: str
    scope: str | None
    agent: str | None
    rule: str | None
    count: int
    first_at: str
    last_at: str
    link: str | None
    """The page that shows its evidence, if that is not a list of runs."""
    page: str


def signal_of(row: sa.Row[Any]) -> Signal:
    values: dict[str, Any] = {name: value for name, value in row._mapping.items() if name != "triaged_at"}
    times: dict[str, Any] = {name: format_time(values[name]) for name in ("first_at", "last_at")}
    return Signal(**values | times, page=f"/signals/{row.id}")


def find_signal(connection: sa.Connection, id: str) -> sa.Row[Any]:
    row = connection.execute(sa.select(signals).where(signals.c.id == id)).first()
    if row is None:
        raise Refusal(404, "signal_not_found", f"there is no signal {id}")
    return row
