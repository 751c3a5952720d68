"""The run registry. Its rows outlive their telemetry."""

from datetime import datetime
from typing import Any, Literal, get_args

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.store.columns import Json, Serial, UtcTime, table_of

RunStatus = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
STATUSES: tuple[RunStatus, ...] = get_args(RunStatus)
FINISHED: tuple[RunStatus, ...] = ("succeeded", "failed", "cancelled")
Origin = Literal["production", "import", "experiment", "playground"]
ORIGINS: tuple[Origin, ...] = get_args(Origin)

# Transactions that write many runs name this lock, so that Postgres never sees them deadlock.
RUNS_LOCK = "runs"


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"
    id: int = Field(sa_type=Serial, primary_key=True)
    source: str
    external_ref: str
    ref: str = Field(sa_column_args=[sa.Computed("source || ':' || external_ref")])
    first_seen_at: datetime = Field(sa_type=UtcTime)
    updated_at: datetime = Field(sa_type=UtcTime)
    sort_at: datetime = Field(
        sa_type=UtcTime, sa_column_args=[sa.Computed("coalesce(started_at, first_seen_at)")]
    )

    # Once a run has been reported, its reports own these. Until then its telemetry does.
    reported: bool
    scope_id: str | None
    scope_name: str | None
    title: str | None
    executor: str | None
    executor_name: str | None
    status: str
    source_status: str
    started_at: datetime | None = Field(sa_type=UtcTime)
    ended_at: datetime | None = Field(sa_type=UtcTime)
    reported_at: datetime = Field(sa_type=UtcTime)
    stage_key: str | None
    card_id: str | None

    # What the run's sources said when it finished.
    source_facets: dict[str, str] | None = Field(sa_type=Json)
    source_usd: float | None
    source_usd_basis: str | None

    # Which telemetry is this run's.
    telemetry_id: str | None
    """The `run.id`, else the trace id, that the run's records carry."""
    project: str | None
    """The project that its sender's key or its attributes name. `scope_id` falls back on the service."""
    pieces: list[list[str]] | None = Field(sa_type=Json)
    merged_into: str | None
    """Set on a hidden row that turned out to be part of another run."""
    heard_at: datetime | None = Field(sa_type=UtcTime)
    """When its telemetry last arrived."""
    settle_at: datetime | None = Field(sa_type=UtcTime)
    """When to summarise it again even if nothing arrives."""
    revision: int
    """Counts the writes that ask for a new summary, so that one made during a summary is not lost."""
    erased: str | None
    """`expired` once its telemetry has gone, or `forgotten` once all of its text has."""

    # The summary.
    origin: str
    session_id: str | None
    case_id: str | None
    user_id: str | None
    agents: list[str] | None = Field(sa_type=Json)
    """The agents whose keys sent its telemetry. They may not judge it."""
    config_id: str | None
    config: dict[str, str] | None = Field(sa_type=Json)
    input: str | None
    output: str | None
    error: str | None
    findings: list[Any] | None = Field(sa_type=Json)
    notices: list[Any] | None = Field(sa_type=Json)
    spans: int
    model_calls: int
    failed_model_calls: int
    tool_calls: int
    failed_tool_calls: int
    input_tokens: int | None = Field(sa_type=sa.BigInteger)
    output_tokens: int | None = Field(sa_type=sa.BigInteger)
    cached_tokens: int | None = Field(sa_type=sa.BigInteger)
    reasoning_tokens: int | None = Field(sa_type=sa.BigInteger)
    usd: float | None
    unpriced_calls: int
    usd_basis: str | None


class AliasRow(SQLModel, table=True):
    """Another name for a run: a merged run's ref, `otlp:<trace id>`, or an attempt's id. Never a chain."""

    __tablename__ = "run_aliases"
    alias: str = Field(primary_key=True)
    ref: str


class UsageRow(SQLModel, table=True):
    """A `steps.usage.Line`."""

    __tablename__ = "run_usage"
    run_id: int = Field(sa_type=Serial, primary_key=True)
    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    reported: bool = Field(primary_key=True)
    calls: int
    failed_calls: int
    metered_calls: int
    unmetered_calls: int
    duration_ms: float
    input_tokens: int | None = Field(sa_type=sa.BigInteger)
    output_tokens: int | None = Field(sa_type=sa.BigInteger)
    cached_tokens: int | None = Field(sa_type=sa.BigInteger)
    cache_write_tokens: int | None = Field(sa_type=sa.BigInteger)
    reasoning_tokens: int | None = Field(sa_type=sa.BigInteger)
    list_usd: float | None
    usd: float | None


class FindingRow(SQLModel, table=True):
    """The kinds of finding that a run has, for filters and counts."""

    __tablename__ = "run_findings"
    run_id: int = Field(sa_type=Serial, primary_key=True)
    kind: str = Field(primary_key=True)


class CallRow(SQLModel, table=True):
    """A model call that has a response id. See `summaries.strays`."""

    __tablename__ = "run_calls"
    key: int = Field(sa_type=sa.BigInteger, primary_key=True)
    run_id: int = Field(sa_type=Serial, primary_key=True)
    input_tokens: int | None = Field(sa_type=sa.BigInteger)
    start_ns: int = Field(sa_type=sa.BigInteger)
    end_ns: int = Field(sa_type=sa.BigInteger)
    alone: bool


runs = table_of(RunRow)
run_aliases = table_of(AliasRow)
run_usage = table_of(UsageRow)
run_findings = table_of(FindingRow)
run_calls = table_of(CallRow)
