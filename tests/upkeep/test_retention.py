import random
from contextlib import closing

import psycopg
import pytest

from superwitness.errors import SettingsError
from superwitness.host import Host
from superwitness.plugin import Context
from superwitness.plugin.access import OWNER
from superwitness.testing.servers import Server, eventually
from superwitness.upkeep.forgetting import forget
from tests.conftest import on_sqlite
from tests.support.api import address, judge, listed
from tests.support.clock import Clock
from tests.support.importing import import_into, write_lines
from tests.support.otlp import chat, log, new_trace, send, send_logs, send_run, span
from tests.upkeep.support import do_jobs, kinds, places_of, stored_blobs


def expired(server):
    return {run["ref"] for run in listed(server, limit=200) if "expired" in kinds(run)}


def test_telemetry_expires_after_thirty_days_and_comparisons_still_answer(serve, tmp_path):
    clock = Clock()
    server = serve(clock=clock)
    grader = server.caller("grader", "service", "verdicts:write")
    old = [send_run(server.http, {"agent.version": v, "case.id": "c"}, asked="Find heron") for v in "12"]
    for ref, decision in zip(old, ("fail", "pass"), strict=True):
        judge(grader, ref, decision).raise_for_status()
    send_logs(server.http, log(old[0].removeprefix("otlp:"), "an egret too"))
    trace = new_trace()
    send(server.http, span(trace, 1, 0, chat(asked="Find heron") | {"run.id": "judged"}))
    judge(server.http, f"otlp:{trace}").raise_for_status()
    in_session = send_run(server.http, {"session.id": "s"}, asked="Find heron")
    judge(server.http, "s", subject_kind="session").raise_for_status()
    experiment = send_run(server.http, {"superwitness.origin": "experiment"})
    turns = [{"role": "user", "content": "Find heron"}, {"role": "assistant", "content": "Found"}]
    import_into(server, write_lines(tmp_path / "chat.jsonl", {"messages": turns}))
    idle = {"event.name": "plugin_loaded", "session.id": "idle", "plugin": "cormorant"}
    send_logs(
        server.http, log("", "claude_code.plugin_loaded", idle), resource={"service.name": "claude-code"}
    )
    server.settle()
    compared = server.get("/v1/compare", baseline="version=1", candidate="version=2")
    before, totals = server.get(address(old[0])), server.get("/v1/stats")["usage"]

    clock.advance(days=29)
    do_jobs(server)
    assert expired(server) == set()
    assert places_of(server.host, "cormorant")
    clock.advance(days=2)
    do_jobs(server)
    assert expired(server) == set(old)
    assert places_of(server.host, "egret") == places_of(server.host, "cormorant") == set()
    found = {run["ref"] for run in listed(server, q="heron")}
    assert found == {"otlp:judged", in_session, listed(server, source="chatlog")[0]["ref"]}
    for ref in *found, experiment:
        assert server.get(address(ref) + "/spans")["total"] > 0

    after = server.get(address(old[0]))
    assert [after[key] for key in ("usage", "verdicts", "input")] == [
        before[key] for key in ("usage", "verdicts", "input")
    ]
    for part in "", "/spans", "/logs", "/steps", "/replay", "/tree":
        assert kinds(server.get(address(old[0]) + part)) == ["expired"]
    for part in "/spans/0000000000000001", "/steps/1", "/steps/1/prompt":
        assert server.http.get(address(old[0]) + part).status_code == 410
    for tab in "trace", "logs", "errors":
        assert "are no longer stored" in server.http.get(f"{after['links']['page']}?tab={tab}").text
    diff = server.get("/v1/diff", left=old[0], right="otlp:judged")
    assert (diff["parted_at"], diff["summary"].endswith("the left run has expired.")) == (None, True)
    assert server.get("/v1/compare", baseline="version=1", candidate="version=2") == compared
    assert server.get("/v1/stats")["usage"] == totals


def test_records_that_come_after_expiry(serve):
    clock = Clock()
    server, trace = serve(clock=clock), new_trace()
    whole, ref = [span(trace, 1, end=4), span(trace, 2, 1, chat(asked="Find heron"))], f"otlp:{trace}"
    send(server.http, *whole)
    server.settle()
    for _ in range(2):
        clock.advance(days=31)
        do_jobs(server)
        assert stored_blobs(server.host) == []
        send(server.http, span(trace, 3, 1))
        server.settle()
        straggled = server.get(address(ref))
        assert (straggled["usage"]["input_tokens"], kinds(straggled)) == (100, ["expired"])
    send(server.http, *whole)
    assert [(run["usage"]["spans"], kinds(run)) for run in listed(server, q="heron")] == [(3, [])]


def bulky_run(server, dice, size=100_000):
    words = " ".join(dice.randbytes(8).hex() for _ in range(size // 64))
    return send_run(server.http, {"blob": dice.randbytes(size).hex()}, asked=words)


def size_on_disk(host):
    if not host.db.is_postgres:
        return sum(path.stat().st_size for path in host.settings.home.glob("*.db*"))
    # What autovacuum does within minutes. It is off in the tests' Postgres.
    with psycopg.connect(host.settings.migrate_database_url, autocommit=True) as connection:
        connection.execute("VACUUM")
        return connection.execute("SELECT sum(pg_table_size(relid)) FROM pg_stat_user_tables").fetchone()[0]


def test_space_is_given_back_and_the_disk_levels_off_over_cycles(serve):
    clock, dice = Clock(), random.Random(1)
    server, sizes = serve(clock=clock), []
    for _ in range(3):
        for _ in range(10):
            bulky_run(server, dice)
        server.settle()
        full = size_on_disk(server.host)
        clock.advance(days=31)
        do_jobs(server)
        eventually(lambda full=full: size_on_disk(server.host) < full - 10**6)
        sizes.append(size_on_disk(server.host))
    # A cycle stores over a megabyte, of which ten summaries stay.
    assert sizes[-1] - sizes[0] < 300_000, sizes


def test_a_size_cap_expires_the_oldest_first(serve):
    server, dice, refs = serve(SW_RETENTION="forever", SW_RETENTION_SIZE="1.5 MB"), random.Random(2), []
    for _ in range(16):
        refs.append(bulky_run(server, dice))
        server.settle()
        if len(refs) == 1:
            judge(server.http, refs[0]).raise_for_status()
    do_jobs(server)
    gone = expired(server)
    assert gone == set(refs[1 : len(gone) + 1])
    assert 10**6 < sum(map(len, stored_blobs(server.host))) <= 1.5 * 10**6


@on_sqlite
def test_the_server_expires_runs_by_itself(serve):
    server = serve(SW_RETENTION="1s")
    ref = send_run(server.http)
    eventually(lambda: expired(server) == {ref})


@on_sqlite
def test_doctor_says_when_kept_runs_alone_pass_the_cap(serve):
    server = serve(SW_RETENTION_SIZE="1MB")
    send_run(
        server.http, {"superwitness.origin": "experiment", "blob": random.Random(3).randbytes(10**6).hex()}
    )
    assert "Raise SW_RETENTION_SIZE" in server.http.get("/v1/doctor").text


@pytest.mark.parametrize(("name", "value"), [("SW_RETENTION", "30"), ("SW_RETENTION_SIZE", "20")])
def test_a_number_without_a_unit_is_refused(name, value):
    with pytest.raises(SettingsError, match=name):
        Host({name: value})


@on_sqlite
def test_a_judged_session_survives_while_the_plugin_that_reads_it_is_off(store):
    said = {"event.name": "user_prompt", "session.id": "cli", "prompt.id": "p", "prompt": "Find heron"}
    trace, clock = new_trace(), Clock()
    with closing(Server(store)) as server:
        send_logs(
            server.http, log(trace, "claude_code.user_prompt", said), resource={"service.name": "claude-code"}
        )
        judge(server.http, "otlp:cli-p").raise_for_status()
        server.settle()
    clock.advance(days=31)
    with Host(store | {"SW_PLUGINS": "-otlp"}, clock=clock) as host:
        host.migrate()
        host.job_kinds["expire-sessions"].run(host, None)
        assert len(stored_blobs(host)) == 1
        stuck = forget(Context(host, OWNER), runs=["otlp:cli-p"]).out_of_reach
        assert any("the plugin that received some of them is off" in copy for copy in stuck)
