"""Verdicts and rubrics. Triggers make both tables append-only."""

from datetime import datetime
from typing import Any, Literal

from sqlmodel import Field, SQLModel

from superwitness.store.columns import Json, Serial, UtcTime, table_of

VerdictKind = Literal["grader", "review", "eval", "calibration"]
SubjectKind = Literal["run", "attempt", "eval_case_run", "session"]
JudgeKind = Literal["human", "agent", "grader", "rule"]
Basis = Literal["review", "audit", "vote", "outcome"]
"""A chosen review, a review of a randomly drawn run, an end user's vote, or what really happened."""
SCORER = "scorer:"
"""How the judge of a verdict begins if one of this server's own scorers gave it."""


class RubricRow(SQLModel, table=True):
    __tablename__ = "rubrics"
    id: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    name: str
    scale: Any = Field(sa_type=Json)
    body: str
    created_by: str
    created_at: datetime = Field(sa_type=UtcTime)


class VerdictRow(SQLModel, table=True):
    __tablename__ = "verdicts"
    id: str = Field(primary_key=True)
    idempotency_key: str
    kind: str
    subject_kind: str
    subject_ref: str
    judge: str
    judge_kind: str
    standard: str
    value: dict[str, Any] = Field(sa_type=Json)
    comment: str
    evidence_refs: list[Any] = Field(sa_type=Json)
    supersedes: str | None
    created_at: datetime = Field(sa_type=UtcTime)
    basis: str
    end_user: str | None


class ReasonRow(SQLModel, table=True):
    """A machine judge's reason. It may quote the run, so it is kept where it can be erased."""

    __tablename__ = "verdict_reasons"
    verdict_id: str = Field(primary_key=True)
    reason: str


class CommentRow(SQLModel, table=True):
    """A comment may quote the run too. Only rows adopted from the original server hold their own."""

    __tablename__ = "verdict_comments"
    verdict_id: str = Field(primary_key=True)
    comment: str


class ScorerErrorRow(SQLModel, table=True):
    """A scorer's latest failure on a subject. It is counted beside scores, never as one."""

    __tablename__ = "scorer_errors"
    subject_kind: str = Field(primary_key=True)
    subject_ref: str = Field(primary_key=True)
    standard: str = Field(primary_key=True)
    judge: str = Field(primary_key=True)
    message: str
    created_at: datetime = Field(sa_type=UtcTime)


class OutboxRow(SQLModel, table=True):
    """Every verdict, numbered in order of commit."""

    __tablename__ = "verdict_outbox"
    seq: int = Field(sa_type=Serial, primary_key=True)
    verdict_id: str


class SinkCursorRow(SQLModel, table=True):
    __tablename__ = "sink_cursors"
    sink: str = Field(primary_key=True)
    delivered: int = Field(sa_type=Serial)


rubrics = table_of(RubricRow)
verdicts = table_of(VerdictRow)
verdict_reasons = table_of(ReasonRow)
verdict_comments = table_of(CommentRow)
scorer_errors = table_of(ScorerErrorRow)
verdict_outbox = table_of(OutboxRow)
sink_cursors = table_of(SinkCursorRow)
