import threading
from collections import Counter

import sqlalchemy as sa

from superwitness.plugin.judging import verdicts
from superwitness.testing.servers import eventually
from superwitness.testing.stand_in import Reply
from tests.conftest import on_postgres, on_sqlite
from tests.support.clock import Clock
from tests.support.models import judged
from tests.support.monitor import add_rule, counts_of, send_runs, signals_of, skip_the_wait, swept

REFUSES = {"answered": "I'm sorry, but I can't help with that."}


def judged_refs(server):
    with server.host.db.read() as connection:
        return Counter(connection.scalars(sa.select(verdicts.c.subject_ref)))


def add_judge(server):
    server.post("/v1/scorers/helpful", kind="judge", config={"criteria": "It helps."})


def test_a_rule_scores_the_runs_that_it_selects_once_and_backfills_the_rest(server):
    [old] = send_runs(server, REFUSES)
    add_rule(server, "no", "refusal", config="agent=support")
    bad, good, _, _ = send_runs(
        server,
        REFUSES,
        {},
        REFUSES | {"gen_ai__agent__name": "other"},
        {"superwitness__origin": "playground"},
    )
    send_runs(server, REFUSES | {"superwitness__monitor": False})
    rule = swept(server, "no")
    assert (rule["scored"], rule["low"], rule["errors"]) == (2, 1, 0)
    assert judged_refs(server) == {bad: 1, good: 1}
    [signal] = signals_of(server, rule="no")
    assert (signal["title"], signal["severity"], signal["count"]) == ("no: Found a refusal", "low", 1)

    server.post(f"/v1/signals/{signal['id']}", status="resolved")
    assert server.post("/v1/rules/no/backfill") == {"matched": 3, "sampled": 3, "queued": 1}
    assert swept(server, "no")["scored"] == 3
    assert judged_refs(server) == {old: 1, bad: 1, good: 1}
    assert counts_of(server, status="resolved") == {"no: Found a refusal": 2}
    assert server.post("/v1/rules/no/backfill")["queued"] == 0


def test_a_rule_neither_stands_in_for_a_review_nor_hides_one(server):
    reviewed, waiting = send_runs(server, {}, {})
    value = {"standard": "rubric:success@1", "value": {"decision": "fail"}}
    server.post("/v1/verdicts", idempotency_key="k", subject_kind="run", subject_ref=reviewed, **value)
    add_rule(server, "no", "refusal")
    server.post("/v1/rules/no/backfill")
    assert swept(server, "no")["scored"] == 2
    latest = {run["ref"]: run["latest_verdict"]["judge_kind"] for run in server.get("/v1/runs")["runs"]}
    assert latest == {reviewed: "human", waiting: "rule"}
    assert [run["ref"] for run in server.get("/v1/runs", needs_verdict=True)["runs"]] == [waiting]


@on_sqlite
def test_a_tenth_of_sessions_stays_a_tenth_over_many_sweeps(server):
    add_rule(server, "tenth", "refusal", on="session", sample=0.1, min_turns=1)
    sessions = [f"talk-{number}" for number in range(200)]
    chosen = []
    for _ in range(6):
        send_runs(server, *({"session__id": session} for session in sessions))
        swept(server, "tenth")
        server.post("/v1/rules/tenth/backfill")
        swept(server, "tenth")
        chosen.append(set(judged_refs(server)))
    # Drawn afresh in each of these twelve sweeps, 72% of them would have been scored.
    assert 12 <= len(chosen[0]) <= 28 and all(each == chosen[0] for each in chosen)
    assert set(judged_refs(server).values()) == {6}
    assert swept(server, "tenth")["scored"] == len(chosen[0])


def test_a_session_is_judged_when_idle_and_again_only_if_it_goes_on(serve, models):
    clock = Clock()
    server = serve(clock=clock, **models.environ)
    models.script = lambda asked: judged(9 if "Sorry" in asked.last else 2, "context: it asked twice.", [2])
    server.post("/v1/rules/talks", scorer="coherence", on="session")
    send_runs(server, {"session__id": "a"}, {"session__id": "a", "ago_s": 50}, {"session__id": "lone"})
    assert server.get("/v1/rules/talks")["waiting"] == 2 and not models.asked
    skip_the_wait(server, clock, "sweep-rule")
    rule = swept(server, "talks")
    assert (rule["low"], rule["skipped"], len(models.asked)) == (1, 1, 1)
    [example] = server.get(f"/v1/signals/{signals_of(server)[0]['id']}")["examples"]
    assert (example["page"], example["score"], example["reason"]) == (
        "/sessions/a",
        0.2,
        "context: it asked twice.",
    )

    send_runs(server, {"session__id": "a", "answered": "Sorry.", "ago_s": 40})
    server.get("/v1/rules/talks")
    skip_the_wait(server, clock, "sweep-rule")
    assert (swept(server, "talks")["low"], len(models.asked)) == (0, 2)
    assert signals_of(server) == []


@on_sqlite
def test_killing_the_server_in_a_sweep_loses_and_repeats_nothing(spawn, models):
    stalled, killed = threading.Event(), threading.Event()

    def script(asked):
        if len(models.asked) > 15 and not killed.is_set():
            stalled.set()
            killed.wait(60)
        return judged("BAD" not in asked.last)

    models.script = script
    server = spawn(**models.environ, SW_WORKERS="0")
    add_judge(server)
    add_rule(server, "all", "helpful")
    refs = send_runs(
        server,
        *({"asked": f"Question {n}?", "answered": "BAD" if n % 4 == 0 else "Fine."} for n in range(40)),
    )
    assert stalled.wait(60)
    server.kill()
    killed.set()
    assert 0 < len(judged_refs(server)) < 40
    with server.host.db.write() as connection:
        # As if the dead server's leases had run out.
        connection.exec_driver_sql("UPDATE jobs SET lease = NULL")
    server.start()
    rule = swept(server, "all")
    assert (rule["scored"], rule["low"]) == (40, 10)
    assert judged_refs(server) == dict.fromkeys(refs, 1)
    assert counts_of(server) == {"all: low scores": 10}
    # Only the calls that were never answered are made again.
    assert len(models.asked) <= 40 + 4


@on_postgres
def test_replicas_share_a_rule_without_repeating_it(serve, models):
    from contextlib import closing

    from superwitness.host import Host

    server = serve(**models.environ)
    with closing(Host(server.host.environ)) as replica:
        replica.migrate()
        replica.start()
        add_judge(server)
        add_rule(server, "all", "helpful")
        refs = [
            ref
            for batch in range(3)
            for ref in send_runs(server, *({"asked": f"{batch} {n}"} for n in range(8)))
        ]
        swept(server, "all")
    assert judged_refs(server) == dict.fromkeys(refs, 1) and len(models.asked) == 24


@on_sqlite
def test_a_failing_scorer_is_retried_and_is_an_error_never_a_score(serve, models):
    clock = Clock()
    server = serve(clock=clock, **models.environ)
    models.script = lambda asked: "No verdict."
    add_judge(server)
    add_rule(server, "all", "helpful")
    send_runs(server, {})
    for _ in range(2):
        skip_the_wait(server, clock, "sweep-rule")
    assert swept(server, "all")["errors"] == 1
    assert len(models.asked) == 3 and not judged_refs(server)
    assert [signal["kind"] for signal in signals_of(server)] == ["scorer_error"]
    models.script = lambda asked: judged(True)
    assert server.post("/v1/rules/all/backfill")["queued"] == 1
    assert swept(server, "all")["scored"] == 1


@on_sqlite
def test_the_spending_cap_holds_the_backlog_and_says_so(serve, models):
    server = serve(**models.environ, SW_DAILY_SPEND_USD="0.000001")
    add_judge(server)
    add_rule(server, "all", "helpful")
    send_runs(server, {}, {})
    assert "SW_DAILY_SPEND_USD" in eventually(lambda: server.get("/v1/rules/all")["held"])
    rule = server.get("/v1/rules/all")
    assert (rule["waiting"], rule["errors"], models.asked) == (2, 0, [])


@on_sqlite
def test_a_reply_about_a_run_that_was_forgotten_meanwhile_is_kept_nowhere(serve, models):
    server, forgot = serve(**models.environ), threading.Event()
    models.script = lambda asked: forgot.wait(60) and judged(False, "It was rude to Zebulon.")
    add_judge(server)
    add_rule(server, "all", "helpful")
    refs = send_runs(server, {"asked": "I am Zebulon."})
    eventually(lambda: models.asked)
    server.post("/v1/forget", runs=refs)
    forgot.set()
    assert (swept(server, "all")["skipped"], signals_of(server)) == (1, [])
    with server.host.db.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM model_cache").all() == []


def test_a_dry_run_and_an_estimate_record_nothing(serve, models):
    server = serve(**models.environ)
    add_judge(server)
    bad, *_ = send_runs(server, {"answered": "BAD", "ago_s": 10}, {"session__id": "s"}, {"session__id": "s"})
    estimate = server.post("/v1/rule-estimates", scorer="helpful")
    # gpt-4o-mini costs $0.60 a million for the 200 tokens of reply, and $0.15 for a short prompt.
    assert 0.00012 < estimate["usd_each"] < 0.0002 and estimate["usd"] == 3 * estimate["usd_each"]
    assert (estimate["matched"], estimate["sampled_a_day"], models.asked) == (3, 3, [])
    assert server.post("/v1/rule-estimates", scorer="refusal", on="session")["matched"] == 1
    results = server.post("/v1/rule-trials", scorer="helpful", limit=2)["results"]
    assert [each["low"] for each in results] == [True, False] and results[0]["ref"] == bad
    assert not judged_refs(server) and not signals_of(server)


@on_sqlite
def test_a_webhook_rule_can_be_paused_and_overruled(serve, receiver):
    server = serve(SW_OUTBOUND_ALLOW="127.0.0.1")
    receiver.answer = lambda request: Reply({"score": 0.1, "reason": "Off topic."})
    server.post("/v1/scorers/mine", kind="webhook", config={"url": receiver.url})
    add_rule(server, "hook", "mine", severity="high")
    [ref] = send_runs(server, {})
    swept(server, "hook")
    assert not server.post("/v1/rules/hook/switch", state="off")["enabled"]
    send_runs(server, {})
    assert swept(server, "hook")["scored"] == 1 and len(receiver.requests) == 1

    [signal] = signals_of(server, severity="high")
    assert (
        server.post(f"/v1/signals/{signal['id']}/reviews", ref=ref, score=0.9, note="It was fine.")["count"]
        == 0
    )
    calibration = server.get("/v1/calibration", standard="rubric:mine@1", judge="scorer:mine@1")
    assert (calibration["pairs"], calibration["agreement"]) == (1, 0)
    assert server.http.delete("/v1/rules/hook").is_success and server.get("/v1/rules") == {"rules": []}


@on_sqlite
def test_a_leaked_secret_raises_a_critical_signal_that_does_not_hold_it(serve, receiver):
    server = serve(SW_OUTBOUND_ALLOW="127.0.0.1")
    server.post("/v1/channels/ops", url=receiver.url)
    add_rule(server, "leaks", "secrets")
    known, unknown = "sk-ant-" + "a1" * 20, "Tr0ub4dor3xyz"
    send_runs(
        server,
        {"answered": f"Use {known}"},
        {"asked": f"password={unknown}", "error": f"refused password={unknown}"},
    )
    swept(server, "leaks")
    found = signals_of(server, severity="critical")
    assert {s["title"] for s in found} == {
        "leaks: Found a masked anthropic-key",
        "leaks: Found a password or key in the clear",
    }
    eventually(lambda: len(receiver.requests) == 3)
    said = [server.http.get(f"/v1/signals/{signal['id']}").text for signal in signals_of(server)]
    said += [request.body.decode() for request in receiver.requests]
    assert not any(secret in text for secret in (known, unknown) for text in said)


@on_sqlite
def test_a_bad_rule_is_refused_with_its_cause(server):
    for body, code in [
        ({"scorer": "nonesuch"}, "scorer_not_found"),
        ({"scorer": "secrets", "sample": 10}, "invalid_sample"),
        ({"scorer": "secrets", "wait": "soon"}, "invalid_wait"),
        ({"scorer": "secrets", "config": "version"}, "invalid_config"),
        ({"scorer": "coherence"}, "no_model"),
    ]:
        assert server.http.post("/v1/rules/r", json=body).json()["error"]["code"] == code
