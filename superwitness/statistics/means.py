"""The mean of scores from 0 to 1, and its interval."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from superwitness.statistics.decisions import ALPHA

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Interval = tuple[float, float]

_NONE = 1e-12
"""SciPy takes no count of zero."""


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


class Beta(NamedTuple):
    """A beta distribution, in which a count of zero stands for a point mass at that end."""

    a: float
    b: float

    @property
    def variance(self) -> float:
        return self.a * self.b / ((self.a + self.b) ** 2 * (self.a + self.b + 1))

    def below(self, values: Floats) -> Floats:
        return special.betainc(max(self.a, _NONE), max(self.b, _NONE), np.clip(values, 0, 1))

    def quantiles(self, levels: Floats) -> Floats:
        return special.betaincinv(max(self.a, _NONE), max(self.b, _NONE), levels)


def _between(lower: Beta, upper: Beta, alpha: float) -> Interval:
    low = special.betaincinv(lower.a, lower.b, alpha / 2) if lower.a > 0 else 0
    high = special.betaincinv(upper.a, upper.b, 1 - alpha / 2) if upper.b > 0 else 1
    return float(low), float(high)


def exact_interval(rate: float, size: float, alpha: float = ALPHA) -> Interval:
    """Clopper and Pearson (1934), in the beta form that takes fractional counts."""
    hits, misses = rate * size, (1 - rate) * size
    return _between(Beta(hits, misses + 1), Beta(hits + 1, misses), alpha)


def plausible_means(scores: Floats, unseen: float) -> Beta:
    """The means that these scores allow, if the sample has just missed one of `unseen`, which is 0 or 1.

    Gaffke's (2005) bound is a quantile of the mean of them all under uniform Dirichlet weights. We take the
    beta distribution with the same mean and variance, which for passes and fails is Clopper and Pearson's.
    """
    padded = np.append(scores, unseen)
    mean, variance = float(padded.mean()), float(padded.var())
    # Passes and fails vary the most that scores can, so only rounding could bring this below 1.
    evenness = max(1, mean * (1 - mean) / variance) if variance else 1
    size = evenness * (len(padded) + 1) - 1
    return Beta(mean * size, (1 - mean) * size)


def mean_of(values: ArrayLike) -> Estimate:
    """The mean of one or more independent scores, such as the means of cases (Miller 2024)."""
    scores = np.asarray(values, dtype=np.float64)
    mean = float(scores.mean())
    error = float(scores.std(ddof=1) / np.sqrt(len(scores))) if len(scores) > 1 else None
    return Estimate(mean, _between(plausible_means(scores, 0), plausible_means(scores, 1), ALPHA), error)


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
