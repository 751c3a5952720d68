"""What a scorer looks at: a run, a session or an experiment's cell, in one shape."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Arguments, Host, Refusal, RunRef
from superwitness.plugin.operations import RunArguments
from superwitness.plugin.reading import Recording, RunReader, run_page, runs
from superwitness.plugin.steps import Step, find_messages, parsed
from superwitness.plugin.text import as_text
from superwitness_evals.datasets.cases import Case, ToolCall

SubjectKind = Literal["run", "session"]
MAX_SESSION_RUNS = 1000


class NamedSubject(Arguments):
    ref: str = Field(min_length=1, max_length=300, description="A run's ref, or a session's id.")
    kind: SubjectKind = "run"


def plain_json(text: str) -> Any:
    """The JSON in a text as ordinary Python values, or the text if it holds none."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return text
    return value


def _calls(steps: Sequence[Step]) -> list[tuple[str, ToolCall]]:
    """Each call with its step's id. Without spans for tools, the calls are found in the conversation."""
    if tools := [step for step in steps if step.kind == "tool"]:
        made = [(s.id, s.tool or s.name, s.arguments, s.result or s.error, bool(s.error)) for s in tools]
    else:
        sent = [part for step in steps for message in step.new_input for part in message.parts]
        results = {part.id: part for part in sent if part.type == "tool_result"}
        made = [
            (
                step.id,
                part.name,
                part.text,
                result.text if (result := results.get(part.id)) else None,
                bool(result and result.failed),
            )
            for step in steps
            for message in step.output
            for part in message.parts
            if part.type == "tool_call"
        ]
    return [
        (
            id,
            ToolCall.model_construct(
                name=name or "?",
                arguments=plain_json(arguments) if arguments else None,
                result=result,
                failed=failed,
            ),
        )
        for id, name, arguments, result, failed in made
    ]


@dataclass
class Subject:
    kind: SubjectKind
    ref: str
    inputs: list[str]
    """What was asked in each turn."""
    outputs: list[str]
    error: str | None = None
    case: Case | None = None
    """What is expected. A live run has none."""
    read: Callable[[], list[Recording]] = field(default=list, repr=False)
    sample: str | None = None
    """Under what name a model's reply about it may be cached."""

    @cached_property
    def recordings(self) -> list[Recording]:
        """The telemetry of its runs, which is read when first asked for."""
        return self.read()

    @property
    def input(self) -> str:
        return self.inputs[0]

    @property
    def output(self) -> str:
        """The last turn's answer."""
        return self.outputs[-1] if self.outputs else ""

    @property
    def occasion(self) -> str:
        """What tells one scoring of it from the next: a session that goes on is scored again."""
        return str(len(self.inputs)) if self.kind == "session" else ""

    @property
    def steps(self) -> list[Step]:
        return [step for recording in self.recordings for step in recording.steps]

    @cached_property
    def calls_by_step(self) -> list[tuple[str, ToolCall]]:
        return [call for recording in self.recordings for call in _calls(recording.steps)]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for _, call in self.calls_by_step]

    @property
    def references(self) -> list[tuple[str, str]]:
        """The answer and the expected answer of each turn that has one."""
        turns = zip(self.case.turns, self.outputs, strict=False) if self.case else ()
        return [(output, as_text(turn.expected)) for turn, output in turns if turn.expected is not None]

    def as_json(self) -> dict[str, Any]:
        """What code and webhooks are given."""
        case = self.case.as_json() if self.case else {}
        return {
            "ref": self.ref,
            "input": case.get("input", self.input),
            "output": self.output,
            "expected": self.case.turns[-1].expected if self.case else None,
            "error": self.error,
            "turns": [{"input": i, "output": o} for i, o in zip(self.inputs, self.outputs, strict=False)],
            "context": case.get("context"),
            "metadata": case.get("metadata", {}),
            "expected_tools": case.get("expected_tools"),
            "tool_calls": [call.model_dump() for call in self.calls],
            "steps": [
                {
                    "id": step.id,
                    "kind": step.kind,
                    "name": step.tool or step.model_name or step.name,
                    "output": step.result or "\n".join(message.text for message in step.output),
                    "error": step.error,
                    "duration_ms": step.duration_ms,
                    "usd": step.usd,
                }
                for step in self.steps
            ],
        }


def read_run(host: Host, ref: str) -> tuple[str, Recording]:
    """A run's current ref and its telemetry."""
    reader = RunReader(host, RunRef.of(RunArguments.named(host, {"ref": ref})["ref"]))
    gathered = reader.gather()
    gathered.require("traces", "logs")
    if not gathered.pieces:
        if reader.row:
            raise Refusal(410, "telemetry_gone", f"{ref} has no telemetry, or it has expired")
        raise Refusal(404, "run_not_found", f"there is no run {ref}")
    return str(reader.run), reader.recording(gathered)


def _whole_output(recording: Recording) -> str:
    """An agent's JSON answer whole: a run's `output` is only the readable field of it."""
    result = recording.root.result if recording.root and recording.root.kind != "model" else ""
    value = parsed(result)
    return result if isinstance(value, dict) and not find_messages(value, "assistant") else recording.output


def _subject(kind: SubjectKind, ref: str, recordings: Sequence[Recording]) -> Subject:
    inputs, outputs = [one.input for one in recordings], [_whole_output(one) for one in recordings]
    return Subject(kind, ref, inputs, outputs, recordings[-1].error, read=lambda: list(recordings))


def load_subject(host: Host, kind: SubjectKind, ref: str) -> Subject:
    """A run, or a session with a turn for each of its runs. Raises `Refusal`."""
    if kind == "run":
        ref, recording = read_run(host, ref)
        return _subject(kind, ref, [recording])
    host.summaries.catch_up()
    query = sa.select(runs.c.ref).where(runs.c.session_id == ref, runs.c.merged_into.is_(None))
    with host.db.read() as connection:
        refs = connection.scalars(query.order_by(runs.c.sort_at, runs.c.id).limit(MAX_SESSION_RUNS + 1)).all()
    if not refs:
        raise Refusal(404, "session_not_found", f"there is no session {ref}")
    if len(refs) > MAX_SESSION_RUNS:
        raise Refusal(422, "too_many_turns", f"the session has more than {MAX_SESSION_RUNS:,} runs")
    return _subject(kind, ref, [read_run(host, run)[1] for run in refs])


@contextmanager
def suppress_refusal() -> Iterator[None]:
    """Passes over what is gone or unfit, such as an expired run. An outage still raises."""
    try:
        yield
    except Refusal as refusal:
        if refusal.status >= 500:
            raise


def subject_page(host: Host, kind: str, ref: str) -> str:
    return f"/sessions/{quote(ref, safe='')}" if kind == "session" else run_page(host, ref)
