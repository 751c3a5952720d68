"""The plugin against real engines, single and clustered."""

import base64
import json
import random
import time
from contextlib import closing
from datetime import timedelta

import pytest

from superwitness.plugin.telemetry import Query
from superwitness.plugin.text import from_ns
from superwitness.testing.servers import Server, eventually
from superwitness_otlp.decoding import decode
from superwitness_victoria import confirming, discovery, endpoint, searching
from superwitness_victoria.tables import held
from tests.conftest import on_postgres, on_sqlite
from tests.support import board
from tests.support.api import DATA, address, judge, listed, refusal
from tests.support.commands import run_cli
from tests.support.otlp import T0, chat, log, new_trace, send, send_logs, send_run, span
from tests.support.victoria import Daemon, Victoria

CORPUS = sorted(DATA.glob("otlp/*/0*"))


@pytest.fixture(scope="module")
def single():
    with closing(Victoria()) as victoria:
        yield victoria


@pytest.fixture(scope="module")
def cluster():
    with closing(Victoria(storage_nodes=2)) as victoria:
        yield victoria


@pytest.fixture
def tenant(request):
    return request.getfixturevalue(getattr(request, "param", "single")).new_tenant()


on_both = pytest.mark.parametrize("tenant", ["single", "cluster"], indirect=True)
on_cluster = pytest.mark.parametrize("tenant", ["cluster"], indirect=True)


@pytest.fixture
def server(serve, tenant, monkeypatch):
    monkeypatch.setattr(confirming, "HOLD", timedelta(0))
    monkeypatch.setattr(discovery, "SWEEP_S", 0.5)
    monkeypatch.setattr(discovery, "_PAST_HOURS", 3)
    return serve(**tenant.settings)


def confirm(server):
    for signal in ("traces", "logs"):
        confirming.confirm(signal, server.host)


def let_go(server):
    """Wait until all that was forwarded is read from Victoria, and no longer from our own store."""

    def is_held():
        confirm(server)
        with server.host.db.read() as connection:
            return connection.execute(held.select().limit(1)).first()

    eventually(lambda: not is_held())


def replay(client, files):
    for file in files:
        kind = "application/json" if file.suffix == ".json" else "application/x-protobuf"
        client.post(
            f"/v1/{file.name.split('.')[1]}", content=file.read_bytes(), headers={"Content-Type": kind}
        )


def told(server, *parts):
    """What the server says of each run, apart from when it heard."""
    fields = "status", "title", "usage", "findings", "config", "session_id", "case_id", "started_at"
    return {
        run["ref"]: {name: run[name] for name in fields}
        | {part: server.get(run["links"][part], limit=500) for part in parts}
        for run in listed(server, limit=200)
    }


def becomes(probe, expected):
    try:
        eventually(lambda: probe() == expected, 30)
    except AssertionError:
        assert probe() == expected


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with closing(Server({"SW_HOME": str(tmp_path_factory.mktemp("home"))})) as server:
        replay(server.http, CORPUS)
        yield server


@on_sqlite
@on_cluster
def test_thirteen_libraries_read_the_same_as_on_the_embedded_engine(server, embedded):
    replay(server.http, CORPUS * 2)
    becomes(lambda: told(server), told(embedded))
    expected = told(embedded, "steps", "spans", "logs")
    assert told(server, "steps", "spans", "logs") == expected
    let_go(server)
    assert told(server, "steps", "spans", "logs") == expected


@on_sqlite
def test_they_have_the_same_usage_when_sent_straight_to_victoria(serve, embedded, tmp_path, monkeypatch):
    """The recordings have their own dates, so the engine keeps years and the clock is set back."""
    first = min(
        s.start_ns
        for f in CORPUS
        if "traces.pb" in f.name
        for s in decode("traces", f.read_bytes(), is_json=False)[0].spans
    )
    monkeypatch.setattr(discovery, "SWEEP_S", 0.5)
    with closing(Victoria(flags=["-retentionPeriod=100y", "-futureRetention=100y"])) as victoria:
        tenant = victoria.new_tenant()
        server = serve(clock=lambda: from_ns(first) + timedelta(minutes=1), **tenant.settings)
        replay(tenant, CORPUS)

        def essence(server):
            return {ref: (run["usage"], run["status"], run["findings"]) for ref, run in told(server).items()}

        becomes(lambda: essence(server), essence(embedded))


@on_sqlite
@on_both
def test_what_victoria_would_drop_is_kept_or_marked(server, tenant):
    trace, noise = new_trace(), random.Random(1)
    image = base64.b64encode(noise.randbytes(2_400_000)).decode()
    events = [
        {"name": f"e{n}", "attributes": [{"key": k, "value": {"intValue": n}} for k in "abcde"]}
        for n in range(200)
    ]
    odd = {
        "ratio": 3.0,
        "map": {"k": [1, None]},
        "empty": "",
        "price": "1.50",
        "nul": "a\0b" * 40,
        "_msg": "x" * 80,
    }
    spans = [
        span(trace, 1, 0, {"run.id": "big", "k" * 200: 1, **odd}),
        span(trace, 2, 1, {f"llm.input_messages.{n}.content": "x" for n in range(3000)}),
        span(trace, 3, 1, events=events),
        span(trace, 4, 1, {"history": "all work and no play " * 200_000}),
        span(trace, 5, 1, chat(7, 3) | {"image": image}),
        span(trace, 6, 1, start=-400 * 86400),
        span(trace, 7, 1, startTimeUnixNano="0", endTimeUnixNano="0"),
        *(span(trace, n, 1, {f"name_{n}_{k}": k for k in range(90)}) for n in range(8, 48)),
    ]
    assert send(server.http, *spans) == {}
    eventually(lambda: [run["usage"]["spans"] for run in listed(server)] == [47])
    as_held = server.host.trace_engine.read(Query([trace]))
    let_go(server)
    assert server.host.trace_engine.read(Query([trace])) == as_held

    read = {s.span_id[-2:]: s for s in as_held.records}
    assert read["01"].attributes == {"run.id": "big", "k" * 200: 1, **odd}
    assert (len(read["02"].attributes), len(read["03"].events)) == (3000, 200)
    assert len(read["04"].attributes["history"]) == 21 * 200_000
    assert image.startswith(read["05"].attributes["image"][:-1])
    assert (read["06"].start_ns, read["07"].end_ns) == (T0 - 400 * 86400 * 10**9, 0)
    document = server.get(address("otlp:big"))
    assert document["usage"]["input_tokens"] == 7
    assert any("Long values were cut in 1 " in notice["message"] for notice in document["notices"])
    assert tenant.query("traces", '"span_attr:run.id":=big | fields name') == [{"name": "work"}]


@on_sqlite
@on_both
def test_runs_that_a_collector_sent_are_listed_and_other_traffic_is_not(server, tenant):
    trace, secret = new_trace(), "sk-ant-api03-" + "a1B2" * 20
    now = time.time() - T0 / 10**9
    send(tenant, span(new_trace(), 1, name="GET /health", start=now))
    send(tenant, span(trace, 2, 1, chat(100, 10, asked=f"my key is {secret}"), start=now))
    send_logs(tenant, log("", "only a log", {"run.id": "quiet"}, at=now))
    old = send_run(tenant, {"run.id": "an hour old"})
    eventually(lambda: len(listed(server)) == 3)
    assert {run["ref"] for run in listed(server)} == {f"otlp:{trace}", "otlp:quiet", old}

    send(tenant, span(trace, 1, start=now - 1, end=now + 1))
    eventually(lambda: server.get(address(f"otlp:{trace}"))["run"]["status"] == "succeeded")
    assert server.get(address(f"otlp:{trace}"))["usage"]["input_tokens"] == 100
    assert secret not in json.dumps([listed(server), server.get(f"{address(f'otlp:{trace}')}/spans")])
    assert len(listed(server)) == 3


@on_postgres
def test_a_superpipeline_run_is_one_row_however_its_spans_arrived(serve, tenant, monkeypatch):
    monkeypatch.setattr(discovery, "SWEEP_S", 0.5)
    monkeypatch.setattr(discovery, "_PAST_HOURS", 3)
    server = serve(plugins={"board": board}, **tenant.settings)

    def send_call(receiver, number):
        send(receiver, span(new_trace(), number, 0, chat() | {"run.id": "run_7"}))

    send_call(tenant, 1)
    send_call(server.http, 2)
    eventually(lambda: [run["usage"]["model_calls"] for run in listed(server)] == [2])
    assert judge(server.http, "otlp:run_7").status_code == 201

    report = {
        "source": "superpipeline",
        "external_ref": "brd_1/run_7",
        "status": "running",
        "source_status": "working",
    }
    server.caller("board", "service", "runs:write").post(
        "/v1/runs", json=report | {"reported_at": "2026-01-01T00:00:00Z"}
    ).raise_for_status()
    send_call(tenant, 3)
    becomes(
        lambda: [(r["ref"], r["usage"]["model_calls"]) for r in listed(server)],
        [("superpipeline:brd_1/run_7", 3)],
    )
    assert listed(server)[0]["latest_verdict"]["value"] == {"decision": "pass"}


@on_sqlite
def test_awkward_run_ids_match_only_themselves(server, tenant):
    ids = [
        "a",
        "a b",
        "*",
        'q"uote',
        "back\\slash",
        "🙂",
        "x\ny",
        "or",
        "a | limit 1",
        '") or ("',
        "#",
        "007",
        "1.50",
    ]
    for run_id in ids:
        send_run(server.http, {"run.id": run_id})
        send_logs(server.http, log("", f"of {run_id}", {"run.id": run_id}))
    let_go(server)
    eventually(lambda: len(listed(server)) == len(ids))
    for run_id in ids:
        assert server.get(address(f"otlp:{run_id}"))["usage"]["spans"] == 2
        assert [line["message"] for line in server.get(f"{address(f'otlp:{run_id}')}/logs")["logs"]] == [
            f"of {run_id}"
        ]


@on_sqlite
@on_both
def test_a_run_of_1200_traces_with_tied_log_times_pages_whole(server, tenant):
    traces = [new_trace() for _ in range(1200)]
    send(tenant, *(span(trace, 1, 0, {"run.id": "wide"}) for trace in traces))
    send_logs(
        tenant,
        *(log(trace, f"line {n}", {"run.id": "wide"} if n % 2 else {}) for n, trace in enumerate(traces)),
    )
    logs = f"{address('otlp:wide')}/logs"
    eventually(lambda: server.get(logs)["total"] == 1200)
    lines, cursor = [], ""
    while cursor is not None:
        page = server.get(logs, limit=450, cursor=cursor)
        lines, cursor = lines + [line["message"] for line in page["logs"]], page["next_cursor"]
    assert sorted(lines) == sorted(f"line {n}" for n in range(1200))


@on_sqlite
def test_only_a_run_that_is_too_long_by_itself_is_cut_and_it_says_so(server, tenant, monkeypatch):
    monkeypatch.setattr(searching, "MAX_ROWS", 10)
    long, *short = (new_trace() for _ in range(4))
    sizes = {long: 12} | dict.fromkeys(short, 8)
    send(tenant, *(span(trace, n + 1, 0, chat()) for trace, size in sizes.items() for n in range(size)))
    becomes(lambda: sorted(run["usage"]["spans"] for run in listed(server)), [8, 8, 8, 10])
    assert "Only the first 10 " in server.get(address(f"otlp:{long}"))["notices"][0]["message"]


@on_sqlite
@on_cluster
def test_a_storage_node_that_is_down_is_an_outage_not_half_a_run(server, cluster):
    ref = send_run(server.http)
    eventually(lambda: listed(server))
    node = cluster.nodes["traces"][0]
    node.stop()
    try:
        assert refusal(server.http.get(f"{address(ref)}/spans")) == (503, "traces_unavailable")
        assert server.get(address(ref))["usage"]["spans"] == 2
        assert server.get("/health")["sources"]["traces"] == "unavailable"
    finally:
        node.start()
    eventually(lambda: server.get("/health")["sources"]["traces"] == "ok")


def test_what_a_killed_victoria_had_acknowledged_is_sent_again_and_read_once(
    server, single, tenant, monkeypatch
):
    trace, fronts = new_trace(), single.fronts.values()
    server.host.jobs.stop()
    send(server.http, span(trace, 1), span(trace, 2, 1, chat()))
    send_logs(server.http, log(trace, "twice"), log(trace, "twice"))
    for front in fronts:
        front.process.kill()
    for front in fronts:
        front.process.wait()
        front.start()
    assert tenant.query("traces", "*") == []

    with monkeypatch.context() as impatient:
        impatient.setattr(confirming, "PATIENCE", timedelta(0))
        confirm(server)
        confirm(server)
    let_go(server)
    document = server.get(address(f"otlp:{trace}"))
    assert (document["usage"]["spans"], document["log_count"]) == (2, 2)
    assert len(tenant.query("traces", "* | uniq by (span_id)")) == 2


def test_the_lookback_hides_only_what_came_straight(serve, tenant, monkeypatch):
    monkeypatch.setattr(confirming, "HOLD", timedelta(0))
    server = serve(**tenant.settings, SW_VICTORIA_LOOKBACK="1s", SW_VICTORIA_DISCOVER="false")
    trace = new_trace()
    send(tenant, span(trace, 1))
    for number, start in ((2, 0), (3, -600), (4, 600)):
        send(server.http, span(trace, number, start=start))
        let_go(server)
    assert [int(s.span_id, 16) for s in server.host.trace_engine.read(Query([trace])).records] == [2, 3, 4]


@on_sqlite
def test_behind_vmauth_with_only_the_jaeger_api_and_then_a_wrong_token(serve, single, tenant, tmp_path):
    route = {"src_paths": ["/select/jaeger/.*"], "url_prefix": single.fronts["traces"].url}
    (config := tmp_path / "vmauth.yml").write_text(
        json.dumps({"users": [{"bearer_token": "right", "url_map": [route]}]})
    )
    ref = send_run(tenant, {"run.id": "seen"})
    eventually(lambda: len(tenant.query("traces", "*")) == 2)
    with closing(Daemon("vmauth", f"-auth.config={config}")) as proxy:

        def server_with(token):
            (file := tmp_path / token).write_text(token)
            file.chmod(0o600)
            return serve(**tenant.settings | {"SW_TRACES_URL": proxy.url, "SW_TRACES_TOKEN_FILE": str(file)})

        server = server_with("right")
        eventually(lambda: server.get(f"{address(ref)}/spans")["total"] == 2)
        assert "Jaeger" in server.get(address(ref))["notices"][-1]["message"]
        assert server_with("wrong").get("/health")["sources"]["traces"] == "unauthorized"


@on_sqlite
def test_a_coding_agent_that_sends_only_logs_is_found_by_its_session(server, tenant):
    def turn(session):
        ids = {"session.id": session, "prompt.id": f"of-{session}"}
        call = {
            "event.name": "api_request",
            "model": "claude-sonnet-4-5",
            "input_tokens": 100,
            "output_tokens": 5,
        }
        return [
            log("", "claude_code.user_prompt", {"event.name": "user_prompt", "prompt": "Fix it", **ids}),
            log("", "claude_code.api_request", call | ids, at=2),
        ]

    send_logs(tenant, *turn("straight"), resource={"service.name": "claude-code"})
    send_logs(server.http, *turn("through us"), resource={"service.name": "claude-code"})
    send_logs(tenant, log(new_trace(), "page view", {"session.id": "a browser's", "event.name": "click"}))
    becomes(
        lambda: sorted((r["session_id"], r["title"], r["usage"]["input_tokens"]) for r in listed(server)),
        [("straight", "Fix it", 100), ("through us", "Fix it", 100)],
    )


@on_sqlite
def test_an_import_without_times_is_kept_with_its_verdict(store, server, tmp_path):
    turns = [{"role": "user", "content": "Book it"}, {"role": "assistant", "content": "Booked."}]
    (file := tmp_path / "tau.json").write_text(
        json.dumps([{"task_id": 1, "trial": 0, "reward": 1.0, "info": {}, "traj": turns}])
    )
    imported = run_cli(store | {"SW_URL": server.url, "SW_API_KEY": server.key}, "import", file)
    assert imported.returncode == 0, imported.stderr
    (run,) = eventually(lambda: [run for run in listed(server) if run["output"]])
    assert (run["output"], run["latest_verdict"]["value"]) == ("Booked.", {"decision": "pass"})


@on_sqlite
def test_a_run_too_large_for_one_answer_does_not_stop_other_summaries(server, tenant, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_ANSWER_BYTES", 400_000)
    huge, small = new_trace(), new_trace()
    send(
        tenant,
        *(span(huge, n, 0, chat() | {"text": "x" * 2000}) for n in range(1, 300)),
        span(small, 1, 0, chat()),
    )
    becomes(lambda: sorted(run["usage"]["spans"] for run in listed(server)), [1, 100])
    assert "Only the first 100 " in server.get(address(f"otlp:{huge}"))["notices"][0]["message"]
