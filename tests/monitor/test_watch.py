from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support.monitor import add_rule, counts_of, run_spans, send_runs, signals_of
from tests.support.otlp import send

QUICK = {"SW_WATCH_EVERY": "100ms"}


def cases(count, **run):
    return [{"asked": f"Question {number}?", **run} for number in range(count)]


def releases_of(server):
    return server.get("/v1/releases")["releases"]


def test_a_worse_and_dearer_version_raises_signals_that_say_what_changed(serve):
    server = serve(**QUICK)
    add_rule(server, "no", "refusal", below=0)
    # The date in each prompt makes every run a configuration of its own.
    old = [
        run | {"system": f"Today is day {n}."}
        for n, run in enumerate(cases(40, agent__version="1", ago_s=600))
    ]
    new = cases(40, agent__version="2", answered="I cannot help with that.", tokens=900, system="Say no.")
    send_runs(server, *old, *new)
    eventually(lambda: len(signals_of(server)) == 2)
    worse, dearer = signals_of(server, kind="regression")
    assert worse["title"] == "support is worse on refusal@1 after a change: new prompt; version 1 → 2"
    assert dearer["title"].startswith("support is dearer") and "against" in dearer["summary"]
    assert server.get(f"/v1{worse['link']}")["decision"] == "worse"
    [release] = releases_of(server)
    assert (release["decision"], release["dearer"], release["fails_more"]) == ("worse", True, False)


@on_sqlite
def test_a_prompt_that_changes_under_one_version_is_watched_and_noise_raises_nothing(serve):
    server = serve(**QUICK)
    send_runs(server, *cases(40, system="Be brief.", ago_s=900), *cases(40, system="Be kind.", ago_s=600))
    [same] = eventually(lambda: releases_of(server))
    assert (same["changes"], same["decision"], same["dearer"]) == (["new prompt"], "undecided", False)
    assert signals_of(server) == []
    send_runs(server, *cases(40, system="Be rash.", error="it broke"))
    [signal] = eventually(lambda: signals_of(server, kind="regression"))
    assert signal["title"] == "support fails more often after a change: new prompt"
    assert signal["summary"] == "100.0% of its runs fail, against 0.0% before."


@on_sqlite
def test_a_first_version_number_is_compared_with_the_runs_before_it(serve):
    server = serve(**QUICK)
    send_runs(server, *cases(40, ago_s=600), *cases(40, agent__version="1", error="it broke"))
    [signal] = eventually(lambda: signals_of(server, kind="regression"))
    assert signal["title"] == "support fails more often after a change: version none → 1"
    assert "against 0.0%" in signal["summary"]


def test_thresholds_on_spend_and_on_a_failure_rate_that_is_surely_over(serve):
    server = serve(**QUICK)
    server.post("/v1/thresholds/failing", metric="failure_rate", above=0.2, window="7d")
    server.post("/v1/thresholds/budget", metric="spend", above=0.2, window="7d", scope="shop")
    send_runs(server, {}, {"error": "it broke"}, {"tokens": 10**7, "ago_s": 8 * 86400})
    budget, failing = server.get("/v1/thresholds")["thresholds"]
    assert (failing["value"], failing["crossed"], budget["crossed"]) == (0.5, False, False)
    send_runs(server, *[{"error": "it broke"}] * 8, {"tokens": 10**6})
    eventually(lambda: len(signals_of(server, kind="threshold")) == 2)
    assert counts_of(server, kind="threshold") == {
        "failing: the failure rate is over 20% in 7d": 1,
        "budget: spend is over $0.2000 in 7d": 1,
    }
    refused = server.http.post("/v1/thresholds/x", json={"metric": "failure_rate", "above": 10})
    assert "10% is 0.1" in refused.json()["error"]["message"]


@on_sqlite
def test_a_run_that_never_ends_crosses_a_threshold_on_spend(serve):
    server = serve(**QUICK)
    server.post("/v1/thresholds/budget", metric="spend", above=0.2)
    _root, call = run_spans(tokens=10**6)
    send(server.http, call)
    eventually(lambda: signals_of(server, kind="threshold"), 10)
