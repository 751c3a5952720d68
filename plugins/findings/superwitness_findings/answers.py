"""Model calls that gave nothing, or only part of something."""

from collections.abc import Iterator

from superwitness.plugin.detecting import Detector, Finding, Summary
from superwitness.plugin.steps import Step
from superwitness.plugin.text import plural
from superwitness_findings.turns import Turns, asks_for_tools, ids, tokens_spent

_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
# An empty answer is still billed for the tokens that end it.
_END_TOKENS = 4


def is_marked(step: Step, mark: str) -> bool:
    return bool(step.details and step.details.get(mark))


def _has_content(call: Step) -> bool:
    for message in call.output:
        for part in message.parts:
            if part.type != "reasoning" and (part.type != "text" or (part.text and not part.text.isspace())):
                return True
    return False


def _is_blank(call: Step) -> bool:
    """With content capture off every answer looks blank, so there must be a sign that this one was."""
    if call.error or _has_content(call) or asks_for_tools(call):
        return False
    if call.output and call.input and any(part.text for part in call.input[-1].parts):
        return True
    return bool(call.finish_reason and call.tokens and call.tokens.input and call.tokens.output == 0)


def _did_work(call: Step) -> bool:
    thought = any(part.type == "reasoning" for message in call.output for part in message.parts)
    return thought or bool(call.tokens and (call.tokens.output or 0) > _END_TOKENS)


class Answers(Detector):
    name = "answers"

    def detect(self, summary: Summary) -> Iterator[Finding]:
        steps = summary.recording.steps
        cut: list[Step] = []
        empty: list[Step] = []
        wasted: list[Step] = []
        turns = None
        for call in steps:
            if call.kind != "model":
                continue
            # A classifier that asks for one token gets `length` every time.
            if call.finish_reason.lower() in _CUT_OFF and not (call.tokens and call.tokens.output == 1):
                cut.append(call)
            if call.details and call.details.get("empty"):
                empty.append(call)
            elif call.details and call.details.get("discarded"):
                wasted.append(call)
            elif _is_blank(call) and not (turns := turns or Turns(steps)).used_tools(call):
                (wasted if _did_work(call) else empty).append(call)
        if cut:
            message = f"The output of {plural(len(cut), 'model call')} was cut off at the token limit."
            yield Finding("output_cut_off", "warning", message, ids(cut))
        if empty:
            message = f"{plural(len(empty), 'model call')} returned nothing."
            yield Finding("empty_response", "warning", message, ids(empty), tokens_spent(empty))
        if wasted:
            spent = tokens_spent(wasted)
            message = f"{plural(len(wasted), 'turn')} spent {f'{spent:,} ' if spent else ''}tokens"
            yield Finding(
                "wasted_turn", "warning", f"{message} and produced nothing usable.", ids(wasted), spent
            )
