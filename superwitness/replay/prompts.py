"""The prompt of a model call, and how it differs from the one before."""

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, json

from superwitness.errors import Refusal
from superwitness.operations import Context, operation
from superwitness.replay.entries import Block, Said, Writer
from superwitness.replay.reading import StepArguments, find_move, read_steps
from superwitness.replay.terminal import show_prompt
from superwitness.runs.refs import RUN_PATH
from superwitness.steps.conversation import Move
from superwitness.steps.media import without_media
from superwitness.steps.messages import parsed
from superwitness.steps.model import Message
from superwitness.text import write_json

# difflib is quadratic at worst. Past this many lines, a changed stretch is shown as replaced whole.
_MAX_DIFF_LINES = 2000


class Sent(Struct):
    role: str
    blocks: list[Block]
    change: Literal["same", "added", "edited"]
    diff: str | None = None
    """For an edited message, its changed lines, each after `-` or `+`."""


class Prompt(Struct, kw_only=True):
    step: str
    number: int | None
    model: str | None
    input_tokens: int | None
    tools: str | None
    messages: list[Sent]
    previous: str | None
    """The call whose conversation this one carries on, else the model call before it."""
    previous_number: int | None
    previous_model: str | None
    previous_input_tokens: int | None
    kept: int
    added: int
    edited: int
    removed: list[Said]
    tools_diff: str | None


def _changed_lines(before: str, after: str) -> str:
    old, new = before.splitlines(), after.splitlines()
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    start = next(
        (i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    old, new = old[start:], new[start:]
    if len(old) + len(new) > _MAX_DIFF_LINES:
        return "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
    return "\n".join(line for line in lines if not line.startswith("@@"))


def _text(message: Message) -> str:
    return "\n".join(without_media(part.text) for part in message.parts)


def _laid_out(tools: str) -> str:
    return json.format(write_json(parsed(tools) or [], sort_keys=True)).decode()


def _unmatched(messages: Sequence[Message], others: Sequence[Message]) -> dict[int, int]:
    """The index of each message that `others` lack, with how many shared ones come before it."""
    spare, shared, found = Counter(others), 0, {}
    for index, message in enumerate(messages):
        if spare[message]:
            spare[message] -= 1
            shared += 1
        else:
            found[index] = shared
    return found


def _compare(
    before: Sequence[Message], after: Sequence[Message], writer: Writer
) -> tuple[list[Sent], list[Said]]:
    """A message is edited if one of its role, and for a result of its call, is gone from the same place."""

    def place(message: Message, shared: int) -> tuple[object, ...]:
        return shared, message.role, *(part.id for part in message.parts if part.id)

    gone = _unmatched(before, after)
    vacant: dict[tuple[object, ...], list[int]] = {}
    for index, shared in reversed(gone.items()):
        vacant.setdefault(place(before[index], shared), []).append(index)
    sent = [Sent(message.role, writer.blocks(message.parts), "same") for message in after]
    for index, shared in _unmatched(after, before).items():
        sent[index].change = "added"
        if candidates := vacant.get(place(after[index], shared)):
            del gone[old := candidates.pop()]
            sent[index].change = "edited"
            sent[index].diff = _changed_lines(_text(before[old]), _text(after[index]))
    return sent, [Said(before[index].role, writer.blocks(before[index].parts)) for index in gone]


@operation(f"GET {RUN_PATH}/steps/{{step}}/prompt", grant="read", command="sent REF STEP", show=show_prompt)
def get_run_prompt(context: Context, args: StepArguments) -> Prompt:
    """Read everything that a model call was sent, and what changed since the previous call."""
    document, recording = read_steps(context.host, args.run)
    moves = [Move(step, number) for number, step in enumerate(recording.steps, 1)]
    move = find_move(moves, args.step)
    step = move.step
    if step.kind != "model":
        raise Refusal(400, "invalid_step", f"step {move.number} is no model call, so it has no prompt")
    if not step.prompt:
        raise Refusal(404, "prompt_not_recorded", "this call's instrumentation did not record its messages")
    earlier = [
        other for other in moves[: moves.index(move)] if other.step.kind == "model" and other.step.prompt
    ]
    previous = next((m for m in earlier if m.step.id == step.follows), earlier[-1] if earlier else None)
    before = previous.step if previous else None
    writer = Writer(context.host, document.run["ref"], None)
    sent, removed = _compare(before.prompt if before else [], step.prompt, writer)
    counts = Counter(message.change for message in sent)
    return Prompt(
        step=step.id,
        number=move.number,
        model=step.model_name or None,
        input_tokens=step.tokens.input if step.tokens else None,
        tools=step.tools or None,
        messages=sent,
        previous=before.id if before else None,
        previous_number=previous.number if previous else None,
        previous_model=(before.model_name or None) if before else None,
        previous_input_tokens=before.tokens.input if before and before.tokens else None,
        kept=counts["same"],
        added=counts["added"],
        edited=counts["edited"],
        removed=removed,
        tools_diff=(_changed_lines(_laid_out(before.tools), _laid_out(step.tools)) or None)
        if before
        else None,
    )
