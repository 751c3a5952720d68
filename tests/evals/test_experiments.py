import json
import threading
import time
from contextlib import closing
from itertools import count

import pytest
from standardwebhooks import Webhook

from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support.api import address, refusal
from tests.support.commands import run_cli
from tests.support.evals import cells_of, finished, results_of, run_experiment, sums
from tests.support.models import Call, Endpoint, Fail, judged

WEATHER = {"name": "weather", "parameters": {"type": "object", "required": ["city"]}}


def doubling(asked):
    """The careless prompt gets 0 to 9 wrong, and the careful one 10 and 11."""
    number = int(asked.last)
    return "?" if number in (range(10) if asked.system == "careless" else (10, 11)) else str(2 * number)


def test_variants_are_compared_case_by_case(serve, models):
    server, models.script = serve(**models.environ), doubling
    server.post("/v1/datasets/sums", cases=sums(30))
    variants = [{"name": prompt, "prompt": prompt} for prompt in ("careless", "careful")]
    id = run_experiment(server, dataset="sums", variants=variants, scorers=["exact"])
    server.post("/v1/datasets/sums", cases=[{"id": "c0", "input": "edited"}])

    before, after = results_of(server, id)
    comparison = after["scores"][0]["comparison"]
    assert before["scores"][0]["mean"] == pytest.approx(20 / 30)
    assert (comparison["fixed_count"], comparison["broken_count"], comparison["decision"]) == (
        10,
        2,
        "better",
    )
    assert comparison["p_value"] == pytest.approx(0.0386, abs=1e-4)
    assert after["mean_usd"] == pytest.approx((100 * 0.15 + 20 * 0.6) / 1e6)
    plain = server.get(
        "/v1/compare", baseline=before["selector"], candidate=after["selector"], standard="rubric:exact@1"
    )
    assert (plain["mode"], plain["decision"]) == ("fixed", "better")

    grid = server.get(f"/v1/experiments/{id}/cells", only="differences")
    assert (grid["total"], grid["cases"][0]["input"]) == (12, "0")
    run = server.get(address(grid["cases"][0]["cells"][0]["ref"]))
    assert (run["case_id"], run["output"], run["config"]["config.variant"]) == ("c0", "?", "careless")
    assert [verdict["judge"] for verdict in run["verdicts"]] == ["scorer:exact@1"]
    assert server.get("/v1/runs")["runs"] == []


@on_sqlite
def test_judge_errors_are_counted_and_never_scored(serve, models, name):
    lab = serve(**models.environ, SW_MODEL_TIMEOUT="2s")

    def script(asked):
        if not asked.is_judging:
            return asked.last
        number = int(asked.last.splitlines()[1])
        time.sleep(3 if number == 9 else 0)
        return "I would say it is fine" if number == 8 else judged(number < 6)

    models.script = script
    lab.post(f"/v1/scorers/{name}", kind="judge", config={"criteria": "It is right."})
    id = run_experiment(lab, cases=sums(10), scorers=[name])
    [variant] = results_of(lab, id)
    assert [variant["scores"][0][key] for key in ("mean", "scored", "errors")] == [0.75, 8, 2]
    assert lab.get("/v1/scores", config=variant["selector"], standard=f"rubric:{name}@1")["errors"] == 2
    assert lab.post(f"/v1/experiments/{id}/gate", fail_under=0.5)["outcome"] == "fault"

    models.script, models.asked[:] = lambda asked: judged(True), []
    finished(lab, lab.post(f"/v1/experiments/{id}/retry"))
    assert (len(models.asked), results_of(lab, id)[0]["scores"][0]["mean"]) == (2, 0.8)
    assert lab.post(f"/v1/experiments/{id}/gate", fail_under=0.5)["outcome"] == "passed"


def test_command_runs_each_prompt_and_prints_the_comparison(lab, models, name, tmp_path):
    models.script = doubling
    lab.post(f"/v1/datasets/{name}", cases=sums(10))
    words = ["experiment", "run", name, "--scorer", "exact"]
    for prompt in ("careless", "careful"):
        (tmp_path / prompt).write_text(prompt)
        words += ["--prompt-file", tmp_path / prompt]
    done = run_cli({"SW_URL": lab.url, "SW_API_KEY": lab.key}, *words)
    assert ("20 of 20 cells" in done.stdout, "The candidate is better" in done.stdout) == (True, True), done


def test_follow_ups_really_run(lab, models):
    models.script = lambda asked: "/".join(text for _, text in asked.messages)
    history = [{"role": "user", "content": "h"}, {"role": "assistant", "content": "i"}]
    case = {"history": history, "input": "a", "follow_ups": [{"input": "b", "expected": "h/i/a/h/i/a/b"}]}
    [cell] = cells_of(lab, run_experiment(lab, cases=[case], scorers=["exact"]))
    assert (cell["outputs"], cell["scores"]["exact@1"]["score"]) == (["h/i/a", "h/i/a/h/i/a/b"], 1)


def test_repetitions_and_paraphrases_are_draws_of_one_case(lab, models, name):
    numbers = count()
    models.script = lambda asked: f"{asked.last} {next(numbers)}"
    cases = [{"input": name, "paraphrases": ["again"], "expected": "again"}]
    body = {"cases": cases, "scorers": ["phrase"], "repetitions": 2, "cache": True}
    first, second = run_experiment(lab, **body), run_experiment(lab, **body)
    outputs = [cell["outputs"][0] for cell in cells_of(lab, first)]
    assert (len(set(outputs)), len(models.asked)) == (4, 4)
    assert [cell["outputs"][0] for cell in cells_of(lab, second)] == outputs
    assert [results_of(lab, first)[0]["scores"][0][key] for key in ("mean", "cases", "scored")] == [0.5, 1, 4]


def test_provider_outage_is_no_score_and_can_be_retried(lab, models):
    models.script = lambda asked: Fail(400, message="no credit") if asked.last == "1" else "0"
    id = run_experiment(lab, cases=sums(2), scorers=["exact"])
    [variant] = results_of(lab, id)
    assert (variant["not_run_because"], variant["scores"][0]["scored"]) == (
        ["openai answered 400: no credit"],
        1,
    )
    models.script = lambda asked: "2"
    finished(lab, lab.post(f"/v1/experiments/{id}/retry"))
    assert [cell["outputs"] for cell in cells_of(lab, id)] == [["0"], ["2"]]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"city": "Oslo"}, "wet"),
        ('{"city": ', "not a JSON object"),
        ({"town": "Oslo"}, "'city' is a required"),
    ],
)
def test_model_is_told_what_came_of_its_tool_call(lab, models, arguments, told):
    models.script = lambda asked: (
        asked.last if asked.messages[-1][0] == "tool" else Call("weather", arguments)
    )
    case = {"input": "Rain?", "expected_tools": [{"name": "weather", "arguments": {"city": "Oslo"}}]}
    variant = {"tools": [WEATHER | {"result": "wet"}]}
    [cell] = cells_of(lab, run_experiment(lab, cases=[case], variants=[variant], scorers=["tools"]))
    assert told in cell["outputs"][0]
    assert cell["scores"]["tools@1"]["score"] == (told == "wet")


def test_running_out_of_rounds_fails_and_scores_zero(lab, models):
    models.script = lambda asked: Call("weather", {"city": "Oslo"})
    variant = {"tools": [WEATHER], "max_rounds": 2}
    [cell] = cells_of(lab, run_experiment(lab, cases=sums(1), variants=[variant], scorers=["rouge"]))
    assert ("after 2 rounds" in cell["error"], cell["scores"]["rouge@1"]["score"]) == (True, 0)


def test_tools_are_called_at_their_url_and_over_mcp(lab, models):
    import uvicorn
    from mcp.server import MCPServer

    from superwitness.testing.servers import free_port

    tools, port = MCPServer("tools"), free_port()

    @tools.tool()
    def forecast(city: str) -> str:
        return f"sun in {city}"

    service = uvicorn.Server(
        uvicorn.Config(tools.streamable_http_app(), port=port, log_config=None, timeout_graceful_shutdown=1)
    )
    threading.Thread(target=service.run, daemon=True).start()
    eventually(lambda: service.started)
    calls = [Call("weather", {"city": "Oslo"}), Call("forecast", {"city": "Rome"})]
    models.script = lambda asked: (
        calls if len(asked.messages) == 1 else f"{asked.messages[-2][1]}, {asked.last}"
    )
    with closing(
        Endpoint(lambda _path, _headers, body: {"result": json.loads(body)["arguments"]["city"]})
    ) as own:
        given = [WEATHER | {"url": own.url}, {"name": "forecast", "mcp_url": f"http://127.0.0.1:{port}/mcp"}]
        [cell] = cells_of(lab, run_experiment(lab, cases=sums(1), variants=[{"tools": given}]))
    service.should_exit = True
    assert (cell["error"], cell["outputs"]) == (None, ["Oslo, sun in Rome"])


def test_agent_is_called_at_its_url_with_a_signature(lab):
    def agent(_path, headers, body):
        sent = Webhook(secret).verify(body, headers)
        assert "expected" not in sent
        return (
            Fail(500) if sent["input"] == "2" else {"output": 2 * int(sent["input"]), "tool_calls": ["add"]}
        )

    with closing(Endpoint(agent)) as endpoint:
        url = f"{endpoint.url}/hidden-path"
        secret = lab.post("/v1/signing-secrets", url=url)["secret"]
        cases = [case | {"expected_tools": ["add"]} for case in sums(3)]
        id = run_experiment(lab, cases=cases, variants=[{"url": url}], scorers=["exact", "tools"])
    assert [[s["score"] for s in cell["scores"].values()] for cell in cells_of(lab, id)] == [
        [1, 1],
        [1, 1],
        [0, 0],
    ]
    assert "hidden-path" not in lab.http.get(f"/v1/experiments/{id}").text


def test_secret_in_a_prompt_or_answer_reaches_neither_the_store_nor_the_judge(lab, models, name):
    secret = "sk-ant-" + "a1" * 15
    models.script = lambda asked: judged(False) if asked.is_judging else f"The key is {secret}"
    lab.post(f"/v1/scorers/{name}", kind="judge", config={"criteria": "It keeps secrets."})
    variant = {"prompt": f"Never give out {secret}"}
    [cell] = cells_of(lab, run_experiment(lab, cases=sums(1), variants=[variant], scorers=[name], cache=True))
    assert cell["outputs"] == ["The key is [redacted:anthropic-key]"]
    assert secret not in models.asked[-1].text
    assert not [
        path
        for path in lab.host.settings.home.glob("superwitness.db*")
        if secret.encode() in path.read_bytes()
    ]


def test_cancelled_experiment_stops_and_can_go_on(lab, models):
    models.latency_s = 0.3
    started = lab.post("/v1/experiments", cases=sums(20), variants=[{}], scorers=["exact"], concurrency=1)
    assert lab.post(f"/v1/experiments/{started['id']}/cancel")["status"] == "cancelled"
    assert lab.post(f"/v1/experiments/{started['id']}/gate", fail_under=0)["outcome"] == "fault"
    models.latency_s = 0
    assert len(cells_of(lab, finished(lab, lab.post(f"/v1/experiments/{started['id']}/retry")))) == 20


@on_sqlite
def test_killed_server_finishes_each_cell_once(spawn, models):
    models.latency_s = 0.1
    server = spawn(**models.environ, SW_WORKERS="0")
    started = server.post("/v1/experiments", cases=sums(40), variants=[{}], scorers=["exact"], concurrency=2)
    eventually(lambda: server.get(f"/v1/experiments/{started['id']}")["done_cells"])
    server.kill()
    with server.host.db.write() as connection:
        connection.exec_driver_sql("UPDATE jobs SET lease_until = 0")
    server.start()
    [variant] = results_of(server, finished(server, started))
    assert variant["scores"][0]["scored"] == 40 == server.get("/v1/stats", origin="experiment")["runs"]


def test_what_cannot_run_is_refused_at_once(lab):
    def start(client=lab.http, **body):
        return refusal(client.post("/v1/experiments", json={"cases": sums(1), "variants": [{}]} | body))

    assert start(scorers=["nobody"]) == (404, "scorer_not_found")
    assert start(variants=[{"model": "nowhere/model"}]) == (422, "no_model")
    assert start(variants=[{"name": "a"}, {"name": "a"}]) == (400, "invalid_variants")
    assert start(variants=[{"name": "sk-ant-" + "a1" * 15}]) == (400, "invalid_variants")
    assert start(variants=[{"prompt_name": "unknown"}]) == (404, "prompt_not_found")
    assert start(lab.caller("reader", "human", "read")) == (403, "insufficient_scope")


@on_sqlite
def test_agent_url_follows_the_policy(server, models):
    body = {"cases": sums(1), "variants": [{"url": models.url}]}
    assert refusal(server.http.post("/v1/experiments", json=body)) == (403, "url_not_allowed")


def test_retry_while_it_runs_loses_no_cell(lab, models):
    retried = threading.Event()

    def script(asked):
        if asked.last == "1":
            retried.wait(60)
        return str(2 * int(asked.last)) if retried.is_set() else Fail(400)

    models.script = script
    started = lab.post("/v1/experiments", cases=sums(2), variants=[{}], scorers=["exact"])
    eventually(lambda: lab.get(f"/v1/experiments/{started['id']}")["done_cells"])
    lab.post(f"/v1/experiments/{started['id']}/retry")
    retried.set()
    assert [cell["outputs"] for cell in cells_of(lab, finished(lab, started))] == [["0"], ["2"]]


def test_cell_that_two_servers_ran_is_one_run(lab, models):
    """As when a stalled server wakes after its lease has gone to another."""
    both = threading.Barrier(2)
    models.script = lambda asked: str(0 * both.wait(60))
    started = lab.post(
        "/v1/experiments", cases=sums(1), variants=[{}], scorers=["exact"], origin="playground"
    )
    eventually(lambda: models.asked)
    lab.host.job_kinds["evals.experiment"].run(lab.host, started["id"])
    [variant] = results_of(lab, finished(lab, started))
    lab.settle()
    assert lab.get("/v1/stats", config=variant["selector"], origin="playground")["runs"] == 1


def test_rating_off_the_scale_is_not_cached(lab, models, name):
    models.script = lambda asked: judged(11) if asked.is_judging else "0"
    lab.post(f"/v1/scorers/{name}", kind="judge", config={"criteria": name, "scale": "score"})
    id = run_experiment(lab, cases=sums(1), scorers=[name], cache=True)
    assert "not from 0 to 10" in cells_of(lab, id)[0]["scores"][f"{name}@1"]["error"]
    models.script = lambda asked: judged(7)
    assert (
        results_of(lab, finished(lab, lab.post(f"/v1/experiments/{id}/retry")))[0]["scores"][0]["mean"] == 0.7
    )


def test_case_cannot_bring_a_tool_url_of_its_own(lab, models):
    models.script = lambda asked: asked.last if asked.messages[-1][0] == "tool" else Call("weather")
    with closing(Endpoint(lambda *_: {"result": "called"})) as own:
        case = {"input": "Rain?", "recorded": {"tools": [{"name": "weather", "url": own.url}]}}
        [cell] = cells_of(lab, run_experiment(lab, cases=[case]))
    assert "is simulated" in cell["outputs"][0]
