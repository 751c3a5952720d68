"""What a detector must do."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from msgspec import Struct

from superwitness.summaries.observers import Summary

Severity = Literal["note", "warning", "serious"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Finding(Struct):
    """Something anomalous in one run."""

    kind: str
    severity: Severity
    message: str
    """One plain sentence."""
    steps: list[str] = []
    wasted_tokens: int | None = None


class Detector:
    """Looks at a run each time that it is summarised. If it raises, the run says so and keeps the rest."""

    name: str

    def begin(self, summaries: Sequence[Summary]) -> None:
        """Called once before `detect` sees each of these runs: the place for what compares runs or reads."""

    def detect(self, summary: Summary) -> Iterable[Finding]:
        return ()
