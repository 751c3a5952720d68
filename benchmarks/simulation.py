"""A seeded simulation of the statistics: `python -m benchmarks.simulation [REPEATS]`.

It calls the functions that the server calls. docs/statistics.md has its results.
"""

import sys

import numpy as np
from scipy import stats

from superwitness.statistics.correction import corrected_mean
from superwitness.statistics.decisions import critical_value, level
from superwitness.statistics.differences import paired_scores, paired_tail, unpaired_scores, unpaired_tail
from superwitness.statistics.means import mean_of

RATES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
SIZES = (10, 15, 20, 30, 50, 100, 300)


def case_rates(rng, rate, cases, correlation):
    """Each case's own chance of a pass, such that two runs of one case have this correlation."""
    if not correlation:
        return np.full(cases, rate)
    strength = 1 / correlation - 1
    return rng.beta(rate * strength, (1 - rate) * strength, cases)


def two_sides(rng, rates, runs, *, paired=False, cluster=1):
    """Passes and fails as cases by runs. Paired sides share their cases' difficulty."""
    cases, correlation = runs // cluster, 0.5 if paired or cluster > 1 else 0
    first = case_rates(rng, rates[0], cases, correlation)
    second = first if paired else case_rates(rng, rates[1], cases, correlation)
    return [(rng.random((cases, cluster)) < side[:, None]).astype(float) for side in (first, second)]


def decision_at(sides, runs, mode, paired):
    """The decision once each side has this many runs. The last case may be part way through."""
    whole, part = divmod(runs, sides[0].shape[1])
    means = [
        np.append(side[:whole].mean(axis=1), side[whole, :part].mean() if part else []) for side in sides
    ]
    return winner(*means, level(mode, runs), paired)


def winner(baseline, candidate, alpha, paired):
    """An interval leaves out zero just when its test rejects, and the test alone is far quicker."""
    tail = paired_tail if paired else unpaired_tail
    if candidate.mean() > baseline.mean():
        return "better" if tail(baseline, candidate)(0) < alpha / 2 else "undecided"
    return "worse" if tail(candidate, baseline)(0) < alpha / 2 else "undecided"


def rough_scores(sides, paired):
    """After each run, the difference in standard errors, by the normal approximation."""
    cluster = sides[0].shape[1]
    cases = np.repeat(np.arange(1, len(sides[0]) + 1), cluster)

    def moments(side):
        so_far = side.cumsum(axis=1) / np.arange(1, cluster + 1)
        sums = [
            (np.append(0, power[:-1, -1].cumsum())[:, None] + power).ravel() for power in (so_far, so_far**2)
        ]
        return sums[0] / cases, sums[1] / cases - (sums[0] / cases) ** 2

    if paired:
        difference, variance = moments(sides[1] - sides[0])
    else:
        (first, first_variance), (second, second_variance) = map(moments, sides)
        difference, variance = second - first, first_variance + second_variance
    return np.abs(difference) / np.sqrt(np.maximum(variance, 1e-12) / cases)


def watch(sides, paired=False, slack=0.2):
    """The first decision that somebody who looks after every run would see.

    To save time, a look is skipped where the rough score, which overstates, is `slack` inside the boundary.
    """
    scores = rough_scores(sides, paired)
    for runs in (np.flatnonzero(scores > 2.8) + 1).tolist():
        near = scores[runs - 1] > critical_value("live", runs) - slack
        if near and (decision := decision_at(sides, runs, "live", paired)) != "undecided":
            return decision
    return "undecided"


def false_winners(repeats, mode, runs, *, rate=0.7, paired=False, cluster=1):
    rng = np.random.default_rng(1)
    winners = 0
    for _ in range(repeats):
        sides = two_sides(rng, (rate, rate), runs, paired=paired, cluster=cluster)
        if mode == "live":
            winners += watch(sides, paired) != "undecided"
        elif rough_scores(sides, paired)[-1] > 1.75:
            winners += decision_at(sides, runs, mode, paired) != "undecided"
    return winners / repeats


def with_rare_losses(cases, share, usual, rare):
    """Each sample in which about this share of the cases have the `rare` value, with its exact chance."""
    for count in range(cases + 1):
        if (chance := stats.binom.pmf(count, cases, share)) > 1e-5:
            yield chance, np.repeat([usual, rare], [cases - count, count])


def skewed_false_winners(cases, share, *, paired):
    """The candidate is a little better on most cases, and fails on a share of them, which evens it out."""
    baseline = np.full(cases, 0.9 * (1 - share))
    samples = with_rare_losses(cases, share, 0.9, 0)
    return sum(chance for chance, each in samples if winner(baseline, each, 0.05, paired) != "undecided")


def skewed_coverage(cases, share):
    samples = with_rare_losses(cases, share, 0.9, 0)
    return sum(chance for chance, each in samples if covers(mean_of(each).interval, 0.9 * (1 - share)))


def ordinary_false_winners(repeats, runs):
    """For contrast: an ordinary 95% interval, looked at after every run from the tenth."""
    rng = np.random.default_rng(1)
    looks = (rough_scores(two_sides(rng, (0.7, 0.7), runs), False)[9:] for _ in range(repeats))
    return np.mean([(scores > 1.96).any() for scores in looks])


def live_power(repeats):
    rng = np.random.default_rng(2)
    return np.mean([watch(two_sides(rng, (0.7, 0.8), 500), slack=0) == "better" for _ in range(repeats)])


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def exact_coverage(rate, cases):
    """With one run a case every outcome can be listed, so nothing is left to chance."""
    covered = [covers(mean_of(np.arange(cases) < passes).interval, rate) for passes in range(cases + 1)]
    return stats.binom.pmf(np.arange(cases + 1), cases, rate) @ covered


def clustered_coverage(repeats, rate, cases, correlation, trials=4):
    rng = np.random.default_rng(3)
    samples = (rng.binomial(trials, case_rates(rng, rate, cases, correlation)) for _ in range(repeats))
    return np.mean([covers(mean_of(passes / trials).interval, rate) for passes in samples])


def difference_coverage(repeats, rates, cases, *, paired, cluster):
    rng = np.random.default_rng(4)
    test = paired_scores if paired else unpaired_scores
    samples = (two_sides(rng, rates, cases * cluster, cluster=cluster) for _ in range(repeats))
    found = (test(*(side.mean(axis=1) for side in sides)) for sides in samples)
    return np.mean([covers(difference.interval, rates[1] - rates[0]) for difference in found])


def correction(repeats, labels, *, runs=5000, rate=0.7, right_on=(0.9, 0.9), cluster=1):
    """Coverage and mean width. `right_on` is the judge's accuracy on fails and on passes."""
    rng = np.random.default_rng(5)
    intervals = []
    for _ in range(repeats):
        truth = two_sides(rng, (rate, rate), runs, cluster=cluster)[0].ravel()
        judged = np.where(rng.random(runs) < np.take(right_on, truth.astype(int)), truth, 1 - truth)
        audited = np.where(rng.permutation(runs) < labels, truth, np.nan)
        intervals.append(corrected_mean(judged, audited, np.arange(runs) // cluster).interval)
    return np.mean([covers(interval, rate) for interval in intervals]), np.diff(intervals).mean()


def width_without_judge(labels, rate=0.7):
    widths = [np.diff(mean_of(np.arange(labels) < passes).interval)[0] for passes in range(labels + 1)]
    return stats.binom.pmf(np.arange(labels + 1), labels, rate) @ widths


def main(repeats):
    print(f"False winners, ordinary interval watched to 2,000: {ordinary_false_winners(repeats, 2000):.1%}")
    for mode, runs in (("live", 2000), ("fixed", 50), ("fixed", 500)):
        for paired in (False, True):
            for cluster in (1, 5):
                # A fixed test spends nearly all of its 5%, so it takes more repeats to tell.
                tries = repeats * (10 if mode == "fixed" else 1)
                rate = false_winners(tries, mode, runs, paired=paired, cluster=cluster)
                print(f"False winners, {mode}, {runs} runs, {paired=}, {cluster} a case: {rate:.1%}")
    skews = [(cases, share) for cases in range(10, 101) for share in (0.02, 0.05, 0.1, 0.2)]
    for paired in (False, True):
        highest = max(skewed_false_winners(*skew, paired=paired) for skew in skews)
        print(f"Most false winners with rare losses, {paired=}: {highest:.1%}")
    print(f"Lowest coverage with rare losses: {min(skewed_coverage(*skew) for skew in skews):.1%}")
    print(f"Live mode finds 0.70 against 0.80 within 500 runs: {live_power(repeats):.1%}")
    grid = [(rate, cases) for rate in RATES for cases in SIZES]
    print(f"Lowest coverage, one run a case: {min(exact_coverage(*cell) for cell in grid):.1%}")
    for correlation in (0.1, 0.5, 0.9):
        lowest = min(clustered_coverage(repeats, *cell, correlation) for cell in grid)
        print(f"Lowest coverage, four runs a case, correlation {correlation}: {lowest:.1%}")
    lowest = min(
        difference_coverage(repeats // 2, rates, cases, paired=paired, cluster=cluster)
        for rates in ((0.05, 0.5), (0.7, 0.98))
        for cases in (10, 100)
        for paired in (False, True)
        for cluster in (1, 4)
    )
    print(f"Lowest coverage of a difference: {lowest:.1%}")
    for labels in (20, 50, 100, 200):
        coverage, width = correction(repeats, labels)
        lenient = correction(repeats, labels, right_on=(0.5, 1))[0]
        clustered = correction(repeats, labels, cluster=5)[0]
        print(
            f"Corrected, {labels} labels: width {width:.3f} against {width_without_judge(2 * labels):.3f} "
            f"from twice as many alone; coverage {coverage:.1%}, lenient judge {lenient:.1%}, "
            f"clustered {clustered:.1%}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
