"""Records a score as a verdict, once for each scorer version, subject and occasion."""

from collections.abc import Mapping

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.judging import (
    IS_CURRENT,
    Ledger,
    NewVerdict,
    open_ledger,
    verdict_reasons,
    verdicts,
)
from superwitness.plugin.quality import scale_of, worth
from superwitness.plugin.text import short_hash, write_json
from superwitness_evals.scorers.catalogue import (
    Scorer,
    kind_named,
)
from superwitness_evals.scorers.scoring import Prepared, Scored
from superwitness_evals.scorers.subjects import Subject, SubjectKind


def _key(kind: SubjectKind, ref: str, occasion: str) -> str:
    return short_hash(write_json([kind, ref, occasion]), 32)


def _stored(connection: sa.Connection, scorer: Scorer, key: str) -> Scored | None:
    query = sa.select(verdicts, verdict_reasons.c.reason).outerjoin(
        verdict_reasons, verdict_reasons.c.verdict_id == verdicts.c.id
    )
    row = connection.execute(
        query.where(verdicts.c.judge == scorer.judge, verdicts.c.idempotency_key == key)
    ).first()
    if row is None:
        return None
    number = worth(row.value, scale_of(connection, scorer.standard))
    return Scored(row.value, number, row.reason or "", row.evidence_refs, verdict=row.id)


def _verdict(
    host: Host, scorer: Scorer, kind: SubjectKind, ref: str, scored: Scored, occasion: str
) -> NewVerdict:
    return NewVerdict(
        idempotency_key=_key(kind, ref, occasion),
        subject_kind=kind,
        subject_ref=ref,
        standard=scorer.standard,
        value=scored.value or {},
        judge=scorer.judge,
        judge_kind="grader" if kind_named(host, scorer.kind).calls_model else "rule",
        evidence_refs=scored.steps,
        reason=scored.reason,
    )


def record_score(
    host: Host,
    ledger: Ledger,
    scorer: Scorer,
    kind: SubjectKind,
    ref: str,
    scored: Scored,
    occasion: str = "",
) -> Scored:
    """Write the verdict or the error in the ledger's transaction. If there is a verdict already, it stands.

    A new `occasion`, such as a session's next turn, makes a new verdict that supersedes the earlier one.
    """
    key = _key(kind, ref, occasion)
    if stored := _stored(ledger.connection, scorer, key):
        return stored
    if scored.error:
        ledger.note_error(kind, ref, scorer.standard, scorer.judge, scored.error)
    elif scored.value:
        same = (
            verdicts.c.subject_kind == kind,
            verdicts.c.subject_ref == ref,
            verdicts.c.judge == scorer.judge,
        )
        new = _verdict(host, scorer, kind, ref, scored, occasion)
        new.supersedes = ledger.connection.scalar(sa.select(verdicts.c.id).where(*same, IS_CURRENT))
        scored.verdict = ledger.append(new).id
    return scored


def stored_score(host: Host, scorer: Scorer, subject: Subject) -> Scored | None:
    """The verdict that this scorer version has given on this subject and occasion, if it has."""
    with host.db.read() as connection:
        return _stored(connection, scorer, _key(subject.kind, subject.ref, subject.occasion))


def record_scores(
    host: Host, ledger: Ledger, scorer: Scorer, by_run: Mapping[str, Scored]
) -> dict[str, Scored]:
    """As `record_score` for each of up to a few hundred runs, and much quicker."""
    keys = [_key("run", ref, "") for ref in by_run]
    mine = verdicts.c.judge == scorer.judge, verdicts.c.idempotency_key.in_(keys)
    judged = set(ledger.connection.scalars(sa.select(verdicts.c.subject_ref).where(*mine)))
    fresh = {ref: scored for ref, scored in by_run.items() if scored.value and ref not in judged}
    new = [_verdict(host, scorer, "run", ref, scored, "") for ref, scored in fresh.items()]
    for scored, verdict in zip(fresh.values(), ledger.append_all(new), strict=True):
        scored.verdict = verdict.id
    return {
        ref: record_score(host, ledger, scorer, "run", ref, scored)
        if scored.error or ref in judged
        else scored
        for ref, scored in by_run.items()
    }


def score(host: Host, scorer: Scorer, subject: Subject) -> Scored:
    """Score and record, unless there is a verdict already. An error is tried again."""
    if stored := stored_score(host, scorer, subject):
        return stored
    scored = Prepared(host, scorer)(subject)
    with open_ledger(host) as ledger:
        return record_score(host, ledger, scorer, subject.kind, subject.ref, scored, subject.occasion)
