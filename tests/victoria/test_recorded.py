"""The plugin against what real engines once answered."""

import json
import random
import re
from urllib.parse import parse_qs

import pytest
import zstandard

from superwitness.testing.servers import eventually
from superwitness.testing.stand_in import Reply, StandIn
from superwitness_otlp.protobuf import REQUESTS
from superwitness_victoria.confirming import confirm
from tests.conftest import on_sqlite
from tests.support.api import DATA, address, listed, refusal
from tests.support.clock import Clock
from tests.support.commands import run_cli
from tests.support.otlp import new_trace, send, send_run, span

pytestmark = on_sqlite
RECORDED = {e["name"]: e for file in DATA.glob("victoria/*.json") for e in json.loads(file.read_text())}
RUN = address("otlp:run_01")


def recorded(name, change=lambda body: body):
    response = RECORDED[name]["response"]
    # Told of more than comes, the reader finds the connection broken.
    broken = {"Transfer-Encoding": "chunked", "Connection": "close"} if response.get("aborted") else {}
    return Reply(change(response["body"]).encode(), response["status"], broken)


def answering(name, change=lambda body: body):
    return lambda request: recorded(name, change)


def queries(engine):
    return [
        parse_qs(r.body.decode())["query"][0] for r in engine.requests if r.path.endswith("/logsql/query")
    ]


@pytest.fixture
def traces():
    with StandIn(answering("run_spans")) as engine:
        yield engine


@pytest.fixture
def logs():
    with StandIn(answering("run_logs")) as engine:
        yield engine


@pytest.fixture
def settings(traces, logs):
    return {"SW_TRACES_URL": traces.url, "SW_LOGS_URL": logs.url, "SW_VICTORIA_DISCOVER": "false"}


@pytest.fixture
def server(serve, settings):
    return serve(**settings)


def test_one_query_finds_a_runs_spans_whatever_their_services(server, traces):
    document = server.get(RUN)
    assert (document["usage"]["spans"], len(document["trace"]["trace_ids"])) == (5, 3)
    assert (document["log_count"], document["error_count"]) == (14, 4)
    assert [notice["kind"] for notice in document["notices"]] == ["dropped"]
    (query,) = queries(traces)
    assert '"span_attr:run.id":="run_01" or "resource_attr:run.id":="run_01"' in query
    assert "service" not in query
    assert parse_qs(traces.requests[0].body.decode())["disable_latency_offset"] == ["true"]


def number_last(body):
    return re.sub(r'"(event|link):(\d+):([^"]+)"', r'"\1:\3:\2"', body)


@pytest.mark.parametrize("layout", [str, number_last])
def test_events_and_links_are_read_in_both_layouts(server, traces, layout):
    traces.answer = answering("run_spans", layout)
    spans = {span["span_id"]: span for span in server.get(f"{RUN}/spans")["spans"]}
    tool, chat = spans["c3d4000000000003"], spans["c3d4000000000002"]
    assert [event["name"] for event in tool["events"]] == ["exception", "retry"]
    assert tool["events"][0]["attributes"]["exception.message"] == "exit status 1"
    assert (tool["status"], tool["service"], tool["duration_ms"]) == ("error", "tool-gateway", 1000)
    assert spans["c3d400000000000a"]["links"][0]["span_id"] == "c3d4000000000001"
    assert (chat["attributes"]["t.string"], chat["attributes"]["t.empty"]) == ('héllo "x"\nline 2', "")
    assert spans["c3d4000000000001"]["start"] == "2027-01-02T16:05:00.000000123Z"


@pytest.mark.parametrize(("run", "count"), [("long", 4), ("lossy", 2), ("retried", 1)])
def test_awkward_runs_have_each_stored_span_once(server, traces, run, count):
    traces.answer = answering(f"run_spans_{run}")
    spans = server.get(f"{address(f'otlp:run_{run}')}/spans")["spans"]
    assert len(spans) == count
    assert all(0 <= span["duration_ms"] < 2e8 for span in spans)


def test_a_run_id_is_quoted_as_the_engine_accepted_it(server, traces):
    traces.answer = answering("run_spans_odd_id")
    run_id = json.loads(RECORDED["run_spans_odd_id"]["response"]["body"])["span_attr:run.id"]
    accepted = re.search(
        r'"span_attr:run.id":=".*?[^\\]" or', RECORDED["run_spans_odd_id"]["request"]["form"]["query"]
    )
    assert server.get(f"{address(f'otlp:{run_id}')}/spans")["total"] == 1
    assert accepted[0] in queries(traces)[0]


def test_log_pages_hold_each_line_once_however_ties_are_ordered(server, logs):
    shuffler = random.Random(1)
    logs.answer = answering("run_logs", lambda body: "\n".join(shuffler.sample(body.split("\n")[:-1], 14)))
    lines, cursor = [], ""
    while cursor is not None:
        page = server.get(f"{RUN}/logs", limit=1, cursor=cursor)
        lines, cursor = lines + page["logs"], page["next_cursor"]
    assert lines == server.get(f"{RUN}/logs")["logs"]
    assert len({line["message"] for line in lines}) == 14
    assert "line 1\nline 2\u2028same record" in [line["message"] for line in lines]


def test_levels_are_read_from_old_and_new_fields(server, logs):
    assert [line["message"] for line in server.get(f"{RUN}/logs", level="warn")["logs"]] == ["slow model"]
    logs.answer = answering("errors_severity_attrs")
    assert server.get(f"{address('otlp:run_sim')}/logs", level="error")["total"] == 3


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        ("syntax_error", "unavailable"),
        ("timeout_before_output", "timeout"),
        ("timeout_mid_stream", "unavailable"),
        ("auth_missing", "unauthorized"),
        ("cluster_node_down_traces", "unavailable"),
    ],
)
def test_a_failing_engine_is_named_and_its_words_stay_private(server, traces, failure, status):
    traces.answer = answering(failure)
    document = server.get(RUN)
    assert (document["sources"]["traces"], document["sources"]["logs"]) == (status, "ok")
    assert document["trace"]["status"] == "unknown"
    refused = server.http.get(f"{RUN}/spans")
    assert refusal(refused)[1] == f"traces_{status}"
    assert "127.0.0.1" not in refused.text
    assert server.get("/health")["sources"]["traces"] == status


def jaeger_only(request):
    if request.path.endswith("/services"):
        return recorded("services")
    if request.path.endswith("/traces"):
        on_resource = "resource_attr" in request.query["tags"]
        if on_resource:
            return recorded(
                "search_resource_attr" if request.query["service"] == "grader" else "search_grader"
            )
        return recorded(f"search_{request.query['service']}")
    return recorded(f"trace_{request.path[-1]}") if "jaeger" in request.path else Reply(status=404)


def test_the_jaeger_api_stands_in_and_is_marked(server, traces):
    def essence():
        names = "trace_id", "span_id", "name", "service", "attributes", "status", "events", "kind"
        return [
            [span.get(name) for name in (*names, "parent_span_id")]
            for span in server.get(f"{RUN}/spans")["spans"]
        ]

    by_logsql = essence()
    traces.answer = jaeger_only
    assert essence() == by_logsql
    assert "Jaeger" in server.get(RUN)["notices"][-1]["message"]
    assert server.get("/health")["sources"]["traces"] == "ok"


def test_a_token_a_tenant_and_a_path_prefix_are_sent(serve, settings, traces, logs, tmp_path):
    (token := tmp_path / "token").write_text("s3cret\n")
    token.chmod(0o600)
    more = {
        "SW_TRACES_URL": f"{traces.url}/vt/",
        "SW_TRACES_TOKEN_FILE": str(token),
        "SW_LOGS_URL": logs.url.replace("//", "//demo:demo@"),
        "SW_VICTORIA_HEADERS": "AccountID=7, ProjectID=2",
    }
    serve(**settings | more).get(RUN)
    asked = traces.requests[0]
    assert (asked.path, asked.headers["authorization"]) == ("/vt/select/logsql/query", "Bearer s3cret")
    assert (asked.headers["accountid"], asked.headers["projectid"]) == ("7", "2")
    assert logs.requests[0].headers["authorization"] == "Basic ZGVtbzpkZW1v"


def test_a_token_file_that_others_can_read_stops_the_server(store, settings, tmp_path):
    (token := tmp_path / "token").write_text("s3cret")
    token.chmod(0o644)
    refused = run_cli(
        store | settings | {"SW_LOGS_TOKEN_FILE": str(token), "SW_LISTEN": "127.0.0.1:0"}, "serve"
    )
    assert refused.returncode == 1
    assert "SW_LOGS_TOKEN_FILE" in refused.stderr


def test_forwarding_sends_protobuf_and_a_failure_makes_the_sender_retry(serve, settings):
    with StandIn() as inserter:
        server = serve(**settings, SW_TRACES_INSERT_URL=inserter.url)
        send(server.http, span(new_trace(), 1, 0, {"run.id": "r1", "k" * 200: "too long a name"}))
        (request,) = inserter.requests
        assert request.path == "/insert/opentelemetry/v1/traces"
        sent = REQUESTS["traces"].FromString(zstandard.decompress(request.body))
        names = {pair.key for pair in sent.resource_spans[0].scope_spans[0].spans[0].attributes}
        assert names == {"run.id", "superwitness.batch", "superwitness.copy"}

        inserter.take_down()
        body = {"resourceSpans": [{"scopeSpans": [{"spans": [span(new_trace(), 1)]}]}]}
        refused = server.http.post("/v1/traces", json=body)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")


def test_metrics_go_on_to_victoria_metrics_as_protobuf(serve):
    points = {"dataPoints": [{"asInt": "3", "timeUnixNano": "1"}, {"asInt": "4", "timeUnixNano": "2"}]}
    body = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "tokens", "gauge": points}]}]}]}
    with StandIn() as engine:
        server = serve(SW_METRICS_URL=engine.url)
        assert server.post("/v1/metrics", **body) == {}
        (request,) = engine.requests
        (metric,) = REQUESTS["metrics"].FromString(request.body).resource_metrics[0].scope_metrics[0].metrics
        assert (request.path, metric.name) == ("/opentelemetry/v1/metrics", "tokens")
        assert [point.as_int for point in metric.gauge.data_points] == [3, 4]

        assert server.http.post("/v1/metrics", json={"resourceMetrics": 5}).status_code == 400
        engine.answer = lambda request: Reply(b"cannot parse", 400)
        assert server.post("/v1/metrics", **body)["partialSuccess"]["rejectedDataPoints"] == "2"
        engine.take_down()
        assert server.http.post("/v1/metrics", json=body).status_code == 503
        assert server.get("/health")["sources"]["metrics"] == "unavailable"


def test_a_batch_is_read_from_our_store_and_sent_again_until_victoria_has_it(serve, settings, traces, caplog):
    readable, clock = 1, Clock()

    def answer(request):
        if "/insert/" in request.path:
            return Reply()
        query = parse_qs(request.body.decode())["query"][0]
        batch = "stats by" in query and re.search(r'batch":in\("(\w+)"', query)
        return Reply({"span_attr:superwitness.batch": batch[1], "records": str(readable)} if batch else b"")

    def sends_after(seconds):
        clock.advance(seconds=seconds)
        confirm("traces", server.host)
        return sum("/insert/" in request.path for request in traces.requests)

    traces.answer = answer
    server = serve(clock=clock, **settings)
    server.host.jobs.stop()
    ref = send_run(server.http)
    assert [run["usage"]["spans"] for run in eventually(lambda: listed(server))] == [2]
    assert (sends_after(40), sends_after(30), sends_after(30)) == (1, 2, 2)
    assert server.get(f"{address(ref)}/spans")["total"] == 2
    readable = 2
    assert (sends_after(10), sends_after(100)) == (2, 2)
    assert server.get(f"{address(ref)}/spans")["total"] == 0, "it is now asked of Victoria"
    assert re.match(r"\(_time:>=\S+ _time:<", queries(traces)[-1]), "and only where it was filed"

    readable = 0
    send_run(server.http)
    assert [sends_after(61) for _ in range(5)] == [4, 5, 6, 6, 6]
    assert "victoria.records_missing" in caplog.messages
