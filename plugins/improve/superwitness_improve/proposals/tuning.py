"""A judge against people: which reviews its draft learns from, and how both versions do on the others."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Context, Host, Refusal, SuperWitnessError
from superwitness.plugin.judging import verdicts
from superwitness.plugin.quality import Calibration, cohen_kappa, compare_paired, get_calibration
from superwitness.plugin.reading import runs
from superwitness.plugin.store import among
from superwitness.plugin.text import short_hash
from superwitness_evals.public import (
    DraftScorer,
    Prepared,
    Scored,
    Scorer,
    Subject,
    find_plan,
    find_scorer,
)
from superwitness_improve.proposals.evidence import LOW
from superwitness_improve.proposals.model import LEAST_CASES, Example, Plan, Stored, Validation
from superwitness_improve.tables import examples
from superwitness_providers.public import SpendingCapReached, model_name

FIELDS = "criteria", "accept", "reject"
MOST_ERRORS = 0.1
_MAX_LISTED, _MAX_EVIDENCE, _AT_ONCE = 1000, 10, 4


def find_judge(host: Host, reference: str) -> Scorer:
    scorer = find_scorer(host, reference)
    if scorer.kind != "judge":
        raise Refusal(
            422, "not_a_judge", f"{scorer.name} is a scorer of the kind {scorer.kind}, with no criteria"
        )
    return scorer


def wording_of(judge: Scorer) -> str:
    return json.dumps({name: judge.config[name] for name in FIELDS}, ensure_ascii=False)


def calibration_of(
    context: Context, judge: Scorer, since: datetime | None = None, listed: int = 0
) -> Calibration:
    asked = {"standard": judge.standard, "judge": judge.judge, "since": since}
    return get_calibration(context, **asked, limit=max(1, listed), agreements=listed)


def _reviewed(host: Host, judge: Scorer, calibration: Calibration) -> list[Example]:
    """Those that can still be read, in an order that has nothing to do with their labels or times."""
    listed = {one.ref: one for one in [*calibration.disagreements, *calibration.agreements]}
    on_session = sa.exists().where(
        verdicts.c.subject_kind == "session",
        verdicts.c.subject_ref == runs.c.session_id,
        verdicts.c.judge == judge.judge,
    )
    query = sa.select(runs.c.ref, runs.c.session_id, runs.c.case_id, on_session).where(
        runs.c.erased.is_(None)
    )
    with host.db.read() as connection:
        rows = connection.execute(query.where(among(runs.c.ref, listed))).all()
    found = []
    for ref, session, case, is_session in sorted(rows, key=lambda row: short_hash(row.ref)):
        said, truth = listed[ref].judge, listed[ref].reference
        why = None if said == truth else f"the judge said {said}, and people {truth}"
        subject = (session, "session") if is_session else (ref, "run")
        unit = short_hash(session or case or ref)
        found.append(Example("held_out" if why else "control", *subject, unit, why, truth))
    return found


def plan_tuning(
    context: Context, judge: Scorer, asked: dict[str, Any], since: datetime | None
) -> tuple[Plan, list[Example]]:
    """The test keeps the share of disagreements that all reviews have, so that its kappa speaks for them."""
    model = model_name(context.host, asked["model"])
    calibration = calibration_of(context, judge, since, _MAX_LISTED)
    reviewed = _reviewed(context.host, judge, calibration)
    disputed = [one for one in reviewed if one.why]
    if not disputed:
        message = (
            f"{judge.label} disagrees with people on no stored run, of {calibration.pairs:,} that both judged"
        )
        raise Refusal(422, "no_evidence", message)
    evidence = disputed[: min(_MAX_EVIDENCE, max(1, len(disputed) // 3))]
    shown = {one.unit for one in evidence}
    held_out, controls = (
        [one for one in reviewed if one.role == role and one.unit not in shown]
        for role in ("held_out", "control")
    )
    share = calibration.disagreement_count / calibration.pairs
    size = min(
        asked["cases"], len(held_out) / share, len(controls) / (1 - share) if share < 1 else asked["cases"]
    )
    tested = held_out[: max(1, round(size * share))] + controls[: round(size * (1 - share))]
    if (count := len({one.unit for one in tested})) < LEAST_CASES:
        message = (
            f"a draft needs {LEAST_CASES} reviewed cases that it has not seen, and there would be {count}"
        )
        raise Refusal(422, "too_few_cases", f"{message}; review more runs on {judge.standard}")
    for one in evidence:
        one.role = "evidence"
    counts: dict[str, Any] = {"runs": calibration.pairs, "bad": calibration.disagreement_count}
    plan = Plan(asked=asked, model=model, **counts, standard=judge.standard, labels=calibration.labels)
    return plan, evidence + tested


def subject_for(host: Host, example: Example) -> Subject:
    """All of it, as the judge had it; for an experiment's run, with its case."""
    subject = example.subject(host)
    recording = subject.recordings[0]
    if str(experiment := recording.facets.get("config.experiment")).startswith("exp_"):
        subject.case = next(iter(find_plan(host, str(experiment)).cases(host, [recording.case])), None)
    return subject


def _label(scored: Scored, labels: Sequence[str]) -> str | None:
    """As calibration has it."""
    if list(labels) == ["pass", "fail"] and scored.score is not None:
        return "pass" if scored.score >= LOW else "fail"
    return str(next(iter(scored.value.values()))) if scored.value else None


def rejudge(host: Host, proposal: Stored, text: str) -> Validation | None:
    """Both versions judge afresh, so that a judge's own noise is not taken for a gain. No verdict is kept.

    Each answer is stored as it comes, and is not asked for again. `None` means that it was interrupted.
    """
    from multiprocessing.pool import ThreadPool  # Its threads, unlike an executor's, do not delay a shutdown.

    judge = find_judge(host, f"{proposal.row.name}@{proposal.row.base_version}")
    draft = DraftScorer(kind=judge.kind, config=judge.config | json.loads(text), standard=judge.standard)
    sides = {"before": Prepared(host, judge), "after": Prepared(host, draft)}
    tested = proposal.examples(host, "held_out", "control")

    def ask(task: tuple[Example, str]) -> tuple[Example, str, Scored]:
        try:
            return *task, sides[task[1]](subject_for(host, task[0]))
        except Refusal as refusal:
            if refusal.status >= 500:
                raise
            return *task, Scored(error=refusal.message)

    errors: list[Scored] = []
    with ThreadPool(_AT_ONCE) as pool:
        tasks = [(one, side) for one in tested for side in sides if getattr(one, side) is None]
        for one, side, scored in pool.imap_unordered(ask, tasks):
            if (label := _label(scored, proposal.plan.labels)) is None:
                errors.append(scored)
            setattr(one, side, label)
            this = examples.c.proposal == proposal.id, examples.c.number == one.number
            with host.db.write() as connection:
                connection.execute(examples.update().where(*this).values({side: label}))
                if not proposal.update(connection, problem=None) or host.jobs.stopping.is_set():
                    return None
    for error in errors:
        if error.error_code == SpendingCapReached.CODE:
            raise SpendingCapReached(error.error or "")
    judged = [one for one in tested if one.before and one.after]
    if len(judged) < (1 - MOST_ERRORS) * len(tested):
        raise SuperWitnessError(
            f"only {len(judged)} of {len(tested)} runs could be judged: {errors[0].error}"
        )
    return _outcome(judged, len(tested) - len(judged))


def _kappa(judged: Sequence[Example], side: str) -> float | None:
    counts = Counter((str(one.reference), getattr(one, side)) for one in judged)
    labels = sorted({label for pair in counts for label in pair})
    return cohen_kappa([[counts[truth, said] for said in labels] for truth in labels])


def _outcome(judged: Sequence[Example], left_out: int) -> Validation:
    units = defaultdict(list)
    for one in judged:
        units[one.unit].append((one.before == one.reference, one.after == one.reference))
    before, after = ([fmean(pair[side] for pair in pairs) for pairs in units.values()] for side in (0, 1))
    decision, difference, interval = compare_paired(before, after)
    disputed = sum(one.role == "held_out" for one in judged)
    opening = {
        "better": "The draft agrees with people more often",
        "worse": "The draft agrees with people less often",
        "equivalent": "The two agree with people equally often",
    }.get(decision, "These reviews do not tell the two apart")
    return Validation(
        decision=decision,
        sentence=f"{opening}: {fmean(after):.0%} for the draft against {fmean(before):.0%}, on reviews that "
        f"it did not see ({disputed} disputed, {len(judged) - disputed} agreed).",
        difference=difference,
        interval=interval,
        cases=len(units),
        fixed=sum(new > old for old, new in zip(before, after, strict=True)),
        broken=sum(new < old for old, new in zip(before, after, strict=True)),
        kappa_before=_kappa(judged, "before"),
        kappa_after=_kappa(judged, "after"),
        notes=[f"A judge failed on {left_out} more, which are left out."] if left_out else [],
    )
