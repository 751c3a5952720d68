"""Shapes that several dialects share."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from superwitness.plugin.steps import (
    Message,
    Reading,
    Step,
    Tokens,
    count_tokens,
    find_messages,
    first_of,
    parsed,
    parsed_object,
    read_messages,
    result_text,
    unwrap_call,
)
from superwitness.plugin.telemetry import Attributes
from superwitness.plugin.text import as_text

_HIDDEN = "__REDACTED__"
"""What OpenInference writes in place of content that it was told to hide."""
_OTHER_INPUTS = ("input_tokens", "promptTokens", "inputTokens", "promptTokenCount", "prompt_token_count")
_OTHER_OUTPUTS = (
    "output_tokens",
    "completionTokens",
    "outputTokens",
    "candidatesTokenCount",
    "candidates_token_count",
)


def text_of(attributes: Attributes, *keys: str) -> str:
    """The first of these attributes that is there, as text."""
    for key in keys:
        if key in attributes and (value := attributes[key]) is not None and value != _HIDDEN:
            return value if type(value) is str else as_text(value)
    return ""


class Synonyms:
    """Reads fields that libraries record under several names, of which the first that is there wins.

    An instrumentor's spans have few shapes, so which names to look at is worked out once for each.
    """

    def __init__(self, texts: dict[str, tuple[str, ...]], values: dict[str, tuple[str, ...]]) -> None:
        self._names = texts | values
        self._blank: dict[str, Any] = dict.fromkeys(texts, "") | dict.fromkeys(values)
        self._known = {key for keys in self._names.values() for key in keys}
        self._plan = lru_cache(256)(self._make_plan)

    def _make_plan(self, present: tuple[str, ...]) -> list[tuple[str, str, bool]]:
        return [
            (field, key, self._blank[field] == "")
            for field, keys in self._names.items()
            for key in reversed(keys)
            if key in present
        ]

    def read(self, attributes: Attributes) -> dict[str, Any]:
        """Each field: one of `texts` as `text_of` gives it, and one of `values` as it is or `None`."""
        found = self._blank.copy()
        for field, key, is_text in self._plan(tuple(filter(self._known.__contains__, attributes))):
            value = attributes[key]
            if value is not None and not (is_text and value == _HIDDEN):
                found[field] = as_text(value) if is_text and type(value) is not str else value
        return found


def unflatten(attributes: Attributes, prefix: str) -> list[Any]:
    """The list that keys such as `<prefix>0.role` and `<prefix>0.calls.1.name` spell out."""
    return [entry for _, entry in _entries(_under(attributes, prefix), prefix)]


def _under(attributes: Attributes, prefix: str) -> list[tuple[str, Any]]:
    return [pair for pair in attributes.items() if pair[0].startswith(prefix)]


def _entries(pairs: list[tuple[str, Any]], prefix: str) -> list[tuple[int, Attributes]]:
    tree: dict[str, Any] = {}
    for key, value in pairs:
        *path, last = key[len(prefix) :].split(".", 12)
        node: Any = tree
        for name in path:
            node = node.setdefault(name, {}) if isinstance(node, dict) else None
        if isinstance(node, dict):
            node[last] = value
    return [(int(key), tree[key]) for key in _numbers_in(tree) if isinstance(tree[key], dict)]


def spread_messages(
    attributes: Attributes,
    prefix: str,
    role: str,
    read: Callable[[Attributes, str], Message],
    reading: Reading,
) -> list[Message]:
    """The messages under numbered keys. Of a history that extends an earlier one, only the end is read."""
    if not (pairs := _under(attributes, prefix)):
        return []
    opening = prefix, *(as_text(value)[:200] for _, value in pairs[:4])
    earlier, last, messages = reading.kept.get(opening, ([], -1, []))
    entries = _entries(pairs[len(earlier) :], prefix) if pairs[: len(earlier)] == earlier else None
    if entries is None or (entries and entries[0][0] <= last):
        entries, last, messages = _entries(pairs, prefix), -1, []
    whole: list[Message] = messages + [read(entry, role) for _, entry in entries]
    reading.kept[opening] = pairs, entries[-1][0] if entries else last, whole
    return whole


def _numbers_in(node: dict[str, Any]) -> list[str]:
    return sorted((key for key in node if key.isdecimal() and len(key) < 10), key=int)


def numbered(node: Any) -> list[Any]:
    """The values of a dict's numeric keys, in numeric order."""
    return [node[key] for key in _numbers_in(node)] if isinstance(node, dict) else []


def fill_call(step: Step, given: str, returned: str) -> None:
    """Set what a tool or an agent was given and what it returned, from a decorator's record of them."""
    if step.kind == "tool":
        given, returned = tool_arguments(given), tool_result(returned)
    step.arguments, step.result = step.arguments or given, step.result or returned


def recorded_messages(value: Any, role: str) -> list[Message]:
    """The messages in a whole request or response, or else the value as one message."""
    if value is None:
        return []
    value = parsed(value)
    return find_messages(value, role) or read_messages(value, role)


def tool_arguments(recorded: str) -> str:
    """Arguments without their envelope, whose counters and ids would make equal calls differ."""
    if not recorded.startswith(('{"args"', '{"kwargs"', '{"input_str"')):
        return recorded
    call = parsed_object(recorded)
    if {"input_str", "metadata", "kwargs"} <= call.keys():  # OpenLLMetry's record of a LangChain tool.
        return as_text(first_of(call, "inputs", "input_str"))
    is_wrapped = "kwargs" in call and call.keys() <= {"args", "kwargs"}
    return as_text(unwrap_call({"args": []} | call)) if is_wrapped else recorded


def tool_result(recorded: str) -> str:
    """A result that was recorded as JSON, without the quotes or the envelope that this added."""
    if recorded.startswith(('{"output"', '{"content"', '{"blocks"')):
        envelope = parsed_object(recorded)
        if envelope.keys() == {"output", "kwargs"}:  # OpenLLMetry's record of a LangChain tool.
            message = parsed_object(envelope["output"])
            return result_text(message.get("kwargs") if "lc" in message else envelope["output"])
        if {"blocks", "raw_output"} <= envelope.keys():  # LlamaIndex's.
            return result_text(envelope["blocks"])
        return result_text(envelope) if "tool_call_id" in envelope else recorded
    wrapped = recorded[:1] == '"' or recorded.startswith(('{"type"', '[{"type"', '[{"text"'))
    return result_text(parsed(recorded)) if wrapped else recorded


def provider_usage(usage: Any) -> Tokens | None:
    """Tokens from the usage object of OpenAI's, Anthropic's or Gemini's own API."""
    usage = parsed_object(usage)
    inputs = parsed_object(
        first_of(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    )
    outputs = parsed_object(
        first_of(usage, "completion_tokens_details", "output_tokens_details", "output_token_details")
    )
    anthropic = "prompt_tokens" not in usage and (
        "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    )
    return count_tokens(
        first_of(usage, "prompt_tokens", *_OTHER_INPUTS),
        first_of(usage, "completion_tokens", *_OTHER_OUTPUTS),
        first_of(
            usage | inputs,
            "cached_tokens",
            "cache_read",
            "cache_read_input_tokens",
            "cachedContentTokenCount",
        ),
        first_of(usage | inputs, "cache_creation_input_tokens", "cache_creation", "cache_write_tokens"),
        first_of(
            usage | outputs, "reasoning_tokens", "reasoning", "thoughtsTokenCount", "thoughts_token_count"
        ),
        first_of(usage, "total_tokens", "totalTokens", "totalTokenCount", "total_token_count"),
        cache_apart=anthropic,
    )
