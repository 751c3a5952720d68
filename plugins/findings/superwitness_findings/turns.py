"""A turn is a model call and the tool calls that follow it."""

from collections.abc import Iterable, Sequence

from superwitness.plugin.steps import Step


def ids(steps: Iterable[Step]) -> list[str]:
    return [step.id for step in steps]


def tokens_spent(calls: Iterable[Step]) -> int | None:
    """Input and output together, or `None` if no call has a count."""
    known = [(call.tokens.input or 0) + (call.tokens.output or 0) for call in calls if call.tokens]
    return sum(known) if known else None


def asks_for_tools(call: Step) -> bool:
    return call.finish_reason in ("tool_calls", "tool_call", "tool-calls", "tool_use") or any(
        part.type == "tool_call" for message in call.output for part in message.parts
    )


class Turns:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._call_of: dict[str, Step] = {}
        self._tools: dict[str, list[str]] = {}
        call = None
        for step in steps:
            if step.kind == "model":
                call = step
            elif step.kind == "tool" and call:
                self._call_of[step.id] = call
                self._tools.setdefault(call.id, []).append(step.id)

    def used_tools(self, call: Step) -> bool:
        return call.id in self._tools

    def spent_on(self, tools: Iterable[Step]) -> int | None:
        """The tokens of the turns that did nothing but make these tool calls."""
        useless = set(ids(tools))
        calls = {self._call_of[id].id: self._call_of[id] for id in useless if id in self._call_of}
        return tokens_spent(call for id, call in calls.items() if useless.issuperset(self._tools[id]))
