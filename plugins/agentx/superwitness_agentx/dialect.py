"""Reads the SDK's spans, and the `agentx.*` attributes of OTLP spans."""

from superwitness.plugin.steps import Dialect, Reading, Step, Turn, count_tokens, find_messages, said
from superwitness.plugin.telemetry import Log, Span, Telemetry
from superwitness.plugin.text import as_text
from superwitness_agentx import attributes as keys
from superwitness_agentx.trees import split_session

_COUNTS = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_creation.input_tokens")


def _read_sdk_span(span: Span, step: Step, reading: Reading) -> None:
    value = span.attributes.get
    kind, input, output = value(keys.KIND), value(keys.INPUT, ""), value(keys.OUTPUT, "")
    step.is_read = True
    step.agent, step.session = value("gen_ai.agent.name", ""), value("session.id", "")
    if kind == "tool":
        step.kind, step.tool, step.arguments, step.result = "tool", span.name, input, output
    elif kind in ("retrieval", "memory"):
        # AgentX keeps these apart from tool calls, so an expected trajectory does not list them.
        step.kind, step.result, step.details = "note", output, keys.given({"kind": kind, "query": input})
    else:
        step.requested_model = value("gen_ai.request.model", "")
        step.tokens = count_tokens(*(value(f"gen_ai.usage.{name}") for name in _COUNTS))
        if kind != "llm":
            step.kind, step.arguments, step.result = "agent", input, output
            if tools := value("gen_ai.tool.definitions"):
                reading.kept[span.span_id] = Step(span.span_id, tools=tools)
            return
        # The SDK puts the definitions on the span around a call.
        around = reading.kept.get(span.parent_id)
        step.kind, step.tools = "model", value("gen_ai.tool.definitions", around.tools if around else "")
        step.input = find_messages(input, "user") or ([said("user", input)] if input else [])
        step.output = find_messages(output, "assistant") or ([said("assistant", output)] if output else [])


class AgentX(Dialect):
    name = "agentx"

    def session_of(self, record: Span | Log) -> str | None:
        is_sdks = record.resource.scope == keys.SCOPE and isinstance(record, Span)
        return keys.SESSION_PREFIX + record.trace_id if is_sdks else None

    def split(self, session: str, telemetry: Telemetry) -> list[Turn] | None:
        is_sdks = telemetry.spans and telemetry.spans[0].resource.scope == keys.SCOPE
        return split_session(telemetry.spans) if is_sdks else None

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        if span.resource.scope == keys.SCOPE:
            _read_sdk_span(span, step, reading)
            return
        for attributes in (span.resource.attributes, span.attributes):
            if "agentx.session_id" in attributes:
                step.session = as_text(attributes["agentx.session_id"])
            if "agentx.prompt_name" in attributes:
                prompt = keys.prompt_of(attributes["agentx.prompt_name"], attributes.get("agentx.version"))
                reading.attributes.setdefault(keys.PROMPT, prompt)
