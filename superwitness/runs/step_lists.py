"""A run's steps, a page at a time."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType, structs

from superwitness.operations import Context, operation
from superwitness.paging import page_of, read_offset
from superwitness.runs.details import MAX_PAGE, ListRecords, media_links, why_missing
from superwitness.runs.gathering import RunReader
from superwitness.runs.recording import Notice
from superwitness.runs.refs import RUN_PATH
from superwitness.steps.media import MediaLinks
from superwitness.steps.model import Message, Part, Step
from superwitness.times import format_ns

# The fields of a listed step that are those of `Step`.
_AS_READ: tuple[Any, ...] = (
    *("id", "kind", "trace_id", "parent_id", "duration_ms", "error", "attempt", "copies", "provider"),
    *("finish_reason", "usd", "tool", "call_id", "details", "task"),
)


class StepUsage(Struct):
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class ListedStep(Struct, kw_only=True, omit_defaults=True):
    id: str
    number: int
    kind: str
    name: str
    trace_id: str
    parent_id: str
    start: str | None
    duration_ms: float | None
    error: str | None
    attempt: str = ""
    task: str = ""
    copies: tuple[str, ...] = ()
    model: str = ""
    provider: str = ""
    finish_reason: str = ""
    usage: StepUsage | None = None
    usd: float | None = None
    repeated_messages: int = 0
    """How many earlier messages this call sent again. `input` has only the new ones."""
    input: list[Message] = []
    output: list[Message] = []
    tool: str = ""
    call_id: str = ""
    arguments: str = ""
    result: str = ""
    details: dict[str, Any] | None = None


def _linked(messages: Sequence[Message], media: MediaLinks) -> list[Message]:
    def light(part: Part) -> Part:
        return structs.replace(part, text=media.replace(part.text))

    return [Message(message.role, tuple(map(light, message.parts))) for message in messages]


def listed_step(numbered: tuple[int, Step], media: MediaLinks) -> ListedStep:
    number, step = numbered
    return ListedStep(
        **{name: getattr(step, name) for name in _AS_READ},
        name=step.tool or step.name,
        start=format_ns(step.start_ns) if step.start_ns else None,
        model=step.model_name,
        usage=StepUsage(*structs.astuple(step.tokens)) if step.tokens else None,
        repeated_messages=len(step.input) - len(step.new_input),
        input=_linked(step.new_input if step.follows else step.prompt, media),
        output=_linked(step.output, media),
        arguments=media.replace(step.arguments),
        result=media.replace(step.result),
        number=number,
    )


class StepList(Struct):
    steps: list[ListedStep]
    total: int
    next_cursor: str | None
    notices: list[Notice] | UnsetType = UNSET
    """Present if the run has expired or been forgotten."""


@operation(f"GET {RUN_PATH}/steps", grant="read", command="steps REF")
def list_run_steps(context: Context, args: ListRecords) -> StepList:
    """List what the agent did: model calls with their new messages, and tool calls with their results."""
    offset = read_offset(args.cursor)
    reader = RunReader(context.host, args.run)
    gathered = reader.gather()
    gathered.require("traces", "logs")
    steps = list(enumerate(reader.recording(gathered).steps, 1))
    media = media_links(context.host, str(reader.run))
    page, cursor = page_of(steps, offset, min(args.limit, MAX_PAGE), lambda pair: listed_step(pair, media))
    return StepList(page, len(steps), cursor, why_missing(gathered))
