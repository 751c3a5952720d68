import base64
import json
import shutil
from contextlib import ExitStack

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from standardwebhooks import Webhook, WebhookVerificationError

from superwitness.host import Host
from superwitness.plugin import SettingsError, SourceError
from superwitness.testing.contracts import VerdictSinkContract
from superwitness.testing.contracts.sinks import make_verdict
from superwitness.testing.servers import eventually
from superwitness.testing.stand_in import Reply, StandIn
from tests.conftest import on_sqlite
from tests.support.api import address, judge, listed
from tests.support.otlp import send_run, span_id

OLD, NEW = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"o", b"n"))


@pytest.fixture
def receiver():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def sink_for(tmp_path_factory):
    store = {"SW_HOME": str(tmp_path_factory.mktemp("home")), "SW_PLUGINS": "sinks"}

    def make(**settings):
        host = stack.enter_context(Host(store | settings))
        host.migrate()
        return host.verdict_sinks[0]

    with ExitStack() as stack:
        yield make


def records(receiver):
    exports = [ExportLogsServiceRequest.FromString(request.body) for request in receiver.requests]
    return [
        record for one in exports for logs in one.resource_logs for record in logs.scope_logs[0].log_records
    ]


def attributes(record):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in record.attributes}


class TestWebhook(VerdictSinkContract):
    @pytest.fixture
    def sink(self, sink_for, receiver):
        return sink_for(
            SW_SINK_WEBHOOK_URL=f"{receiver.url}/in/?t=hunter2", SW_SINK_WEBHOOK_SECRET=f"{OLD}, {NEW}"
        )

    @pytest.fixture
    def received(self, receiver):
        posts = lambda: (one for one in receiver.requests if one.method == "POST")  # noqa: E731
        return lambda: [Webhook(NEW).verify(one.body, one.headers)["data"]["id"] for one in posts()]

    @pytest.fixture
    def outage(self, receiver):
        return receiver.take_down

    def test_either_secret_verifies_and_a_changed_body_does_not(self, sink, receiver):
        sink.deliver([verdict := make_verdict()])
        [request] = receiver.requests
        assert (request.path, request.query, request.headers["webhook-id"]) == (
            "/in/",
            {"t": "hunter2"},
            verdict.id,
        )
        assert Webhook(OLD).verify(request.body, request.headers)["type"] == "verdict.recorded"
        with pytest.raises(WebhookVerificationError):
            Webhook(OLD).verify(request.body.replace(b"pass", b"fail"), request.headers)

    @pytest.mark.parametrize("status", [302, 400, 401, 410, 429])
    def test_only_a_2xx_is_a_delivery(self, sink, receiver, status):
        receiver.answer = lambda request: Reply(b"hunter2", status, {"Location": f"{receiver.url}/other"})
        with pytest.raises(SourceError, match=f"^answered {status}$"):
            sink.deliver([make_verdict()])
        assert len(receiver.requests) == 1

    def test_an_endless_answer_is_cut_off_and_the_url_is_not_quoted(self, sink, receiver):
        receiver.answer = lambda request: Reply(b"x" * 9 * 2**20)
        with pytest.raises(SourceError, match=r"^the receiver sent more than 8 MiB$"):
            sink.deliver([make_verdict()])


class TestFile(VerdictSinkContract):
    @pytest.fixture
    def path(self, tmp_path):
        return tmp_path / "out" / "verdicts.jsonl"

    @pytest.fixture
    def sink(self, sink_for, path):
        return sink_for(SW_SINK_FILE=str(path))

    @pytest.fixture
    def received(self, path):
        return lambda: (
            [json.loads(line)["id"] for line in path.read_bytes().splitlines()] if path.exists() else []
        )

    @pytest.fixture
    def outage(self, path):
        return path.parent.touch

    @pytest.mark.parametrize("kept", [1, 5, 60, -2])
    def test_a_torn_line_is_written_again_whole(self, sink, path, received, kept):
        first, torn = make_verdict(), make_verdict()
        sink.deliver([first, torn])
        whole, second = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(whole + second[:kept])
        sink.deliver([torn])
        assert received() == [first.id, torn.id]

    def test_a_last_line_that_an_editor_left_without_its_newline_is_kept(self, sink, path, received):
        sink.deliver([first := make_verdict()])
        path.write_bytes(path.read_bytes().rstrip())
        sink.deliver([second := make_verdict()])
        assert received() == [first.id, second.id]

    def test_it_is_private_survives_rotation_and_keeps_other_text(self, sink, path):
        sink.deliver([make_verdict()])
        assert path.stat().st_mode & 0o077 == 0
        shutil.move(path, path.with_suffix(".1"))
        path.write_text("my own note")
        sink.deliver([verdict := make_verdict()])
        note, line = path.read_text().splitlines()
        assert (note, json.loads(line)["id"]) == ("my own note", verdict.id)


class TestOtlp(VerdictSinkContract):
    @pytest.fixture
    def sink(self, sink_for, receiver):
        return sink_for(SW_SINK_OTLP_URL=receiver.url, SW_SINK_OTLP_HEADERS="Authorization=Basic%20a2V5==")

    @pytest.fixture
    def received(self, receiver):
        return lambda: [attributes(record)["superwitness.verdict.id"] for record in records(receiver)]

    @pytest.fixture
    def outage(self, receiver):
        return receiver.take_down

    def test_a_score_of_zero_is_sent(self, sink, receiver):
        sink.deliver([make_verdict(value={"score": 0})])
        assert attributes(records(receiver)[0])["gen_ai.evaluation.score.value"] == 0
        assert (receiver.requests[0].path, receiver.requests[0].headers["authorization"]) == (
            "/v1/logs",
            "Basic a2V5==",
        )

    def test_a_sign_in_page_is_not_a_delivery(self, sink, receiver):
        receiver.answer = lambda request: Reply(b"<html>", headers={"Content-Type": "text/html"})
        with pytest.raises(SourceError, match="web page"):
            sink.deliver([make_verdict()])


@on_sqlite
@pytest.mark.parametrize("project", [None, "shop"])
def test_events_that_a_collector_passes_back_make_no_verdict_and_no_run(serve, receiver, project):
    server = serve(SW_SINK_OTLP_URL=receiver.url)
    protobuf = {"Content-Type": "application/x-protobuf"}
    receiver.answer = lambda request: Reply(
        server.http.post(request.path, content=request.body, headers=protobuf).content
    )
    ref = send_run(server.caller("agent", "service", "telemetry:write", project=project))
    before = listed(server)
    verdict = judge(server.http, ref, "fail", comment="Wrong sum", evidence_refs=[span_id(2)]).json()
    eventually(lambda: server.get("/v1/sinks")["sinks"][0]["waiting"] == 0)

    [record] = records(receiver)
    assert (record.event_name, f"otlp:{record.trace_id.hex()}") == ("gen_ai.evaluation.result", ref)
    assert record.span_id.hex() == span_id(2)
    said = [attributes(record)[f"gen_ai.evaluation.{key}"] for key in ("name", "score.label", "explanation")]
    assert said == ["rubric:success@1", "fail", "Wrong sum"]
    same = ("ref", "status", "usage", "ended_at")
    assert [[run[key] for key in same] for run in listed(server)] == [
        [run[key] for key in same] for run in before
    ]
    assert [one["id"] for one in server.get(address(ref))["verdicts"]] == [verdict["id"]]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("SW_SINK_WEBHOOK_URL", "http://127.0.0.1:1", "SW_SINK_WEBHOOK_SECRET: is required"),
        ("SW_SINK_WEBHOOK_URL", "hunter2.example/in", "SW_SINK_WEBHOOK_URL"),
        ("SW_SINK_WEBHOOK_SECRET", "hunter2!", "base64"),
        ("SW_SINK_WEBHOOK_SECRET", "whsec_hunter2", "24 bytes"),
        ("SW_SINK_OTLP_HEADERS", "Authorization: hunter2", "name=value"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(name, value, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        Host({name: value})
    assert "hunter2" not in str(raised.value)
