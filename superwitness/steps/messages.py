"""Reads messages in the shapes of OpenTelemetry, OpenAI, Anthropic, Gemini, Bedrock, Vercel and LangChain."""

from collections.abc import Sequence
from typing import Any

from superwitness.steps.model import Message, Part, said
from superwitness.text import as_text, read_json

_ROLES = {
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
}
_TEXTS = {"text", "input_text", "output_text", "refusal", "summary_text"}
_REASONING = {"reasoning", "thinking", "redacted_thinking"}
_CALLS = {
    "tool_call",
    "tool-call",
    "tool_use",
    "function_call",
    "function",
    "server_tool_use",
    "server_tool_call",
}
_RESULTS = {
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "server_tool_call_response",
}
_MEDIA = {"image", "image_url", "input_image", "blob", "uri", "file", "input_file", "document", "input_audio"}
# Gemini and Bedrock name a block by its only key.
_KEYED = {
    **dict.fromkeys(("toolUse", "functionCall", "function_call"), "tool_call"),
    **dict.fromkeys(("toolResult", "functionResponse", "function_response"), "tool_result"),
    **dict.fromkeys(("inlineData", "inline_data", "image"), "blob"),
    "reasoningContent": "reasoning",
}
_CALL_IDS = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
_TOOL_NAMES = ("name", "toolName")
_BODY_KEYS = ("parts", "content", "tool_calls", "function_call")
_HOLDERS = ("messages", "choices", "candidates", "generations", "contents", "input", "output", "prompt")
_MAX_DEPTH = 6


def first_of(mapping: dict[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if key in mapping and (value := mapping[key]) is not None:
            return value
    return None


def parsed(value: Any) -> Any:
    """The JSON in a string, or the value as it is if it holds none."""
    if type(value) is str and value[:1] in ("{", "[", '"'):
        try:
            return read_json(value)
        except ValueError:
            pass
    return value


def parsed_object(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def result_text(value: Any) -> str:
    """A tool's result without the wrapping that its library gave it."""
    if type(value) is str:
        return value
    for _ in range(_MAX_DEPTH):
        if isinstance(value, list) and value and all(isinstance(b, dict) and "text" in b for b in value):
            return "\n".join(as_text(block["text"]) for block in value)
        if not isinstance(value, dict):
            break
        if value.keys() == {"type", "value"}:
            value = value["value"]
        elif value.get("type") == "tool" and isinstance(value.get("data", value), dict):
            value = value.get("data", value).get("content")
        else:
            break
    return as_text(value)


def _media(block: dict[str, Any]) -> Part:
    source = first_of(block, "image_url", "source", "image", "input_audio", "file")
    source = {**block, **source} if isinstance(source, dict) else {**block, "url": source or block.get("url")}
    mime = as_text(first_of(source, "mime_type", "mimeType", "media_type", "mediaType"))
    where = as_text(first_of(source, "url", "uri", "data", "content", "bytes", "file_data", "file_id"))
    if len(where) > 64 and ":" not in where[:16]:
        where = f"data:{mime or 'application/octet-stream'};base64,{where}"
    return Part(
        "media", where, name=mime or (where[5:].partition(";")[0][:100] if where[:5] == "data:" else "")
    )


def _call(block: dict[str, Any]) -> Part:
    function = block.get("function")
    body = function if isinstance(function, dict) else block
    arguments = as_text(first_of(body, "arguments", "input", "args"))
    name = as_text(first_of(body, *_TOOL_NAMES))
    return Part("tool_call", arguments, as_text(first_of(block, *_CALL_IDS)), name)


def _result(block: dict[str, Any]) -> Part:
    value = first_of(block, "response", "result", "output", "content")
    failed = bool(block.get("is_error") or block.get("isError")) or block.get("status") == "error"
    failed = failed or (isinstance(value, dict) and value.get("type") in ("error-text", "error-json"))
    name = as_text(first_of(block, *_TOOL_NAMES))
    return Part("tool_result", result_text(value), as_text(first_of(block, *_CALL_IDS)), name, failed)


def read_part(block: Any) -> Part:
    if not isinstance(block, dict):
        return Part("text", as_text(block))
    kind = block.get("type")
    if type(kind) is not str:
        key = next((key for key in block if key in _KEYED and isinstance(block[key], dict)), None)
        if key:
            kind, block = _KEYED[key], block[key]
        else:
            kind = "reasoning" if block.get("thought") else "text" if "text" in block else ""
    if kind in _TEXTS:
        return Part("text", as_text(first_of(block, "content", "text", "refusal")))
    if kind in _CALLS:
        return _call(block)
    if kind in _RESULTS:
        return _result(block)
    if kind in _REASONING:
        words = first_of(block, "content", "text", "thinking", "reasoning", "summary", "reasoningText")
        return Part("reasoning", result_text([words] if isinstance(words, dict) else words or None))
    return _media(block) if kind in _MEDIA else Part("text", as_text(block))


def _role_of(item: dict[str, Any]) -> str | None:
    named = item.get("role") or item.get("type")
    return _ROLES.get(named.lower()) if type(named) is str else None


def _unwrap(item: dict[str, Any], role: str) -> tuple[dict[str, Any], str]:
    for key in ("message", "kwargs", "data", "content"):
        inner = item.get(key)
        if isinstance(inner, dict) and "role" not in item and (key != "content" or "parts" in inner):
            path = item.get("id")
            by_class = _ROLES.get(as_text(path[-1]).lower()) if isinstance(path, list) and path else None
            item, role = inner, by_class or _role_of(item) or role
    return item, role


def read_message(item: Any, role: str) -> Message:
    """One message. `role` is used if it names none."""
    if not isinstance(item, dict):
        if isinstance(item, list) and len(item) == 2 and as_text(item[0]) in _ROLES:
            return said(_ROLES[item[0]], as_text(item[1]))
        return said(role, as_text(item))
    if "role" not in item:
        item, role = _unwrap(item, role)
    named = _role_of(item)
    if named is None and "role" not in item and (item.get("type") or item.keys().isdisjoint(_BODY_KEYS)):
        part = read_part(item)
        return Message({"tool_call": "assistant", "tool_result": "tool"}.get(part.type, role), (part,))
    role = named or role
    content = first_of(item, "parts", "content", "text")
    if role == "tool" and "parts" not in item and (_answers_call(item) or not isinstance(content, list)):
        return Message(role, (_result(item),))
    blocks = content if isinstance(content, list) else [content] if content else []
    parts = [*map(read_part, blocks)]
    if len(item) > 2 or content is None:
        if thoughts := first_of(item, "reasoning_content", "reasoning"):
            parts.insert(0, Part("reasoning", as_text(thoughts)))
        calls = item.get("tool_calls") or [item.get("function_call")]
        if isinstance(calls, list) and not any(part.type == "tool_call" for part in parts):
            parts += [_call(call) for call in calls if isinstance(call, dict)]
    # Anthropic, Gemini and Bedrock send tool results as the user's turn.
    if role == "user" and parts and parts[0].type == parts[-1].type == "tool_result":
        role = "tool"
    return Message(role, tuple(parts))


def _answers_call(item: dict[str, Any]) -> bool:
    return "tool_call_id" in item or "id" in item


def read_messages(value: Any, role: str) -> list[Message]:
    """A list of messages, one message or plain text, as a value or as JSON."""
    value = parsed(value)
    if value is None or value == "":
        return []
    return [read_message(item, role) for item in (value if isinstance(value, list) else [value])]


def _is_message(item: Any) -> bool:
    if isinstance(item, list):
        return len(item) == 2 and as_text(item[0]) in _ROLES
    if not isinstance(item, dict):
        return False
    item, role = _unwrap(item, "")
    return bool(role or _role_of(item)) or as_text(item.get("type")) in _CALLS | _RESULTS | _REASONING


def find_messages(value: Any, role: str) -> list[Message] | None:
    """The conversation inside a request, a response or an agent's state, if there is one."""
    value = parsed(value)
    for _ in range(_MAX_DEPTH):
        if _is_message(value):
            return [read_message(value, role)]
        if isinstance(value, list) and value:
            if _is_message(value[0]):
                return [read_message(item, role) for item in value]
            value = value[0]
        elif isinstance(value, dict):
            value = next((value[key] for key in _HOLDERS if isinstance(value.get(key), list | dict)), None)
        else:
            break
    return None


class Histories:
    """Reads JSON message lists that extend earlier ones, parsing only the new end.

    Agents resend the whole conversation on each turn, so parsing each in full would be quadratic.
    """

    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, list[Message]]] = {}

    def read(self, value: Any, role: str) -> Sequence[Message]:
        if type(value) is not str or len(value) < 512 or value[0] != "[" or value[-1] != "]":
            return read_messages(value, role)
        opening = value[:500]
        head, messages = self._latest.get(opening, ("", []))
        rest = None
        if head and value.startswith(head):
            tail = value[len(head) :].lstrip()
            rest = [] if tail == "]" else parsed("[" + tail[1:]) if tail[:1] == "," else None
        if not isinstance(rest, list):
            messages, rest = [], parsed(value)
        if not isinstance(rest, list):
            return [said(role, value)]
        messages = messages + [read_message(item, role) for item in rest]
        self._latest[opening] = value[:-1], messages
        return messages
