"""OpenLLMetry: its decorators, and the numbered messages of its older model spans."""

from superwitness.plugin.steps import Dialect, Message, Reading, Step, parsed, read_message
from superwitness.plugin.telemetry import Attributes, Span
from superwitness.plugin.text import as_text
from superwitness_otlp.dialects.shapes import fill_call, numbered, spread_messages, text_of, unflatten

_MARKS = {
    *("traceloop.span.kind", "traceloop.workflow.name", "llm.request.type", "gen_ai.prompt.0.content"),
    *("traceloop.association.properties.session_id", "gen_ai.prompt.0.role", "gen_ai.completion.0.content"),
}
_SESSION = tuple(
    f"traceloop.association.properties.{name}"
    for name in ("session_id", "sessionId", "chat_id", "conversation_id", "thread_id")
)
_USER = ("traceloop.association.properties.user_id", "traceloop.association.properties.userId")


def _message(entry: Attributes, role: str) -> Message:
    blocks = parsed(entry.get("content"))
    if isinstance(blocks, list) and all(isinstance(block, dict) and "type" in block for block in blocks):
        entry["content"] = blocks
    return read_message({"role": role, **entry, "tool_calls": numbered(entry.get("tool_calls"))}, role)


class OpenLlmetry(Dialect):
    name = "openllmetry"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        attributes = span.attributes
        if attributes.keys().isdisjoint(_MARKS):
            return
        step.session = step.session or text_of(attributes, *_SESSION)
        step.user = step.user or text_of(attributes, *_USER)
        kind, entity = (
            text_of(attributes, "traceloop.span.kind"),
            text_of(attributes, "traceloop.entity.name"),
        )
        kind = kind.lower()
        if "llm.request.type" in attributes or kind == "llm":
            step.kind = step.kind or "model"
        elif kind:
            step.kind = step.kind or ("tool" if kind == "tool" else "agent")
            step.tool = step.tool or (entity if kind == "tool" else "")
            step.agent = step.agent or (entity if kind in ("agent", "workflow") else "")
            fill_call(
                step,
                text_of(attributes, "traceloop.entity.input"),
                text_of(attributes, "traceloop.entity.output"),
            )
            return
        for sent, received in ("gen_ai.prompt.", "gen_ai.completion."), ("llm.prompts.", "llm.completions."):
            step.input = step.input or spread_messages(attributes, sent, "user", _message, reading)
            step.output = step.output or spread_messages(attributes, received, "assistant", _message, reading)
        step.finish_reason = step.finish_reason or text_of(attributes, "gen_ai.completion.0.finish_reason")
        step.tools = step.tools or as_text(unflatten(attributes, "llm.request.functions.") or None)
