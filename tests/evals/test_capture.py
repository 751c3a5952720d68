import re
import threading

import pytest

from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support import otlp
from tests.support.api import refusal
from tests.support.evals import cells_of, finished, results_of, run_experiment, send_refund_run
from tests.support.models import Call, judged


def test_run_becomes_a_case_with_its_tools_and_source(lab, name):
    ref, path = send_refund_run(lab), f"/v1/datasets/{name}/captures"
    lab.post(path, ref=ref, expected="Yes", expect_tools=True)
    [case] = lab.get(f"/v1/datasets/{name}")["cases"]
    assert (case["input"], case["expected"], case["source"]["ref"]) == ("Can I return order 7?", "Yes", ref)
    assert case["expected_tools"] == [{"name": "find_order", "arguments": {"id": 7}}]
    assert (case["recorded"]["system"], case["recorded"]["tools"][0]["name"]) == (
        "You work in a shop.",
        "find_order",
    )

    again = send_refund_run(lab, "can i  RETURN order 7?")
    for twin, why in ((ref, "same run"), (again, "same question")):
        assert lab.http.post(path, json={"ref": twin}).json()["error"]["duplicates"] == [
            {"of": case["id"], "why": why}
        ]
    assert lab.post(path, ref=again, allow_duplicate=True)["dataset"]["cases"] == 2
    assert refusal(lab.http.post(path, json={"ref": "otlp:nowhere"})) == (404, "run_not_found")


def test_tool_that_was_called_but_not_defined_is_described_by_its_calls(lab):
    trace = otlp.new_trace()
    call = otlp.span(trace, 2, 1, otlp.tool("weather", '{"city": "Oslo"}'))
    otlp.send(lab.http, otlp.span(trace, 1, 0, {"input.value": "Rain?"}), call)
    [tool] = lab.post("/v1/case-previews", ref=f"otlp:{trace}")["case"]["recorded"]["tools"]
    assert tool == {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    }


def test_session_becomes_turns(lab, name):
    for asked in ("Hello", "And order 8?"):
        send_refund_run(lab, asked, attributes={"session.id": name})
        lab.settle()
    lab.post(f"/v1/datasets/{name}/captures", kind="session", ref=name, expected="Yes")
    [case] = lab.get(f"/v1/datasets/{name}")["cases"]
    assert (case["input"], case["follow_ups"]) == ("Hello", [{"input": "And order 8?", "expected": "Yes"}])


@on_sqlite
def test_case_of_like_meaning_is_pointed_out(serve, models):
    server = serve(**models.environ, SW_EMBEDDING_MODEL="local/embedder")
    server.post(
        "/v1/datasets/d", cases=[{"id": "like", "input": "Order 7, can I return?"}, {"input": "Hello there"}]
    )
    [twin] = server.post("/v1/case-previews", ref=send_refund_run(server), dataset="d")["duplicates"]
    assert (twin["of"], twin["why"]) == ("like", "similar meaning (1.00)")


def test_model_drafts_an_answer_and_wordings(lab, models):
    models.script = lambda asked: {"expected": "Four", "paraphrases": ["a", "b", "c"]}
    draft = lab.post("/v1/case-drafts", case={"input": "2 + 2?"}, paraphrases=2)
    assert (draft, "2 + 2?" in models.asked[0].last) == (
        {"expected": "Four", "paraphrases": ["a", "b"]},
        True,
    )


def replaying(asked):
    if asked.is_judging:
        return judged("No returns" not in asked.last)
    assert (asked.system, asked.tools) == ("You work in a shop.", ["find_order"])
    return f"Yes: {asked.last}" if asked.messages[-1][0] == "tool" else Call("find_order", {"id": 7})


def test_runs_are_replayed_on_other_models_with_their_tools(lab, models):
    models.script = replaying
    replay = lab.post(
        "/v1/replays", refs=[send_refund_run(lab)], models=["claude-haiku-4-5", "gemini-2.5-flash"]
    )
    id = finished(lab, replay)
    assert [cell["outputs"][0] for cell in cells_of(lab, id)] == [
        "No returns, sorry.",
        *["Yes: Bought 12 days ago."] * 2,
    ]
    original, claude, _ = results_of(lab, id)
    assert (original["mean_usd"], original["mean_duration_ms"]) == (
        pytest.approx(2 * (100 * 0.25 + 10 * 2) / 1e6),
        4000,
    )
    comparison = claude["scores"][0]["comparison"]
    assert (comparison["difference"], comparison["decision"]) == (1, "undecided")
    assert comparison["cost_usd"]["difference"] == pytest.approx(claude["mean_usd"] - original["mean_usd"])

    # "Edit and run again" keeps all that was captured.
    [same] = re.findall(r'value="(~\w+)" selected', lab.http.get("/playground", params={"from": id}).text)
    form = {"dataset": same, "models": "gpt-4o-mini"}
    again = lab.http.post("/playground", data=form).headers["location"].rpartition("=")[2]
    assert cells_of(lab, finished(lab, {"id": again}))[0]["outputs"] == ["Yes: Bought 12 days ago."]


def quoting(server, words):
    """The tables that hold these words."""
    with server.host.db.read() as connection:
        return [
            table
            for table in ("dataset_cases", "experiment_cells", "model_cache", "verdict_reasons", "runs")
            if words in str(connection.exec_driver_sql(f"SELECT * FROM {table}").all())
        ]


def test_forgetting_a_run_erases_its_case_and_its_replays(serve, models):
    server, models.script = serve(**models.environ), lambda asked: f"You said: {asked.last}"
    ref = send_refund_run(server, "My name is Zebulon")
    server.post("/v1/datasets/d", cases=[{"input": "Hello", "expected": "Hi"}])
    server.post("/v1/datasets/d/captures", ref=ref, expected="Hi")
    exported = server.get("/v1/datasets/d/export")["text"]
    id = run_experiment(server, dataset="d", scorers=["exact"], cache=True)
    replay = cells_of(server, id)[1]["ref"]

    # A second experiment has one call on the case under way, and another to come.
    forgot = threading.Event()
    models.script, models.asked[:] = lambda asked: forgot.wait(60) and f"Again: {asked.last}", []
    only = [server.get("/v1/datasets/d")["cases"][1]["id"]]
    body = {"case_ids": only, "variants": [{"name": "later"}], "repetitions": 2, "concurrency": 1}
    later = server.post("/v1/experiments", dataset="d", cache=True, **body)
    eventually(lambda: models.asked)

    forgotten = server.post("/v1/forget", runs=[ref])
    forgot.set()
    assert (sorted(forgotten["runs"]), forgotten["out_of_reach"]) == (sorted([ref, replay]), [])
    dataset = server.get("/v1/datasets/d")
    assert (dataset["erased_cases"], len(dataset["cases"]), len(cells_of(server, id))) == (1, 1, 1)
    assert results_of(server, id)[0]["scores"][0]["scored"] == 2
    assert (results_of(server, finished(server, later))[0]["not_run"], len(models.asked)) == (2, 1)
    again = server.post("/v1/datasets/copy/import", text=exported)
    assert (again["added"], "has been forgotten" in again["notes"][0]) == (1, True)
    assert quoting(server, "Zebulon") == []
    assert server.http.get(f"/experiments/{id}").is_success

    # The id of an erased case can be used again.
    server.post("/v1/datasets/d", cases=[{"id": only[0], "input": "Anew"}])
    assert cells_of(server, run_experiment(server, dataset="d"))[1]["outputs"] == ["Again: Anew"]
