"""Requests and replies, the same for every provider."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from superwitness.plugin import Refusal
from superwitness.plugin.steps import Message, Part, Tokens


class ModelError(Refusal):
    """A model gave no usable answer. It is never to be taken for one."""

    def __init__(self, message: str, code: str = "model_failed", status: int = 502) -> None:
        super().__init__(status, code, message)


class ModelTimedOut(ModelError):
    """The provider may still have done the work, and billed it."""


class SpendingCapReached(ModelError):
    """No call is made until the next UTC day."""

    CODE = "spending_cap_reached"

    def __init__(self, message: str) -> None:
        super().__init__(message, self.CODE, 429)


class Tool(Struct):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}
    """A JSON Schema for the arguments."""

    @property
    def schema(self) -> dict[str, Any]:
        return self.parameters or {"type": "object", "properties": {}}


class Request(Struct, kw_only=True):
    messages: Sequence[Message]
    """Text, tool calls and tool results, in the roles `user`, `assistant` and `tool`."""
    model: str | None = None
    """`provider/model`. By default, the operator's choice."""
    system: str = ""
    tools: Sequence[Tool] = ()
    schema: dict[str, Any] | None = None
    """A JSON Schema that the reply's text must follow."""
    temperature: float | None = None
    max_tokens: int = 4096


class Reply(Struct, kw_only=True):
    message: Message
    finish_reason: str
    tokens: Tokens | None
    provider: str = ""
    model: str = ""
    usd: float | None = None
    duration_ms: float = 0
    cached: bool = False
    """Whether it comes from the cache. Its cost and duration are then those of the original call."""

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.message.parts if part.type == "tool_call"]

    @property
    def cut_off(self) -> bool:
        return self.finish_reason.lower() in ("length", "max_tokens")
