"""What plugins see of a run as it is summarised."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.runs.recording import Recording

if TYPE_CHECKING:
    from superwitness.host import Host


@dataclass(slots=True)
class Summary:
    ref: str
    row: dict[str, Any]
    """The values about to be stored in `runs`, by column. `status` is the report's where there is one."""
    recording: Recording
    id: int = 0
    """The run's key in `runs`. It is set by the time of `RunObserver.store`."""
    prepared: dict[str, Any] = field(default_factory=dict)
    """What each observer's `prepare` returned, by the observer's name."""


class RunObserver:
    """Sees each run every time that it is summarised: as it grows, when it ends, and after late spans.

    It runs in the summariser's process and slows it, so long work belongs in a job. If it raises, its
    own writes are undone, it is named in the log, and the summaries are stored.
    """

    name: str

    def prepare(self, summary: Summary) -> Any:
        """Compute what `store` needs, before the write lock is taken."""
        return None

    def store(self, host: "Host", connection: sa.Connection, summaries: Sequence[Summary]) -> None:
        """Write in the transaction that stores these summaries."""
