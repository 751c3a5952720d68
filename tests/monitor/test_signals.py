import json

import pytest

from superwitness.testing.servers import eventually
from superwitness_monitor.signals.wording import generalised
from tests.conftest import on_sqlite
from tests.support.clock import Clock
from tests.support.commands import run_cli
from tests.support.monitor import counts_of, run_spans, send_runs, signals_of
from tests.support.otlp import send

TIMEOUT = "“work” failed: order … timed out after … s"


def timed_out(order):
    return {"error": f"order {order} timed out after 30 s"}


def test_failed_runs_are_grouped_by_cause_and_a_resolved_signal_reopens(server):
    refs = send_runs(server, timed_out(17), timed_out("A-9"), {"error": "permission denied"}, {})
    assert counts_of(server) == {TIMEOUT: 2, "“work” failed: permission denied": 1}
    [signal] = signals_of(server, ref=refs[0])
    assert (signal["kind"], signal["scope"], signal["agent"]) == ("failure", "shop", "support")
    address = f"/v1/signals/{signal['id']}"
    assert {example["ref"] for example in server.get(address)["examples"]} == set(refs[:2])

    server.post(address, status="resolved", severity="high", note="Raised the limit.")
    assert TIMEOUT not in counts_of(server)
    send_runs(server, timed_out(18))
    assert counts_of(server)[TIMEOUT] == 3
    history = [(each["change"], each["actor"], each["note"]) for each in server.get(address)["history"]]
    assert history == [
        ("opened", None, ""),
        ("resolved, made high", "prn_owner", "Raised the limit."),
        ("reopened", None, ""),
    ]

    server.post(address, status="muted")
    send_runs(server, timed_out(19))
    assert counts_of(server, status="muted") == {TIMEOUT: 4}


def test_a_run_counts_once_and_late_spans_move_it_to_its_true_cause(server):
    root, call = run_spans(error="it broke")
    for _ in range(2):
        send(server.http, root)
        server.settle()
        assert counts_of(server) == {"“work” failed: it broke": 1}
    send(server.http, call | {"status": {"code": 2, "message": "HTTP 429 from upstream"}})
    server.settle()
    assert counts_of(server) == {"The call to gpt-5-mini failed: HTTP 429 from upstream": 1}


@on_sqlite
def test_forgetting_reaches_a_triaged_signal_that_the_run_has_left(server):
    root, call = run_spans(error="Zebulon is unknown")
    send(server.http, root)
    server.settle()
    [signal] = signals_of(server)
    server.post(f"/v1/signals/{signal['id']}", status="acknowledged")
    send(server.http, call | {"status": {"code": 2, "message": "HTTP 429"}})
    server.settle()
    assert counts_of(server)[signal["title"]] == 0
    server.post("/v1/forget", runs=[f"otlp:{root['traceId']}"])
    assert counts_of(server) == {"[forgotten]": 0}


def test_downvotes_and_bad_outcomes_raise_signals_and_a_changed_vote_leaves(server):
    [ref] = send_runs(server, {})
    for user in ("ann", "ann", "bob"):
        server.post("/v1/votes", subject_ref=ref, vote="down", end_user=user, comment="Wrong parcel.")
    server.post("/v1/outcomes", subject_ref=ref, outcome="fail")
    assert counts_of(server) == {"Downvotes": 2, "Bad outcomes on success@1": 1}
    [votes] = signals_of(server, kind="downvote")
    assert server.get(f"/v1/signals/{votes['id']}")["examples"][0]["reason"] == "Wrong parcel."
    server.post("/v1/votes", subject_ref=ref, vote="up", end_user="ann")
    server.post("/v1/outcomes", subject_ref=ref, outcome="pass")
    assert counts_of(server) == {"Downvotes": 1}


@pytest.mark.parametrize(
    ("message", "general"),
    [
        ("The tool s3_get failed: no such file /srv/a/b.txt.", "The tool s3_get failed: no such file …"),
        (
            "RateLimitExceededError: status 429, retry in 1.5s",
            "RateLimitExceededError: status 429, retry in …",
        ),
        ("user 'ann' (ann@example.com) not found", "user … (…) not found"),
        ("pay was called 4 times: 502 Bad Gateway", "pay was called several times: 502 Bad Gateway"),
        ("login failed, password=hunter", "login failed, password=…"),
        ("bad key zQxWvRtYpLmKjHgFdSaZ given", "bad key … given"),
        ('got {"token": "abc"} from https://x.example/?k=v', "got …"),
        ("can't reach 10.0.0.7:5432, it's down", "can't reach …, it's down"),
    ],
)
def test_a_title_keeps_the_cause_and_loses_the_values(message, general):
    assert generalised(message) == general


@on_sqlite
def test_experiments_raise_nothing_and_a_flood_of_causes_is_bounded(server):
    words = [a + b for a in "abcdefghijk" for b in "abcdefghij"]
    send_runs(
        server,
        {"error": "oops", "superwitness__origin": "experiment"},
        *({"error": f"no {w}"} for w in words),
    )
    counts = counts_of(server)
    assert len(counts) == 101 and sum(counts.values()) == 110
    assert counts["Other causes, beyond the 100 that have signals"] == 10


@on_sqlite
def test_only_those_who_may_judge_triage_and_only_admins_configure(server):
    send_runs(server, timed_out(1))
    address = f"/v1/signals/{signals_of(server)[0]['id']}"
    reader, elsewhere = server.caller("r", "human", "read"), server.caller("e", "human", "admin", project="x")
    assert reader.get(address).status_code == 200
    for client in (reader, elsewhere):
        assert client.post(address, json={"status": "muted"}).status_code == 403
        assert client.post("/v1/rules/r", json={"scorer": "secrets"}).status_code == 403
    assert server.http.post(address, json={"status": "gone"}).json()["error"]["code"] == "invalid_status"
    assert server.http.get("/v1/signals/sig_0").status_code == 404


@on_sqlite
def test_an_idle_server_writes_nothing(serve):
    clock = Clock()
    server = serve(clock=clock)
    server.post("/v1/rules/leaks", scorer="secrets")
    server.post("/v1/thresholds/cost", metric="spend", above=5)
    send_runs(server, timed_out(1))
    signals_of(server)
    clock.advance(minutes=1)
    with server.host.db.read() as connection:
        eventually(lambda: not connection.exec_driver_sql("SELECT count(*) FROM jobs").scalar())
    assert server.get("/v1/rules/leaks")["scored"] == 1
    mine = [job for job in server.host.job_kinds.values() if "monitor" in job.run.__module__ and job.every]
    assert [job.when(server.host) for job in mine] == [False, False]


@on_sqlite
def test_commands_see_signals_with_no_server(store, tmp_path):
    resource = {"scopeSpans": [{"spans": run_spans(**timed_out(5))}]}
    (tmp_path / "spans.json").write_text(json.dumps({"resourceSpans": [resource]}))
    assert run_cli(store, "import", tmp_path / "spans.json").returncode == 0
    assert "timed out" in run_cli(store, "signal", "list").stdout


@on_sqlite
def test_an_agent_reads_and_resolves_a_signal_over_mcp(server):
    def call(name, **arguments):
        body = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        answer = server.http.post(
            "/mcp", json=body, headers={"Accept": "application/json, text/event-stream"}
        )
        return json.loads(answer.json()["result"]["content"][0]["text"])

    send_runs(server, timed_out(1))
    [signal] = call("list_signals", kind="failure")["signals"]
    assert call("triage_signal", id=signal["id"], status="resolved")["status"] == "resolved"
