"""Work done again for the same result."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from superwitness.plugin.detecting import Detector, Finding, Severity, Summary, error_line
from superwitness.plugin.steps import Step, first_of, parsed
from superwitness.plugin.text import as_text, clip, write_json
from superwitness_findings.turns import Turns, ids

REPEATS = 3
_READS = re.compile(r"read|view|cat|(read|view|open|get)_?(text_?)?file(_?contents?)?|file_?read", re.I)
_WRITES = re.compile(r"write|edit|patch|replace|(create|delete|move|save)_?file", re.I)
_PATHS = ("path", "file_path", "filePath", "absolute_path", "target_file", "filename", "file")


@lru_cache(1024)
def _effect(tool: str) -> str:
    name = re.split(r"__|[./:]", tool)[-1]
    return "read" if _READS.fullmatch(name) else "write" if _WRITES.search(name) else ""


def _path(step: Step) -> str:
    arguments = parsed(step.arguments)
    return as_text(first_of(arguments, *_PATHS)) if isinstance(arguments, dict) else ""


def _alike(tools: list[Step]) -> Iterator[list[Step]]:
    """Calls with equal results and no reason to expect another. Arguments are parsed only for these."""
    groups: defaultdict[object, list[Step]] = defaultdict(list)
    edits = 0
    edits_of: defaultdict[str, int] = defaultdict(int)
    last_edit = None
    for step in tools:
        effect = _effect(step.tool[:200])
        # To test again after an edit is no loop, whatever the test says.
        epoch = 0 if effect == "write" and step.error else edits
        if effect == "write" and not step.error and last_edit != (step.tool, step.arguments):
            last_edit, edits = (step.tool, step.arguments), edits + 1
            edits_of[_path(step)] += 1
            epoch = edits
        elif effect == "read" and edits:
            epoch = edits_of[_path(step)] + edits_of[""]
        # Errors often carry a time or a request id, so all of a tool's count as one result.
        groups[step.attempt, step.agent, step.tool, None if step.error else step.result, epoch].append(step)
    for group in groups.values():
        if len(group) >= (2 if _is_reading(group[0]) else REPEATS):
            same: defaultdict[bytes, list[Step]] = defaultdict(list)
            for step in group:
                same[write_json(parsed(step.arguments), sort_keys=True)].append(step)
            yield from same.values()


def _is_reading(step: Step) -> bool:
    return _effect(step.tool[:200]) == "read" and not step.error


class Loops(Detector):
    name = "loops"

    def detect(self, summary: Summary) -> Iterator[Finding]:
        steps = summary.recording.steps
        # Where arguments were not recorded, every call would look like every other.
        tools = [step for step in steps if step.kind == "tool" and step.arguments]
        turns = None
        for calls in _alike(tools) if len(tools) > 1 else ():
            first, times = calls[0], len(calls)
            severity: Severity
            if times > 1 and _is_reading(first) and (path := _path(first)):
                kind, message = (
                    "reread_file",
                    f"{clip(path, 200)} was read {times} times with no change to it.",
                )
                severity = "serious" if times >= 5 else "warning" if times >= REPEATS else "note"
            elif times >= REPEATS:
                outcome = f"failed each time: {error_line(first.error)}" if first.error else "the same result"
                outcome = ", and " + outcome if first.error else " and " + outcome if first.result else ""
                kind = "repeated_call"
                message = f"{clip(first.tool, 80)} was called {times} times with the same arguments{outcome}."
                severity = "serious" if first.error or times >= 5 else "warning"
            else:
                continue
            turns = turns or Turns(steps)
            yield Finding(kind, severity, message, ids(calls), turns.spent_on(calls[1:]))
