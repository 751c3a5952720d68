"""Works out a configuration's scores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from superwitness.quality.analysis.auditing import correct
from superwitness.quality.analysis.panel import Panel
from superwitness.quality.analysis.sample import Sample, numbered
from superwitness.quality.scores import GetScores, ScorePoint, Scores
from superwitness.quality.selection import Caveat
from superwitness.runs.totals import bucket_start, width_s
from superwitness.statistics.means import Floats, Integers, cluster_means, mean_of
from superwitness.statistics.trials import Reliability, reliability

if TYPE_CHECKING:
    from superwitness.host import Host


def score_fields(by_run: Floats, by_unit: Floats, errors: int) -> dict[str, Any]:
    """The fields of a `Score`."""
    means, scored = by_unit[~np.isnan(by_unit)], int((~np.isnan(by_run)).sum())
    estimate = mean_of(means)._asdict() if scored else dict.fromkeys(("mean", "interval", "standard_error"))
    counts = {"runs": scored, "cases": len(means), "unjudged": len(by_run) - scored - errors}
    return {**estimate, **counts, "errors": errors}


def sample_caveats(sample: Sample, errors: int, whose: str) -> list[Caveat]:
    caveats = []
    if not len(sample):
        caveats.append(Caveat("no_runs", f"No run matches {sample.selection.config or 'the filter'}."))
    if sample.is_one_question:
        message = f"All {whose} runs were asked the same question, so this speaks of that question alone."
        caveats.append(Caveat("one_question", message))
    if errors:
        caveats.append(
            Caveat("errors", f"The scorer failed on {errors:,} of {whose} runs, which are left out.")
        )
    return caveats


def _reliability(sample: Sample, by_run: Floats, units: Integers) -> Reliability:
    scored = ~np.isnan(by_run)
    if not np.isin(by_run[scored], (0, 1)).all():
        return Reliability([], [], [])
    if sample.is_one_question:
        units = np.zeros_like(units)
    passes, trials = np.bincount(units[scored], by_run[scored]).astype(np.int64), np.bincount(units[scored])
    found = reliability(passes[trials > 0], trials[trials > 0])
    # A conversation's turns are not trials of one task.
    turns = scored & ~sample.is_trial & (np.bincount(units)[units] > 1)
    return Reliability(found.pass_hat_k[:1], found.pass_at_k[:1], found.cases[:1]) if turns.any() else found


def _series(sample: Sample, by_run: Floats, units: Integers, bucket: str) -> Iterator[ScorePoint]:
    scored = np.flatnonzero(~np.isnan(by_run))
    numbers = sample.at_us[scored] // (width_s(bucket) * 10**6)
    order = np.argsort(numbers)
    found, starts = np.unique(numbers[order], return_index=True)
    for number, runs in zip(found.tolist(), np.split(scored[order], starts)[1:], strict=True):
        estimate = mean_of(cluster_means(by_run[runs], np.unique(units[runs], return_inverse=True)[1]))
        at = bucket_start(bucket, number)
        yield ScorePoint(at=at, mean=estimate.mean, interval=estimate.interval, runs=len(runs))


def scores(host: "Host", args: GetScores) -> Scores:
    with host.db.read() as connection:
        sample = Sample(host, connection, args.runs_of(args.config))
        panel = Panel(host, connection, [sample], args)
        units = numbered(sample.units)[0]
        corrected, caveats = None, list[Caveat]()
        if args.basis == "review":
            corrected, caveats = correct(host, connection, sample, panel.verdicts[0], panel.judge, units)
    by_run, errors = panel.scores[0], panel.errors[0]
    repeated = _reliability(sample, by_run, units)
    return Scores(
        **score_fields(by_run, cluster_means(by_run, units), errors),
        standard=args.standard,
        judge=panel.judge,
        judges=panel.judges,
        pass_hat_k=repeated.pass_hat_k,
        pass_at_k=repeated.pass_at_k,
        cases_at_k=repeated.cases,
        corrected=corrected,
        caveats=[*sample_caveats(sample, errors, "these"), *panel.caveats, *caveats],
        series=list(_series(sample, by_run, units, args.bucket)) if args.bucket else [],
    )
