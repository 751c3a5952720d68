"""Chat Completions, which unlike the Responses API every compatible server has."""

from collections.abc import Iterator, Sequence

from superwitness.plugin.steps import Message, Part, count_tokens, read_message
from superwitness_providers.adapters.base import Adapter, Body, given
from superwitness_providers.model import Reply, Request


def _call(part: Part) -> Body:
    return {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": part.text}}


def _messages(request: Request) -> Iterator[Body]:
    if request.system:
        yield {"role": "system", "content": request.system}
    for message in request.messages:
        if message.role == "tool":
            yield from ({"role": "tool", "tool_call_id": p.id, "content": p.text} for p in message.parts)
        else:
            calls = [_call(part) for part in message.parts if part.type == "tool_call"]
            yield {"role": message.role, "content": message.text} | given(tool_calls=calls)


class OpenAi(Adapter):
    limit_field = "max_completion_tokens"

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def chat(self, model: str, request: Request) -> tuple[str, Body]:
        functions = [
            given(name=t.name, description=t.description, parameters=t.schema) for t in request.tools
        ]
        schema = {"name": "reply", "strict": True, "schema": request.schema}
        return "/chat/completions", given(
            model=model,
            messages=list(_messages(request)),
            tools=[{"type": "function", "function": function} for function in functions],
            response_format=request.schema and {"type": "json_schema", "json_schema": schema},
            temperature=request.temperature,
            **{self.limit_field: request.max_tokens},
        )

    def reply(self, body: Body) -> Reply:
        choice, usage = body["choices"][0], body.get("usage") or {}
        said = choice["message"]
        message = read_message(said | {"content": said.get("content") or said.get("refusal")}, "assistant")
        tokens = count_tokens(
            usage.get("prompt_tokens"),
            usage.get("completion_tokens"),
            (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            reasoning=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
            total=usage.get("total_tokens"),
        )
        return Reply(
            message=Message("assistant", message.parts),
            finish_reason=choice.get("finish_reason") or "",
            tokens=tokens,
        )

    def embed(self, model: str, texts: Sequence[str]) -> tuple[str, Body]:
        return "/embeddings", {"model": model, "input": texts, "encoding_format": "float"}

    def vectors(self, body: Body) -> list[list[float]]:
        return [item["embedding"] for item in sorted(body["data"], key=lambda item: item["index"])]


class Compatible(OpenAi):
    # OpenAI's reasoning models refuse this older name, and Ollama knows no other.
    limit_field = "max_tokens"
