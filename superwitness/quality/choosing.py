"""The ways in which the review queue chooses a run, as SQL."""

from typing import Any, Literal

import sqlalchemy as sa

from superwitness.quality.selection import JUDGED_REF, ON_RUN_OR_SESSION, REVIEWS
from superwitness.quality.values import FAILING, PASSING
from superwitness.runs.tables import run_findings, runs
from superwitness.text import number_hash
from superwitness.verdicts.history import IS_CURRENT
from superwitness.verdicts.tables import verdicts

Chosen = Literal["audit", "disagreement", "downvote", "finding"]
_PRIME = 2**31 - 1


def lot(standard: str) -> sa.ColumnElement[int]:
    """Each run's permanent random number (Ohlsson 1995): a cubic in its id, modulo a prime.

    Audits take the lowest first. With a fresh draw each time, old runs would have had more chances than new
    ones; this way a new run with a low number goes next, and the sample stays even as runs arrive.
    """
    number: Any = sa.literal(0, sa.BigInteger)
    for power in range(4):
        number = (number * (runs.c.id % _PRIME) + number_hash(f"{power} {standard}") % _PRIME) % _PRIME
    return sa.type_coerce(number, sa.BigInteger)


def _judged(*conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(JUDGED_REF.label("ref")).where(ON_RUN_OR_SESSION, IS_CURRENT, *conditions)


def reviewed(standard: str) -> sa.Select[Any]:
    """The refs of the runs that a person has judged."""
    by_person = verdicts.c.judge_kind == "human", verdicts.c.basis.in_(REVIEWS)
    # One NULL would make `NOT IN` false for every run.
    return _judged(verdicts.c.standard == standard, *by_person, JUDGED_REF.is_not(None))


def _has_several_judges(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> bool:
    """It reads an index from its first such judge to its second, and not the verdicts of either."""
    first = sa.select(verdicts.c.judge).where(*conditions).order_by(verdicts.c.judge).limit(1)
    judge = connection.scalar(first)
    return judge is not None and connection.scalar(first.where(verdicts.c.judge > judge)) is not None


def worth_reading(connection: sa.Connection, standard: str) -> dict[Chosen, sa.ColumnElement[bool]]:
    """Conditions on `runs`, the most telling first."""
    value = verdicts.c.value
    word = sa.func.lower(sa.func.coalesce(value["decision"].as_string(), value["label"].as_string()))
    score = value["score"].as_float()
    said = sa.case(
        (sa.or_(score >= 0.5, word.in_(PASSING)), "pass"),
        (sa.or_(score < 0.5, word.in_(FAILING)), "fail"),
        else_=word,
    )
    by_machines = verdicts.c.standard == standard, verdicts.c.judge_kind != "human"
    at_odds: sa.ColumnElement[bool] = sa.false()
    if _has_several_judges(connection, *by_machines):
        rows = _judged(*by_machines, verdicts.c.basis.in_(REVIEWS))
        found = rows.add_columns(verdicts.c.judge, said.label("said")).subquery()
        several = (sa.func.min(column) != sa.func.max(column) for column in (found.c.judge, found.c.said))
        at_odds = runs.c.ref.in_(sa.select(found.c.ref).group_by(found.c.ref).having(*several))
    return {
        "disagreement": at_odds,
        "downvote": runs.c.ref.in_(_judged(verdicts.c.basis == "vote", said == "fail")),
        "finding": runs.c.id.in_(sa.select(run_findings.c.run_id)),
    }
