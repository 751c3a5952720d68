"""The attributes that hold each thing, in every version of the GenAI conventions and its borrowers."""

from superwitness_otlp.dialects.shapes import Synonyms


def _usage(*names: str) -> tuple[str, ...]:
    return tuple(f"gen_ai.usage.{name}" for name in names)


_TEXTS = {
    "operation": ("gen_ai.operation.name",),
    "agent": ("gen_ai.agent.name",),
    # From version 7 the Vercel AI SDK speaks these conventions, and has what the app names in `ai.settings`.
    "session": (
        *("gen_ai.conversation.id", "session.id", "langsmith.metadata.session_id"),
        "ai.settings.context.sessionId",
    ),
    "user": ("user.id", "ai.settings.context.userId"),
    "model": ("gen_ai.response.model", "llm.response.model"),
    "requested_model": ("gen_ai.request.model", "llm.request.model"),
    "provider": ("gen_ai.provider.name", "gen_ai.system"),
    "response_id": ("gen_ai.response.id",),
    "tools": ("gen_ai.tool.definitions",),
    "tool": ("gen_ai.tool.name",),
    "call_id": ("gen_ai.tool.call.id",),
    "tool_arguments": (
        *("gen_ai.tool.call.arguments", "gen_ai.tool.input", "tool_arguments"),
        *("gcp.vertex.agent.tool_call_args", "gen_ai.prompt", "input.value"),
    ),
    "tool_result": (
        *("gen_ai.tool.call.result", "gen_ai.tool.output", "tool_response"),
        *("gcp.vertex.agent.tool_response", "gen_ai.completion", "output.value"),
    ),
}
_VALUES = {
    "input_tokens": (
        *_usage("input_tokens", "prompt_tokens"),
        *("llm.usage.prompt_tokens", "gen_ai.response.prompt_tokens"),
    ),
    "output_tokens": (
        *_usage("output_tokens", "completion_tokens"),
        *("llm.usage.completion_tokens", "gen_ai.response.completion_tokens"),
    ),
    "cached_tokens": _usage(
        *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cached_tokens"),
        *("cached_input_tokens", "cache_read_tokens", "details.cache_read_tokens"),
        "details.cache_read_input_tokens",
    ),
    "cache_write_tokens": _usage(
        *("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens"),
        *("cache_write_input_tokens", "cache_write_tokens", "input_tokens.cache_write"),
        *("details.cache_write_tokens", "details.cache_creation_input_tokens"),
    ),
    "reasoning_tokens": (
        *_usage("reasoning.output_tokens", "reasoning_tokens", "output_tokens.reasoning"),
        *("gen_ai.usage.details.reasoning_tokens", "llm.usage.reasoning_tokens"),
        "ai.usage.outputTokenDetails.reasoningTokens",
    ),
    "total_tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    "usd": ("gen_ai.usage.cost", "gen_ai.cost.total_cost", "operation.cost"),
    "finish_reasons": (
        *("gen_ai.response.finish_reasons", "anthropic.message.stop_reason", "gen_ai.response.finish_reason"),
        *("llm.response.finish_reason", "llm.response.stop_reason"),
    ),
}

read_fields = Synonyms(_TEXTS, _VALUES).read
