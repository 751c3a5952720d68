"""Tilth's payloads as text."""

from typing import Any

from superwitness.plugin.steps import as_count, parsed_object
from superwitness.plugin.text import as_text

Payload = dict[str, Any]

_STOPS = {
    "iter_cap": "the task reached its limit of iterations",
    "evaluator_cap": "the task reached its limit of reviews",
    "no_case": "the worker kept stopping without submitting a case",
    "provider_failure": "the model's provider kept failing",
    "wall_clock": "the session reached its time limit",
    "token_cap": "the session reached its spending limit",
    "interrupted": "the session was interrupted",
    "all_done": "all tasks are done",
}


def why_stopped(payload: Payload) -> str:
    reason = as_text(payload.get("reason"))
    return as_text(payload.get("error")) or _STOPS.get(reason, reason or "no reason was logged")


def reasoning(payload: Payload) -> str:
    blocks = payload.get("reasoning_details")
    texts = (
        [as_text(parsed_object(block).get("text")) for block in blocks] if isinstance(blocks, list) else []
    )
    return "\n".join(filter(None, texts)) or as_text(payload.get("reasoning"))


def tool_result(payload: Payload) -> str:
    preview = as_text(payload.get("result_preview"))
    missing = (as_count(payload.get("result_chars")) or 0) - len(preview)
    return f"{preview}\n[{missing:,} more characters were not logged]" if missing > 0 else preview


def channels_of(payload: Payload) -> dict[str, Payload]:
    return {name: parsed_object(channel) for name, channel in parsed_object(payload.get("channels")).items()}


def memory(payload: Payload) -> str:
    def size(channel: Payload) -> str:
        chars = as_count(channel.get("chars"))
        known = "present" if chars is None else f"{chars:,} characters"
        return (
            known + (", clipped" if channel.get("truncated") else "") if channel.get("present") else "absent"
        )

    return "\n".join(f"{name}: {size(channel)}" for name, channel in channels_of(payload).items())


def verdict(payload: Payload) -> str:
    category = as_text(payload.get("rejection_category"))
    opening = "Accepted" if payload.get("verdict") == "accept" else "Rejected"
    lines = [f"{opening}{f' ({category})' if category else ''}: {as_text(payload.get('concern'))}"]
    if isinstance(evidence := payload.get("evidence"), list) and evidence:
        lines.append(f"Evidence: {', '.join(map(as_text, evidence))}")
    if payload.get("next_step"):
        lines.append(f"Next: {as_text(payload['next_step'])}")
    return "\n".join(lines)
