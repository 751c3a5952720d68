"""Differences between two samples: the candidate's mean less the baseline's.

An interval for scores holds the differences that its test does not reject, so a
decision, its interval and its p-value never contradict each other.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from superwitness.statistics.decisions import ALPHA
from superwitness.statistics.means import Floats, Interval, plausible_means

# Expectations are sums over quantiles that are evenly spaced on the normal scale, which reaches far tails.
_NORMAL = np.linspace(-7.5, 7.5, 301)
_LEVELS = special.ndtr(_NORMAL)
_WEIGHTS = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
_STEPS = 10**6

Tail = Callable[[float], float]
"""The one-sided p-value of the claim that the true difference is at most the argument."""


class Difference(NamedTuple):
    estimate: float
    interval: Interval | None
    p_value: float | None


def _inverted(tail: Tail, mirrored: Tail, estimate: float, alpha: float) -> Difference:
    def limit(of: Tail) -> float:
        grid = range(-_STEPS, _STEPS + 1)
        first_kept = grid[min(bisect_left(grid, alpha / 2, key=lambda step: of(step / _STEPS)), 2 * _STEPS)]
        return first_kept / _STEPS

    interval = min(limit(tail), estimate), max(0 - limit(mirrored), estimate)
    return Difference(estimate, interval, min(1.0, 2 * tail(0), 2 * mirrored(0)))


def unpaired_tail(baseline: Floats, candidate: Floats) -> Tail:
    """Fay, Proschan and Brittain's (2015) melding. For passes and fails, it is Fisher's exact test."""
    upper, lower = plausible_means(baseline, unseen=1), plausible_means(candidate, unseen=0)
    # Summing over the narrower of the two keeps the summand smooth.
    if upper.variance <= lower.variance:
        points = upper.quantiles(_LEVELS)
        return lambda shift: float(_WEIGHTS @ lower.below(points + shift))
    points = lower.quantiles(_LEVELS)
    return lambda shift: float(_WEIGHTS @ (1 - upper.below(points - shift)))


def unpaired_scores(baseline: Floats, candidate: Floats, alpha: float = ALPHA) -> Difference:
    tails = unpaired_tail(baseline, candidate), unpaired_tail(candidate, baseline)
    return _inverted(*tails, float(candidate.mean() - baseline.mean()), alpha)


def paired_tail(baseline: Floats, candidate: Floats) -> Tail:
    """Gaffke's (2005) test of a bounded mean. For passes and fails, it is McNemar's exact test.

    The p-value is the chance that, under exponential weights, the gains are outweighed by the losses and one
    whole loss that the sample may just have missed. We take each of the two sums to have the gamma
    distribution with its mean and variance, which is exact where its terms are of one size.
    """
    changes, counts = np.unique(np.append(candidate - baseline, -1).round(12), return_counts=True)

    def tail(shift: float) -> float:
        gains, losses = (np.maximum(sign * (changes - shift), 0) for sign in (1, -1))
        gained, lost = counts @ gains, counts @ losses
        if not (gained and lost):
            return float(not gained)
        gain, loss = counts @ gains**2 / gained, counts @ losses**2 / lost
        return float(special.betainc(gained / gain, lost / loss, loss / (gain + loss)))

    return tail


def paired_scores(baseline: Floats, candidate: Floats, alpha: float = ALPHA) -> Difference:
    tails = paired_tail(baseline, candidate), paired_tail(candidate, baseline)
    return _inverted(*tails, float((candidate - baseline).mean()), alpha)


def _student(estimate: float, samples: list[Floats], alpha: float) -> Difference:
    if min(map(len, samples)) < 2:
        return Difference(estimate, None, None)
    variances = [float(sample.var(ddof=1)) / len(sample) for sample in samples]
    if not (total := sum(variances)):
        return Difference(estimate, (estimate, estimate), None)
    freedom = 1 / sum((v / total) ** 2 / (len(s) - 1) for v, s in zip(variances, samples, strict=True))
    reach = float(-special.stdtrit(freedom, alpha / 2) * total**0.5)
    p_value = float(2 * special.stdtr(freedom, -abs(estimate) / total**0.5))
    return Difference(estimate, (estimate - reach, estimate + reach), p_value)


def unpaired_amounts(baseline: Floats, candidate: Floats, alpha: float = ALPHA) -> Difference:
    """Welch (1947), for amounts with no upper bound, such as cost."""
    return _student(float(candidate.mean() - baseline.mean()), [baseline, candidate], alpha)


def paired_amounts(baseline: Floats, candidate: Floats, alpha: float = ALPHA) -> Difference:
    """Student's paired interval."""
    return _student(float((candidate - baseline).mean()), [candidate - baseline], alpha)
