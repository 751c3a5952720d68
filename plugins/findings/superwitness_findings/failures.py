"""Calls that failed, and what the agent did next."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from superwitness.plugin.detecting import Detector, Finding, Severity, Summary, error_line
from superwitness.plugin.steps import Step
from superwitness.plugin.text import clip, plural
from superwitness_findings.answers import is_marked
from superwitness_findings.turns import Turns, asks_for_tools, ids, tokens_spent

STREAK = 3


def _said(step: Step) -> str:
    return error_line(step.error or "")


def _tool(step: Step) -> str:
    return clip(step.tool or step.name, 80)


class Failures(Detector):
    name = "failures"

    def detect(self, summary: Summary) -> Iterator[Finding]:
        steps, usage = summary.recording.steps, summary.recording.usage
        if usage.failed_tool_calls:
            turns, tools = Turns(steps), [step for step in steps if step.kind == "tool"]
            found = list(_streaks(tools, turns))
            if summary.recording.status != "running":
                found += _ignored(steps, turns)
            yield from found
            told = {id for finding in found for id in finding.steps}
            yield from _others([step for step in tools if step.error and step.id not in told])
        if usage.failed_model_calls and (
            calls := [s for s in steps if s.kind == "model" and s.error and not is_marked(s, "empty")]
        ):
            message = f"{plural(len(calls), 'model call')} failed: {_said(calls[0])}."
            severity: Severity = "warning" if len(calls) >= STREAK else "note"
            yield Finding("model_error", severity, message, ids(calls), tokens_spent(calls))


def _others(failed: Sequence[Step]) -> Iterator[Finding]:
    for tool, group in groupby(sorted(failed, key=_tool), _tool):
        calls = list(group)
        times = "" if len(calls) == 1 else f" {len(calls)} times, first with"
        yield Finding("tool_error", "note", f"{tool} failed{times}: {_said(calls[0])}.", ids(calls))


def _streaks(tools: Sequence[Step], turns: Turns) -> Iterator[Finding]:
    for (failed, _), group in groupby(tools, lambda step: (bool(step.error), step.attempt)):
        if failed and len(streak := list(group)) >= STREAK:
            message = (
                f"{len(streak)} tool calls failed in a row, {_tool(streak[0])} first: {_said(streak[0])}."
            )
            yield Finding("tool_error_streak", "serious", message, ids(streak), turns.spent_on(streak))


def _ignored(steps: Sequence[Step], turns: Turns) -> Iterator[Finding]:
    """Walks backwards, so that at each failure it is known what was called later."""
    called: set[tuple[str, str]] = set()
    answer = None
    for step in reversed(steps):
        if step.kind == "model" and not step.error:
            answer = None if asks_for_tools(step) or turns.used_tools(step) else step
        elif step.kind == "tool":
            tool = step.attempt, step.tool or step.name
            if step.error and answer and answer.attempt == step.attempt and tool not in called:
                message = f"The agent answered straight after {_tool(step)} failed, and tried it no more."
                yield Finding("ignored_tool_error", "note", message, [step.id, answer.id])
            called.add(tool)
