"""Runs that stopped without ending."""

from collections.abc import Iterator

from superwitness.plugin.detecting import Detector, Finding, Summary
from superwitness.plugin.text import clip
from superwitness_findings.turns import asks_for_tools


class Silence(Detector):
    name = "silence"

    def detect(self, summary: Summary) -> Iterator[Finding]:
        recording = summary.recording
        if recording.source_status != "incomplete" or recording.status == "running":
            return
        if summary.row["status"] not in (recording.status, "running"):
            return  # Its source has said how it ended, or that it waits.
        last = recording.steps[-1] if recording.steps else None
        if last and last.kind == "model" and not last.error and not asks_for_tools(last):
            return  # It answered, and only its root span is missing.
        last = last or next(reversed(recording.by_span.values()), None)
        if last:
            message = f"The run went silent after {clip(last.tool or last.name, 80)}, and never ended."
            yield Finding("went_silent", "serious", message, [last.id])
