import json

import pytest

from tests.support.api import judge, refusal, shared
from tests.support.commands import run_cli

RUN = "/v1/runs/superpipeline/brd_01/run_01"
REF = "superpipeline:brd_01/run_01"


@pytest.fixture
def fake(serve):
    return serve(SW_FAKE_SOURCES="1")


def cut_to(found, wanted):
    """`found` without the keys that `wanted` does not have."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return {key: cut_to(found[key], wanted[key]) for key in wanted if key in found}
    if isinstance(wanted, list) and len(found) == len(wanted):
        return [cut_to(*pair) for pair in zip(found, wanted, strict=True)]
    return found


def test_the_document_has_all_that_the_original_served(fake):
    wanted = json.loads(shared("contracts/fake_run_document.json").read_text())
    assert cut_to(fake.client("dev:prn_human01:human").get(RUN).json(), wanted) == wanted


def test_spans_and_logs_are_those_that_the_original_served(fake):
    data = json.loads(shared("contracts/fake_dataset.json").read_text())
    for name in ("spans", "logs"):
        assert cut_to(fake.get(f"{RUN}/{name}")[name], data[name]) == data[name]


def test_spans_and_logs_page(fake):
    first = fake.get(f"{RUN}/spans", limit=4)
    last = fake.get(f"{RUN}/spans", limit=4, cursor=first["next_cursor"])
    assert (len(first["spans"]), len(last["spans"]), "next_cursor" in last) == (4, 3, False)
    errors = fake.get(f"{RUN}/logs", level="error")
    assert (len(errors["logs"]), errors["next_cursor"], errors["trace_join"]) == (1, None, "ok")


def test_another_run_is_not_found_and_has_no_spans(fake):
    assert refusal(fake.http.get("/v1/runs/superpipeline/brd_01/run_02")) == (404, "run_not_found")
    assert fake.get("/v1/runs/superpipeline/brd_01/run_02/spans")["spans"] == []
    assert refusal(fake.http.get("/v1/runs/superpipeline/brd_01/-x")) == (400, "invalid_run_ref")


def test_an_attempt_leads_to_its_run(fake):
    response = fake.http.get("/v1/runs/by-attempt/attempt_01")
    assert (response.status_code, response.headers["location"], response.content) == (302, RUN, b"")
    assert refusal(fake.http.get("/v1/runs/by-attempt/attempt_02")) == (404, "attempt_not_found")
    assert refusal(fake.http.get("/v1/runs/by-attempt/x")) == (400, "invalid_attempt_id")


def test_the_agent_may_not_judge_its_run_or_its_attempt(fake):
    agent, grader = fake.client("dev:prn_agent01:agent"), fake.client("dev:prn_grader01:agent")
    assert refusal(judge(agent, REF)) == (403, "self_judgement")
    assert refusal(judge(agent, "attempt_01", subject_kind="attempt")) == (403, "self_judgement")
    stored = judge(grader, "attempt_01", subject_kind="attempt").json()
    assert fake.get(RUN)["verdicts"][-1]["id"] == stored["id"]


def test_dev_tokens(fake):
    assert fake.client("dev:hubuser_01:human").get("/v1/me").json()["principal"] == "prn_human01"
    assert "runs:write" in fake.client("dev:prn_x:service:runs:write").get("/v1/me").json()["grants"]
    for token in ("dev:prn_x:robot", "dev:prn_x:human:", "dev:nobody:human", "dev:hubuser_01:agent", "dev"):
        assert fake.client(token).get("/v1/me").status_code == 401


def test_dev_tokens_are_refused_outside_fake_mode(server):
    assert server.client("dev:prn_human01:human").get("/v1/me").status_code == 401


def test_fake_mode_serves_on_loopback_only(tmp_path):
    done = run_cli({"SW_HOME": str(tmp_path), "SW_FAKE_SOURCES": "1", "SW_LISTEN": ":0"}, "serve")
    assert (done.returncode, "loopback" in done.stderr) == (2, True)
