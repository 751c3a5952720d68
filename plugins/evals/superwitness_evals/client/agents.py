"""Calls the user's function for each turn of a case."""

import asyncio
import contextvars
import inspect
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from superwitness.plugin.text import as_text
from superwitness_evals.datasets.cases import Case, ToolCall

Function = Callable[..., Any]
_OFFERED = ("messages", "context", "metadata", "case_id", "conversation_id")


@dataclass
class Answer:
    """What an agent may return in place of its bare output, if it makes no spans."""

    output: Any
    tool_calls: Sequence[ToolCall | dict[str, Any] | str] = ()
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def storable(value: Any) -> Any:
    """As JSON values, with the two things that the server refuses, NUL and half a surrogate, replaced."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {storable(str(name)): storable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    plain = to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    return (
        storable(plain)
        if isinstance(plain, str | dict | list)
        else json.loads(json.dumps(plain), parse_constant=str)
    )


class Agent:
    def __init__(self, function: Function) -> None:
        self._function = function
        signature = inspect.signature(function)
        self._wanted = [name for name in list(signature.parameters)[1:] if name in _OFFERED]
        try:
            signature.bind(None, **dict.fromkeys(self._wanted))
        except TypeError as error:
            offered = ", ".join(_OFFERED)
            raise TypeError(f"an agent takes the input, and by name any of {offered}: {error}") from None

    async def converse(self, case: Case, conversation_id: str, pool: Executor, answers: list[Answer]) -> None:
        """Adds to `answers` turn by turn, so that those before a failure are kept."""
        case = case.model_copy(deep=True)
        messages = [said.model_dump() for said in case.history]
        for turn in case.turns:
            messages.append({"role": "user", "content": as_text(turn.input)})
            values = (
                [dict(message) for message in messages],
                case.context,
                case.metadata,
                case.id,
                conversation_id,
            )
            offered = dict(zip(_OFFERED, values, strict=True))
            call = partial(self._function, turn.input, **{name: offered[name] for name in self._wanted})
            if inspect.iscoroutinefunction(self._function):
                given = call()
            else:
                given = await asyncio.get_running_loop().run_in_executor(
                    pool, contextvars.copy_context().run, call
                )
            given = await given if inspect.isawaitable(given) else given
            answer = given if isinstance(given, Answer) else Answer(given)
            if inspect.isgenerator(answer.output) or inspect.isasyncgen(answer.output):
                raise TypeError("the agent returned a stream; join it into the whole answer")
            calls = [ToolCall.model_validate(storable(made)) for made in answer.tool_calls]
            answers.append(
                Answer(
                    storable(answer.output), calls, answer.model, answer.input_tokens, answer.output_tokens
                )
            )
            messages.append({"role": "assistant", "content": as_text(answers[-1].output)})
