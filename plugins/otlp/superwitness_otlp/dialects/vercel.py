"""The Vercel AI SDK."""

from superwitness.plugin.steps import (
    Dialect,
    Message,
    Part,
    Reading,
    Step,
    Tokens,
    count_tokens,
    first_of,
    parsed,
    parsed_object,
    read_message,
)
from superwitness.plugin.telemetry import Attributes, Span
from superwitness.plugin.text import as_text
from superwitness_otlp.dialects.shapes import fill_call, provider_usage, text_of

# Version 3 wrote `ai.result`.
_ANSWERS = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")


def _tokens(attributes: Attributes) -> Tokens | None:
    def usage(*names: str) -> object:
        return first_of(attributes, *(f"ai.usage.{name}" for name in names))

    metadata = parsed_object(attributes.get("ai.response.providerMetadata"))
    anthropic = parsed_object(metadata.get("anthropic"))
    openai = parsed_object(metadata.get("openai"))  # Version 4 has the parts of its counts only here.
    cache_write = usage("inputTokenDetails.cacheWriteTokens")
    # Before version 6, Anthropic's input leaves out the cache, and writes are only in the metadata.
    cache_apart = cache_write is None and usage("inputTokenDetails.noCacheTokens") is None
    if (
        cache_apart
        and (own := provider_usage(anthropic.get("usage")))
        and own.output == usage("outputTokens")
    ):
        return own
    provider = text_of(attributes, "ai.model.provider")
    return count_tokens(
        usage("inputTokens", "promptTokens", "tokens"),
        usage("outputTokens", "completionTokens"),
        usage("inputTokenDetails.cacheReadTokens", "cachedInputTokens")
        or anthropic.get("cacheReadInputTokens")
        or openai.get("cachedPromptTokens"),
        cache_write or anthropic.get("cacheCreationInputTokens"),
        openai.get("reasoningTokens", usage("outputTokenDetails.reasoningTokens", "reasoningTokens")),
        usage("totalTokens"),
        cache_apart=cache_apart and ("anthropic" in provider or "bedrock" in provider),
    )


def _answer(attributes: Attributes) -> list[Message]:
    calls = parsed(first_of(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    parts = [
        Part("reasoning", text_of(attributes, "ai.response.reasoning")),
        Part("text", text_of(attributes, *_ANSWERS)),
        *read_message({"role": "assistant", "tool_calls": calls}, "assistant").parts,
    ]
    spoken = tuple(part for part in parts if part.text or part.name)
    return [Message("assistant", spoken)] if spoken or "ai.response.finishReason" in attributes else []


class Vercel(Dialect):
    name = "vercel"

    def read_span(self, span: Span, step: Step, reading: Reading) -> None:
        attributes = span.attributes
        if "ai.operationId" not in attributes and "operation.name" not in attributes:
            return
        # The earliest versions have only the name, which may be followed by the function's id.
        operation = text_of(attributes, "ai.operationId", "operation.name").partition(" ")[0]
        if not operation.startswith("ai."):
            return
        step.agent = text_of(attributes, "ai.telemetry.functionId")
        step.session = text_of(
            attributes, *(f"ai.telemetry.metadata.{n}" for n in ("sessionId", "session_id", "threadId"))
        )
        step.user = text_of(attributes, "ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id")
        if operation == "ai.toolCall":
            step.kind, step.tool = "tool", text_of(attributes, "ai.toolCall.name")
            step.call_id = text_of(attributes, "ai.toolCall.id")
            given = text_of(attributes, "ai.toolCall.args", "ai.toolCall.input")
            fill_call(step, given, text_of(attributes, "ai.toolCall.result", "ai.toolCall.output"))
            return
        step.model = text_of(attributes, "ai.response.model")
        step.requested_model = text_of(attributes, "ai.model.id")
        step.provider = text_of(attributes, "ai.model.provider")
        step.tokens = _tokens(attributes)
        if not operation.endswith((".doGenerate", ".doStream", ".doEmbed")):
            step.kind = "agent"
            fill_call(step, text_of(attributes, "ai.prompt"), text_of(attributes, *_ANSWERS))
            return
        step.kind = "model"
        step.response_id = text_of(attributes, "ai.response.id")
        step.finish_reason = text_of(attributes, "ai.response.finishReason", "ai.finishReason")
        step.tools = as_text(attributes.get("ai.prompt.tools"))
        step.input = reading.histories.read(attributes.get("ai.prompt.messages"), "user")
        step.output = _answer(attributes)
