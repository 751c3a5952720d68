"""What only Tilth's harness can say went wrong. The `findings` plugin finds the rest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from superwitness.plugin.detecting import Detector, Finding, Severity, Summary, error_line
from superwitness.plugin.steps import Step
from superwitness.plugin.text import clip
from superwitness_tilth.sessions import SOURCE
from superwitness_tilth.wording import channels_of

REJECTS = 3


class HarnessFaults(Detector):
    name = "tilth"

    def detect(self, summary: Summary) -> Iterator[Finding]:
        if summary.row["source"] != SOURCE:
            return
        rejects: defaultdict[str, list[Step]] = defaultdict(list)
        memories = []
        for step in summary.recording.steps:
            details = step.details or {}
            event, task = details.get("event"), step.task
            if details.get("vetoed"):
                message = f"A hook vetoed {step.tool} in {task}: {error_line(step.result)}."
                yield Finding("vetoed_call", "warning", message, [step.id])
            elif event in ("case_parse_error", "evaluator_parse_error"):
                whose = "worker's case" if event == "case_parse_error" else "evaluator's verdict"
                yield Finding(
                    "unparseable_reply", "warning", f"The {whose} for {task} could not be parsed.", [step.id]
                )
            elif event == "task_failed":
                yield Finding(
                    "task_failed", "serious", f"{task} failed: {clip(step.result, 200)}.", [step.id]
                )
            elif step.name == "verdict" and details.get("verdict") == "reject":
                rejects[step.attempt].append(step)
            elif event == "memory_load":
                memories.append(step)
        yield from map(_rejected, rejects.values())
        yield from _drift(memories)


def _rejected(verdicts: Sequence[Step]) -> Finding:
    last = verdicts[-1].details or {}
    times = "once" if len(verdicts) == 1 else f"{len(verdicts)} times, last"
    category = last.get("rejection_category")
    message = f"{verdicts[-1].task} was rejected {times}{f' for {category}' if category else ''}."
    severity: Severity = "serious" if len(verdicts) >= REJECTS else "note"
    return Finding("rejected_work", severity, message, [step.id for step in verdicts])


def _drift(memories: Sequence[Step]) -> Iterator[Finding]:
    digests = [
        (step, channels_of(step.details or {}).get("agents_md", {}).get("sha256_8")) for step in memories
    ]
    for (earlier, before), (later, after) in pairwise(digests):
        if before and after and before != after:
            message = f"The project's instructions changed before {later.task}."
            yield Finding("memory_drift", "note", message, [earlier.id, later.id])
