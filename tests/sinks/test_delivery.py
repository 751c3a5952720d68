"""The outbox: every verdict, in order, whatever is down."""

import base64
import json
import threading
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from superwitness.host import Host
from superwitness.jobs import jobs
from superwitness.plugin import hookimpl
from superwitness.plugin.judging import NewVerdict, VerdictSink, open_ledger
from superwitness.testing.servers import eventually
from superwitness.testing.stand_in import Reply, StandIn
from tests.conftest import on_sqlite
from tests.support.api import judge, refusal
from tests.support.clock import Clock
from tests.support.otlp import send_run

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()


class Memory(VerdictSink):
    batch_size = 1

    def __init__(self, name, before=lambda verdict: None):
        self.name, self.before, self.ids = name, before, []

    def deliver(self, verdicts):
        self.before(verdicts[0])
        self.ids.append(verdicts[0].id)


def plugin(*sinks):
    return {"mine": SimpleNamespace(register_verdict_sink=hookimpl(lambda: list(sinks)))}


def append(host, keys):
    common = {"subject_ref": "otlp:1", "standard": "stage:x", "judge": "prn_owner", "judge_kind": "human"}
    with open_ledger(host) as ledger:
        return [ledger.append(NewVerdict(idempotency_key=str(k), value={"score": 1}, **common)) for k in keys]


def ids(verdicts):
    return [verdict.id for verdict in verdicts]


def state(server, name):
    return next(sink for sink in server.get("/v1/sinks")["sinks"] if sink["name"] == name)


def restart(server):
    """As if the killed server's leases had run out meanwhile."""
    with server.host.db.write() as connection:
        connection.execute(jobs.update().values(lease_until=server.host.now()))
    server.start()


def once_each(items):
    return list(dict.fromkeys(items))


def test_a_thousand_verdicts_arrive_though_the_sink_is_down_and_the_server_is_killed_twice(spawn, tmp_path):
    file, halfway, killed = tmp_path / "verdicts.jsonl", threading.Event(), threading.Event()

    def receive(_request):
        if len(receiver.requests) == 450:
            halfway.set()
            killed.wait(60)
        return Reply()

    with StandIn(receive) as receiver:
        receiver.take_down()
        sinks = {
            "SW_SINK_WEBHOOK_URL": receiver.url,
            "SW_SINK_WEBHOOK_SECRET": SECRET,
            "SW_SINK_FILE": str(file),
        }
        server = spawn(**sinks, SW_WORKERS="0", SW_PLUGINS="sinks,otlp,embedded")
        ref = send_run(server.http)
        sent = [judge(server.http, ref).json()["id"] for _ in range(10)]
        sent += ids(append(server.host, range(490)))
        server.kill()
        restart(server)
        sent += ids(append(server.host, range(490, 980)))
        sent += [judge(server.http, ref).json()["id"] for _ in range(10)]

        eventually(lambda: state(server, "file")["waiting"] == 0)
        behind = eventually(lambda: (sink := state(server, "webhook"))["failures"] and sink)
        assert (behind["waiting"], behind["next_verdict"]) == (1000, sent[0])
        assert behind["last_error"] == "webhook: answered 503"

        receiver.down = False
        server.post("/v1/sinks/webhook/replay")
        assert halfway.wait(120)
        server.kill()
        killed.set()
        restart(server)
        eventually(lambda: state(server, "webhook")["waiting"] == 0, 120)

    arrived = [Webhook(SECRET).verify(one.body, one.headers)["data"]["id"] for one in receiver.requests]
    assert len(sent) == 1000
    assert once_each(arrived) == sent
    assert once_each(json.loads(line)["id"] for line in file.read_text().splitlines()) == sent


@on_sqlite
def test_a_hung_sink_delays_no_verdict_and_no_other_sink(serve):
    release = threading.Event()
    hung, well = Memory("hung", lambda _: release.wait(120)), Memory("well")
    server = serve(plugin(hung, well))
    ref = send_run(server.http)
    sent = [judge(server.http, ref).json()["id"] for _ in range(3)]
    eventually(lambda: well.ids == sent)
    assert (hung.ids, state(server, "hung")["waiting"]) == ([], 3)
    release.set()
    eventually(lambda: hung.ids == sent)


@on_sqlite
def test_a_refused_verdict_backs_off_holds_its_place_and_can_be_skipped(serve):
    clock, picky = Clock(), Memory("picky", lambda verdict: 1 / (verdict.idempotency_key != "1"))
    server = serve(plugin(picky), clock)
    first, refused, last = ids(append(server.host, range(3)))
    for failures in range(1, 5):
        eventually(lambda n=failures: state(server, "picky")["failures"] >= n)
        clock.advance(minutes=1)
        server.host.jobs.wake()
    stuck = state(server, "picky")
    assert (picky.ids, stuck["waiting"], stuck["next_verdict"]) == ([first], 2, refused)
    assert stuck["lag_s"] >= 240
    assert "ZeroDivisionError" in stuck["last_error"]
    server.post("/v1/sinks/picky/replay", after=refused)
    eventually(lambda: clock.advance(seconds=1) or picky.ids == [first, last])
    eventually(lambda: state(server, "picky")["last_error"] is None)


def test_a_new_sink_gets_the_history_and_replays_from_any_point(store, serve):
    with Host(store) as earlier:
        earlier.migrate()
        stored = append(earlier, range(5))
    sink = Memory("late")
    server = serve(plugin(sink))
    for point, start in [
        (None, 0),
        ({"all": True}, 0),
        ({"after": stored[1].id}, 2),
        ({"since": stored[4].created_at}, 4),
    ]:
        if point:
            sink.ids = []
            server.post("/v1/sinks/late/replay", **point)
        eventually(lambda: sink.ids and state(server, "late")["waiting"] == 0)
        assert sink.ids == ids(stored[start:])


@on_sqlite
def test_a_replay_during_a_delivery_is_not_undone(serve):
    entered, release = threading.Event(), threading.Event()
    sink = Memory(
        "slow", lambda verdict: verdict.idempotency_key == "2" and (entered.set(), release.wait(60))
    )
    server = serve(plugin(sink))
    sent = ids(append(server.host, range(2)))
    eventually(lambda: state(server, "slow")["waiting"] == 0)
    sent += ids(append(server.host, [2]))
    assert entered.wait(60)
    server.post("/v1/sinks/slow/replay", all=True)
    release.set()
    eventually(lambda: sink.ids == sent + sent)


@on_sqlite
def test_a_verdict_that_is_rolled_back_is_never_sent_and_a_wrong_replay_is_refused(serve):
    sink = Memory("mine")
    server = serve(plugin(sink))
    with pytest.raises(TypeError):
        append(server.host, (key + 0 for key in (1, "and then a failure")))
    sent = ids(append(server.host, [2]))
    eventually(lambda: sink.ids == sent)
    for name, body, answer in [
        ("other", {}, (404, "sink_not_found")),
        ("mine", {"after": "vrd_none"}, (404, "verdict_not_found")),
        ("mine", {"after": sent[0], "all": True}, (400, "invalid_replay")),
    ]:
        assert refusal(server.http.post(f"/v1/sinks/{name}/replay", json=body)) == answer
