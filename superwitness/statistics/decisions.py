"""From an interval to a decision, however often it is looked at."""

import math
from statistics import NormalDist
from typing import Literal

Mode = Literal["live", "fixed"]
Decision = Literal["better", "worse", "equivalent", "undecided"]

ALPHA = 0.05
_PRIOR_RUNS = 30
"""The mixture's 1/ρ². Any value is valid; this one is tightest from about 100 to 1,000 runs a side."""
_POWER = 0.8
_MOST_RUNS = 10**7


def critical_value(mode: Mode, runs: float, alpha: float = ALPHA) -> float:
    """How many standard errors an interval reaches to each side, at this many runs a side.

    `live` is Robbins's (1970) normal-mixture boundary, which with an estimated variance gives an asymptotic
    confidence sequence (Waudby-Smith et al. 2024).
    """
    if mode == "fixed":
        return -NormalDist().inv_cdf(alpha / 2)
    time = runs / _PRIOR_RUNS
    return math.sqrt((1 + 1 / time) * math.log((time + 1) / alpha**2))


def level(mode: Mode, runs: float, alpha: float = ALPHA) -> float:
    """The error rate that one look may spend.

    Using it in an exact interval, rather than the boundary in a normal one, keeps the first looks safe too.
    """
    return alpha if mode == "fixed" else math.erfc(critical_value(mode, runs, alpha) / math.sqrt(2))


def runs_a_side(baseline: int, candidate: int) -> float:
    """The size of two equal sides that would tell as much as these."""
    return 2 * baseline * candidate / (baseline + candidate)


def decide(interval: tuple[float, float] | None, margin: float) -> Decision:
    if interval is None:
        return "undecided"
    low, high = interval
    if -margin <= low and high <= margin:
        return "equivalent"
    return "better" if low > 0 else "worse" if high < 0 else "undecided"


def runs_needed(
    mode: Mode, runs: float, difference: float, interval: tuple[float, float], margin: float
) -> int | None:
    """About how many more runs a side, on new cases, give four chances in five of a decision.

    It supposes that the difference seen is the true one. `None` stands for more than ten million.
    """
    gap = max(abs(difference), margin - abs(difference))
    # Near ±1 an interval is lopsided, and it is the side that faces zero which must shrink.
    inward = difference - interval[0] if difference > 0 else interval[1] - difference
    error = max(inward, (interval[1] - interval[0]) / 2) / critical_value(mode, runs)
    power = NormalDist().inv_cdf(_POWER)
    total = runs + 1
    # No sample decides before a candidate that won every case would.
    while 2 ** (1 - total) > level(mode, total):
        total += 1
    while (critical_value(mode, total) + power) * error * math.sqrt(runs / total) > gap:
        if (total := total * 1.02) > _MOST_RUNS:
            return None
    more = math.ceil(total - runs)
    return round(more, 2 - len(str(more)))
