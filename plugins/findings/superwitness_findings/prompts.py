"""What models were sent: clipped, swollen, or paid for again and again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from superwitness.plugin.detecting import Detector, Finding, Summary
from superwitness.plugin.steps import Step
from superwitness.plugin.text import as_text, clip, plural
from superwitness_findings.turns import Turns, ids

LARGE_PROMPT = 100_000
GROWTH = 10
LONG_PREFIX = 4096
"""Providers cache no prefix below a minimum, which for some models is this high."""
RESENDS = 3
_CHARS_PER_TOKEN = 4


class Prompts(Detector):
    name = "prompts"

    def detect(self, summary: Summary) -> Iterator[Finding]:
        steps = summary.recording.steps
        if marked := [step for step in steps if step.details or len(step.input) == 1]:
            yield from _clipped(marked)
        if (summary.recording.usage.input_tokens or 0) < RESENDS * LONG_PREFIX:
            return
        threads: defaultdict[tuple[str, str, str], list[Step]] = defaultdict(list)
        for step in steps:
            if step.kind == "model" and not step.error and _sent(step):
                threads[step.attempt, step.agent, step.model_name].append(step)
        turns = None
        for calls in threads.values():
            yield from _growth(calls)
            # A library that reports no cache counts leaves it unknown whether the cache was used.
            if len(calls) > RESENDS and all(call.tokens and call.tokens.cached == 0 for call in calls):
                yield from _uncached(calls, turns := turns or Turns(steps))


def _sent(call: Step) -> int:
    return (call.tokens and call.tokens.input) or 0


def _clipped(steps: Sequence[Step]) -> Iterator[Finding]:
    by_name: defaultdict[str, list[Step]] = defaultdict(list)
    partial = []
    for step in steps:
        names = step.details and step.details.get("clipped")
        for name in names if isinstance(names, list) else ():
            by_name[as_text(name)].append(step)
        if (step.details and step.details.get("partly_recorded")) or _is_cut_json(step):
            partial.append(step)
    for name, found in by_name.items():
        times = "" if len(found) == 1 else f", {len(found)} times"
        message = f"{clip(name, 80)} was clipped before the model saw it{times}."
        yield Finding("clipped_prompt", "warning", message, ids(found))
    if partial:
        message = f"The record holds only the start of {plural(len(partial), 'prompt')}."
        yield Finding("clipped_prompt", "note", message, ids(partial))


def _is_cut_json(step: Step) -> bool:
    """An attribute length limit cuts the list of messages, which is then read as one message."""
    text = step.input[0].parts[0].text if len(step.input) == 1 and step.input[0].parts else ""
    return text.startswith(('[{"role"', '[{"parts"')) and not text.endswith("}]")


def _growth(calls: Sequence[Step]) -> Iterator[Finding]:
    peak = max(calls, key=_sent)
    if _sent(peak) >= max(LARGE_PROMPT, GROWTH * _sent(calls[0])):
        _, leap = max(pairwise(calls), key=lambda pair: _sent(pair[1]) - _sent(pair[0]))
        message = f"The prompt grew from {_sent(calls[0]):,} to {_sent(peak):,} tokens."
        yield Finding("context_growth", "warning", message, list(dict.fromkeys([leap.id, peak.id])))


def _prefix(earlier: Step, later: Step, turns: Turns) -> int:
    """About how many tokens of `earlier`'s prompt open `later`'s too."""
    if not later.input:
        return _sent(earlier) if turns.used_tools(earlier) and _sent(later) > _sent(earlier) else 0
    if later.system != earlier.system:
        return 0
    if later.repeated >= len(earlier.input) > 0:
        return min(_sent(earlier), _sent(later))
    shared = [*later.system, *islice(later.input, later.repeated)]
    return min(_sent(later), sum(len(message.text) for message in shared) // _CHARS_PER_TOKEN)


def _uncached(calls: Sequence[Step], turns: Turns) -> Iterator[Finding]:
    prefixes = {later.id: _prefix(earlier, later, turns) for earlier, later in pairwise(calls)}
    long = {id: tokens for id, tokens in prefixes.items() if tokens >= LONG_PREFIX}
    if len(long) >= RESENDS:
        message = f"{len(long)} calls resent a prefix of {min(long.values()):,} tokens or more, never cached."
        yield Finding("uncached_prefix", "warning", message, list(long), sum(long.values()))
