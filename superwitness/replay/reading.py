"""A run as one conversation, a page at a time."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from superwitness.errors import Refusal, source_refusal
from superwitness.operations import Context, operation
from superwitness.paging import Cursor, Limit, offset_cursor, page_of, read_offset
from superwitness.replay.entries import DEFAULT_CHARS, Entry, Replay, Script, Writer
from superwitness.replay.terminal import show_entry, show_replay
from superwitness.runs.details import MAX_PAGE
from superwitness.runs.document import RunDocument, join_run
from superwitness.runs.recording import Notice, Recording
from superwitness.runs.refs import RUN_PATH, RunArguments, RunRef
from superwitness.steps.conversation import Move

if TYPE_CHECKING:
    from superwitness.host import Host

StepName = Annotated[
    str,
    BeforeValidator(lambda name: str(name) if type(name) is int else name),
    Field(description="A step's id, or its number from 1."),
]
Chars = Annotated[int, Field(ge=1, description="Where each text is cut; `omitted` says by how much.")]


def read_run(host: "Host", run: RunRef) -> tuple[RunDocument, Recording]:
    """Refuses when an engine is down, since a conversation with holes would pass for the whole."""
    document, recording = join_run(host, run)
    for signal in ("traces", "logs"):
        if document.sources[signal] not in ("ok", "not_found"):
            raise source_refusal(signal, document.sources[signal])
    return document, recording


def why_gone(document: RunDocument) -> Notice | None:
    """The notice of a run that has expired or been forgotten."""
    return next((notice for notice in document.notices if notice.kind in ("expired", "forgotten")), None)


def read_steps(host: "Host", run: RunRef) -> tuple[RunDocument, Recording]:
    """`read_run`, for an answer that is nothing without the steps."""
    document, recording = read_run(host, run)
    if not recording.steps and (gone := why_gone(document)):
        raise Refusal(410, f"run_{gone.kind}", gone.message)
    return document, recording


def find_move(moves: Sequence[Move], name: str) -> Move:
    for move in moves:
        if name == move.step.id or name in move.step.copies or (move.number and name == str(move.number)):
            return move
    count = sum(1 for move in moves if move.number)
    raise Refusal(404, "step_not_found", f"there is no step {name}; this run has {count}")


def previous_cursor(offset: int, limit: int) -> str | None:
    return offset_cursor(max(0, offset - limit)) if offset else None


def replay_of(
    host: "Host",
    document: RunDocument,
    recording: Recording,
    *,
    cursor: str | None = None,
    limit: int = 100,
    problems: bool = False,
    at: str | None = None,
    chars: int = DEFAULT_CHARS,
) -> Replay:
    """`replay_run`, for a caller that has read the run already."""
    script = Script(recording, document.findings, document.verdicts)
    writer, limit = Writer(host, document.run["ref"], chars), min(limit, MAX_PAGE)
    replay = outline(document, script)
    shown = list(filter(script.is_problem, script.moves)) if problems else script.moves
    offset = read_offset(cursor)
    wanted = find_move(shown, at) if at and not cursor else None
    if wanted:
        offset = shown.index(wanted) // limit * limit
    entry = partial(script.entry, writer=writer)
    replay.entries, replay.next_cursor = page_of(shown, offset, limit, entry)
    if wanted and offset + len(replay.entries) <= shown.index(wanted):
        # The page grew too heavy before it got there.
        offset = shown.index(wanted)
        replay.entries, replay.next_cursor = page_of(shown, offset, limit, entry)
    replay.matching, replay.previous_cursor = len(shown), previous_cursor(offset, limit)
    return replay


def outline(document: RunDocument, script: Script) -> Replay:
    """A replay without its entries."""
    problems = list(filter(script.is_problem, script.moves))
    return Replay(
        ref=document.run["ref"],
        status=document.run["status"],
        usage=document.usage,
        total=len(script.moves),
        matching=len(script.moves),
        problems=len(problems),
        first_problem=problems[0].step.id if problems else None,
        groups=script.groups,
        verdicts=document.verdicts,
        notices=document.notices,
        entries=[],
        next_cursor=None,
        previous_cursor=None,
    )


class ReplayRun(RunArguments):
    cursor: Cursor = None
    limit: Limit = 100
    problems: bool = Field(False, description="Only the steps that failed or have a finding.")
    at: StepName | None = Field(None, description="Give the page that holds this step, by id or number.")
    chars: Chars = DEFAULT_CHARS


@operation(f"GET {RUN_PATH}/replay", grant="read", command="replay REF", show=show_replay)
def replay_run(context: Context, args: ReplayRun) -> Replay:
    """Read a run as one conversation: each turn's new messages, and tool calls with their results."""
    options: dict[str, Any] = args.model_dump(exclude={"ref"})
    return replay_of(context.host, *read_run(context.host, args.run), **options)


class StepArguments(RunArguments):
    step: StepName


@operation(f"GET {RUN_PATH}/steps/{{step}}", grant="read", command="step REF STEP", show=show_entry)
def get_run_step(context: Context, args: StepArguments) -> Entry:
    """Read one step of a run's replay, with nothing cut."""
    document, recording = read_steps(context.host, args.run)
    script = Script(recording, document.findings, document.verdicts)
    return script.entry(find_move(script.moves, args.step), Writer(context.host, document.run["ref"], None))
