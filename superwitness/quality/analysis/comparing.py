"""Works out a comparison."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

import numpy as np
import sqlalchemy as sa
from msgspec import structs
from numpy.typing import NDArray

from superwitness.configurations.catalogue import configuration_facets
from superwitness.configurations.population import EXPERIMENT
from superwitness.quality.analysis.explaining import confounders, sentence
from superwitness.quality.analysis.pairing import Measured, Pairing
from superwitness.quality.analysis.panel import Panel
from superwitness.quality.analysis.sample import MeasuredSample, Sample
from superwitness.quality.analysis.scoring import sample_caveats, score_fields
from superwitness.quality.comparison import MAX_CASES, ChangedCase, Compare, Comparison, FindingChange, Side
from superwitness.quality.experiments import ExperimentTracker
from superwitness.runs.tables import FINISHED, run_findings, runs
from superwitness.statistics.decisions import ALPHA, Mode, decide, runs_needed
from superwitness.statistics.means import Floats, Integers
from superwitness.store.bulk import columns_of
from superwitness.store.lists import among
from superwitness.times import EPOCH, format_time

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)
_FEW_RUNS = 2000


def _usual_mode(host: "Host", connection: sa.Connection, samples: Sequence[Sample]) -> Mode:
    open_ended = sa.or_(runs.c.origin != "experiment", runs.c.status.not_in(FINISHED))
    facet, experiments = configuration_facets.c, set[str]()
    for sample in samples:
        configs = sa.select(runs.c.config_id).where(*sample.conditions)
        if not len(sample) or connection.scalar(sa.select(configs.where(open_ended).exists())):
            return "live"
        named = sa.select(facet.value).where(facet.name == EXPERIMENT, facet.config_id.in_(configs))
        experiments.update(connection.scalars(named))
    trackers = host.collect("register_experiment_tracker", ExperimentTracker)
    try:
        running = any(tracker.is_finished(name) is False for tracker in trackers for name in experiments)
    except Exception:
        log.exception("experiment_tracker.failed")
        return "live"
    return "live" if running else "fixed"


def _side(sample: Sample, by_run: Floats, by_unit: Floats, errors: int) -> Side:
    [projects] = sample.extra
    first, last = (
        format_time(EPOCH + timedelta(microseconds=int(end(sample.at_us)))) if len(sample) else None
        for end in (np.min, np.max)
    )
    return Side(
        **score_fields(by_run, by_unit, errors),
        selector=sample.selection.config or "",
        first_at=first,
        last_at=last,
        projects=sorted(set(projects), key=lambda project: project or ""),
    )


def _changed(
    samples: Sequence[Sample], panel: Panel, pairing: Pairing, quality: Measured, sign: int, limit: int
) -> tuple[int, list[ChangedCase]]:
    """The cases whose score rose (`sign` 1) or fell (-1), the greatest change first."""
    before, after = quality.by_unit
    gains = np.where(quality.shared, sign * (after - before), 0)
    count = int((gains > 1e-9).sum())
    listed = np.argsort(-gains, kind="stable")[: min(count, limit)].tolist()
    examples = []
    for sample, scores, units, way in zip(samples, panel.scores, pairing.units, (-sign, sign), strict=True):
        eligible = np.flatnonzero(np.isin(units, listed) & ~np.isnan(scores))
        most_telling_last = eligible[np.argsort(way * scores[eligible])]
        chosen = dict(zip(units[most_telling_last].tolist(), most_telling_last.tolist(), strict=True))
        described = sample.describe(chosen.values())
        examples.append([described[chosen[unit]] for unit in listed])
    return count, [
        ChangedCase(
            str(pairing.names[unit]), new.title, before[unit].item(), after[unit].item(), old.ref, new.ref
        )
        for unit, old, new in zip(listed, *examples, strict=True)
    ]


def _kinds_found(connection: sa.Connection, sample: Sample) -> tuple[Integers, NDArray[np.str_]]:
    """The ids of the runs that have findings, and the kinds. Asking by id spares reading the runs again."""
    run, ids = run_findings.c.run_id, sample.ids.tolist()
    wanted = run.between(min(ids), max(ids)) if len(ids) > _FEW_RUNS else among(run, ids)
    found, kinds = columns_of(connection, sa.select(run, run_findings.c.kind).where(wanted))
    mine = np.isin(found, sample.ids)
    return np.array(found, np.int64)[mine], np.array(kinds, np.str_)[mine]


def _findings(connection: sa.Connection, samples: Sequence[Sample], pairing: Pairing) -> list[FindingChange]:
    found = [_kinds_found(connection, sample) for sample in samples]
    kinds = sorted({kind for _, named in found for kind in np.unique(named).tolist()})
    changes = []
    for kind in kinds:
        has_it = [
            np.isin(sample.ids, ids[named == kind]).astype(np.float64)
            for sample, (ids, named) in zip(samples, found, strict=True)
        ]
        # Bonferroni: with many kinds, one would otherwise seem to change by chance.
        measure = pairing.measure(has_it, alpha=ALPHA / len(kinds)).measure
        low, high = measure.interval or (0, 0)
        change: Literal["more", "less", "unclear"] = "more" if low > 0 else "less" if high < 0 else "unclear"
        changes.append(FindingChange(**structs.asdict(measure), kind=kind, change=change))
    return sorted(changes, key=lambda each: (each.change == "unclear", -abs(each.difference or 0)))


def compare(host: "Host", args: Compare) -> Comparison:
    selections = (
        args.runs_of(args.baseline, since=args.baseline_since, until=args.baseline_until),
        args.runs_of(args.candidate, since=args.candidate_since, until=args.candidate_until),
    )
    with host.db.read() as connection:
        samples = [MeasuredSample(host, connection, selection, runs.c.scope_id) for selection in selections]
        panel = Panel(host, connection, samples, args)
        mode = args.mode or _usual_mode(host, connection, samples)
        pairing = Pairing(samples, mode, args.paired)
        quality = pairing.measure(panel.scores)
        (fixed_count, fixed), (broken_count, broken) = (
            _changed(samples, panel, pairing, quality, sign, min(args.limit, MAX_CASES)) for sign in (1, -1)
        )
        findings = _findings(connection, samples, pairing)
    baseline, candidate = map(_side, samples, panel.scores, quality.by_unit, panel.errors)
    measure = quality.measure
    decision, needed = decide(measure.interval, args.margin), None
    if decision == "undecided" and measure.difference is not None and measure.interval:
        needed = runs_needed(mode, quality.runs, measure.difference, measure.interval, args.margin)
    answer = Comparison(
        decision=decision,
        sentence="",
        difference=measure.difference,
        interval=measure.interval,
        p_value=quality.p_value if mode == "fixed" else None,
        paired=measure.paired,
        mode=mode,
        margin=args.margin,
        runs_needed=needed,
        standard=args.standard,
        judge=panel.judge,
        judges=panel.judges,
        baseline=baseline,
        candidate=candidate,
        shared_cases=int(quality.shared.sum()),
        quality=measure,
        cost_usd=pairing.measure([sample.usd for sample in samples], amounts=True).measure,
        duration_ms=pairing.measure([sample.duration_ms for sample in samples], amounts=True).measure,
        failure_rate=pairing.measure([sample.failed for sample in samples]).measure,
        fixed_count=fixed_count,
        broken_count=broken_count,
        fixed=fixed,
        broken=broken,
        findings=findings,
        caveats=[
            *sample_caveats(samples[0], panel.errors[0], "the baseline's"),
            *sample_caveats(samples[1], panel.errors[1], "the candidate's"),
            *panel.caveats,
        ],
    )
    answer.caveats += confounders(answer, samples, panel)
    answer.sentence = sentence(answer)
    return answer
