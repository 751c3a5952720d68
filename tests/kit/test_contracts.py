"""Bundled plugins under the suites that strangers use. Those with stand-ins are beside their other tests."""

from contextlib import closing

import pytest

from superwitness.hooks.dispatch import Dispatcher
from superwitness.host import Host
from superwitness.plugin import RunFacts, RunRef, RunSource
from superwitness.plugin.judging import VerdictSink
from superwitness.plugin.telemetry import Found, TraceEngine
from superwitness.testing import contracts
from superwitness.testing.contracts.base import Caller
from superwitness_embedded.tables import database_of
from superwitness_fake.telemetry import HUB_TRACE


@pytest.fixture(scope="module")
def fake():
    with Host({"SW_PLUGINS": "fake", "SW_FAKE_SOURCES": "1"}) as host:
        yield host


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def embedded(request, tmp_path_factory):
    settings = {"SW_HOME": str(tmp_path_factory.mktemp("home")), "SW_PLUGINS": "embedded"}
    settings |= request.getfixturevalue("postgres").new_database() if request.param == "postgres" else {}
    with Host(settings) as host:
        host.migrate()
        yield host


@pytest.fixture
def store_outage(embedded, monkeypatch):
    return lambda: monkeypatch.setattr(embedded.shared(database_of), "ready", False)


class TestEmbeddedTraces(contracts.TraceEngineContract):
    @pytest.fixture
    def engine(self, embedded):
        return embedded.trace_engine

    @pytest.fixture
    def outage(self, store_outage):
        return store_outage


class TestEmbeddedLogs(contracts.LogEngineContract):
    @pytest.fixture
    def engine(self, embedded):
        return embedded.log_engine

    @pytest.fixture
    def outage(self, store_outage):
        return store_outage


class TestFakeRuns(contracts.RunSourceContract):
    known_ref, unknown_ref = "brd_01/run_01", "brd_01/run_02"

    @pytest.fixture
    def source(self, fake):
        return fake.run_sources["superpipeline"]


class TestFakeAttempts(contracts.AttemptSourceContract):
    known_run, unknown_run = (RunRef("superpipeline", f"brd_01/run_0{number}") for number in (1, 2))

    @pytest.fixture
    def source(self, fake):
        return fake.attempt_sources[0]


class TestFakeTraces(contracts.TraceEngineContract):
    held_trace = HUB_TRACE

    @pytest.fixture
    def engine(self, fake):
        return fake.trace_engine


class TestFakeLogs(contracts.LogEngineContract):
    held_trace = HUB_TRACE

    @pytest.fixture
    def engine(self, fake):
        return fake.log_engine


class TestSourcesThatOnlyNameRuns(contracts.RunSourceContract):
    known_ref, unknown_ref = "one/1", "one/2"

    @pytest.fixture(params=["chatlog", "superpipeline", "tilth"])
    def source(self, request):
        with Host({"SW_PLUGINS": request.param}) as host:
            yield host.run_sources[request.param]


class Careless(RunSource):
    """It reads `1?x=1` as `1`, as one would that puts refs in URLs unquoted, and hides its outages."""

    name = "careless"

    def read(self, ref):
        return RunFacts() if ref.partition("?")[0] == "1" else None


class Doubling(TraceEngine):
    name = "doubling"

    def __init__(self):
        self.spans = []

    def write(self, streams):
        self.spans += [span for spans in streams.values() for span in spans]
        return []

    def read(self, query):
        return Found(self.spans)


class Swallowing(VerdictSink):
    name = "swallowing"

    def deliver(self, verdicts):
        pass


def test_the_suites_fail_what_is_wrong():
    runs = type("Runs", (contracts.RunSourceContract,), {"known_ref": "1", "unknown_ref": "2"})()
    traces, sinks = contracts.TraceEngineContract(), contracts.VerdictSinkContract()
    with closing(Dispatcher(30)) as dispatcher:
        call = Caller(dispatcher)
        for test, *fixtures in [
            (runs.test_an_odd_ref_is_refused_or_unknown, Careless(), call),
            (runs.test_an_outage_is_not_a_missing_run, Careless(), call, lambda: None),
            (traces.test_a_resent_record_is_read_once, Doubling(), call),
            (traces.test_reads_back_only_the_streams_asked_for, Doubling(), call),
            (sinks.test_verdicts_have_arrived_in_order_on_return, Swallowing(), list, call),
            (sinks.test_an_outage_is_not_a_delivery, Swallowing(), call, lambda: None),
        ]:
            with pytest.raises(AssertionError):
                test(*fixtures)
