"""Lines up two samples by case, and measures the difference between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from superwitness.quality.analysis.sample import Sample, is_named_case, numbered
from superwitness.quality.comparison import Measure
from superwitness.statistics import differences
from superwitness.statistics.decisions import ALPHA, Mode, level, runs_a_side
from superwitness.statistics.means import Floats, Mask, cluster_means

_ENOUGH_NAMED = 10


class Measured(NamedTuple):
    measure: Measure
    by_unit: list[Floats]
    shared: Mask
    runs: float = 0
    """The runs a side that went into it."""
    p_value: float | None = None


class Pairing:
    def __init__(self, samples: Sequence[Sample], mode: Mode, paired: bool | None) -> None:
        baseline, candidate = samples
        units, self.names = numbered(baseline.units + candidate.units)
        self.units = np.split(units, [len(baseline)])
        self._mode, self._paired = mode, paired
        self._is_case = np.array([isinstance(name, str) for name in self.names], np.bool_)
        self._is_named = np.array([is_named_case(name) for name in self.names], np.bool_)

    def _pairs(self, shared: Mask, smaller: int) -> bool:
        """A few questions that happen to recur in production are no reason to drop all the other runs."""
        if self._paired is not None:
            return self._paired and bool(shared.any())
        return bool(2 * shared.sum() >= smaller or (shared & self._is_named).sum() >= _ENOUGH_NAMED)

    def measure(self, by_run: Sequence[Floats], *, amounts: bool = False, alpha: float = ALPHA) -> Measured:
        """Compare a number that each run has: a score from 0 to 1, or one of the unbounded `amounts`."""
        sides = list(zip(by_run, self.units, strict=True))
        by_unit = [cluster_means(values, units, len(self.names)) for values, units in sides]
        known = [~np.isnan(means) for means in by_unit]
        shared = known[0] & known[1] & self._is_case
        smaller = min(int(each.sum()) for each in known)
        paired = smaller > 0 and self._pairs(shared, smaller)
        kept = [shared, shared] if paired else known
        before, after = (means[keep] for means, keep in zip(by_unit, kept, strict=True))
        means = [float(side.mean()) if len(side) else None for side in (before, after)]
        if not smaller:
            return Measured(Measure(means[0], means[1], None, None, False), by_unit, shared)
        counts = (
            int((keep[units] & ~np.isnan(values)).sum())
            for (values, units), keep in zip(sides, kept, strict=True)
        )
        runs = runs_a_side(*counts)
        if amounts:
            test = differences.paired_amounts if paired else differences.unpaired_amounts
        else:
            test = differences.paired_scores if paired else differences.unpaired_scores
        found = test(before, after, level(self._mode, runs, alpha))
        measure = Measure(means[0], means[1], found.estimate, found.interval, paired)
        return Measured(measure, by_unit, shared, runs, found.p_value)
