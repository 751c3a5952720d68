"""The Langfuse SDK."""

from typing import Any

from superwitness.plugin.steps import (
    Dialect,
    Reading,
    Step,
    StepKind,
    Tokens,
    as_count,
    as_usd,
    count_tokens,
    first_of,
    parsed,
    parsed_object,
)
from superwitness.plugin.telemetry import Span
from superwitness.plugin.text import as_text
from superwitness_otlp.dialects.shapes import fill_call, provider_usage, recorded_messages, text_of

_KINDS: dict[str, StepKind] = {
    "generation": "model",
    "embedding": "model",
    "tool": "tool",
    "retriever": "tool",
}
_MARKS = {
    *(f"langfuse.observation.{name}" for name in ("type", "input", "model.name")),
    *("langfuse.trace.input", "langfuse.session.id", "langfuse.user.id"),
}


def _tokens(usage: dict[str, Any]) -> Tokens | None:
    if "input" not in usage and "output" not in usage:
        return provider_usage(usage)

    # Langfuse's own buckets do not overlap: each key that has "input" in it adds to the input.
    def whole(word: str) -> int | None:
        counts = [as_count(count) for key, count in usage.items() if word in key]
        return sum(filter(None, counts)) if counts else None

    return count_tokens(
        whole("input"),
        whole("output"),
        first_of(usage, "input_cache_read", "input_cached_tokens", "input_cached", "cache_read_input_tokens"),
        first_of(usage, "input_cache_creation", "cache_creation_input_tokens"),
        first_of(usage, "output_reasoning", "output_reasoning_tokens"),
    )


def _cost(parts: dict[str, Any]) -> float | None:
    return as_usd(parts.get("total")) or sum(filter(None, map(as_usd, parts.values()))) or None


def _offers_tool(item: Any) -> bool:
    """The LangChain handler lists the tools on offer as if they were messages."""
    is_bare = isinstance(item, dict) and item.keys() == {"role", "content"} and item["role"] == "tool"
    return (
        is_bare
        and isinstance(offer := item["content"], dict)
        and ("function" in offer or "input_schema" in offer)
    )


class Langfuse(Dialect):
    name = "langfuse"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        attributes = span.attributes
        if attributes.keys().isdisjoint(_MARKS):
            return

        def observed(name: str) -> str:
            return text_of(attributes, f"langfuse.observation.{name}", f"langfuse.trace.{name}")

        kind = observed("type").lower() or ("generation" if observed("model.name") else "")
        step.kind = step.kind or _KINDS.get(kind, "agent" if kind else "")
        step.agent = step.agent or (span.name if kind == "agent" else "")
        step.session = step.session or text_of(attributes, "langfuse.session.id")
        step.user = step.user or text_of(attributes, "langfuse.user.id")
        if observed("level") == "ERROR":
            step.error = observed("status_message") or step.error or "failed"
        if step.kind != "model":
            step.tool = step.tool or (span.name if step.kind == "tool" else "")
            fill_call(step, observed("input"), observed("output"))
            return
        given, returned = parsed(observed("input")), observed("output")
        step.model = step.model or observed("model.name") or observed("model")
        step.tokens = step.tokens or _tokens(parsed_object(observed("usage_details")))
        step.reported_usd = step.reported_usd or _cost(parsed_object(observed("cost_details")))
        if isinstance(given, list) and (tools := [item["content"] for item in given if _offers_tool(item)]):
            given = {"messages": [item for item in given if not _offers_tool(item)], "tools": tools}
        step.input = step.input or recorded_messages(given, "user")
        step.output = step.output or recorded_messages(returned, "assistant")
        step.tools = step.tools or as_text(parsed_object(given).get("tools"))
