"""Detectors that need no model, and look at every run."""

from superwitness.plugin import Host, hookimpl
from superwitness.plugin.detecting import Detector
from superwitness_findings.answers import Answers
from superwitness_findings.failures import Failures
from superwitness_findings.loops import Loops
from superwitness_findings.outliers import Outliers
from superwitness_findings.prompts import Prompts
from superwitness_findings.silence import Silence


@hookimpl
def register_detector(host: Host) -> list[Detector]:
    return [Loops(), Failures(), Answers(), Prompts(), Silence(), Outliers(host)]
