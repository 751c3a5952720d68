"""How the work of each read grows with the store, counted in queries, plans and SQLite's own steps."""

from contextlib import ExitStack
from typing import NamedTuple

import psycopg
import pytest
import sqlalchemy as sa
from starlette.testclient import TestClient

from benchmarks.stocking import copy_runs, judge_runs
from benchmarks.workloads import SHORT, generate
from superwitness.access.keys import create_key
from superwitness.access.principals import OWNER
from superwitness.host import Host
from superwitness.operations import Context
from superwitness.rest.app import create_app
from superwitness.runs.rollups import FOLD

SENT, SMALL, GROWTH = 100, 600, 4
VERSIONS = "baseline=version=1&candidate=version=2"
NEXT_REVIEW = "/v1/reviews/next"
EXPORT = "/runs/export?tool=read_file"
# Each read, with the most queries that it may make.
FLAT = {
    "/v1/runs": 6,
    "/v1/runs?status=failed": 6,
    "/v1/runs?scope=project-1": 6,
    "/v1/runs?q={ticket}": 8,
    "/v1/{run}": 8,
    "/v1/{run}/replay": 8,
    "/v1/verdicts?subject_kind=run&subject_ref=otlp:{trace}": 6,
    "/v1/stats": 3,
    "/v1/sessions?limit=5": 3,
    "/runs": 8,
    "/{run}": 20,
}
LINEAR = {
    "/v1/runs?needs_verdict=true": 6,
    "/v1/runs?verdict=fail": 6,
    "/v1/runs?config=version=2": 6,
    "/v1/runs?tool=read_file": 6,
    "/v1/stats/latency": 2,
    "/v1/stats/breakdown?by=model": 2,
    "/v1/scopes": 2,
    "/v1/findings": 4,
    "/v1/scores?bucket=hour": 10,
    f"/v1/compare?{VERSIONS}": 16,
    "/v1/calibration": 16,
    "/v1/kpis": 22,
    EXPORT: 22,
    NEXT_REVIEW: 24,
    "/v1/reviews": 6,
    "/?part=quality": 22,
}


class Work(NamedTuple):
    queries: list
    steps: int


class Watched:
    """A store with no background work, so that every query is the request's own."""

    def __init__(self, host):
        host.migrate()
        self.host, self._queries, self._steps = host, [], 0
        key = create_key(Context(host, OWNER), name="reader", kind="human", grants=["admin"]).key
        self.http = TestClient(create_app(host), "http://127.0.0.1", headers={"x-api-key": key})
        sent = generate(SHORT, SENT, seed=1)
        for batch in sent.batches:
            headers = {"content-type": "application/x-protobuf"}
            self.http.post("/v1/traces", content=batch, headers=headers).raise_for_status()
        host.summaries.catch_up(120)
        trace = sent.traces[0]
        self._names = {"trace": trace, "run": f"runs/otlp/{trace}", "ticket": sent.tickets[0]}

    def _step(self):
        self._steps += 1

    def _note(self, _connection, cursor, statement, values, *_more):
        self._queries.append((statement, values))
        if not self.host.db.is_postgres:
            cursor.connection.set_progress_handler(self._step, 100)

    def grow(self, total):
        """The newest third are left unjudged."""
        copy_runs(self.host, SENT, total * 2 // 3)
        judge_runs(self.host, seed=total)
        copy_runs(self.host, SENT, total)
        FOLD.run(self.host, None)

    def work(self, path):
        self._queries, self._steps = [], 0
        sa.event.listen(self.host.db.engine, "before_cursor_execute", self._note)
        if path == NEXT_REVIEW:
            run = self.http.post(path, json={"audit_share": 0}).json()["run"]
            self.http.post("/v1/reviews/skip", json={"ref": run["ref"]}).raise_for_status()
        else:
            self.http.get(path.format(**self._names)).raise_for_status()
        sa.event.remove(self.host.db.engine, "before_cursor_execute", self._note)
        return Work(self._queries, self._steps)


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda **settings: Watched(
            stack.enter_context(Host({"SW_HOME": str(tmp_path_factory.mktemp("home")), **settings}))
        )


@pytest.fixture(scope="module")
def growth(watch):
    """For each read, its work on a SQLite store, and on one several times the size."""
    store, found = watch(), {path: [] for path in FLAT | LINEAR}
    for total in (SMALL, GROWTH * SMALL):
        store.grow(total)
        for path, works in found.items():
            works.append(store.work(path))
    return found


@pytest.mark.parametrize(("path", "most"), (FLAT | LINEAR).items())
def test_a_read_makes_few_queries_however_many_runs_there_are(growth, path, most):
    assert 0 < max(len(work.queries) for work in growth[path]) <= most


@pytest.mark.parametrize("path", FLAT)
def test_lists_totals_and_single_runs_take_no_more_work_in_a_larger_store(growth, path):
    small, large = growth[path]
    assert large.steps <= 2 * small.steps + 5


@pytest.mark.parametrize("path", LINEAR)
def test_a_read_of_every_run_takes_work_in_proportion(growth, path):
    small, large = growth[path]
    assert large.steps <= 1.5 * GROWTH * small.steps + 5


def test_taking_a_review_reads_the_runs_twice_and_not_the_verdicts_of_a_lone_judge(growth):
    counting, taking = growth["/v1/reviews"][-1], growth[NEXT_REVIEW][-1]
    assert taking.steps <= 3.5 * counting.steps


def test_an_export_applies_its_filter_no_more_often_for_more_runs(growth):
    filtered = [sum("run_usage" in statement for statement, _ in work.queries) for work in growth[EXPORT]]
    assert 0 < filtered[0] == filtered[1]


def test_postgres_reads_lists_and_single_runs_by_index_before_it_has_statistics(watch, postgres):
    settings = postgres.new_database()
    store = watch(**settings)
    with psycopg.connect(settings["SW_MIGRATE_DATABASE_URL"]) as owner:
        owner.execute("ALTER TABLE runs SET (autovacuum_enabled = off)")
    store.grow(GROWTH * SMALL)
    for path, most in FLAT.items():
        queries = store.work(path).queries
        # Here the telemetry is in the same database.
        assert 0 < len(queries) <= most + 2, path
        with store.host.db.read() as connection:
            for statement, values in queries:
                plan = "\n".join(connection.exec_driver_sql(f"EXPLAIN {statement}", values).scalars())
                assert "Seq Scan on runs " not in plan, f"{path}\n{plan}"


def test_a_page_out_of_many_matches_is_the_page_that_a_plain_search_gives(store, watch, monkeypatch):
    watched = watch(**store)
    watched.grow(SMALL)
    paths = (
        "/v1/runs?verdict=fail",
        "/v1/runs?q=ledger",
        "/v1/runs?q=ledger led*",
        "/v1/runs?config=version=2",
    )
    plain = [watched.http.get(path).json() for path in paths]
    assert [len(answer["runs"]) for answer in plain] == [50] * 4
    monkeypatch.setattr("superwitness.runs.listing._MANY_RUNS", 10)
    assert [watched.http.get(path).json() for path in paths] == plain
