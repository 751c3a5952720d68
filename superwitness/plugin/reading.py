"""The public API for plugins that read runs: their rows, telemetry, digests and totals."""

from superwitness.replay.digest import digest as digest
from superwitness.replay.digest import digest_of_run as digest_of_run
from superwitness.replay.digest import estimate_tokens as estimate_tokens
from superwitness.runs.breakdown import get_breakdown as get_breakdown
from superwitness.runs.gathering import RunReader as RunReader
from superwitness.runs.gathering import read_trace as read_trace
from superwitness.runs.gathering import recording_of as recording_of
from superwitness.runs.recording import Recording as Recording
from superwitness.runs.refs import current_ref as current_ref
from superwitness.runs.refs import find_run as find_run
from superwitness.runs.refs import names_of_run as names_of_run
from superwitness.runs.refs import run_page as run_page
from superwitness.runs.tables import FINISHED as FINISHED
from superwitness.runs.tables import Origin as Origin
from superwitness.runs.tables import run_aliases as run_aliases
from superwitness.runs.tables import run_findings as run_findings
from superwitness.runs.tables import run_usage as run_usage
from superwitness.runs.tables import runs as runs
from superwitness.runs.totals import get_latency as get_latency
from superwitness.runs.totals import get_stats as get_stats
from superwitness.runs.unclaimed import with_source as with_source
from superwitness.summaries.making import ORIGIN as ORIGIN
