"""The steps in coding agents' events. Numbers and booleans may come as strings."""

from superwitness.plugin.steps import (
    Message,
    Part,
    Reading,
    Step,
    Tokens,
    as_count,
    as_usd,
    count_tokens,
    find_messages,
    first_of,
    parsed,
    read_messages,
    said,
)
from superwitness.plugin.telemetry import Attributes, Log, Span
from superwitness.plugin.text import as_text
from superwitness_otlp.dialects.coding.agents import CLAUDE, CODEX, GEMINI, Agent
from superwitness_otlp.dialects.genai import DETAILS_EVENT
from superwitness_otlp.dialects.shapes import text_of

PROMPT_EVENT = "user_prompt"
_WITHHELD = ("<REDACTED>", "[REDACTED]")
_CALL_EVENTS = {CLAUDE.name: "api_request", CODEX.name: "sse_event", GEMINI.name: "api_response"}
# What the agent asks a model for its own ends is paid for, but is no answer to the user.
_ERRANDS = ("utility_", "generate_session_title", "prompt_suggestion", "away_summary", "compact")
_LAST_CALL = "coding-agents.call"


def _content(attributes: Attributes, *keys: str) -> str:
    text = text_of(attributes, *keys)
    return "" if text in _WITHHELD else text


def _tokens(agent: Agent, attributes: Attributes) -> Tokens | None:
    get = attributes.get
    if agent is CLAUDE:
        cache = get("cache_read_tokens"), get("cache_creation_tokens")
        return count_tokens(get("input_tokens"), get("output_tokens"), *cache, cache_apart=True)
    input, output = get("input_token_count"), get("output_token_count")
    if agent is CODEX:
        return count_tokens(
            input,
            output,
            *map(get, ("cached_token_count", "cache_write_token_count", "reasoning_token_count")),
        )
    # Gemini counts the results of its built-in tools beside the prompt, and bills them as input.
    if (prompt := as_count(input)) is not None:
        input = prompt + (as_count(get("tool_token_count")) or 0)
    cached, thoughts = get("cached_content_token_count"), get("thoughts_token_count")
    return count_tokens(input, output, cached, None, thoughts, reasoning_apart=True)


def _is_errand(attributes: Attributes) -> bool:
    return text_of(attributes, "query_source", "role").startswith(_ERRANDS)


def _gemini_answer(recorded: str) -> list[Message]:
    """It is plain text, a response, or the chunks of a streamed one."""
    value = parsed(recorded)
    chunks = value if isinstance(value, list) else [value]
    if not all(isinstance(chunk, dict) and "candidates" in chunk for chunk in chunks):
        return [said("assistant", recorded)] if recorded else []
    parts: list[Part] = []
    for message in (message for chunk in chunks for message in find_messages(chunk, "assistant") or ()):
        for part in message.parts:
            if parts and part.type == parts[-1].type and part.type in ("text", "reasoning"):
                parts[-1] = Part(part.type, parts[-1].text + part.text)
            else:
                parts.append(part)
    return [Message("assistant", tuple(parts))]


def _read_call(agent: Agent, attributes: Attributes, step: Step, reading: Reading) -> None:
    step.kind, step.provider = "model", agent.provider
    step.model, step.response_id = text_of(attributes, "model"), text_of(attributes, "request_id")
    step.reported_usd = as_usd(attributes.get("cost_usd"))
    reasons = attributes.get("finish_reasons")
    step.finish_reason = as_text(reasons[0]) if isinstance(reasons, list) and reasons else ""
    reading.kept.pop(_LAST_CALL, None)
    if _is_errand(attributes):
        step.details = {"purpose": text_of(attributes, "query_source", "role")}
    elif step.error is None:
        step.output = _gemini_answer(text_of(attributes, "response_text"))
        reading.kept[_LAST_CALL] = step


def _read_tool(attributes: Attributes, step: Step) -> None:
    step.kind, step.tool = "tool", text_of(attributes, "tool_name", "function_name")
    step.call_id = text_of(attributes, "tool_use_id", "call_id")
    step.arguments = _content(attributes, "tool_input", "arguments", "function_args", "tool_parameters")
    step.result = _content(attributes, "output")
    if text_of(attributes, "success").lower() == "false":
        step.error = text_of(attributes, "error", "error_type") or step.result[:200] or "failed"


def _read_answer(attributes: Attributes, step: Step, reading: Reading) -> None:
    answer, call = _content(attributes, "response"), reading.kept.get(_LAST_CALL)
    if not answer or _is_errand(attributes):
        return
    if call and not call.output and text_of(attributes, "request_id") in ("", call.response_id):
        call.output = [said("assistant", answer)]
    else:
        step.kind, step.output = "note", [said("assistant", answer)]


def _failure(agent: Agent, event: str, attributes: Attributes) -> str | None:
    if event == "api_error":
        status, error = text_of(attributes, "status_code"), text_of(attributes, "error", "error.message")
        return f"{status}: {error}" if status.isdigit() and status not in error else error or "failed"
    if agent is CODEX and event in ("api_request", "sse_event", "websocket_event"):
        return text_of(attributes, "error.message") or None
    return None


def read_event(agent: Agent, event: str, log: Log, step: Step, reading: Reading) -> None:
    """Leaves `step` without a kind if the event is no step, or repeats one."""
    attributes = log.attributes
    step.error = _failure(agent, event, attributes)
    step.tokens = _tokens(agent, attributes) if event == _CALL_EVENTS[agent.name] else None
    # Codex names every event of a stream alike, and sends the last twice: once with its counts.
    if step.error or step.tokens or (event == _CALL_EVENTS[agent.name] and agent is not CODEX):
        _read_call(agent, attributes, step, reading)
    elif event == ("tool_call" if agent is GEMINI else "tool_result"):
        _read_tool(attributes, step)
    elif event == PROMPT_EVENT:
        step.kind = "note"
        step.input = [said("user", prompt)] if (prompt := _content(attributes, "prompt")) else []
        step.details = (
            None if prompt else {"prompt": "not logged", "length": as_count(attributes.get("prompt_length"))}
        )
    elif event in ("assistant_response", "agent_response"):
        _read_answer(attributes, step, reading)
    elif event == DETAILS_EVENT and (call := reading.kept.pop(_LAST_CALL, None)):
        sent = reading.histories.read(attributes.get("gen_ai.input.messages"), "user")
        # Gemini CLI gives the model's own turns the role `system`.
        call.input = [Message("assistant", one.parts) if one.role == "system" else one for one in sent]
        call.output = call.output or read_messages(attributes.get("gen_ai.output.messages"), "assistant")
    # An event is written when its call ends.
    if step.kind and (duration_ms := as_count(attributes.get("duration_ms"))):
        step.start_ns = max(0, log.at_ns - duration_ms * 10**6)


def read_span_alone(agent: Agent, span: Span, step: Step) -> None:
    """For an agent that was set to export traces and no logs."""
    attributes = span.attributes
    step.kind = agent.calls.get(span.name, "")
    if step.kind == "model":
        step.provider, step.model = agent.provider, text_of(attributes, "model", "gen_ai.request.model")
        usage = (first_of(attributes, f"gen_ai.usage.{name}_tokens") for name in ("input", "output"))
        step.tokens = _tokens(agent, attributes) or count_tokens(*usage)
    elif step.kind == "tool":
        step.tool = text_of(attributes, "tool_name", "gen_ai.tool.name")
    elif prompt := _content(attributes, "user_prompt"):
        step.kind, step.input = "note", [said("user", prompt)]
