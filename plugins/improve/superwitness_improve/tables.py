"""The registry, which is only added to, and proposals."""

from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from superwitness.plugin.store import Json, Serial, UtcTime, table_of


class VersionRow(SQLModel, table=True):
    __tablename__ = "registry_versions"
    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    text: str
    """A prompt, or a tool's description and parameters as JSON."""
    hash: str
    note: str
    proposal: str | None
    created_by: str
    created_at: datetime = Field(sa_type=UtcTime)


class MoveRow(SQLModel, table=True):
    """A label's latest move says where it is."""

    __tablename__ = "registry_moves"
    id: int = Field(sa_type=Serial, primary_key=True)
    kind: str
    name: str
    label: str
    version: int | None
    """Null if the label was removed."""
    back_to: int | None = Field(sa_type=Serial)
    """The move that a rollback restores. A rollback inherits that move's, so the next goes further back."""
    how: str
    moved_by: str
    moved_at: datetime = Field(sa_type=UtcTime)


class ProposalRow(SQLModel, table=True):
    __tablename__ = "proposals"
    id: str = Field(primary_key=True)
    kind: str
    name: str
    base_version: int
    status: str
    plan: Any = Field(sa_type=Json)
    draft: Any = Field(sa_type=Json, nullable=True)
    """Null until it is written, and again once a run that it was written from is forgotten."""
    experiment: str | None
    validation: Any = Field(sa_type=Json, nullable=True)
    problem: str | None
    published_version: int | None
    created_by: str
    created_at: datetime = Field(sa_type=UtcTime)
    closed_by: str | None
    closed_at: datetime | None = Field(sa_type=UtcTime)
    closing_note: str | None


class ExampleRow(SQLModel, table=True):
    """A `proposals.model.Example`."""

    __tablename__ = "proposal_examples"
    proposal: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    role: str
    subject_kind: str
    ref: str
    unit: str
    why: str | None
    reference: str | None
    before: str | None
    after: str | None
    is_quoted: bool


versions = table_of(VersionRow)
moves = table_of(MoveRow)
proposals = table_of(ProposalRow)
examples = table_of(ExampleRow)
