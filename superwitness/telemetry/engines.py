"""What a trace engine and a log engine must do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct

from superwitness.hooks.dispatch import MaybeAsync, Source
from superwitness.telemetry.records import Log, Span

R = TypeVar("R", Span, Log)

RUN_STREAM = "run:"
SESSION_STREAM = "session:"


class Query(Struct, frozen=True):
    """Which records to read.

    Records are filed in *streams*: a trace id, or for records outside any trace `run:<run.id>` or
    `session:<session id>`. `run_ids` also asks for every trace in which a record carries one of these
    as `run.id`. An engine that receives data only through `write` can ignore `run_ids`, because the
    registry already knows those streams.
    """

    streams: Sequence[str] = ()
    run_ids: Sequence[str] = ()

    @property
    def trace_ids(self) -> list[str]:
        return [stream for stream in self.streams if ":" not in stream]

    def named(self, prefix: str) -> list[str]:
        """The ids of the streams that start with `RUN_STREAM` or `SESSION_STREAM`."""
        return [stream.removeprefix(prefix) for stream in self.streams if stream.startswith(prefix)]

    def widened(self, streams: Iterable[str]) -> Self:
        return type(self)(list(dict.fromkeys([*self.streams, *streams])), self.run_ids)


class Found(Struct, Generic[R]):
    """Records in any order, each once however often it was written."""

    records: list[R]
    caveat: str | None = None
    """Why records may be missing, in a sentence for the run's reader."""


class Change(Struct, frozen=True):
    """A durable mark that some streams were written to."""

    id: Any
    streams: Sequence[str]


class Engine(Source, Generic[R]):
    """Stores one signal. Any method may be plain or async, may block, and may raise `SourceError`."""

    can_erase: bool = False
    """Whether it has `erase`. If not, its own retention holds, and `forget` says that it is out of reach."""

    def read(self, query: Query) -> MaybeAsync[Found[R]]:
        """The records of the query's streams. An unknown stream is empty, not an error."""
        return Found([])

    def write(self, streams: Mapping[str, list[R]]) -> MaybeAsync[list[str]]:
        """Store records, and a `Change` for them, durably, before returning. It runs in ingest workers.

        Returns one reason for each record that will never be stored. Raising makes the sender retry.
        """
        return [f"the {self.name} engine is read-only" for records in streams.values() for _ in records]

    def changes(self, limit: int) -> MaybeAsync[list[Change]]:
        """The oldest unacknowledged marks whose records can be read now. It is polled every second."""
        return []

    def sizes(self, streams: Sequence[str]) -> MaybeAsync[dict[str, int]]:
        """About how many bytes each stream takes in memory. It is asked before each write.

        Few large streams are then read at once, and none grows past `SW_MAX_TRACE_BYTES`.
        """
        return {}

    def acknowledge(self, changes: Sequence[Change]) -> MaybeAsync[None]:
        """Forget marks whose runs have been summarised. After a crash, marks are simply offered again."""
        return None

    def erase(self, streams: Sequence[str], doomed: Callable[[str, R], bool]) -> MaybeAsync[None]:
        """Durably delete the records of these streams for which `doomed(stream, record)`, with no mark."""
        raise NotImplementedError

    def stored_bytes(self) -> MaybeAsync[int]:
        """How much `erase` could free, for the size cap. It is asked every 15 seconds while a cap is set."""
        return 0

    def streams(self, prefix: str, before: datetime) -> MaybeAsync[list[str]]:
        """The streams with this prefix that `erase` could take, and that had no write after `before`."""
        return []


class TraceEngine(Engine[Span]):
    """Stores spans."""


class LogEngine(Engine[Log]):
    """Stores log records."""


class MetricEngine(Source):
    """Where OTLP metrics go. They are passed on as they came, and never read back."""

    def write(self, request: bytes) -> MaybeAsync[str | None]:
        """Take an `ExportMetricsServiceRequest` in protobuf, or say why it will never be taken.

        It runs in ingest workers, and may block. Raising makes the sender retry.
        """
        raise NotImplementedError
