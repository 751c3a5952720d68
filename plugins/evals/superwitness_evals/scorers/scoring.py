"""Applies a scorer to a subject, and records the verdict or the error."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Context, Host, Refusal, StoreUnavailable, SuperWitnessError, operation
from superwitness.plugin.judging import (
    IS_CURRENT,
    Ledger,
    NewVerdict,
    Rubric,
    check_may_judge,
    open_ledger,
    verdict_reasons,
    verdicts,
)
from superwitness.plugin.quality import scale_of, worth
from superwitness.plugin.text import clip, short_hash, write_json
from superwitness.plugin.upkeep import masked
from superwitness_evals.access import may_evaluate
from superwitness_evals.datasets.cases import Case
from superwitness_evals.scorers.catalogue import (
    SCALES,
    DraftScorer,
    Scorer,
    find_scorer,
    kind_named,
    named_rubric,
    read_config,
)
from superwitness_evals.scorers.model import Score, ScorerError, Scoring
from superwitness_evals.scorers.subjects import Kind, NamedSubject, Subject, load_subject

log = logging.getLogger(__name__)


class Scored(Struct, omit_defaults=True):
    """What came of scoring: a `value`, an `error`, or neither if there was nothing to score."""

    value: dict[str, Any] | None = None
    """As a verdict has it, such as `{"decision": "pass"}`."""
    score: float | None = None
    """The value from 0 to 1, if its rubric gives it a number."""
    reason: str = ""
    steps: list[str] = []
    error: str | None = None
    error_code: str | None = None
    """Such as `spending_cap_reached`, for a caller that would rather try later than record it."""
    verdict: str | None = None
    """The verdict's id, once it is recorded."""


def _value(score: bool | float | str, rubric: Rubric) -> dict[str, Any]:
    scale = rubric.recognised_scale or {}
    if scale["kind"] == "score":
        if isinstance(score, str) or not 0 <= score <= 1:
            raise ScorerError(f"the score must be from 0 to 1, not {score!r}")
        return {"score": float(score)}
    options: list[str] = scale.get("options") or scale["labels"]
    for option in options:
        if option == score or (not isinstance(score, str) and worth({scale["kind"]: option}, scale) == score):
            return {scale["kind"]: option}
    raise ScorerError(f"{rubric.standard} takes one of {', '.join(options)}, not {score!r}")


class Prepared:
    """A scorer that is ready for many subjects. It stores nothing."""

    def __init__(self, host: Host, scorer: Scorer | DraftScorer) -> None:
        self._host = host
        self.kind = kind_named(host, scorer.kind)
        self._config = read_config(self.kind, scorer.config)
        if isinstance(scorer, DraftScorer):
            self._config = self.kind.pin(host, self._config)
        if scorer.standard:
            with host.db.read() as connection:
                self.rubric = named_rubric(connection, scorer.standard)
        else:
            scale = SCALES[self.kind.scale(self._config)]
            self.rubric = Rubric("draft", 1, "the rubric", "draft", scale, scale, "", "", "")

    def _scored(self, score: Score) -> Scored:
        value = _value(score.value, self.rubric)
        steps = [id for id in dict.fromkeys(score.steps) if re.fullmatch("[0-9a-f]{16}", id)][:100]
        return Scored(
            value, worth(value, self.rubric.recognised_scale or {}), self._tidy(score.reason, 10_000), steps
        )

    def __call__(self, subject: Subject, settled: Score | None = None) -> Scored:
        """A `settled` score is only put on the rubric's scale. It raises nothing but `StoreUnavailable`."""
        try:
            score = settled or self.kind.score(Scoring(self._host, self._config, subject, self.rubric))
            return Scored() if score is None else self._scored(score)
        except StoreUnavailable:
            raise
        except Exception as error:
            if not isinstance(error, SuperWitnessError):
                log.exception("scorer.failed", extra={"kind": self.kind.name})
            words = str(error) if isinstance(error, SuperWitnessError) else f"{type(error).__name__}: {error}"
            code = error.code if isinstance(error, Refusal) else "scorer_failed"
            return Scored(error=self._tidy(words, 1000), error_code=code)

    def _tidy(self, text: str, limit: int) -> str:
        return clip(masked(self._host, text.encode(errors="replace").decode()), limit)


def _key(kind: Kind, ref: str, occasion: str) -> str:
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


def _verdict(host: Host, scorer: Scorer, kind: Kind, ref: str, scored: Scored, occasion: str) -> NewVerdict:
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
    host: Host, ledger: Ledger, scorer: Scorer, kind: Kind, ref: str, scored: Scored, occasion: str = ""
) -> Scored:
    """Write the verdict or the error in the ledger's transaction. If there is a verdict already, it stands.

    A new `occasion`, such as a session's latest run, makes a new verdict that supersedes the earlier one.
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


def stored_score(host: Host, scorer: Scorer, subject: Subject, occasion: str = "") -> Scored | None:
    """The verdict that this scorer version has given on this subject and occasion, if it has."""
    with host.db.read() as connection:
        return _stored(connection, scorer, _key(subject.kind, subject.ref, occasion))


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


def score(host: Host, scorer: Scorer, subject: Subject, occasion: str = "") -> Scored:
    """Score and record, once for each scorer version, subject and occasion. An error is tried again."""
    if stored := stored_score(host, scorer, subject, occasion):
        return stored
    scored = Prepared(host, scorer)(subject)
    with open_ledger(host) as ledger:
        return record_score(host, ledger, scorer, subject.kind, subject.ref, scored, occasion)


def _show(scored: dict[str, Any]) -> str:
    if not scored.get("value"):
        return (
            f"Error: {scored['error']}" if scored.get("error") else "There is nothing for it to score here."
        )
    return f"{next(iter(scored['value'].values()))}  {scored.get('reason', '')}"


class ScoreRun(NamedSubject):
    scorer: str = Field(description="`name`, or `name@version`.")


@operation(
    "POST /v1/scorings",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="score REF SCORER",
    show=_show,
)
def score_run(context: Context, args: ScoreRun) -> Scored:
    """Score a stored run or session, and record the verdict. Asking again gives the same verdict."""
    host = context.host
    subject = load_subject(host, args.kind, args.ref)
    # The scorer judges, not the caller, so an agent may ask for its own run to be scored.
    check_may_judge(host, context.caller, subject.kind, subject.ref, relayed=True)
    if subject.recordings[-1].status == "running":
        raise Refusal(409, "run_not_finished", f"{subject.ref} is still going on; score it when it has ended")
    occasion = str(len(subject.inputs)) if subject.kind == "session" else ""
    return score(host, find_scorer(host, args.scorer), subject, occasion)


class TryScorer(DraftScorer):
    ref: str | None = Field(None, max_length=300, description="A run to try it on.")
    case: Case | None = Field(None, description="In place of a run, a case…")
    output: str = Field("", description="…and an answer to it.")


@operation("POST /v1/scorer-trials", grant="admin", max_body_bytes=2**21, command="scorer try", show=_show)
def try_scorer(context: Context, args: TryScorer) -> Scored:
    """Try a scorer's config on a run, or on a case and an answer. Nothing is saved."""
    if args.ref:
        subject = load_subject(context.host, "run", args.ref)
        subject.case = args.case
    elif args.case:
        subject = Subject("run", "trial", args.case.question[-1:], [args.output], case=args.case)
    else:
        raise Refusal(400, "invalid_ref", "give a run as ref, or a case and an output")
    return Prepared(context.host, args)(subject)
