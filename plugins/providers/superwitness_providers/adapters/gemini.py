"""The Gemini API's generateContent."""

import secrets
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from superwitness.plugin.steps import Message, Part, count_tokens, parsed_object
from superwitness.plugin.text import as_text
from superwitness_providers.adapters.base import Adapter, Body, given
from superwitness_providers.model import ModelError, Reply, Request

# Gemini gives only some calls an id. Ours pair calls with results in a trace, and are not sent back.
_OWN_ID = "local_"


def _sent(message: Message) -> Iterator[Body]:
    signature = ""
    for part in message.parts:
        named = given(id="" if part.id.startswith(_OWN_ID) else part.id, name=part.name)
        if part.type == "reasoning":
            signature = part.id
            continue
        if part.type == "tool_call":
            body: Body = {"functionCall": named | {"args": parsed_object(part.text)}}
        elif part.type == "tool_result":
            body = {
                "functionResponse": named | {"response": {"error" if part.failed else "output": part.text}}
            }
        else:
            body = {"text": part.text}
        yield body | given(thoughtSignature=signature)
        signature = ""


def _received(parts: list[Body]) -> Iterator[Part]:
    for part in parts:
        # A signature must go back on the part that it came on, so it is kept just before that part.
        if signature := part.get("thoughtSignature"):
            yield Part("reasoning", "", signature)
        if call := part.get("functionCall"):
            call_id = call.get("id") or _OWN_ID + secrets.token_hex(6)
            yield Part("tool_call", as_text(call.get("args") or {}), call_id, call["name"])
        elif "text" in part and not part.get("thought"):
            yield Part("text", part["text"])


class Gemini(Adapter):
    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def chat(self, model: str, request: Request) -> tuple[str, Body]:
        functions = [
            given(name=tool.name, description=tool.description, parametersJsonSchema=tool.schema)
            for tool in request.tools
        ]
        return f"/v1/models/{quote(model, safe='')}:generateContent", given(
            contents=[
                {"role": "model" if message.role == "assistant" else "user", "parts": parts}
                for message in request.messages
                if (parts := list(_sent(message)))
            ],
            systemInstruction=request.system and {"parts": [{"text": request.system}]},
            tools=functions and [{"functionDeclarations": functions}],
            generationConfig=given(
                maxOutputTokens=request.max_tokens,
                temperature=request.temperature,
                responseMimeType=request.schema and "application/json",
                responseJsonSchema=request.schema,
            ),
        )

    def reply(self, body: Body) -> Reply:
        if not body.get("candidates"):
            raise ModelError(f"Gemini blocked the prompt: {body['promptFeedback']['blockReason']}")
        candidate, usage = body["candidates"][0], body.get("usageMetadata") or {}
        tokens = count_tokens(
            usage.get("promptTokenCount"),
            usage.get("candidatesTokenCount", 0 if usage else None),
            usage.get("cachedContentTokenCount"),
            reasoning=usage.get("thoughtsTokenCount"),
            reasoning_apart=True,
        )
        message = Message("assistant", tuple(_received(candidate.get("content", {}).get("parts", []))))
        return Reply(message=message, finish_reason=candidate.get("finishReason", ""), tokens=tokens)

    def embed(self, model: str, texts: Sequence[str]) -> tuple[str, Body]:
        requests = [{"model": f"models/{model}", "content": {"parts": [{"text": text}]}} for text in texts]
        return f"/v1/models/{quote(model, safe='')}:batchEmbedContents", {"requests": requests}

    def vectors(self, body: Body) -> list[list[float]]:
        return [item["values"] for item in body["embeddings"]]
