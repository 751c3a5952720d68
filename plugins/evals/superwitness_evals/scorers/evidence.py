"""What a judge is shown of a subject, within a budget, and what had to be left out."""

import re
from typing import NamedTuple

from superwitness.plugin.reading import digest
from superwitness.plugin.text import as_text
from superwitness_evals.scorers.subjects import Subject

_CHARS_A_TOKEN = 3
_LEAST_DIGEST_TOKENS = 200
_STEP_HEADING = re.compile(r"^\[(\d+)\]", re.MULTILINE)


class Evidence(NamedTuple):
    blocks: list[tuple[str, str]]
    """Each text with its label."""
    step_ids: dict[int, str]
    left_out: str


def _conversation(subject: Subject) -> list[tuple[str, str]]:
    case, blocks = subject.case, []
    if case:
        blocks += [("context", case.context)] if case.context else []
        blocks += [(f"earlier-{said.role}", said.content) for said in case.history]
    for index, (asked, answered) in enumerate(zip(subject.inputs, subject.outputs, strict=False)):
        turn = f"turn{index + 1}-" if len(subject.inputs) > 1 else ""
        blocks += [(f"{turn}input", asked), (f"{turn}output", answered)]
        if case and index < len(case.turns) and case.turns[index].expected is not None:
            blocks.append((f"{turn}expected", as_text(case.turns[index].expected)))
    return [*blocks, ("error", subject.error)] if subject.error else blocks


def _fitted(blocks: list[tuple[str, str]], chars: int) -> tuple[list[tuple[str, str]], int]:
    """The longest texts lose their middles, by as little as will do."""
    lengths = sorted(len(text) for _, text in blocks)
    for index, length in enumerate(lengths):
        if length > (each := max(40, chars // (len(lengths) - index))):
            break
        chars -= length
    else:
        return blocks, 0
    fitted = [
        (name, f"{text[: each - each // 3]} […cut…] {text[-(each // 3) :]}" if len(text) > each else text)
        for name, text in blocks
    ]
    return fitted, sum(max(0, length - each) for length in lengths)


def read_evidence(subject: Subject, tokens: int, *, with_steps: bool) -> Evidence:
    shown = [one for one in subject.recordings if one.steps] if with_steps else []
    blocks, cut = _fitted(_conversation(subject), tokens * _CHARS_A_TOKEN // (2 if shown else 1))
    lost = [f"{cut:,} characters from the middle of long texts"] if cut else []
    tokens -= sum(len(text) for _, text in blocks) // _CHARS_A_TOKEN
    if (room := max(2, tokens // _LEAST_DIGEST_TOKENS)) < len(shown):
        lost.append(f"the steps of {len(shown) - room // 2 * 2} turns in the middle")
        shown = shown[: room // 2] + shown[-(room // 2) :]
    step_ids: dict[int, str] = {}
    before = hidden = shortened = 0
    for recording in shown:
        made = digest(recording, max_tokens=max(_LEAST_DIGEST_TOKENS, tokens // len(shown)))
        # A session's steps are numbered through, so that a number cites one step.
        text = _STEP_HEADING.sub(lambda match, before=before: f"[{int(match[1]) + before}]", made.text)  # type: ignore[misc]
        blocks.append(("steps", text))
        step_ids |= {number + before: id for number, id in made.step_ids.items()}
        before, hidden = before + made.steps, hidden + made.steps - made.steps_shown
        shortened += bool(made.left_out)
    lost += [f"{hidden} of {before} steps"] if hidden else ["parts of long steps"] if shortened else []
    return Evidence(blocks, step_ids, f"Not shown to the judge: {'; '.join(lost)}." if lost else "")
