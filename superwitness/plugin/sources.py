"""The public API for sources that know more than a run's facts: attempts, cost, verdicts, transcripts."""

from superwitness.errors import source_refusal as source_refusal
from superwitness.runs.reports import report_runs as report_runs
from superwitness.runs.sources import UNKNOWN as UNKNOWN
from superwitness.runs.sources import Attempt as Attempt
from superwitness.runs.sources import AttemptSource as AttemptSource
from superwitness.runs.sources import Cost as Cost
from superwitness.runs.sources import Extent as Extent
from superwitness.runs.sources import Placement as Placement
from superwitness.runs.sources import RunAttempts as RunAttempts
from superwitness.runs.sources import SourceVerdict as SourceVerdict
from superwitness.runs.transcripts import TRANSCRIPT_OPERATIONS as TRANSCRIPT_OPERATIONS
from superwitness.runs.transcripts import Passage as Passage
from superwitness.runs.transcripts import TranscriptSource as TranscriptSource
