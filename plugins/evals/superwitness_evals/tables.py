"""Datasets, scorers, experiments and gates. Cases and answers are JSON text, which keeps order and digits."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.plugin.store import Json, Serial, UtcTime, table_of


class DatasetRow(SQLModel, table=True):
    """One version of a dataset. A name that starts with `~` holds an experiment's own cases."""

    __tablename__ = "datasets"
    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    project: str | None
    description: str
    cases: int
    change: str
    created_by: str
    created_at: datetime = Field(sa_type=UtcTime)


class CaseRow(SQLModel, table=True):
    """A case as it stood from one version until just before another."""

    __tablename__ = "dataset_cases"
    dataset: str = Field(primary_key=True)
    case_id: str = Field(primary_key=True)
    added_in: int = Field(primary_key=True)
    removed_in: int | None
    position: int
    body: str | None
    """Null once the run that it quotes has been forgotten."""
    fingerprint: str
    source_kind: str | None
    source_ref: str | None


class ScorerRow(SQLModel, table=True):
    __tablename__ = "scorers"
    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    kind: str
    config: str
    standard: str
    description: str
    created_by: str
    created_at: datetime = Field(sa_type=UtcTime)


class ExperimentRow(SQLModel, table=True):
    __tablename__ = "experiments"
    id: str = Field(primary_key=True)
    name: str
    origin: str
    project: str | None
    dataset: str
    dataset_version: int
    case_ids: list[str] | None = Field(sa_type=Json)
    scorers: list[str] = Field(sa_type=Json)
    variants: str
    repetitions: int
    concurrency: int
    cache: bool
    cells: int
    """How many there are to be."""
    status: str
    is_closed: bool
    """Whether no more results are awaited from a client."""
    labels: dict[str, str] = Field(sa_type=Json)
    created_by: str
    created_at: datetime = Field(sa_type=UtcTime)
    finished_at: datetime | None = Field(sa_type=UtcTime)


class CellRow(SQLModel, table=True):
    """`answer`, `spans`, `error` and `scores` quote the run `run_ref`, and the run `steps_from`."""

    __tablename__ = "experiment_cells"
    experiment: str = Field(primary_key=True)
    variant: str = Field(primary_key=True)
    case_id: str = Field(primary_key=True)
    repetition: int = Field(primary_key=True)
    run_ref: str | None
    """Null if the cell could not be run, as when the provider was down. `error` then says why."""
    steps_from: str | None
    answer: str | None
    error: str | None
    spans: bytes | None = Field(sa_type=sa.LargeBinary)
    """The run's spans, until they are known to have reached the engine."""
    scores: dict[str, Any] | None = Field(sa_type=Json)
    is_scored: bool


class BaselineRow(SQLModel, table=True):
    """Each pinning is kept. The latest for a dataset and name is in force."""

    __tablename__ = "gate_baselines"
    id: int = Field(sa_type=Serial, primary_key=True)
    dataset: str
    name: str
    experiment: str
    variant: str
    pinned_by: str
    pinned_at: datetime = Field(sa_type=UtcTime)


class GateRow(SQLModel, table=True):
    __tablename__ = "gates"
    id: int = Field(sa_type=Serial, primary_key=True)
    dataset: str
    experiment: str
    variant: str
    outcome: str
    sentence: str
    checks: list[Any] = Field(sa_type=Json)
    caller: str
    created_at: datetime = Field(sa_type=UtcTime)


datasets = table_of(DatasetRow)
dataset_cases = table_of(CaseRow)
scorers = table_of(ScorerRow)
experiments = table_of(ExperimentRow)
cells = table_of(CellRow)
baselines = table_of(BaselineRow)
gates = table_of(GateRow)
