"""Reads stored verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import sqlalchemy as sa
from msgspec import Struct
from pydantic import ValidationInfo, field_validator

from superwitness.operations import Arguments, Context, operation
from superwitness.paging import Cursor, Limit, paged
from superwitness.runs.refs import names_of_run
from superwitness.runs.tables import run_aliases
from superwitness.store.lists import among_given
from superwitness.times import format_sortable
from superwitness.verdicts.subjects import check_subject_ref
from superwitness.verdicts.tables import SCORER, SubjectKind, verdict_comments, verdict_reasons, verdicts
from superwitness.verdicts.terminal import show_verdicts

MAX_VERDICTS = 1000

_later = verdicts.alias("later")
IS_CURRENT = ~sa.exists().where(_later.c.supersedes == verdicts.c.id)
"""The condition that a verdict has not been superseded."""
BY_SCORER = verdicts.c.judge.startswith(SCORER)
"""Rules score runs unasked, so these verdicts neither hide others nor stand in for a review."""
WITH_REASONS = (
    sa.select(
        *(column for column in verdicts.c if column.name != "comment"),
        sa.func.coalesce(verdict_comments.c.comment, verdicts.c.comment).label("comment"),
        verdict_reasons.c.reason,
    )
    .outerjoin(verdict_reasons, verdict_reasons.c.verdict_id == verdicts.c.id)
    .outerjoin(verdict_comments, verdict_comments.c.verdict_id == verdicts.c.id)
)
OLDEST_FIRST = verdicts.c.created_at, verdicts.c.id


class Verdict(Struct):
    id: str
    idempotency_key: str
    kind: str
    subject_kind: str
    subject_ref: str
    judge: str
    judge_kind: str
    standard: str
    value: dict[str, Any]
    comment: str
    evidence_refs: list[Any]
    supersedes: str | None
    created_at: str
    basis: str
    end_user: str | None
    reason: str | None


class HistoricVerdict(Verdict):
    superseded_by: str | None


def verdict_fields(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {name: row[name] for name in Verdict.__struct_fields__} | {
        "created_at": format_sortable(row["created_at"])
    }


class LatestVerdict(Struct):
    id: str
    judge: str
    judge_kind: str
    standard: str
    value: dict[str, Any]
    created_at: str


_ALIASES = sa.select(run_aliases).where(among_given(run_aliases.c.ref, "refs"))
ON_NAMED_RUNS = verdicts.c.subject_kind == "run", among_given(verdicts.c.subject_ref, "names"), IS_CURRENT
"""Conditions for the current verdicts on some runs. The parameter `names` is from `names_of_runs`."""
_LATEST_LAST = (
    sa.select(verdicts.c.subject_ref, *(verdicts.c[name] for name in LatestVerdict.__struct_fields__))
    .where(*ON_NAMED_RUNS, verdicts.c.basis != "vote")
    .order_by(BY_SCORER.desc(), *OLDEST_FIRST)
)


def names_of_runs(connection: sa.Connection, refs: Sequence[str]) -> dict[str, str]:
    """Every name of these runs, with the ref that it stands for."""
    aliases = connection.execute(_ALIASES, {"refs": refs})
    return {ref: ref for ref in refs} | {row.alias: row.ref for row in aliases}


def latest_verdicts(connection: sa.Connection, refs: Sequence[str]) -> dict[str, LatestVerdict]:
    """The newest current verdict on each run; a scorer's only if there is no other. A vote is not one."""
    names = names_of_runs(connection, refs)
    rows = connection.execute(_LATEST_LAST, {"names": names})
    return {
        names[name]: LatestVerdict(id, judge, kind, standard, value, format_sortable(at))
        for name, id, judge, kind, standard, value, at in rows
    }


def subject_names(connection: sa.Connection, kind: str, ref: str) -> list[str]:
    return names_of_run(connection, ref) if kind == "run" else [ref]


class ListVerdicts(Arguments):
    codes: ClassVar[Mapping[str, str]] = {"subject_ref": "invalid_subject"}
    subject_kind: SubjectKind
    subject_ref: str
    cursor: Cursor = None
    limit: Limit = MAX_VERDICTS

    @field_validator("subject_ref")
    @classmethod
    def _subject(cls, ref: str, info: ValidationInfo) -> str:
        return check_subject_ref(ref, info)


class VerdictList(Struct):
    verdicts: list[HistoricVerdict]
    next_cursor: str | None


@operation("GET /v1/verdicts", grant="read", command="verdicts SUBJECT_KIND SUBJECT_REF", show=show_verdicts)
def list_verdicts(context: Context, args: ListVerdicts) -> VerdictList:
    """List the verdicts on a subject, superseded ones included, oldest first.

    If there are more than a page, the first page holds the newest and the cursor leads to older ones.
    """
    query = WITH_REASONS.add_columns(_later.c.id.label("superseded_by"))
    query = query.outerjoin(_later, _later.c.supersedes == verdicts.c.id)
    with context.host.db.read() as connection:
        names = subject_names(connection, args.subject_kind, args.subject_ref)
        query = query.where(verdicts.c.subject_kind == args.subject_kind, verdicts.c.subject_ref.in_(names))
        newest_first = query.order_by(*(column.desc() for column in OLDEST_FIRST))
        rows, cursor = paged(connection, newest_first, args.cursor, args.limit, MAX_VERDICTS)
    listed = [
        HistoricVerdict(**verdict_fields(row._mapping), superseded_by=row.superseded_by) for row in rows
    ]
    return VerdictList(listed[::-1], cursor)
