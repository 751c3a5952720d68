"""The public API for plugins that score, compare or calibrate. Call an operation with a `Context`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from superwitness.configurations.differences import diff_configurations as diff_configurations
from superwitness.configurations.listing import get_configuration as get_configuration
from superwitness.configurations.listing import list_configurations as list_configurations
from superwitness.quality.calibration import Calibration as Calibration
from superwitness.quality.calibration import get_calibration as get_calibration
from superwitness.quality.comparison import Comparison as Comparison
from superwitness.quality.comparison import compare_configurations as compare_configurations
from superwitness.quality.experiments import ExperimentTracker as ExperimentTracker
from superwitness.quality.feedback import record_outcome as record_outcome
from superwitness.quality.feedback import record_vote as record_vote
from superwitness.quality.groups import Group as Group
from superwitness.quality.groups import score_groups as score_groups
from superwitness.quality.scores import GetScores as GetScores
from superwitness.quality.scores import get_scores as get_scores
from superwitness.quality.selection import JUDGED_REF as JUDGED_REF
from superwitness.quality.values import scale_of as scale_of
from superwitness.quality.values import worth as worth

if TYPE_CHECKING:
    from superwitness.statistics.means import Estimate


def cohen_kappa(confusion: Sequence[Sequence[int]]) -> float | None:
    """Cohen's kappa of a square table of counts, or `None` where it is not defined."""
    from superwitness.statistics import agreement

    return agreement.cohen_kappa(confusion)


def mean_of(values: Sequence[float]) -> "Estimate":
    """The `mean`, `interval` and `standard_error` of one or more independent scores from 0 to 1."""
    from superwitness.statistics import means

    return means.mean_of(values)


def compare_paired(
    baseline: Sequence[float], candidate: Sequence[float], margin: float = 0.02
) -> tuple[str, float, tuple[float, float] | None]:
    """The decision, difference and interval of `compare_configurations` in its fixed mode.

    It is for scores from 0 to 1 that are no verdicts: one from each side for each independent case.
    """
    import numpy as np

    from superwitness.statistics import decisions, differences

    found = differences.paired_scores(np.array(baseline, np.float64), np.array(candidate, np.float64))
    return decisions.decide(found.interval, margin), found.estimate, found.interval
