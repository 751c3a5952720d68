"""Steps that an importer has read, written as spans and read back.

A span carries its step as JSON. A call in a conversation carries only the messages that are new, so a
log costs space and time in proportion to its length.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, overload

import msgspec
from msgspec import Struct, structs

from superwitness.configurations.facets import FACET
from superwitness.steps.dialects import Dialect, Reading
from superwitness.steps.model import Message, Step, StepKind, Tokens, as_count, as_usd
from superwitness.steps.reading import TASK_ID
from superwitness.telemetry.records import (
    ATTEMPT_ID,
    RUN_ID,
    STATUS_ERROR,
    Attributes,
    Resource,
    Span,
    Telemetry,
)
from superwitness.text import short_hash, write_json

STEP = "superwitness.step"
SPAN_COUNT = "superwitness.import.spans"
"""On a transcript's first span: how many it has. Any beyond are left from a longer file, since replaced."""
_NEVER_SENT = "f" * 16


class _Stored(Struct, omit_defaults=True):
    """A stored format: fields are only ever added. All but `chained` are those of `Step`."""

    kind: StepKind = ""
    agent: str = ""
    model: str = ""
    provider: str = ""
    response_id: str = ""
    finish_reason: str = ""
    tokens: Tokens | None = None
    reported_usd: float | None = None
    system: tuple[Message, ...] = ()
    input: tuple[Message, ...] = ()
    output: tuple[Message, ...] = ()
    tools: str = ""
    tool: str = ""
    call_id: str = ""
    arguments: str = ""
    result: str = ""
    details: dict[str, Any] | None = None
    chained: bool = False


_FIELDS = _Stored.__struct_fields__[:-1]
_decode = msgspec.json.Decoder(_Stored).decode


class Transcript:
    """One run, built step by step. Steps keep the order in which they were added, with or without times.

    `run` is its ref, such as `mine:42`. Steps may be changed until `telemetry` is called. With `chained`,
    a model call's `input` is only what it adds to the inputs and outputs of the calls before it.
    """

    def __init__(self, run: str, name: str, *, chained: bool = False) -> None:
        self.run = run
        self.attributes: Attributes = {RUN_ID: run}
        """Attributes of the whole run, such as `case.id`."""
        self.facets: dict[str, str] = {}
        """Facets that the file gives. Those of `--config` replace them."""
        self.ended = True
        self._chained = chained
        self._trace_id = short_hash(run, 32)
        self._steps: list[Step] = []
        self.root = self.add("agent", name)

    def add(self, kind: StepKind, name: str, parent: Step | None = None, **fields: Any) -> Step:
        """A new step with these fields of `Step`. Give times to all steps or to none, and never go back."""
        # Spans that start together are sorted by id.
        id = f"{len(self._steps):08x}{self._trace_id[:7]}1"
        above = (parent or self.root).id if self._steps else ""
        self._steps.append(Step(id, self._trace_id, above, name, kind=kind, **fields))
        return self._steps[-1]

    def telemetry(self) -> Telemetry:
        resource = Resource(
            {FACET + name: value for name, value in self.facets.items()}, "superwitness.import"
        )
        root, *spans = (self._span(step, resource) for step in self._steps)
        root.attributes |= {**self.attributes, SPAN_COUNT: len(self._steps)}
        # A span whose parent is missing ends no run, and can be sent again as the root that does.
        root.parent_id = "" if self.ended else _NEVER_SENT
        return Telemetry([*spans, root])

    def _span(self, step: Step, resource: Resource) -> Span:
        values = [getattr(step, name) for name in _FIELDS]
        stored = structs.replace(_Stored(*values), chained=self._chained and step.kind == "model")
        attributes = {STEP: write_json(stored).decode(), RUN_ID: self.run}
        if step.attempt:
            attributes[ATTEMPT_ID] = step.attempt
        if step.task:
            attributes[TASK_ID] = step.task
        place = step.trace_id, step.id, step.parent_id, step.name, step.start_ns, step.end_ns
        return Span(*place, attributes, resource, STATUS_ERROR if step.error else 0, step.error or "")


class _Opening(Sequence[Message]):
    """The first messages of a conversation, without a copy of them."""

    def __init__(self, messages: list[Message], length: int) -> None:
        self._messages = messages
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Message]:
        return islice(self._messages, self._length)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | Sequence[Message]:
        if isinstance(index, int):
            return self._messages[range(self._length)[index]]
        chosen = range(self._length)[index]
        if index.start is None and index.step is None:
            return _Opening(self._messages, len(chosen))
        return [self._messages[at] for at in chosen]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence) or len(other) != self._length:
            return False
        return (isinstance(other, _Opening) and other._messages is self._messages) or list(self) == [*other]


class Transcripts(Dialect):
    name = "import"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        if STEP not in span.attributes:
            return
        stored = _decode(span.attributes[STEP])
        for name in _FIELDS:
            setattr(step, name, getattr(stored, name))
        step.tokens = stored.tokens and Tokens(*map(as_count, structs.astuple(stored.tokens)))
        step.reported_usd = as_usd(stored.reported_usd)
        if stored.chained:
            messages = reading.kept.setdefault((self.name, span.trace_id), [])
            messages += stored.input
            step.input = _Opening(messages, len(messages))
            messages += stored.output
