import re
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from superwitness.plugin import SourceError, hookimpl
from superwitness.plugin.sources import AttemptSource
from superwitness.testing.servers import eventually
from superwitness.testing.stand_in import StandIn
from superwitness_ops import exporting
from superwitness_otlp.protobuf import REQUESTS
from tests.conftest import on_sqlite
from tests.support.api import address
from tests.support.otlp import chat, new_trace, send, span
from tests.support.victoria import Daemon, program

DEPLOY = Path(__file__).parents[2] / "deploy"


class LockedOut(AttemptSource):
    name = "hub"

    def check(self):
        raise SourceError("the credential was refused", "unauthorized")

    def attempts(self, run):
        self.check()

    @staticmethod
    @hookimpl
    def register_attempt_source():
        return LockedOut()


def used(server):
    for trace, error in (new_trace(), "it broke"), (new_trace(), None):
        send(server.http, span(trace, 1, start=3500, error=error), span(trace, 2, 1, chat(), start=3500))
    server.settle()
    for _ in range(2):
        server.get(address(f"otlp:{trace}"))
    return server


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").raise_for_status().text)
    return {
        (s.name, *(s.labels[k] for k in sorted(s.labels))): s.value
        for family in families
        for s in family.samples
    }


def test_metrics_count_the_servers_work_and_the_fleets(serve):
    server = used(serve(plugins={"hub": LockedOut}))
    found = samples(server)
    assert found["superwitness_source_fetches_total", "traces", "ok"] == 2
    assert found["superwitness_source_fetches_total", "hub", "unauthorized"] == 2
    assert ("superwitness_source_fetches_total", "verdicts", "ok") not in found
    assert (found["superwitness_source_up", "hub"], found["superwitness_source_up", "verdicts"]) == (0, 1)
    assert server.get("/health")["sources"]["hub"] == "unauthorized"
    requests = "superwitness_http_request_duration_seconds_count"
    assert (
        found[requests, "GET", "/v1/runs/{source}/{run_id}", "200"]
        == found[requests, "POST", "/v1/traces", "200"]
        == 2
    )
    assert found["superwitness_recent_runs", "otlp", "failed"] == 1
    assert found["superwitness_recent_input_tokens",] == 200


@on_sqlite
def test_metrics_need_a_reader_and_strangers_add_no_series(server):
    assert server.client().get("/metrics").status_code == 401
    assert server.caller("sender", "service", "telemetry:write").get("/metrics").status_code == 403
    for number in range(3):
        server.client().request("PURGE", f"/v1/made-up-{number}")
    assert not [key for key in samples(server) if "made-up" in str(key) or "PURGE" in key]


@on_sqlite
def test_own_traces_and_metrics_go_to_the_otlp_endpoint(serve, monkeypatch):
    monkeypatch.setattr(exporting, "EVERY_S", 0.5)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "200")

    def received(signal):
        return [REQUESTS[signal].FromString(r.body) for r in collector.requests if r.path == f"/v1/{signal}"]

    def points(name):
        metrics = [
            m for r in received("metrics")[-1:] for m in r.resource_metrics[0].scope_metrics[0].metrics
        ]
        data = [getattr(m, m.WhichOneof("data")) for m in metrics if m.name == name]
        return {
            tuple(sorted(a.value.string_value for a in p.attributes)): p.as_int or p.as_double
            for d in data
            for p in d.data_points
        }

    def spans():
        return [s.name for r in received("traces") for s in r.resource_spans[0].scope_spans[0].spans]

    with StandIn() as collector:
        used(serve(SW_OTLP_ENDPOINT=collector.url))
        eventually(lambda: points("superwitness.source.fetches").get(("ok", "traces")) == 2)
        eventually(lambda: points("superwitness.recent.runs").get(("failed", "otlp")) == 1)
        eventually(lambda: spans() == ["GET /v1/runs/{source}/{run_id}"] * 2)
        resource = received("traces")[0].resource_spans[0].resource
        assert {a.key: a.value.string_value for a in resource.attributes}["service.name"] == "superwitness"


@on_sqlite
def test_victoria_metrics_scrapes_it_and_runs_the_alerts_and_the_dashboard(serve, tmp_path):
    program("victoria-metrics"), program("vmalert")
    server = used(serve(plugins={"hub": LockedOut}))
    (key := tmp_path / "key").write_text(server.new_key("metrics", "service", "read"))
    scrape = (DEPLOY / "scrape.yaml").read_text().replace("/etc/superwitness/metrics-key", str(key))
    scrape = scrape.replace("127.0.0.1:8790", server.url.removeprefix("http://")).replace("30s", "1s")
    (tmp_path / "scrape.yaml").write_text(scrape)
    (tmp_path / "alerts.yaml").write_text(
        re.sub(r"for: \w+", "for: 0s", (DEPLOY / "alerts.yaml").read_text())
    )
    flags = f"-promscrape.config={tmp_path}/scrape.yaml", "-search.latencyOffset=1s", "-search.disableCache"
    with closing(Daemon("victoria-metrics", *flags)) as metrics:

        def ask(query):
            return (
                metrics.http.get("/api/v1/query", params={"query": query})
                .raise_for_status()
                .json()["data"]["result"]
            )

        (fetches,) = eventually(lambda: ask('superwitness_source_fetches_total{source="traces"}'))
        assert fetches["value"][1] == "2"
        for query in re.findall("query: (.+)", (DEPLOY / "dashboard.yaml").read_text()):
            ask(query)

        rules = f"-rule={tmp_path}/alerts.yaml", f"-datasource.url={metrics.url}", "-evaluationInterval=1s"
        with StandIn() as manager, closing(Daemon("vmalert", *rules, f"-notifier.url={manager.url}")):
            eventually(lambda: any(b"hub is not answering" in request.body for request in manager.requests))


@on_sqlite
@pytest.mark.parametrize("file", ["alerts.yaml", "dashboard.yaml"])
def test_the_deployed_queries_name_only_metrics_that_exist(server, file):
    served = used(server).http.get("/metrics").text
    named = set(re.findall(r"\b(?:superwitness|process)_\w+", (DEPLOY / file).read_text()))
    assert len(named) > 5
    assert {name for name in named if not re.search(rf"^(# TYPE )?{name}\b", served, re.MULTILINE)} == set()
