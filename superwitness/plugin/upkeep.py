"""The public API for plugins that mask text, or keep text which quotes a run and must erase it."""

from superwitness.runs.erased import FORGOTTEN as FORGOTTEN
from superwitness.runs.erased import is_forgotten as is_forgotten
from superwitness.telemetry.ingest import masked as masked
from superwitness.telemetry.ingest import redact as redact
from superwitness.telemetry.masking import Redactor as Redactor
from superwitness.upkeep.erasers import Eraser as Eraser
from superwitness.upkeep.erasers import Erasure as Erasure
