"""A judge's mean, corrected by people's scores on a random few of the same runs."""

from typing import NamedTuple

import numpy as np

from superwitness.statistics.means import Floats, Integers, Interval, exact_interval

UNSEEN = 1.0
"""The squared deviation of one extreme score. The variance allows for it, as a small sample may miss it."""


class Correction(NamedTuple):
    mean: float
    interval: Interval
    standard_error: float
    weight: float
    """How far the judge was relied on, from 0 to 1: the paper's λ."""


def corrected_mean(judged: Floats, audited: Floats, clusters: Integers) -> Correction:
    """PPI++ (Angelopoulos, Duchi and Zrnic 2023). `audited` is NaN for the runs that were not drawn.

    We depart from the paper twice. Every cluster weighs the same and its errors are summed before they are
    squared. And the normal interval, which is too narrow on a few dozen labels, becomes an exact one at the
    effective size that the variance implies.
    """
    drawn = ~np.isnan(audited)
    labels, guesses, rest = audited[drawn], judged[drawn], judged[~drawn]
    weights = 1 / np.bincount(clusters)[clusters]
    for part in (drawn, ~drawn):
        weights[part] /= weights[part].sum()

    weight = 0.0
    if len(rest) and (spread := judged.var(ddof=1)) > 1e-12:
        covariance = ((labels - labels.mean()) * (guesses - guesses.mean())).mean()
        weight = float(np.clip(covariance / ((1 + len(labels) / len(rest)) * spread), 0, 1))

    terms = np.where(drawn, audited - weight * judged, weight * judged)
    by_people, by_judge = weights[drawn] @ terms[drawn], weights[~drawn] @ terms[~drawn]
    errors = weights * (terms - np.where(drawn, by_people, by_judge))
    variance = float((np.bincount(clusters, errors) ** 2).sum())
    mean = float(np.clip(by_people + by_judge, 0, 1))
    size = 1 / float((np.bincount(clusters[drawn], weights[drawn]) ** 2).sum())
    effective = (size * mean * (1 - mean) + UNSEEN) / (size * variance + UNSEEN / size)
    return Correction(mean, exact_interval(mean, effective), variance**0.5, weight)
