"""Other versions of the libraries that the recordings come from."""

import json

from superwitness.plugin.reading import read_trace
from tests.conftest import on_sqlite
from tests.support.otlp import chat, new_trace, send, send_run, span, tool

ASKED, ANSWERED = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5}
CALL = chat(10, 5, asked="hi", answered="yo")
SPELLINGS = {
    "early OpenLLMetry": {
        "llm.request.type": "chat",
        "llm.request.model": "gpt-5-mini",
        **{f"llm.usage.{name}": count for name, count in USAGE.items()},
        "llm.prompts.0.content": "hi",
        "llm.completions.0.content": "yo",
    },
    "OpenInference with no kind": {
        "llm.model_name": "gpt-5-mini",
        "llm.token_count.prompt": 10,
        "llm.token_count.completion": 5,
        "input.value": "hi",
        "output.value": "yo",
    },
    "early Vercel": {
        "operation.name": "ai.generateText.doGenerate my-agent",
        "ai.model.id": "gpt-5-mini",
        "ai.usage.promptTokens": 10,
        "ai.usage.completionTokens": 5,
        "ai.prompt.messages": json.dumps([ASKED]),
        "ai.result.text": "yo",
    },
    "Langfuse by hand": {
        "langfuse.observation.model.name": "gpt-5-mini",
        "langfuse.observation.usage_details": json.dumps({"promptTokens": 10, "completionTokens": 5}),
        "langfuse.trace.input": "hi",
        "langfuse.trace.output": "yo",
    },
    "early Logfire": {
        "gen_ai.request.model": "gpt-5-mini",
        "request_data": json.dumps({"messages": [ASKED]}),
        "response_data": json.dumps({"message": ANSWERED, "usage": USAGE}),
    },
    "early Pydantic AI": chat(10, 5)
    | {
        "events": json.dumps(
            [
                {"event.name": "gen_ai.user.message", **ASKED},
                {"event.name": "gen_ai.choice", "message": ANSWERED},
            ]
        )
    },
    "ADK without logs": chat(10, 5)
    | {
        "gcp.vertex.agent.llm_request": json.dumps(
            {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
        ),
        "gcp.vertex.agent.llm_response": json.dumps(
            {"content": {"role": "model", "parts": [{"text": "yo"}]}}
        ),
    },
    "Semantic Kernel": CALL | {"gen_ai.operation.name": "chat.streaming_completions"},
    "a call marked as a task": CALL | {"traceloop.span.kind": "task"},
    "a call marked as a span": CALL | {"langfuse.observation.type": "span"},
}


@on_sqlite
def test_each_spelling_gives_the_same_run(server):
    traces = {name: new_trace() for name in SPELLINGS}
    send(server.http, *(span(traces[name], 1, 0, told) for name, told in SPELLINGS.items()))
    for name, trace in traces.items():
        run = server.get(f"/v1/runs/otlp/{trace}")
        counts = [
            run["usage"][key] for key in ("model_calls", "input_tokens", "output_tokens", "unpriced_calls")
        ]
        assert (counts, run["input"], run["output"]) == ([1, 10, 5, 0], "hi", "yo"), name


@on_sqlite
def test_a_title_may_open_with_a_bracket_but_is_never_json(server):
    for asked, title in (("[URGENT] refund me", "[URGENT] refund me"), ('{"order": 7}', "work")):
        ref = send_run(server.http, asked=asked)
        assert server.get(f"/v1/runs/{ref.replace(':', '/')}")["run"]["title"] == title


def inferred(answer, **more):
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-5-mini",
        "llm.token_count.prompt": 10,
        "llm.token_count.completion": 5,
        "llm.output_messages.0.message.content": answer,
        **more,
    }


@on_sqlite
def test_a_streamed_llamaindex_call_is_one_call(server):
    trace, kind = new_trace(), "openinference.span.kind"
    send(
        server.http,
        span(trace, 1, 0, {kind: "CHAIN", "output.value": "StopEvent(result=AgentOutput(…"}, end=9),
        span(trace, 2, 1, {kind: "LLM"}, name="OpenAI._prepare_chat_with_tools"),
        span(trace, 3, 1, inferred("yo"), end=3.01),
    )
    send(server.http, span(trace, 4, 1, chat(10, 5, response__id="chatcmpl-1"), start=3.02), scope="openai")
    run = server.get(f"/v1/runs/otlp/{trace}")
    assert (run["usage"]["model_calls"], run["usage"]["input_tokens"], run["output"]) == (1, 10, "yo")


def test_a_streamed_langchain_call_is_joined_by_its_copy_in_another_trace(server):
    def lone(answer, id):
        return span(new_trace(), 9, 0, inferred(answer, **{"gen_ai.response.id": id}), start=2.1, end=2.4)

    trace = new_trace()
    send(server.http, lone("yo", "a"), lone("other", "b"), lone("other", "c"), scope="openinference.openai")
    server.settle()
    send(
        server.http, span(trace, 1, end=9), span(trace, 2, 1, inferred("yo")), scope="openinference.langchain"
    )
    server.settle()
    totals = server.get("/v1/stats")
    assert (totals["runs"], totals["usage"]["model_calls"]) == (3, 3)


def envelopes(turn):
    city, message = {"city": "Paris"}, {"content": "sunny", "type": "tool", "tool_call_id": f"call_{turn}"}
    return [
        (
            {"input_str": "…", "metadata": {"langgraph_step": turn}, "inputs": city, "kwargs": {}},
            {"output": {"lc": 1, "kwargs": message}, "kwargs": {}},
        ),
        (city, message),
        ({"kwargs": city}, {"blocks": [{"text": "sunny"}], "raw_output": "sunny"}),
    ][turn]


@on_sqlite
def test_a_frameworks_envelope_hides_neither_a_tools_words_nor_a_loop(server):
    trace = new_trace()
    calls = [span(trace, 2 + n, 1, tool("weather", *map(json.dumps, envelopes(n)))) for n in range(3)]
    send(server.http, span(trace, 1, end=9), *calls)
    steps = server.get(f"/v1/runs/otlp/{trace}/steps")["steps"]
    assert [(json.loads(step["arguments"]), step["result"]) for step in steps] == [
        ({"city": "Paris"}, "sunny")
    ] * 3
    assert [each["kind"] for each in server.get(f"/v1/runs/otlp/{trace}")["findings"]] == ["repeated_call"]


@on_sqlite
def test_the_tools_that_langfuse_lists_among_messages_are_no_messages(server):
    trace, offer = (
        new_trace(),
        {"role": "tool", "content": {"type": "function", "function": {"name": "weather"}}},
    )
    observed = {
        "langfuse.observation.type": "generation",
        "langfuse.observation.input": json.dumps([ASKED, offer]),
    }
    send(server.http, span(trace, 1, 0, observed))
    sent = server.get(f"/v1/runs/otlp/{trace}/steps/1/prompt")
    assert [message["role"] for message in sent["messages"]] == ["user"]
    assert "tools" in server.get(f"/v1/runs/otlp/{trace}")["config"]


@on_sqlite
def test_vercel_7_keeps_some_keys_of_its_own(server):
    trace = new_trace()
    own = {"ai.settings.context.sessionId": "chat-1", "ai.usage.outputTokenDetails.reasoningTokens": 3}
    send(server.http, span(trace, 1, 0, CALL | own))
    run = server.get(f"/v1/runs/otlp/{trace}")
    assert (run["session_id"], run["usage"]["reasoning_tokens"]) == ("chat-1", 3)


@on_sqlite
def test_what_stands_for_hidden_content_is_no_loop_and_no_case(server):
    hidden = {
        "openinference.span.kind": "TOOL",
        "input.value": "__REDACTED__",
        "output.value": "__REDACTED__",
    }
    emptied = {"gen_ai.tool.name": "search"} | {
        f"gcp.vertex.agent.tool_{key}": "{}" for key in ("call_args", "response")
    }
    for told in (hidden, emptied):
        trace = new_trace()
        question = span(
            trace, 9, 1, inferred("yo", **{"llm.input_messages.0.message.content": "__REDACTED__"})
        )
        send(server.http, span(trace, 1, end=10), *(span(trace, n, 1, told) for n in range(2, 8)), question)
        run = server.get(f"/v1/runs/otlp/{trace}")
        assert (run["usage"]["tool_calls"], run["findings"], run["case_id"]) == (6, [], None)


@on_sqlite
def test_an_agent_that_ends_on_a_tool_call_has_no_answer(server):
    trace, last = new_trace(), [{"role": "assistant", "parts": [{"type": "tool_call", "name": "weather"}]}]
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": json.dumps(last)}
    send(server.http, span(trace, 1, 0, agent))
    assert server.get(f"/v1/runs/otlp/{trace}")["output"] is None


@on_sqlite
def test_numbered_messages_are_read_whole_however_a_history_changes(server):
    def said(number, role, text):
        return {
            f"llm.input_messages.{number}.message.{key}": value
            for key, value in (("role", role), ("content", text))
        }

    start = said(0, "system", "Be brief.") | said(1, "user", "Hi")
    more = said(2, "assistant", "Hello") | said(3, "user", "Bye")
    histories = [
        start,
        start | more,
        start | more | {"llm.input_messages.3.message.tool_call_id": "call"},
        start | said(3, "user", "Later"),
        start | said(3, "user", "Later") | said(2, "user", "Sooner"),
    ]
    trace, call = new_trace(), {"openinference.span.kind": "LLM"}
    send(server.http, *(span(trace, n, 9, call | history) for n, history in enumerate(histories, 1)))
    prompts = [
        [m.role[0] + m.parts[0].text for m in step.input] for step in read_trace(server.host, trace).steps
    ]
    assert [prompt[2:] for prompt in prompts] == [
        [],
        ["aHello", "uBye"],
        ["aHello", "tBye"],
        ["uLater"],
        ["uSooner", "uLater"],
    ]
    assert all(prompt[:2] == ["sBe brief.", "uHi"] for prompt in prompts)
