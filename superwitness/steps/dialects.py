"""What a reader of one family of instrumentation must do."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from msgspec import Struct

from superwitness.steps.messages import Histories
from superwitness.steps.model import Step
from superwitness.telemetry.records import Attributes, Log, Span, Telemetry


class Reading:
    """What dialects share while they read one run."""

    def __init__(self, logs: Sequence[Log]) -> None:
        self.histories = Histories()
        self.logs = logs
        self.kept: dict[Hashable, Any] = {}
        """What a dialect will need when it reads a later record, under keys of its own."""
        self.attributes: Attributes = {}
        """What dialects make of the run as a whole, such as `superwitness.prompt`. Recorded ones win."""
        self._logs: defaultdict[str, list[Log]] = defaultdict(list)
        for log in logs:
            self._logs[log.span_id].append(log)

    def logs_of(self, span: Span) -> Sequence[Log]:
        """The log records written inside a span, oldest first."""
        return self._logs.get(span.span_id, ())


class Turn(Struct):
    """One run out of a session's records."""

    id: str
    """The run is named `otlp:<id>`."""
    telemetry: Telemetry
    ended: bool = False
    formerly: Sequence[str] = ()
    """Ids that its records may have had while others were still on their way. Those runs join this one."""
    roots: list[Span] | None = None
    """For an agent whose runs have a root span: the root, or nothing while it is awaited."""


class Dialect:
    """Turns records into steps. Methods are plain, quick and free of I/O, and run for every record.

    If one raises, the run is read without that dialect's view of that record, and says so.
    """

    name: str

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        """Fill the fields of `step` that earlier dialects left empty. Spans come in order of start."""

    def read_log(self, log: Log, reading: Reading) -> Step | None:
        """The step that a log record describes. The first answer wins; its place and times are filled in."""
        return None

    def session_of(self, record: Span | Log) -> str | None:
        """For agents that make no trace for a run: the session under which to file this record."""
        return None

    def split(self, session: str, telemetry: Telemetry) -> list[Turn] | None:
        """The runs in a session's records, or `None` if they are another dialect's."""
        return None
