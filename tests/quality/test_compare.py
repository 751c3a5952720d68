import asyncio
import json
from types import SimpleNamespace

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from superwitness.plugin import hookimpl
from superwitness.plugin.detecting import Detector, Finding
from superwitness.plugin.quality import ExperimentTracker
from superwitness.plugin.reading import runs
from superwitness.times import EPOCH, format_time, from_ns
from tests.conftest import on_sqlite
from tests.quality.support import add_runs, caveats, score, scored_runs
from tests.support.api import refusal
from tests.support.commands import run_cli
from tests.support.otlp import SECOND, T0


def compare(server, baseline="version=1", candidate="version=2", **query):
    return server.get("/v1/compare", baseline=baseline, candidate=candidate, **query)


def fix_and_break(server, cases, fixed, broken, **more):
    same = [1] * (cases - fixed - broken)
    before = scored_runs(server, "1", [0] * fixed + [1] * broken + same, range(cases), **more)
    return before, scored_runs(server, "2", [1] * fixed + [0] * broken + same, range(cases), **more)


def test_ten_fixed_and_two_broken_of_a_hundred(server):
    before, after = fix_and_break(server, 100, 10, 2)
    found = compare(server, mode="fixed", limit=3)
    assert (found["decision"], found["paired"], found["caveats"]) == ("better", True, [])
    assert (found["difference"], found["p_value"]) == pytest.approx((0.08, 0.0386), abs=5e-5)
    assert found["interval"][0] > 0
    assert (found["fixed_count"], len(found["fixed"]), found["broken_count"]) == (10, 3, 2)
    assert {(case["case_id"], case["baseline_run"], case["candidate_run"]) for case in found["broken"]} == {
        (str(at), before[at], after[at]) for at in (10, 11)
    }
    assert compare(server, "version=2", "version=1", mode="fixed")["decision"] == "worse"
    assert compare(server, mode="fixed", margin=0.2)["decision"] == "equivalent"

    live = compare(server)
    assert (live["mode"], live["decision"], live["p_value"]) == ("live", "undecided", None)


@on_sqlite
def test_seven_fixed_and_four_broken_is_undecided_in_the_terminal_too(server, store):
    fix_and_break(server, 24, 7, 4)
    found = compare(server, mode="fixed")
    assert (found["decision"], round(found["p_value"], 2)) == ("undecided", 0.55)
    assert 150 < found["runs_needed"] < 350
    assert f"about {found['runs_needed']} more" in found["sentence"]
    printed = run_cli(store, "compare", "version=1", "version=2", "--mode", "fixed").stdout
    assert printed.startswith("Undecided: the candidate scores 0.83 against 0.71 on 24 shared cases")


def test_unpaired_sides_with_everything_else_different(server):
    scored_runs(server, "1", [0] * 30, at=-86400, seconds=2, error="broke", service="old")
    scored_runs(server, "2", [1] * 30, seconds=1)
    add_runs(server, "2", [None] * 30, seconds=3)
    found = compare(server)
    assert (found["decision"], found["paired"], found["candidate"]["unjudged"]) == ("better", False, 30)
    assert caveats(found) == {"period", "project", "share_judged"}
    assert found["failure_rate"]["interval"][1] < 0
    assert (found["duration_ms"]["baseline"], found["duration_ms"]["candidate"]) == pytest.approx(
        (2000, 2000)
    )
    assert found["cost_usd"]["difference"] is None

    split = format_time(from_ns(T0 - 3600 * SECOND))
    assert compare(server, "", "", baseline_until=split, candidate_since=split)["difference"] == 1
    assert "overlap" in caveats(compare(server, "version=2"))
    empty = compare(server, candidate="version=9")
    assert (empty["decision"], empty["difference"], "no_runs" in caveats(empty)) == ("undecided", None, True)
    assert refusal(server.http.get("/v1/compare?baseline=version=1")) == (400, "invalid_candidate")


@on_sqlite
def test_a_run_that_ended_before_it_began_has_no_duration(server):
    for version in "12":
        add_runs(server, version, [None] * 2, seconds=2)
    [ref] = add_runs(server, "2", [None])
    with server.host.db.write() as connection:
        connection.execute(runs.update().where(runs.c.ref == ref).values(ended_at=EPOCH))
    duration = server.get("/v1/compare", baseline="version=1", candidate="version=2")["duration_ms"]
    assert duration["candidate"] == pytest.approx(2000)


@on_sqlite
def test_repeats_of_a_few_cases_are_not_many_cases(server):
    scored_runs(server, "1", [0] * 60, "abc" * 20)
    scored_runs(server, "2", [1] * 60, "abc" * 20)
    assert compare(server, mode="fixed")["decision"] == "undecided"


@on_sqlite
def test_easier_cases_on_one_side_are_not_an_improvement(server):
    scored_runs(server, "1", [1, 0] * 6 + [0] * 40, range(52))
    scored_runs(server, "2", [1, 0] * 6 + [1] * 40, [*range(12), *range(100, 140)])
    found = compare(server)
    assert (found["difference"], found["shared_cases"], caveats(found)) == (0, 12, {"unshared_cases"})
    assert compare(server, paired=False)["decision"] == "better"


@on_sqlite
def test_two_sides_are_never_measured_by_different_judges(server):
    score(server, add_runs(server, "1", range(20)), [0] * 20, judge="harsh")
    score(server, add_runs(server, "2", range(20)), [1] * 20, judge="kind")
    found = compare(server)
    assert (found["decision"], found["difference"], "judges" in caveats(found)) == ("undecided", None, True)


class Loops(Detector):
    name = "loops"

    def detect(self, summary):
        return [Finding("loop", "warning", "It looped.")] * ("looped" in summary.recording.attributes)


def test_cost_and_findings(serve):
    server = serve({"loops": SimpleNamespace(register_detector=hookimpl(lambda: Loops()))})
    server.http.put("/v1/prices/house", json={"input": 1, "output": 1}).raise_for_status()
    call = {
        "gen_ai__operation__name": "chat",
        "gen_ai__request__model": "house",
        "gen_ai__usage__output_tokens": 0,
    }
    add_runs(server, "1", range(20), looped=True, gen_ai__usage__input_tokens=3000, **call)
    add_runs(server, "2", range(20), gen_ai__usage__input_tokens=1000, **call)
    found = compare(server)
    assert found["cost_usd"]["difference"] == pytest.approx(-0.002)
    changes = {each["kind"]: (each["change"], each["difference"]) for each in found["findings"]}
    assert changes["loop"] == ("less", -1)


@on_sqlite
def test_an_experiment_is_live_until_it_is_over(serve):
    finished = {"e1": False}
    tracker = ExperimentTracker()
    tracker.is_finished = finished.get
    server = serve({"lab": SimpleNamespace(register_experiment_tracker=hookimpl(lambda: tracker))})
    fix_and_break(server, 10, 8, 0, superwitness__origin="experiment", config__experiment="e1")
    sides = [f"config.experiment=e1,version={version}" for version in "12"]
    assert compare(server)["baseline"]["runs"] == 0
    assert [compare(server, *sides)[key] for key in ("mode", "decision")] == ["live", "undecided"]
    finished["e1"] = True
    assert [compare(server, *sides)[key] for key in ("mode", "decision")] == ["fixed", "better"]


@on_sqlite
def test_an_mcp_client_gets_the_same_answers(server):
    fix_and_break(server, 10, 8, 0)
    sides = {"baseline": "version=1", "candidate": "version=2"}
    calls = {
        "compare_configurations": ("/v1/compare", sides),
        "diff_configurations": ("/v1/configurations/diff", sides),
        "get_scores": ("/v1/scores", {"config": "version=2"}),
        "get_calibration": ("/v1/calibration", {}),
    }

    async def ask():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {server.key}"}, timeout=60) as http,
            mcp.Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client,
        ):
            return [await client.call_tool(name, query) for name, (_, query) in calls.items()]

    for answer, (path, query) in zip(asyncio.run(ask()), calls.values(), strict=True):
        assert json.loads(answer.content[0].text) == server.get(path, **query)
