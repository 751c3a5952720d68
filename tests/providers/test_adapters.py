"""Each adapter sends what its vendor's SDK sends, to a stand-in whose answers that SDK accepts."""

import json

import pytest

from superwitness.plugin.steps import Message, Part, said
from superwitness_providers.public import Request, Tool, complete, embed
from tests.support.models import Call

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def script(asked):
    return {"city": asked.last} if asked.messages[-1][0] == "tool" else Call("weather", {"city": "Oslo"})


def converse(host, models, model):
    """A tool call and its result. Returns the second request."""
    models.script = script
    fixed = {"model": model, "system": "Be brief.", "schema": SCHEMA, "max_tokens": 50}
    fixed["tools"] = [Tool("weather", "Looks outside.", SCHEMA)]
    messages = [said("user", "Rain?")]
    first = complete(host, Request(messages=messages, **fixed))
    [call] = first.calls
    assert (call.name, json.loads(call.text)) == ("weather", {"city": "Oslo"})
    messages += [first.message, Message("tool", (Part("tool_result", "wet", call.id, call.name),))]
    second = complete(host, Request(messages=messages, **fixed))
    assert json.loads(second.text) == {"city": "wet"}
    assert (second.tokens.input, second.tokens.output) == (100, 20)
    assert second.usd > 0
    return models.asked[-1]


def test_openai(host, models):
    import openai

    ours = converse(host, models, "gpt-4o-mini")
    sdk = openai.OpenAI(
        base_url=f"{models.url}/v1", api_key="openai-test-key", _strict_response_validation=True
    )
    function = {"name": "weather", "description": "Looks outside.", "parameters": SCHEMA}
    fixed = {
        "model": "gpt-4o-mini",
        "max_completion_tokens": 50,
        "tools": [{"type": "function", "function": function}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA},
        },
    }
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain?"}]
    [call] = sdk.chat.completions.create(messages=messages, **fixed).choices[0].message.tool_calls
    messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call.id, "content": "wet"})
    assert sdk.chat.completions.create(messages=messages, **fixed).usage.total_tokens == 120
    assert models.asked[-1].body == ours.body
    assert models.asked[-1].headers["authorization"] == ours.headers["authorization"]
    theirs = sdk.embeddings.create(model="text-embedding-3-small", input=["rain"], encoding_format="float")
    assert list(embed(host, ["rain"], "text-embedding-3-small")[0]) == theirs.data[0].embedding


def test_anthropic(host, models):
    import anthropic

    ours = converse(host, models, "claude-haiku-4-5")
    sdk = anthropic.Anthropic(
        base_url=models.url, api_key="anthropic-test-key", _strict_response_validation=True
    )
    fixed = {
        "model": "claude-haiku-4-5",
        "max_tokens": 50,
        "system": "Be brief.",
        "tools": [{"name": "weather", "description": "Looks outside.", "input_schema": SCHEMA}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }
    messages = [{"role": "user", "content": [{"type": "text", "text": "Rain?"}]}]
    [call] = sdk.messages.create(messages=messages, **fixed).content
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "wet", "is_error": False}
    messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    assert sdk.messages.create(messages=messages, **fixed).stop_reason == "end_turn"
    assert models.asked[-1].body == ours.body
    for header in ("authorization", "anthropic-version"):
        assert models.asked[-1].headers[header] == ours.headers[header]


def test_gemini(host, models):
    from google import genai
    from google.genai import types

    ours = converse(host, models, "gemini-2.5-flash")
    sdk = genai.Client(api_key="gemini-test-key", vertexai=False, http_options={"base_url": models.url})
    function = {"name": "weather", "description": "Looks outside.", "parameters_json_schema": SCHEMA}
    config = {
        "system_instruction": "Be brief.",
        "max_output_tokens": 50,
        "tools": [{"function_declarations": [function]}],
        "response_mime_type": "application/json",
        "response_json_schema": SCHEMA,
    }
    contents = [types.UserContent("Rain?")]
    first = sdk.models.generate_content(model="gemini-2.5-flash", contents=contents, config=config)
    result = types.Part.from_function_response(name="weather", response={"output": "wet"})
    contents += [first.candidates[0].content, types.UserContent([result])]
    second = sdk.models.generate_content(model="gemini-2.5-flash", contents=contents, config=config)
    assert json.loads(second.text) == {"city": "wet"}
    theirs = models.asked[-1]
    theirs.body["systemInstruction"].pop("role", None)
    # The API takes a field under either spelling.
    assert (
        json.loads(json.dumps(theirs.body).replace("parameters_json_schema", "parametersJsonSchema"))
        == ours.body
    )
    assert theirs.headers["x-goog-api-key"] == ours.headers["x-goog-api-key"]
    vectors = sdk.models.embed_content(model="gemini-embedding-001", contents=["rain"]).embeddings
    assert list(embed(host, ["rain"], "gemini-embedding-001")[0]) == vectors[0].values


@pytest.mark.parametrize(
    ("model", "sent"), [("local/qwen3:8b", "qwen3:8b"), ("local/org/model", "org/model")]
)
def test_compatible_server_needs_no_key(host, models, model, sent):
    assert complete(host, Request(model=model, messages=[said("user", "Hi")])).text == "Hello."
    [asked] = models.asked
    assert (asked.model, asked.body["max_tokens"], "authorization" in asked.headers) == (sent, 4096, False)
