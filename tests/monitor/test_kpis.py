from tests.support.monitor import send_runs, signals_of


def test_kpis_count_runs_against_the_window_before_and_models_are_judged(server):
    yesterday = {"ago_s": 30 * 3600}
    send_runs(server, yesterday, yesterday | {"error": "it broke"})
    refs = send_runs(
        server, {"error": "it broke"}, {}, {}, {"model": "gpt-5"}, {"model": "gpt-5", "session__id": "s"}
    )
    server.post("/v1/votes", subject_ref=refs[1], vote="down")
    server.post("/v1/votes", subject_kind="session", subject_ref="s", vote="up")
    for ref, decision in zip(refs, ["fail", "fail", "pass", "pass"], strict=False):
        body = {"subject_kind": "run", "subject_ref": ref, "standard": "rubric:success@1"}
        server.post("/v1/verdicts", **body, idempotency_key=ref, value={"decision": decision})
    signals_of(server)

    kpis = server.get("/v1/kpis", window="24h")
    assert kpis["runs"] == {"value": 5, "previous": 2, "change": 3, "of": 5}
    assert (kpis["health_rate"]["value"], kpis["health_rate"]["previous"]) == (0.6, 0.5)
    assert (kpis["failure_rate"]["value"], kpis["downvote_share"]["value"]) == (0.2, 0.5)
    assert kpis["tool_failure_rate"] == {"value": None, "previous": None, "change": None, "of": 0}
    assert round(kpis["p95_ms"]["value"]) == 2000 and sum(point["runs"] for point in kpis["trend"]) == 5
    assert round(sum(point["runs"] * point["health_rate"] for point in kpis["trend"])) == 3
    assert kpis["agents"] == [{"name": "support", "failed": 1, "of": 5}]
    assert {each["title"] for each in kpis["signals"]} == {"Downvotes", "“work” failed: it broke"}
    assert server.get("/v1/kpis", window="all")["runs"] == {
        "value": 7,
        "previous": None,
        "change": None,
        "of": 7,
    }

    mini, large = server.get("/v1/models", window="24h")["models"]
    assert (mini["model"], mini["runs"], mini["health_rate"], large["health_rate"]) == (
        "gpt-5-mini",
        3,
        1 / 3,
        1,
    )
    alone = server.get("/v1/scores", config="model=gpt-5")
    assert large["quality"] == {name: alone[name] for name in large["quality"]} and alone["unjudged"] == 1
    assert large["mean_usd"] > mini["mean_usd"]
