"""Two runs side by side, and the step where they part."""

import difflib
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal

from msgspec import Struct
from pydantic import Field, ValidationInfo, field_validator

from superwitness.operations import Arguments, Context, operation
from superwitness.paging import Cursor, Limit, page_of, read_offset
from superwitness.replay.entries import Entry, Script, Writer
from superwitness.replay.reading import Chars, read_run, why_gone
from superwitness.replay.terminal import show_diff
from superwitness.runs.details import MAX_PAGE
from superwitness.runs.recording import Notice
from superwitness.runs.refs import RunArguments, RunRef
from superwitness.steps.conversation import Exchange, Move
from superwitness.steps.messages import parsed
from superwitness.text import clip, write_json

State = Literal["same", "reworded", "changed", "left", "right"]
Pair = tuple[Move | None, Move | None]

# difflib is quadratic at worst. Where more steps than this remain after parting, they pair in order.
_MAX_ALIGNED = 1000


class Row(Struct):
    index: int
    state: State
    """`reworded` did the same in other words; `left` and `right` are steps that only that run has."""
    left: Entry | None
    right: Entry | None


class Diff(Struct, kw_only=True):
    left: str
    right: str
    summary: str
    parted_at: int | None
    """The index of the first row that is neither `same` nor `reworded`."""
    left_step: int | None
    right_step: int | None
    """The number of the step that each run takes there."""
    config: dict[str, tuple[str | None, str | None]]
    total: int
    rows: list[Row]
    next_cursor: str | None


def _canonical(text: str | None) -> bytes:
    return write_json(parsed(text), sort_keys=True)


def _told(call: Exchange) -> Hashable:
    return call.name, _canonical(call.arguments), _canonical(call.result)


def _action(move: Move) -> Hashable:
    return move.step.kind, *((call.name, _canonical(call.arguments)) for call in move.asked or move.calls)


def _outcome(move: Move) -> object:
    return move.failed, [_canonical(call.result) for call in move.calls]


def _answer(move: Move) -> list[str]:
    return [part.text.strip() for part in move.output if part.type != "reasoning"]


def _heard(move: Move) -> list[str]:
    return [part.text for message in move.input for part in message.parts]


def _aligned(left: Sequence[Move], right: Sequence[Move]) -> Iterator[Pair]:
    ours, theirs = [_action(move) for move in left], [_action(move) for move in right]
    shared = 0
    while shared < min(len(ours), len(theirs)) and ours[shared] == theirs[shared]:
        shared += 1
    yield from zip(left[:shared], right[:shared], strict=True)
    left, right = left[shared:], right[shared:]
    if max(len(left), len(right)) > _MAX_ALIGNED:
        yield from zip_longest(left, right)
        return
    for _, start, end, other_start, other_end in difflib.SequenceMatcher(
        None, ours[shared:], theirs[shared:]
    ).get_opcodes():
        yield from zip_longest(left[start:end], right[other_start:other_end])


def _state(pair: Pair, *, final: bool) -> State:
    left, right = pair
    if left is None or right is None:
        return "left" if left else "right"
    if _action(left) != _action(right) or _outcome(left) != _outcome(right):
        return "changed"
    if _answer(left) != _answer(right):
        return "changed" if final else "reworded"
    return "same" if _heard(left) == _heard(right) else "reworded"


def _doing(move: Move | None, other: Move | None) -> str:
    if move is None:
        return "has ended"
    if move.failed:
        return f"fails at step {move.number}" if move.number else f"fails in {clip(move.step.name, 60)}"
    if not (calls := move.asked or move.calls):
        return f"answers {clip(' '.join(' '.join(_answer(move)).split()), 80)!r} at step {move.number}"
    theirs = {_told(call) for call in other.asked or other.calls} if other else set()
    call = next((call for call in calls if _told(call) not in theirs), calls[0])
    if other and _action(move) == _action(other):
        return f"gets {clip(call.result or '', 80)!r} from {call.name} at step {move.number}"
    return f"calls {call.name}({clip(call.arguments, 80)}) at step {move.number}"


def _next_moves(pairs: Sequence[Pair]) -> Pair:
    """What each run does next. One may have nothing in the first row, where the other makes a detour."""
    left, right = (next((pair[side] for pair in pairs if pair[side]), None) for side in (0, 1))
    return left, right


def _summary(states: Sequence[State], parting: Pair) -> str:
    left, right = parting
    if not states:
        return "Neither run has recorded steps to compare."
    if not (left or right):
        return "The runs take the same steps" + (", in other words." if "reworded" in states else ".")
    return f"They part where the left run {_doing(left, right)} and the right {_doing(right, left)}."


def _incomparable(gone: Sequence[tuple[str, Notice]]) -> str:
    causes = [
        f"the {side} run {'has expired' if why.kind == 'expired' else 'was forgotten'}" for side, why in gone
    ]
    return f"Their steps cannot be compared: {' and '.join(causes)}."


class DiffRuns(Arguments):
    left: str = Field(description="A run's ref.")
    right: str = Field(description="The ref of the run to compare it with.")
    cursor: Cursor = None
    limit: Limit = 100
    from_parting: bool = Field(False, description="Start at the row where the runs part.")
    chars: Chars = 1000

    @field_validator("left", "right")
    @classmethod
    def _ref(cls, ref: str, info: ValidationInfo) -> str:
        return str(RunArguments.named(info.context.host, {"ref": ref})["ref"])  # type: ignore[union-attr]


@operation("GET /v1/diff", grant="read", command="diff LEFT RIGHT", show=show_diff)
def diff_runs(context: Context, args: DiffRuns) -> Diff:
    """Align two runs and find the step where they part: a different call, result, failure or last answer."""
    host = context.host
    (left, ours), (right, theirs) = (read_run(host, RunRef.of(ref)) for ref in (args.left, args.right))
    scripts = Script(ours, left.findings, left.verdicts), Script(theirs, right.findings, right.verdicts)
    writers = [Writer(host, document.run["ref"], args.chars) for document in (left, right)]
    # Steps that are gone must not pass for steps that were never taken.
    gone = [(side, why) for side, run in (("left", left), ("right", right)) if (why := why_gone(run))]
    pairs = [] if gone else list(_aligned(scripts[0].moves, scripts[1].moves))
    last = [next((move for move in reversed(s.moves) if move.step.output), None) for s in scripts]
    states = [_state(pair, final=list(pair) == last) for pair in pairs]
    parted_at = next((index for index, state in enumerate(states) if state not in ("same", "reworded")), None)

    def row(index: int) -> Row:
        sides = zip(pairs[index], scripts, writers, strict=True)
        return Row(
            index, states[index], *(script.entry(m, writer) if m else None for m, script, writer in sides)
        )

    offset = (parted_at or 0) if args.from_parting and not args.cursor else read_offset(args.cursor)
    rows, cursor = page_of(range(len(pairs)), offset, min(args.limit, MAX_PAGE), row)
    parting = _next_moves([] if parted_at is None else pairs[parted_at:])
    steps = [move.number if move else None for move in parting]
    facets = {name: (left.config.get(name), right.config.get(name)) for name in left.config | right.config}
    return Diff(
        left=left.run["ref"],
        right=right.run["ref"],
        summary=_incomparable(gone) if gone else _summary(states, parting),
        parted_at=parted_at,
        left_step=steps[0],
        right_step=steps[1],
        config={name: values for name, values in facets.items() if values[0] != values[1]},
        total=len(pairs),
        rows=rows,
        next_cursor=cursor,
    )
