"""What the SDK says of datasets and evaluations beyond what they hold themselves."""

from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from superwitness.plugin.store import Json, UtcTime, table_of


class PublishedRow(SQLModel, table=True):
    __tablename__ = "agentx_datasets"
    id: str = Field(primary_key=True)
    dataset: str
    version: int
    case_ids: list[str] = Field(sa_type=Json)
    """In the order in which they were published, which the dataset's own need not be."""
    grading: dict[str, Any] = Field(sa_type=Json)
    published_at: datetime = Field(sa_type=UtcTime)


class EvaluationRow(SQLModel, table=True):
    __tablename__ = "agentx_evaluations"
    experiment: str = Field(primary_key=True)
    dataset_id: str
    case_ids: list[str] = Field(sa_type=Json)
    """The SDK knows a case by its place in this list."""
    paraphrases: dict[str, int] = Field(sa_type=Json)
    """How many each case has, for those that have any."""
    fields: dict[str, str] = Field(sa_type=Json)
    """The scorer behind each field of a result, such as `rating` or `bleuScore`."""
    code_scorers: list[str] = Field(sa_type=Json)


published = table_of(PublishedRow)
evaluations = table_of(EvaluationRow)
