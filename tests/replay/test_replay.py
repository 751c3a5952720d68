import base64
import json
import random

import pytest

from tests.conftest import on_sqlite
from tests.otlp.test_corpus import CASES, replay
from tests.support.api import address, judge, listed, refusal
from tests.support.commands import run_cli
from tests.support.conversations import asks, call, returns, says, send_agent, send_spans, words
from tests.support.otlp import chat, new_trace, send, span, span_id, tool

LOOKUPS = [("find_order", {"id": 7}, "order 7 is packed"), ("track", {"id": 7}, "in transit")]


@pytest.mark.parametrize("tool_spans", [True, False])
def test_everything_is_said_once(one_server, tool_spans):
    ref = send_agent(one_server, LOOKUPS, tool_spans=tool_spans)
    answer = one_server.get(f"{address(ref)}/replay")
    entries = answer["entries"]
    assert [(said["role"], words(said["blocks"])) for entry in entries for said in entry["input"]] == [
        ("system", "Be brief."),
        ("user", "Where is my order?"),
    ]
    assert [(c["name"], words(c["result"])) for entry in entries for c in entry["calls"]] == [
        ("find_order", "order 7 is packed"),
        ("track", "in transit"),
    ]
    assert [entry["turn"] for entry in entries] == ([1, 1, 2, 2, 3] if tool_spans else [1, 2, 3])
    assert words(entries[-1]["output"]) == "It has shipped."
    assert sum(entry["usd"] or 0 for entry in entries) == pytest.approx(answer["usage"]["usd"])


@on_sqlite
def test_each_recorded_library_replays_with_its_calls_answered(server):
    for case in CASES:
        replay(server, sorted(case.glob("0*")))
    for run in listed(server):
        entries = server.get(run["links"]["self"] + "/replay")["entries"]
        heard = [
            block
            for entry in entries
            for said in entry["input"]
            if not said["earlier"]
            for block in said["blocks"]
        ]
        calls = [call for entry in entries for call in entry["calls"]]
        assert {block["type"] for block in heard} == {"text"}, run["config"]
        assert all(call["result"] or call["failed"] for call in calls), run["config"]
        assert run["usage"]["tool_calls"] in (0, len(calls)), run["config"]


def test_attempts_and_tasks_group_steps_and_carry_their_verdicts(one_server):
    def spans(trace):
        return [
            span(trace, 1, end=9),
            span(trace, 2, 1, {"attempt.id": "attempt_g1", "task.id": "T-1"}, end=4),
            span(trace, 3, 2, chat(100, 10)),
            span(trace, 5, 1, {"attempt.id": "attempt_g2", "task.id": "T-1"}, end=8),
            span(trace, 6, 5, chat(200, 20)),
            span(trace, 7, 5, tool("test")),
        ]

    run = send_spans(one_server, spans)
    verdict = judge(
        one_server.http, "attempt_g1", "fail", subject_kind="attempt", evidence_refs=[span_id(3)]
    ).json()
    answer = one_server.get(f"{run}/replay")
    assert [
        (g["attempt"], g["task"], g["entries"], g["input_tokens"], g["verdicts"]) for g in answer["groups"]
    ] == [
        ("attempt_g1", "T-1", 1, 100, [verdict["id"]]),
        ("attempt_g2", "T-1", 2, 200, []),
    ]
    assert [(e["group"], e["verdicts"]) for e in answer["entries"]] == [
        (0, [verdict["id"]]),
        (1, []),
        (1, []),
    ]


def test_a_prompt_shows_what_was_added_edited_and_dropped(one_server):
    question, request, result = says("user", "Go"), asks("a", "look", {}), returns("a", "seen")
    second = [says("system", "Rules\nIt is 10:01"), question, request, result]
    third = [
        says("system", "Rules\nIt is 10:02"),
        request,
        result,
        says("assistant", "Done"),
        says("user", "Again"),
    ]
    run = send_spans(
        one_server,
        lambda trace: [
            span(trace, 1, end=5),
            span(trace, 2, 1, call([says("system", "Rules\nIt is 10:00"), question], request)),
            span(trace, 3, 1, call(second, says("assistant", "Done"), tool__definitions='[{"name":"look"}]')),
            span(trace, 4, 1, call(third, says("assistant", "No"), tool__definitions='[{"name":"peek"}]')),
        ],
    )
    prompt = one_server.get(f"{run}/steps/3/prompt")
    assert prompt == one_server.get(f"{run}/steps/{span_id(4)}/prompt")
    assert [message["change"] for message in prompt["messages"]] == [
        "edited",
        "same",
        "same",
        "added",
        "added",
    ]
    assert prompt["messages"][0]["diff"] == "-It is 10:01\n+It is 10:02"
    assert ([words(said["blocks"]) for said in prompt["removed"]], prompt["previous_number"]) == (["Go"], 2)
    assert prompt["tools_diff"].split() == ["-", '"name":', '"look"', "+", '"name":', '"peek"']
    entries = one_server.get(f"{run}/replay")["entries"]
    assert [words(said["blocks"]) for said in entries[2]["input"]] == ["Rules\nIt is 10:02", "Again"]
    assert words(entries[0]["calls"][0]["result"]) == "seen"


def test_what_has_no_prompt_says_why(one_server):
    run = send_spans(
        one_server, lambda t: [span(t, 1, end=4), span(t, 2, 1, chat()), span(t, 3, 1, tool("ls"))]
    )
    assert [refusal(one_server.http.get(f"{run}/steps/{step}/prompt")) for step in (1, 2, 3)] == [
        (404, "prompt_not_recorded"),
        (400, "invalid_step"),
        (404, "step_not_found"),
    ]
    assert refusal(one_server.http.get("/v1/runs/otlp/nothing/replay")) == (404, "run_not_found")


def test_long_text_is_cut_aloud_and_one_step_has_it_all(one_server):
    result = "18446744073709551617 " * 1000
    run = address(send_agent(one_server, [("read", {}, result)]))
    [block] = one_server.get(f"{run}/replay", chars=100)["entries"][1]["calls"][0]["result"]
    assert (block["text"], block["omitted"]) == (result[:100], len(result) - 100)
    assert words(one_server.get(f"{run}/steps/2")["calls"][0]["result"]) == result


def test_an_image_in_130_nested_spans_is_only_sent_on_demand(one_server):
    image = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(150_000)
    blob = {"type": "blob", "mime_type": "image/png", "content": base64.b64encode(image).decode()}
    history, trace = [{"role": "user", "parts": [blob]}], new_trace()
    for number in range(1, 130):
        send(one_server.http, span(trace, number, number - 1, {"input.value": json.dumps(history)}))
    send(one_server.http, span(trace, 130, 129, call(history, says("assistant", "A cat"))))
    run = address(f"otlp:{trace}")
    one_server.settle()
    for path in (
        run,
        f"{run}/replay",
        f"{run}/tree",
        f"{run}/steps",
        f"{run}/spans",
        f"{run}/digest",
        "/v1/runs",
    ):
        assert blob["content"][:1000] not in json.dumps(one_server.get(path)), path
    [block] = one_server.get(f"{run}/replay")["entries"][0]["input"][0]["blocks"]
    shown = one_server.http.get(block["url"])
    assert (shown.content, shown.headers["content-type"]) == (image, "image/png")
    assert one_server.client().get(block["url"]).status_code == 401
    assert one_server.get(f"{run}/spans/{span_id(5)}")["attributes"] == {"input.value": json.dumps(history)}


def test_an_svg_is_a_download(one_server):
    svg = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg"></svg>').decode()
    run = address(send_agent(one_server, [("draw", {}, f"see data:image/svg+xml;base64,{svg} here")]))
    before, medium, after = one_server.get(f"{run}/replay")["entries"][1]["calls"][0]["result"]
    assert (before["text"], after["text"]) == ("see ", " here")
    assert one_server.http.get(medium["url"]).headers["content-type"] == "application/octet-stream"


def test_the_last_of_10001_spans_fails_and_is_one_request_away(one_server):
    def spans(trace):
        work = [span(trace, number, 1, tool("step")) for number in range(2, 10_001)]
        return [span(trace, 1, end=10_002), *work, span(trace, 10_001, 1, error="disk full")]

    run = send_spans(one_server, spans)
    one_server.settle()
    first = one_server.get(f"{run}/replay")
    assert (first["total"], len(first["entries"]), first["usage"]["spans"]) == (10_000, 100, 10_001)
    last = one_server.get(f"{run}/replay", at=span_id(10_001))
    assert (last["entries"][-1]["error"], last["next_cursor"]) == ("disk full", None)
    tree = one_server.get(f"{run}/tree", at=span_id(10_001))
    assert (tree["total"], tree["first_failure"]) == (10_001, tree["nodes"][-1]["id"])


def test_problems_only_and_a_failure_passed_upwards_is_shown_once(one_server):
    run = send_spans(
        one_server,
        lambda t: [
            span(t, 1, end=4, error="boom"),
            span(t, 2, 1, chat()),
            span(t, 3, 1, tool("ls"), error="boom"),
        ],
    )
    answer = one_server.get(f"{run}/replay", problems=True)
    assert (answer["total"], [entry["number"] for entry in answer["entries"]]) == (2, [2])


def test_spans_that_are_each_others_parents_are_all_in_the_tree(one_server):
    run = send_spans(one_server, lambda t: [span(t, 1), span(t, 2, 3), span(t, 3, 2), span(t, 4, 1)])
    assert [(int(node["id"], 16), node["depth"]) for node in one_server.get(f"{run}/tree")["nodes"]] == [
        (1, 0),
        (4, 1),
        (2, 0),
        (3, 1),
    ]


@pytest.mark.parametrize(
    ("calls", "answered", "parted_at", "said"),
    [
        (LOOKUPS, "It has shipped.", None, "the same steps."),
        (LOOKUPS, "It is lost.", 4, "the right answers 'It is lost.' at step 5"),
        ([LOOKUPS[0], ("refund", {"id": 7}, "ok")], "It has shipped.", 2, "the right calls refund("),
        (
            [("find_order", {"id": 7}, "none"), LOOKUPS[1]],
            "It has shipped.",
            1,
            "gets 'none' from find_order",
        ),
    ],
)
def test_two_runs_are_diffed_to_where_they_part(one_server, calls, answered, parted_at, said):
    left, right = send_agent(one_server, LOOKUPS), send_agent(one_server, calls, answered=answered)
    diff = one_server.get("/v1/diff", left=left, right=right)
    assert diff["parted_at"] == parted_at
    assert said in diff["summary"]


def test_runs_meet_again_after_a_detour(one_server):
    left = send_agent(one_server, LOOKUPS, tool_spans=False, root={"config.mode": "a"})
    right = send_agent(one_server, [LOOKUPS[0], ("wait", {}, "ok"), LOOKUPS[1]], tool_spans=False)
    diff = one_server.get("/v1/diff", left=left, right=right)
    assert [row["state"] for row in diff["rows"]] == ["same", "right", "same", "same"]
    assert "the left run calls track(" in diff["summary"]
    assert diff["config"] == {"config.mode": ["a", None]}


def test_a_session_reads_as_its_runs_in_order(server):
    hello, hi, bye = says("user", "Hello"), says("assistant", "Hi"), says("user", "Bye")
    for start, history in ((20, [hello, hi, bye]), (10, [hello])):
        send(server.http, span(new_trace(), 1, 0, call(history, hi) | {"session.id": "a/b c"}, start=start))
    server.settle()
    session = server.get("/v1/sessions/a%2Fb%20c", replay=True)
    heard = [[words(said["blocks"]) for said in one["entries"][0]["input"]] for one in session["replays"]]
    assert (heard, session["total"], session["usage"]["input_tokens"]) == ([["Hello"], ["Bye"]], 2, 200)
    [row] = server.get("/v1/sessions")["sessions"]
    assert (row["id"], row["title"], row["runs"], row["input_tokens"]) == ("a/b c", "Hello", 2, 200)
    page = server.get("/v1/sessions/a%2Fb%20c", limit=1)
    assert server.get("/v1/sessions/a%2Fb%20c", cursor=page["next_cursor"])["runs"] == session["runs"][1:]
    remote = {"SW_URL": server.url, "SW_API_KEY": server.key}
    assert run_cli(remote, "sessions").stdout.splitlines()[1].startswith("a/b c")
    assert "user: Bye" in run_cli(remote, "session", "a/b c", "--replay").stdout
    assert refusal(server.http.get("/v1/sessions/other")) == (404, "session_not_found")


def test_sessions_are_paged_by_their_last_turn_past_a_long_one(server):
    turns = [("resumed", 0), ("old", 1), ("resumed", 2), *(("long", 3 + turn) for turn in range(25))]
    send(server.http, *(span(new_trace(), 1, 0, {"session.id": name}, start=at) for name, at in turns))
    server.settle()
    pages = [server.get("/v1/sessions", limit=1)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(server.get("/v1/sessions", limit=1, cursor=cursor))
    found = [[(row["id"], row["runs"]) for row in page["sessions"]] for page in pages]
    assert found == [[("long", 25)], [("resumed", 2)], [("old", 1)]]


def test_a_result_finds_its_tool_when_no_answer_was_recorded(one_server):
    history = [says("user", "Go"), asks("a", "read", {}), returns("a", "text")]
    run = send_spans(
        one_server,
        lambda trace: [
            span(trace, 1, end=5),
            span(trace, 2, 1, chat(asked="Go")),
            span(trace, 3, 1, tool("read", result="")),
            span(trace, 4, 1, call(history, says("assistant", "Done"))),
        ],
    )
    _, used, last = one_server.get(f"{run}/replay")["entries"]
    assert (words(used["calls"][0]["result"]), last["input"]) == ("text", [])
