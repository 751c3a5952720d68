"""A database that the Go server wrote is taken over in place."""

from pathlib import Path

import psycopg
import pytest

from superwitness.testing.servers import eventually
from tests.conftest import on_postgres
from tests.support import board
from tests.support.api import judge, listed
from tests.support.commands import run_cli
from tests.support.otlp import send_run

pytestmark = [on_postgres, pytest.mark.unmigrated]
TABLES = ("verdicts", "rubrics", "runs", "sessions")


@pytest.fixture
def owner(store):
    with psycopg.connect(store["SW_MIGRATE_DATABASE_URL"], autocommit=True) as connection:
        connection.execute(Path(__file__).with_name("original.sql").read_text())
        yield connection


def contents(owner):
    return {
        table: [row for (row,) in owner.execute(f"SELECT to_jsonb(t) FROM {table} t ORDER BY t")]
        for table in TABLES
    }


@pytest.mark.parametrize("given", ["both roles", "the owner alone"])
def test_every_row_is_kept_and_the_runtime_role_can_serve_it(store, owner, given):
    before = contents(owner)
    settings = store if given == "both roles" else store | {"SW_DATABASE_URL": ""}
    assert run_cli(settings, "migrate").stdout == "the store is up to date\n"

    after = contents(owner)
    for table in TABLES:
        assert [{name: row[name] for name in before[table][0]} for row in after[table]] == before[table]
    runtime_only = store | {"SW_MIGRATE_DATABASE_URL": ""}
    assert "brd_01/run_300" in run_cli(runtime_only, "runs", "--json").stdout


def test_its_verdicts_and_rubrics_are_served_and_can_be_built_on(owner, serve):
    server = serve()
    history = server.get("/v1/verdicts", subject_kind="run", subject_ref="superpipeline:brd_01/run_1")
    first, second, _ = history["verdicts"]
    assert (first["judge"], first["comment"]) == ("hub-account-7", "two\nlines")
    assert (first["created_at"], first["superseded_by"]) == ("2026-06-02T00:00:00.000001Z", "vrd_second")
    assert second["evidence_refs"] == [{"session_id": "s", "seq_from": 1, "seq_to": 2}]
    nothing = server.get("/v1/verdicts", subject_kind="run", subject_ref="superpipeline:brd_01/run_2")
    assert nothing["verdicts"][0]["value"] == {"score": None}
    rubrics = {(r["id"], r["version"]): r for r in server.get("/v1/rubrics")["rubrics"]}
    assert rubrics["odd id/é", 1]["recognised_scale"] is None
    assert rubrics["success", 1]["name"] == "Our own success"
    runs = server.get("/v1/runs")
    assert runs["counts"]["succeeded"] == 300
    assert runs["runs"][0]["latest_verdict"]["value"] == {"score": 0}

    # Another judge has used this key, and keys are now each judge's own.
    added = judge(server.http, "superpipeline:brd_01/run_3", standard="rubric:quality@2", idempotency_key="a")
    assert added.status_code == 201, added.text


def test_it_is_still_append_only_and_wider_grants_are_taken_back(store, owner, serve):
    owner.execute("GRANT ALL ON verdicts, rubrics TO superwitness_app")
    serve()
    for table in ("verdicts", "rubrics"):
        for change in (f"UPDATE {table} SET id = id", f"DELETE FROM {table}", f"TRUNCATE {table}"):
            with pytest.raises(psycopg.errors.RaiseException):
                owner.execute(change)
            with (
                psycopg.connect(store["SW_DATABASE_URL"]) as runtime,
                pytest.raises(psycopg.errors.InsufficientPrivilege),
            ):
                runtime.execute(change)


def test_spans_join_a_run_that_the_original_listed(owner, serve):
    server = serve(plugins={"board": board})
    send_run(server.http, {"run.id": "run_300"})
    eventually(lambda: listed(server, source="superpipeline")[0]["usage"]["model_calls"] == 1)
    assert listed(server, source="otlp") == []


def test_an_earlier_release_without_the_registry_is_adopted(owner, serve):
    owner.execute("DROP TABLE runs, sessions; DELETE FROM goose_db_version WHERE version_id > 1")
    server = serve()
    assert len(server.get("/v1/verdicts", subject_kind="attempt", subject_ref="attempt_01")["verdicts"]) == 1
    assert send_run(server.http) == listed(server)[0]["ref"]


def test_a_later_release_than_we_know_is_refused_untouched(store, owner):
    owner.execute("INSERT INTO goose_db_version (version_id, is_applied) VALUES (6, true)")
    before = contents(owner)
    refused = run_cli(store, "migrate")
    assert refused.returncode == 1
    assert "migration 6" in refused.stderr
    assert contents(owner) == before
