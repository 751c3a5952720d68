"""A case: what to ask, and what to expect."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from superwitness.plugin.text import as_text, short_hash
from superwitness_evals.access import Strict

MAX_CASE_BYTES = 2**20


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value.strip() if isinstance(value, str) else value


def _not_blank(value: JsonValue) -> JsonValue:
    if not as_text(value).strip():
        raise ValueError("is empty")
    return value


class ToolCall(Strict):
    """A call that was made or is expected. A bare name stands for a call with any arguments."""

    name: str = Field(min_length=1)
    arguments: JsonValue = None
    result: JsonValue = None
    failed: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class Said(Strict):
    role: Literal["user", "assistant"]
    content: str


class Turn(Strict):
    input: Annotated[JsonValue, AfterValidator(_not_blank)] = Field(description="Text, or any JSON.")
    expected: JsonValue = Field(None, description="The right answer, if there is one.")
    guideline: str | None = Field(None, description="What a judge should look for here.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"input": value} if isinstance(value, str) else value


class Source(Strict):
    kind: Literal["run", "session"]
    ref: str = Field(max_length=300)
    at: str | None = None
    by: str | None = None
    signal: str | None = None


class Recorded(Strict):
    """What happened when the case was captured, so that it can be replayed after its telemetry expires."""

    outputs: list[str] = Field([])
    system: str = ""
    model: str = ""
    tools: list[dict[str, JsonValue]] = Field([])
    calls: list[ToolCall] = Field([])
    input_tokens: int | None = Field(None, ge=0)
    output_tokens: int | None = Field(None, ge=0)
    usd: float | None = Field(None, ge=0)
    duration_ms: float | None = Field(None, ge=0, le=1e10)
    error: str | None = None


class Case(Turn):
    id: Annotated[str, BeforeValidator(_number_as_text)] = Field(
        "", max_length=128, description="It pairs runs across versions. By default, a hash of the input."
    )
    expected_tools: list[ToolCall] | None = Field(None, description="An empty list expects no call.")
    context: str | None = Field(None, description="Documents that the answer should rest on.")
    history: list[Said] = Field([], description="The conversation before `input`.")
    follow_ups: list[Turn] = Field([], max_length=100, description="Later turns, each asked in order.")
    paraphrases: list[str] = Field([], max_length=20, description="Other wordings, run as repetitions.")
    metadata: dict[str, JsonValue] = Field({})
    source: Source | None = None
    recorded: Recorded | None = None

    @property
    def turns(self) -> list[Turn]:
        return [self, *self.follow_ups]

    @property
    def question(self) -> list[str]:
        """All that the agent is told."""
        earlier = [said.content for said in self.history]
        return [*filter(None, [self.context]), *earlier, *(as_text(turn.input) for turn in self.turns)]

    @property
    def fingerprint(self) -> str:
        """The same for cases that ask the same, whatever their letter case and spacing."""
        return short_hash("\n".join(" ".join(text.casefold().split()) for text in self.question), 20)

    def worded(self, repetition: int) -> "Case":
        """The case as it is asked in one repetition, which counts from 1."""
        wording = (repetition - 1) % (1 + len(self.paraphrases))
        return self.model_copy(update={"input": self.paraphrases[wording - 1]}) if wording else self

    def as_json(self) -> dict[str, Any]:
        given = self.model_dump(exclude_defaults=True)
        return {"id": self.id, "input": self.input, "expected": self.expected} | given

    def as_text(self) -> str:
        return json.dumps(self.as_json(), ensure_ascii=False, allow_nan=False)


def read_case(body: str) -> Case:
    return Case.model_validate(json.loads(body))


def with_ids(cases: Sequence[Case]) -> list[Case]:
    """Cases without an id get the hash of their question; if several ask the same, a number follows."""
    seen: dict[str, int] = {}
    named = []
    for case in cases:
        if not case.id:
            stem = short_hash(json.dumps(case.question))
            seen[stem] = seen.get(stem, 0) + 1
            case = case.model_copy(update={"id": stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"})
        named.append(case)
    return named
