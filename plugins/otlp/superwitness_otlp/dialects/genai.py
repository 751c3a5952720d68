"""OpenTelemetry's GenAI conventions, old and new. Most other dialects borrow some of these attributes."""

from collections.abc import Iterable
from typing import Any

from msgspec import structs

from superwitness.plugin.steps import (
    Dialect,
    Message,
    Reading,
    Step,
    StepKind,
    Tokens,
    as_usd,
    count_tokens,
    find_messages,
    first_of,
    parsed,
    parsed_object,
    read_message,
    read_messages,
    result_text,
)
from superwitness.plugin.telemetry import Attributes, Log, Span
from superwitness.plugin.text import as_text
from superwitness_otlp.dialects.genai_names import read_fields
from superwitness_otlp.dialects.shapes import (
    provider_usage,
    recorded_messages,
    text_of,
    tool_arguments,
    tool_result,
)

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(
        ("chat", "generate_content", "text_completion", "completion", "embeddings", "responses"), "model"
    ),
    **dict.fromkeys(("embedding", "chat_completion", "chat.completions", "acompletion"), "model"),
    # Semantic Kernel's.
    **dict.fromkeys(
        ("chat.streaming_completions", "text.completions", "text.streaming_completions"), "model"
    ),
    **dict.fromkeys(("execute_tool", "retrieval"), "tool"),
}
_LANGSMITH_KINDS: dict[str, StepKind] = {
    "llm": "model",
    "embedding": "model",
    "tool": "tool",
    "retriever": "tool",
}
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_Fields = dict[str, Any]
"""What `read_fields` gives."""


def _tokens(attributes: Attributes, told: _Fields) -> Tokens | None:
    tokens = count_tokens(
        told["input_tokens"],
        told["output_tokens"],
        told["cached_tokens"],
        told["cache_write_tokens"],
        told["reasoning_tokens"],
        told["total_tokens"],
    )
    if tokens and tokens.reasoning and "gcp.vertex.agent.invocation_id" in attributes:
        # ADK adds reasoning to the output, which is right for Gemini and doubles it behind LiteLLM.
        model = told["requested_model"]
        if "/" in model and "gemini" not in model and tokens.output and tokens.output >= 2 * tokens.reasoning:
            return structs.replace(tokens, output=tokens.output - tokens.reasoning)
    return tokens


def _kind(attributes: Attributes, told: _Fields) -> StepKind:
    if "langsmith.span.kind" in attributes:
        return _LANGSMITH_KINDS.get(text_of(attributes, "langsmith.span.kind").lower(), "agent")
    if told["operation"]:
        # ADK adds one span for all the results of parallel tools.
        return "" if told["tool"] == "(merged tools)" else _KINDS.get(told["operation"].lower(), "agent")
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if "gen_ai.request.model" in attributes or "gen_ai.response.model" in attributes:
        return "model"
    return "" if told["input_tokens"] is None and told["output_tokens"] is None else "agent"


def _fill_call(step: Step, attributes: Attributes, told: _Fields) -> None:
    step.model = step.model or told["model"]
    step.requested_model = step.requested_model or told["requested_model"]
    step.provider = step.provider or told["provider"]
    step.tokens = step.tokens or _tokens(attributes, told)
    step.reported_usd = step.reported_usd or as_usd(told["usd"])


def _fill_model(step: Step, attributes: Attributes, told: _Fields, reading: Reading) -> None:
    _fill_call(step, attributes, told)
    step.response_id = step.response_id or told["response_id"]
    step.tools = step.tools or told["tools"]
    if not step.finish_reason and (reasons := parsed(told["finish_reasons"])):
        step.finish_reason = as_text(reasons[0] if isinstance(reasons, list) else reasons)
    if not step.system and (system := attributes.get("gen_ai.system_instructions")):
        step.system = reading.histories.read(system, "system")
    step.input = step.input or reading.histories.read(attributes.get("gen_ai.input.messages"), "user")
    if not step.output and (answer := parsed(attributes.get("gen_ai.output.messages"))):
        step.output = read_messages(answer, "assistant")
        if isinstance(answer, list) and isinstance(answer[0], dict):
            step.finish_reason = step.finish_reason or text_of(answer[0], "finish_reason")
    step.input = step.input or recorded_messages(attributes.get("gen_ai.prompt"), "user")
    step.output = step.output or recorded_messages(attributes.get("gen_ai.completion"), "assistant")


def _fill_tool(step: Step, span: Span, told: _Fields) -> None:
    step.tool = step.tool or told["tool"] or span.name.removeprefix("execute_tool ")
    step.call_id = step.call_id or told["call_id"]
    step.arguments = step.arguments or tool_arguments(told["tool_arguments"])
    step.result = step.result or tool_result(told["tool_result"])
    # With content off, ADK writes an empty object for both.
    if "{}" == step.arguments == step.result == span.attributes.get("gcp.vertex.agent.tool_response"):
        step.arguments = step.result = ""


def _fill_from_bodies(step: Step, attributes: Attributes, reading: Reading) -> None:
    """Older versions of Logfire, Pydantic AI and ADK keep what was said under keys of their own."""
    if isinstance(events := parsed(attributes.get("events")), list):
        named = [(text_of(event, "event.name"), event) for event in events if isinstance(event, dict)]
        _fill_from_events(step, named, reading)
    request = first_of(attributes, "request_data", "gcp.vertex.agent.llm_request")
    response = first_of(attributes, "response_data", "gcp.vertex.agent.llm_response")
    step.input = step.input or find_messages(request, "user") or ()
    step.output = step.output or find_messages(response, "assistant") or ()
    if not step.tokens and "response_data" in attributes:
        step.tokens = provider_usage(parsed_object(attributes["response_data"]).get("usage"))


def _fill_identity(step: Step, told: _Fields) -> None:
    step.agent = step.agent or told["agent"]
    step.session = step.session or told["session"]
    step.user = step.user or told["user"]


def _event_message(fields: Attributes, role: str) -> Message:
    body = parsed(fields.get("message", fields))
    if not isinstance(body, dict):
        body = {"content": body}
    # Span events cannot hold structures, so their blocks come as JSON.
    blocks = parsed(body.get("content"))
    is_blocks = isinstance(blocks, list) and all(isinstance(block, dict) for block in blocks)
    return read_message({"role": role, **body, **({"content": blocks} if is_blocks else {})}, role)


def _fill_from_events(step: Step, events: Iterable[tuple[str, Any]], reading: Reading) -> None:
    sent: list[Message] = []
    received: list[Message] = []
    for name, fields in events:
        if not isinstance(fields, dict):
            continue
        if (
            name in (DETAILS_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion")
            and step.kind == "model"
        ):
            _fill_model(step, fields, read_fields(fields), reading)
        elif step.kind == "tool" and name == "gen_ai.tool.message":
            step.arguments = step.arguments or text_of(fields, "content")
        elif step.kind != "model" and name == "gen_ai.choice":
            step.result = step.result or result_text(parsed(fields.get("message")))
        elif step.kind == "model" and name in _EVENT_ROLES:
            sent.append(_event_message(fields, _EVENT_ROLES[name]))
        elif name == "gen_ai.choice":
            received.append(_event_message(fields, "assistant"))
            step.finish_reason = step.finish_reason or text_of(fields, "finish_reason")
    step.input, step.output = step.input or sent, step.output or received


class GenAi(Dialect):
    name = "genai"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        attributes = span.attributes
        told = read_fields(attributes)
        _fill_identity(step, told)
        # A wrapper's word for any span, such as `task`, says less than the name of an operation.
        if not step.kind or (step.kind == "agent" and "gen_ai.operation.name" in attributes):
            step.kind = _kind(attributes, told) or step.kind
        if step.kind == "model":
            _fill_model(step, attributes, told, reading)
            # Logfire ends a streamed call's span at once, and records the answer in a second one.
            step.continues = attributes.get("logfire.span_type") == "log"
        elif step.kind == "tool":
            _fill_tool(step, span, told)
        else:
            if step.kind:
                _fill_call(step, attributes, told)
            step.arguments = step.arguments or text_of(
                attributes, "gen_ai.input.messages", "input.value", "gen_ai.prompt"
            )
            step.result = step.result or text_of(
                attributes, "gen_ai.output.messages", "output.value", "final_result", "gen_ai.completion"
            )
        logs = reading.logs_of(span)
        if step.kind and (span.events or logs):
            events = [(event.name, event.attributes) for event in span.events]
            _fill_from_events(step, events + [(log.event, log.body) for log in logs], reading)
        if step.kind == "model" and not (step.input and step.output and step.tokens):
            _fill_from_bodies(step, attributes, reading)

    def read_log(self, log: Log, reading: Reading) -> Step | None:
        if log.event != DETAILS_EVENT:
            return None
        attributes = (log.body if isinstance(log.body, dict) else {}) | log.attributes
        told = read_fields(attributes)
        step = Step("", name=told["operation"] or "chat", kind="model")
        step.error = text_of(attributes, "error.type") or None
        _fill_identity(step, told)
        _fill_model(step, attributes, told, reading)
        return step
