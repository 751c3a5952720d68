import asyncio
from xml.etree import ElementTree

import pytest
from opentelemetry.sdk.trace import TracerProvider

from superwitness_evals.client import Answer, Client, GateFailed, GateFault, ServerError
from tests.support.api import address
from tests.support.commands import run_cli
from tests.support.evals import results_of, run_experiment, sums

PROVIDER = TracerProvider()


@pytest.fixture
def client(lab, name):
    key = lab.new_key(name, "service", "read", "verdicts:write", "telemetry:write")
    with Client(lab.url, key) as made:
        yield made


def evaluate(client, name, agent, scorers=("exact",), **options):
    return client.evaluate(name, agent, scorers, tracer_provider=PROVIDER, **options)


def wrong_below(limit):
    return lambda number: "?" if int(number) < limit else 2 * int(number)


def test_quality_cannot_slide_past_a_pinned_baseline(lab, client, name):
    client.save_dataset(name, sums(25))
    first = evaluate(client, name, wrong_below(1))
    with pytest.raises(GateFault, match="No baseline is pinned"):
        first.gate(no_regression=True)
    assert first.gate(fail_under=0.96, no_regression=True, pin=True).sentence.endswith("now the baseline.")
    assert (
        "baseline stays" in evaluate(client, name, wrong_below(2)).gate(no_regression=True, pin=True).sentence
    )
    third = evaluate(client, name, wrong_below(3))
    with pytest.raises(GateFailed, match=r"0.880 against the baseline's 0.960.*Cases: c1, c2"):
        third.gate(fail_under=0.5, no_regression=True)
    third.pin()
    third.gate(no_regression=True)
    history = lab.get("/v1/gates", dataset=name)
    assert [gate["outcome"] for gate in history["gates"]] == ["passed", "failed", "passed", "passed", "fault"]
    assert history["baselines"][0]["experiment"] == third.id
    assert lab.get(f"/v1/experiments/{third.id}/gate", fail_under=0.9)["outcome"] == "failed"
    assert len(lab.get("/v1/gates", dataset=name)["gates"]) == 5


def test_fall_that_is_no_chance_fails_whatever_the_tolerance(client, name):
    client.save_dataset(name, sums(12))
    evaluate(client, name, wrong_below(0)).pin()
    with pytest.raises(GateFailed):
        evaluate(client, name, wrong_below(8)).gate(no_regression=True, tolerance=1)


def test_baseline_is_compared_only_where_it_is_comparable(lab, client, name):
    client.save_dataset(name, sums(3))
    lab.post(f"/v1/scorers/{name}", kind="exact")
    evaluate(client, name, wrong_below(0), [name]).pin()
    client.save_dataset(
        name, [{"id": "c0", "input": "0", "expected": "harder"}, {"input": "9", "expected": "x"}]
    )
    gate = evaluate(client, name, wrong_below(0), [name]).gate(no_regression=True)
    assert "on 2 cases; 0 fell. Cases not compared: 1 edited, 1 new." in gate.checks[-1].detail
    lab.post(f"/v1/scorers/{name}", kind="phrase")
    with pytest.raises(GateFault, match="pin a new one"):
        evaluate(client, name, wrong_below(0), [name]).gate(no_regression=True)


def test_crash_and_silence_do_not_pass(client, name):
    client.save_dataset(name, sums(3))
    report = evaluate(client, name, {"divides": lambda number: 1 // int(number)})
    with pytest.raises(GateFailed, match="failed in 1 of 3"):
        report.gate(fail_under=0)
    assert "ZeroDivisionError" in next(report.cases()).cells[0].error
    client.save_dataset(name, [{"input": "5"}])
    with pytest.raises(GateFault, match="anything to score"):
        evaluate(client, name, wrong_below(0)).gate(fail_under=0)


def test_command_tells_a_regression_from_a_fault(lab, client, name, tmp_path):
    client.save_dataset(name, [*sums(3), {"id": "<a>|b", "input": "4", "expected": "no"}])
    evaluate(client, name, wrong_below(0))
    remote, reports = {"SW_URL": lab.url, "SW_API_KEY": lab.key}, tmp_path / "reports"
    assert run_cli(remote, "gate", name, "--fail-under", "exact=0.75").returncode == 0
    failed = run_cli(
        remote,
        "gate",
        name,
        "--fail-under",
        "0.8",
        "--markdown",
        reports / "a.md",
        "--junit",
        reports / "a.xml",
    )
    assert (failed.returncode, "exact@1 is 0.750" in failed.stdout) == (1, True)
    assert r"Cases: \<a\>\|b |" in (reports / "a.md").read_text()
    suite = ElementTree.parse(reports / "a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.find("*/failure").text) == ("2", "1", "<a>|b")
    assert run_cli(remote, "gate", "unknown", "--fail-under", "0.8").returncode == 2


def test_missing_answers_do_not_pass(lab, name):
    id = lab.post("/v1/experiments", cases=sums(2), variants=[{"kind": "client"}], scorers=["exact"])["id"]
    answers = [{"case_id": "c0", "outputs": [text]} for text in ("0", "a second try")]
    assert lab.post(f"/v1/experiments/{id}/answers", results=answers) == {"accepted": 1, "duplicates": 1}
    lab.post(f"/v1/experiments/{id}/close")
    assert lab.get(f"/v1/experiments/{id}", wait_s=30)["status"] == "finished"
    assert results_of(lab, id)[0]["mean_duration_ms"] is None
    gate = lab.post(f"/v1/experiments/{id}/gate", fail_under=0.5)
    assert (gate["sentence"], gate["checks"][1]["value"]) == (
        "The gate cannot tell. 1 of 2 cells are missing.",
        1,
    )


def test_async_agent_runs_turns_at_once_with_its_spans_attached(lab, client, name):
    cases = [
        {"input": f"{n}", "follow_ups": [{"input": "b", "expected": 3}], "expected_tools": ["look", "look"]}
        for n in range(3)
    ]
    client.save_dataset(name, cases)
    together = asyncio.Barrier(3)

    async def agent(_question, messages):
        with PROVIDER.get_tracer("mine").start_as_current_span(
            "look", attributes={"gen_ai.tool.name": "look"}
        ):
            await together.wait()
        return len(messages)

    report = evaluate(client, name, agent, ["exact", "tools"], timeout_s=30)
    assert [score.mean for score in report.variants["agent"].scores] == [1, 1]
    run = lab.get(address(next(report.cases()).cells[0].ref))
    assert (run["usage"]["tool_calls"], run["config"]["config.experiment"]) == (2, report.id)
    assert lab.get("/v1/runs")["runs"] == []
    assert all(
        lab.http.get(report.url, params={"tab": tab}).is_success
        for tab in ("cases", "comparison", "variants")
    )


def test_interrupted_evaluation_resumes(client, name, capsys):
    client.save_dataset(name, sums(5))
    seen = []

    def agent(number, case_id):
        seen.append(case_id)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return Answer(2 * int(number), model="gpt-4o-mini", input_tokens=100, output_tokens=20)

    with pytest.raises(KeyboardInterrupt):
        evaluate(client, name, agent, concurrency=1)
    id = capsys.readouterr().err.split('resume="')[1].split('"')[0]
    report = evaluate(client, name, agent, concurrency=1, resume=id, progress=True)
    assert (seen, report.id) == (["c0", "c1", "c2", "c2", "c3", "c4"], id)
    assert "exact@1: 1.000" in str(report) and "$0.000027 a run" in str(report)
    assert "5/5" in capsys.readouterr().err
    with pytest.raises(ServerError, match="another experiment"):
        evaluate(client, name, agent, ["rouge"], resume=id)


def test_agent_that_overruns_fails_its_case(client, name):
    client.save_dataset(name, sums(1))

    async def agent(_number):
        await asyncio.sleep(60)

    assert (
        next(evaluate(client, name, agent, timeout_s=0.1).cases()).cells[0].error == "no answer within 0.1 s"
    )
    with pytest.raises(TypeError, match="by name any of"):
        evaluate(client, name, lambda number, expected: expected)


def test_name_never_means_a_try_in_the_playground(lab, client, models, name):
    client.save_dataset(name, sums(1))
    built = evaluate(client, name, wrong_below(1))
    models.script = lambda asked: "0"
    run_experiment(lab, dataset=name, scorers=["exact"], origin="playground")
    gate = lab.post(f"/v1/experiments/{name}/gate", fail_under=1)
    assert (gate["experiment"], gate["outcome"]) == (built.id, "failed")


def test_key_does_not_resume_on_other_versions(lab, client, name):
    client.save_dataset(name, sums(1))
    lab.post(f"/v1/scorers/{name}", kind="exact")
    first = evaluate(client, name, wrong_below(0), [name], resume=name)
    client.save_dataset(name, sums(2))
    lab.post(f"/v1/scorers/{name}", kind="phrase")
    assert evaluate(client, name, wrong_below(0), [name], resume=name, version=1).id == first.id
    for scorer, version in ((name, 2), (f"{name}@2", 1)):
        with pytest.raises(ServerError, match="another experiment"):
            evaluate(client, name, wrong_below(0), [scorer], resume=name, version=version)
