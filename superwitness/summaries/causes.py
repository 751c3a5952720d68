"""Where a failed run first went wrong."""

from collections.abc import Sequence

from superwitness.runs.findings import Finding
from superwitness.runs.recording import Recording
from superwitness.steps.model import Step
from superwitness.text import clip

CAUSE = "cause"


def error_line(error: str, limit: int = 160) -> str:
    """The line of an error that says most: a traceback's last, else the first."""
    lines = [line for line in error.strip().splitlines() if line.strip()] or ["failed"]
    if lines[0].startswith("Traceback"):
        lines = [line for line in lines[1:] if not line[0].isspace()] or lines
    return clip(lines[0].partition("Traceback (most")[0].strip().rstrip(".") or "failed", limit)


def cause_of(recording: Recording, findings: Sequence[Finding]) -> Finding | None:
    """The earliest trouble that the last attempt did not get over. Failing that, the span that raised."""
    attempt = next((step.attempt for step in reversed(recording.steps) if step.attempt), "")
    steps = [step for step in recording.steps if step.attempt in (attempt, "")]
    troubles = {step.id: _failure(step) for step in _never_mended(steps)}
    troubles |= {f.steps[0]: f.message for f in reversed(findings) if f.severity == "serious" and f.steps}
    if first := next((step for step in steps if step.id in troubles), None):
        return Finding(CAUSE, "serious", troubles[first.id], [first.id])
    # An exception marks each span that it passes through, and the one that raised it ends first.
    mended = {id for step in recording.steps if step.kind != "agent" for id in (step.id, *step.copies)}
    failed = [
        span
        for span in recording.by_span.values()
        if span.error and span.attempt in (attempt, "") and span.id not in mended
    ]
    above = {span.parent_id for span in failed}
    if raised := next((span for span in reversed(failed) if span.id not in above), None):
        return Finding(CAUSE, "serious", _failure(raised), [raised.id])
    return (
        Finding(CAUSE, "serious", f"It failed: {error_line(recording.error)}.") if recording.error else None
    )


def _never_mended(steps: Sequence[Step]) -> list[Step]:
    """The failed calls after which no call of the same tool, or of any model, worked."""
    worked: set[tuple[str, str]] = set()
    failed = []
    for step in reversed(steps):
        if step.kind in ("model", "tool"):
            if step.error is None:
                worked.add((step.kind, step.tool))
            elif (step.kind, step.tool) not in worked:
                failed.append(step)
    return failed


def _failure(step: Step) -> str:
    if step.kind == "model":
        subject = f"The call to {step.model_name or 'the model'}"
    else:
        subject = f"The tool {step.tool or step.name}" if step.kind == "tool" else f"“{step.name}”"
    return f"{clip(subject, 120)} failed: {error_line(step.error or '')}."
