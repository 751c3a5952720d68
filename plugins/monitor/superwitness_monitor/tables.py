"""The monitor's tables."""

from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from superwitness.plugin.store import Json, Serial, UtcTime, table_of


class ArrivalRow(SQLModel, table=True):
    """The finished runs of one batch of summaries, until they have been sifted."""

    __tablename__ = "monitor_arrivals"
    id: int = Field(sa_type=Serial, primary_key=True)
    run_ids: list[int] = Field(sa_type=Json)


class ExemptRow(SQLModel, table=True):
    """A run whose sender asked that no rule score it."""

    __tablename__ = "rule_exemptions"
    run_id: int = Field(sa_type=Serial, primary_key=True)


class MarkRow(SQLModel, table=True):
    """How far the monitor has read a table that only grows."""

    __tablename__ = "monitor_marks"
    name: str = Field(primary_key=True)
    position: int = Field(sa_type=Serial)


class RuleRow(SQLModel, table=True):
    __tablename__ = "rules"
    name: str = Field(primary_key=True)
    definition: dict[str, Any] = Field(sa_type=Json)
    enabled: bool
    held: str | None
    """Why its backlog is not moving."""
    updated_by: str
    updated_at: datetime = Field(sa_type=UtcTime)


class TaskRow(SQLModel, table=True):
    """A run or session that a rule has taken. The row stays, so that the rule takes it once."""

    __tablename__ = "rule_tasks"
    rule: str = Field(primary_key=True)
    ref: str = Field(primary_key=True)
    state: str
    """`waiting` or `backfill`, and then `passed`, `low`, `skipped` or `error`."""
    due_at: datetime = Field(sa_type=UtcTime)
    attempts: int
    judge: str | None


class SignalRow(SQLModel, table=True):
    __tablename__ = "signals"
    id: str = Field(primary_key=True)
    kind: str
    title: str
    summary: str
    link: str | None
    severity: str
    status: str
    scope: str | None
    agent: str | None
    rule: str | None
    count: int = Field(sa_type=Serial)
    first_at: datetime = Field(sa_type=UtcTime)
    last_at: datetime = Field(sa_type=UtcTime)
    triaged_at: datetime | None = Field(sa_type=UtcTime)
    """When somebody last set its status."""


class ExampleRow(SQLModel, table=True):
    """One occurrence of a signal. It points at its evidence, and copies none."""

    __tablename__ = "signal_examples"
    signal_id: str = Field(primary_key=True)
    ref: str = Field(primary_key=True)
    occasion: str = Field(primary_key=True)
    """A verdict's id, or whatever else tells two occurrences on one subject apart."""
    subject_kind: str | None
    run_id: int | None = Field(sa_type=Serial)
    step: str | None
    score: float | None
    at: datetime = Field(sa_type=UtcTime)
    false_positive: bool


class EventRow(SQLModel, table=True):
    __tablename__ = "signal_events"
    id: int = Field(sa_type=Serial, primary_key=True)
    signal_id: str
    at: datetime = Field(sa_type=UtcTime)
    actor: str | None
    change: str
    note: str


class ChannelRow(SQLModel, table=True):
    __tablename__ = "channels"
    name: str = Field(primary_key=True)
    sealed_url: str
    shown_url: str
    format: str
    severity: str
    scope: str | None
    agent: str | None
    throttle: str


class DeliveryRow(SQLModel, table=True):
    __tablename__ = "deliveries"
    id: str = Field(primary_key=True)
    channel: str
    signal_id: str | None
    type: str
    status: str
    attempts: int
    error: str | None
    created_at: datetime = Field(sa_type=UtcTime)
    due_at: datetime = Field(sa_type=UtcTime)
    tried_at: datetime | None = Field(sa_type=UtcTime)


class ReleaseRow(SQLModel, table=True):
    """A configuration of an agent in one project. See `watch.releases`."""

    __tablename__ = "releases"
    id: str = Field(primary_key=True)
    scope: str
    agent: str
    within: str
    facets: dict[str, str] = Field(sa_type=Json)
    runs: int = Field(sa_type=Serial)
    first_run: int = Field(sa_type=Serial)
    first_at: datetime = Field(sa_type=UtcTime)
    seen_at: datetime = Field(sa_type=UtcTime)
    changes: int = Field(sa_type=Serial)
    """Counts the batches of its agent's runs and verdicts that have come since its last comparison."""
    due_at: datetime = Field(sa_type=UtcTime)
    result: dict[str, Any] | None = Field(sa_type=Json)


class ThresholdRow(SQLModel, table=True):
    __tablename__ = "thresholds"
    name: str = Field(primary_key=True)
    definition: dict[str, Any] = Field(sa_type=Json)


class TopicRow(SQLModel, table=True):
    __tablename__ = "topics"
    id: str = Field(primary_key=True)
    name: str
    renamed: bool
    keywords: list[str] = Field(sa_type=Json)


class RunTopicRow(SQLModel, table=True):
    __tablename__ = "run_topics"
    run_id: int = Field(sa_type=Serial, primary_key=True)
    topic_id: str
    x: float
    y: float


class ClusteringRow(SQLModel, table=True):
    """The one row that says how the topics were made."""

    __tablename__ = "topic_clusterings"
    last_run: int = Field(sa_type=Serial, primary_key=True)
    method: str
    note: str | None
    made_at: datetime = Field(sa_type=UtcTime)


arrivals = table_of(ArrivalRow)
exemptions = table_of(ExemptRow)
marks = table_of(MarkRow)
rules = table_of(RuleRow)
tasks = table_of(TaskRow)
signals = table_of(SignalRow)
examples = table_of(ExampleRow)
events = table_of(EventRow)
channels = table_of(ChannelRow)
deliveries = table_of(DeliveryRow)
releases = table_of(ReleaseRow)
thresholds = table_of(ThresholdRow)
topics = table_of(TopicRow)
run_topics = table_of(RunTopicRow)
clusterings = table_of(ClusteringRow)

MONITOR_LOCK = "monitor"
"""Transactions that write signals, tasks or releases take turns under this."""
