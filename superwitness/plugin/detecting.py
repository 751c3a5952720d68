"""The public API for plugins that look at each run as it is summarised: detectors and observers."""

from superwitness.runs.findings import Detector as Detector
from superwitness.runs.findings import Finding as Finding
from superwitness.runs.findings import Severity as Severity
from superwitness.summaries.causes import error_line as error_line
from superwitness.summaries.observers import RunObserver as RunObserver
from superwitness.summaries.observers import Summary as Summary
