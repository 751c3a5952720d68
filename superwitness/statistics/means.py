"""The mean of scores from 0 to 1, and its interval."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Interval = tuple[float, float]

ALPHA = 0.05
UNSEEN = 1.0
"""The squared deviation of one extreme score. Variances allow for it, as a small sample may miss it."""


class Estimate(NamedTuple):
    mean: float
    interval: Interval
    standard_error: float | None


def cluster_means(values: Floats, clusters: Integers, count: int = 0) -> Floats:
    """The mean of each cluster, of at least `count`. NaN is left out, and a cluster with none is NaN."""
    known = ~np.isnan(values)
    sizes = np.bincount(clusters[known], minlength=count)
    sums = np.bincount(clusters[known], values[known], minlength=count)
    means: Floats = sums / np.where(sizes, sizes, np.nan)
    return means


def exact_interval(rate: float, size: float, alpha: float = ALPHA) -> Interval:
    """Clopper and Pearson (1934), in the beta form that takes fractional counts."""
    hits, misses = rate * size, (1 - rate) * size
    low = special.betaincinv(hits, misses + 1, alpha / 2) if hits > 0 else 0
    high = special.betaincinv(hits + 1, misses, 1 - alpha / 2) if misses > 0 else 1
    return float(low), float(high)


def effective_size(scores: Floats) -> float:
    """How many pass-or-fail trials would tell as much as these independent scores.

    After Korn and Graubard (1998). They allow for an estimated variance with Student's t, which does nothing
    when all scores are alike; we add `UNSEEN` instead. For passes and fails the answer is their number.
    """
    mean, size = scores.mean(), len(scores)
    return float(size * (size * mean * (1 - mean) + UNSEEN) / (size * scores.var() + UNSEEN))


def mean_of(values: ArrayLike) -> Estimate:
    """The mean of one or more independent scores, such as the means of cases (Miller 2024)."""
    scores = np.asarray(values, dtype=np.float64)
    mean = float(scores.mean())
    error = float(scores.std(ddof=1) / np.sqrt(len(scores))) if len(scores) > 1 else None
    return Estimate(mean, exact_interval(mean, effective_size(scores)), error)


def design_effect(hits: Mask, clusters: Integers) -> float:
    """How many times clustering inflates the variance of a rate (Kish 1965). It is never below 1."""
    deviations = hits - hits.mean()
    if not deviations.any():
        # Nothing shows how alike a cluster's members are, so each cluster counts once.
        return len(hits) / len(np.unique(clusters))
    return max(1.0, float((np.bincount(clusters, deviations) ** 2).sum() / (deviations**2).sum()))


def rate_of(hits: Mask, clusters: Integers) -> tuple[float | None, Interval | None]:
    """The share of hits, with every observation weighing the same, and its interval."""
    if not len(hits):
        return None, None
    rate = float(hits.mean())
    return rate, exact_interval(rate, len(hits) / design_effect(hits, clusters))
