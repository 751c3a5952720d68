"""OpenInference."""

import re
from typing import Any

from superwitness.plugin.steps import (
    Dialect,
    Message,
    Reading,
    Step,
    StepKind,
    as_usd,
    count_tokens,
    find_messages,
    first_of,
    parsed_object,
    read_message,
    read_messages,
)
from superwitness.plugin.telemetry import Attributes, Span
from superwitness.plugin.text import as_text, short_hash
from superwitness_otlp.dialects.shapes import (
    fill_call,
    numbered,
    provider_usage,
    spread_messages,
    text_of,
    unflatten,
)

_KINDS: dict[str, StepKind] = {"LLM": "model", "EMBEDDING": "model", "TOOL": "tool", "RETRIEVER": "tool"}
_TOKEN_KEYS = tuple(
    f"llm.token_count.{name}"
    for name in (
        "prompt",
        "completion",
        "prompt_details.cache_read",
        "prompt_details.cache_write",
        "completion_details.reasoning",
        "total",
    )
)
# LangChain buries the provider's id among its own.
_PROVIDER_ID = re.compile(r'"id":\s*"((?:chatcmpl-|msg_|resp_|gen-|cmpl-)[^"]{1,200})"')


def _inner(items: Any, key: str) -> list[dict[str, Any]]:
    return [
        item[key] for item in numbered(items) if isinstance(item, dict) and isinstance(item.get(key), dict)
    ]


def _message(entry: Attributes, role: str) -> Message:
    message = {"role": role, **parsed_object(entry.get("message"))}
    calls = message["tool_calls"] = _inner(message.get("tool_calls"), "tool_call")
    blocks = [
        {**block, **parsed_object(parsed_object(block.get("image")))}
        for block in _inner(message.get("contents"), "message_content")
        if not (calls and block.get("type") == "tool_use")
    ]
    if blocks and not message.get("content"):
        message["content"] = blocks
    if "tool_call_id" in message:
        message["role"] = "tool"
    return read_message(message, role)


def _response_id(output: str) -> str:
    own = parsed_object(output).get("id") if output.startswith('{"id"') else None
    found = _PROVIDER_ID.findall(output)
    return as_text(own) or next((id for id in found if id.startswith("resp_")), found[0] if found else "")


def _likeness(step: Step) -> str:
    said = [part.id or part.text for message in step.output for part in message.parts]
    if not (step.tokens and any(said)):
        return ""
    return short_hash(f"{step.tokens.input} {step.tokens.output} {''.join(said)}", 16)


class OpenInference(Dialect):
    name = "openinference"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        attributes = span.attributes
        if "openinference.span.kind" not in attributes and "llm.model_name" not in attributes:
            return
        kind = text_of(attributes, "openinference.span.kind").upper() or "LLM"
        # LlamaIndex gives its kind to every method of a model, also to the one that only builds the request.
        step.kind = step.kind or ("agent" if "._prepare_" in span.name else _KINDS.get(kind, "agent"))
        step.agent = step.agent or text_of(attributes, "agent.name")
        step.model = step.model or text_of(attributes, "llm.model_name", "embedding.model_name")
        step.provider = step.provider or text_of(attributes, "llm.provider", "llm.system")
        step.tokens = step.tokens or count_tokens(*map(attributes.get, _TOKEN_KEYS))
        step.reported_usd = step.reported_usd or as_usd(attributes.get("llm.cost.total"))
        given, returned = text_of(attributes, "input.value"), text_of(attributes, "output.value")
        if step.kind == "model":
            self._read_model(attributes, step, given, returned, reading)
            # LangChain drops the provider's id from a streamed answer.
            if not span.parent_id or (not step.response_id and step.scope.endswith("langchain")):
                step.likeness = _likeness(step)
            return
        if step.kind == "tool":
            step.tool = step.tool or text_of(attributes, "tool.name") or span.name
            from_langchain = parsed_object(attributes.get("metadata")).get("lc_tool_call_id")
            step.call_id = (
                step.call_id or text_of(attributes, "tool.id", "tool_call.id") or as_text(from_langchain)
            )
            returned = returned or as_text(unflatten(attributes, "retrieval.documents.") or None)
        fill_call(step, given, returned)

    def _read_model(
        self, attributes: Attributes, step: Step, given: str, returned: str, reading: Reading
    ) -> None:
        step.response_id = (
            step.response_id or text_of(attributes, "gen_ai.response.id") or _response_id(returned)
        )
        step.finish_reason = step.finish_reason or text_of(attributes, "llm.finish_reason")
        step.tokens = step.tokens or provider_usage(parsed_object(returned).get("usage"))
        step.input = (
            step.input
            or spread_messages(attributes, "llm.input_messages.", "user", _message, reading)
            or _plain(given, "user")
        )
        step.output = (
            step.output
            or spread_messages(attributes, "llm.output_messages.", "assistant", _message, reading)
            or _plain(returned, "assistant")
        )
        if not step.input:
            step.input = read_messages(attributes.get("llm.prompts"), "user")
        if not step.model:
            step.requested_model = as_text(
                first_of(parsed_object(attributes.get("llm.invocation_parameters")), "model", "model_name")
            )
        tools = [
            parsed_object(entry.get("tool")).get("json_schema")
            for entry in unflatten(attributes, "llm.tools.")
        ]
        step.tools = step.tools or as_text(tools or None)


def _plain(recorded: str, role: str) -> list[Message]:
    return find_messages(recorded, role) or ([] if recorded[:1] in "{[" else read_messages(recorded, role))
