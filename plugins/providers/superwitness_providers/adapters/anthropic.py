"""Anthropic's Messages API."""

from superwitness.plugin.steps import Message, Part, count_tokens, parsed_object, read_message
from superwitness_providers.adapters.base import Adapter, Body, given
from superwitness_providers.model import ModelError, Reply, Request


def _block(part: Part) -> Body | None:
    if part.type == "tool_call":
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": parsed_object(part.text)}
    if part.type == "tool_result":
        return {"type": "tool_result", "tool_use_id": part.id, "content": part.text, "is_error": part.failed}
    if part.type == "reasoning" and part.id:
        # A model that thinks must be sent its signed thoughts back with a tool's result.
        if part.name == "redacted_thinking":
            return {"type": "redacted_thinking", "data": part.id}
        return {"type": "thinking", "thinking": part.text, "signature": part.id}
    return {"type": "text", "text": part.text} if part.type == "text" and part.text else None


def _part(block: Body) -> Part:
    if block["type"] in ("thinking", "redacted_thinking"):
        seal = block.get("signature") or block.get("data", "")
        return Part("reasoning", block.get("thinking", ""), seal, block["type"])
    return read_message({"role": "assistant", "content": [block]}, "assistant").parts[0]


class Anthropic(Adapter):
    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}", "anthropic-version": "2026-10-21"}

    def chat(self, model: str, request: Request) -> tuple[str, Body]:
        if request.temperature is not None:
            raise ModelError("Anthropic's API takes no temperature; leave it out", "invalid_temperature", 400)
        messages = [
            {"role": "assistant" if message.role == "assistant" else "user", "content": blocks}
            for message in request.messages
            if (blocks := list(filter(None, map(_block, message.parts))))
        ]
        return "/v1/messages", given(
            model=model,
            max_tokens=request.max_tokens,
            system=request.system,
            messages=messages,
            tools=[
                given(name=t.name, description=t.description, input_schema=t.schema) for t in request.tools
            ],
            output_config=request.schema and {"format": {"type": "json_schema", "schema": request.schema}},
        )

    def reply(self, body: Body) -> Reply:
        usage = body.get("usage") or {}
        tokens = count_tokens(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            usage.get("cache_read_input_tokens"),
            usage.get("cache_creation_input_tokens"),
            (usage.get("output_tokens_details") or {}).get("thinking_tokens"),
            cache_apart=True,
        )
        message = Message("assistant", tuple(map(_part, body["content"])))
        return Reply(message=message, finish_reason=body.get("stop_reason") or "", tokens=tokens)
