"""The runtime role on Postgres, with only the grants that `migrate` gave it."""

import psycopg
import pytest

from superwitness.testing.servers import eventually
from tests.conftest import on_postgres
from tests.support.api import judge, refusal
from tests.support.commands import run_cli
from tests.support.otlp import send_run

pytestmark = on_postgres


def test_the_runtime_role_cannot_change_a_verdict_or_its_guards(store, server):
    ref = send_run(server.http)
    server.settle()
    verdict = judge(server.http, ref).json()
    forbidden = [
        "UPDATE verdicts SET comment = 'changed'",
        "DELETE FROM verdicts",
        "TRUNCATE verdicts",
        "DROP TRIGGER verdicts_append_only ON verdicts",
        "DROP TRIGGER verdicts_no_truncate ON verdicts",
        "ALTER TABLE verdicts DISABLE TRIGGER ALL",
        "DROP FUNCTION superwitness_refuse_mutation CASCADE",
        "DROP TABLE verdicts",
        "SET session_replication_role = replica",
        "UPDATE rubrics SET body = 'changed'",
        "DELETE FROM alembic_version_core",
    ]
    with psycopg.connect(store["SW_DATABASE_URL"], autocommit=True) as runtime:
        for statement in forbidden:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                runtime.execute(statement)
    with psycopg.connect(store["SW_MIGRATE_DATABASE_URL"], autocommit=True) as owner:
        for statement in forbidden[:3]:
            with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
                owner.execute(statement)
    kept = server.get("/v1/verdicts", subject_kind="run", subject_ref=ref)["verdicts"]
    assert kept == [verdict | {"superseded_by": None}]


def test_migrating_as_the_runtime_role_names_the_setting(store):
    refused = run_cli(store | {"SW_MIGRATE_DATABASE_URL": ""}, "migrate")
    assert refused.returncode == 1
    assert "set SW_MIGRATE_DATABASE_URL" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_grants_are_added_to_a_store_that_the_owner_made_alone(store):
    assert run_cli(store | {"SW_DATABASE_URL": ""}, "migrate").returncode == 0
    assert run_cli(store, "migrate").returncode == 0
    assert run_cli(store | {"SW_MIGRATE_DATABASE_URL": ""}, "runs").returncode == 0


def test_it_serves_while_the_database_is_away_and_migrates_when_it_comes(store, postgres, launch):
    name = store["SW_DATABASE_URL"].rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    client = launch(store | {"SW_FAKE_SOURCES": "1"}).wait()
    client.headers["Authorization"] = "Bearer dev:prn_ada:human"
    assert client.get("/health").json()["sources"]["verdicts"] == "unavailable"
    assert refusal(client.get("/v1/rubrics")) == (503, "store_unavailable")
    assert client.get("/v1/runs/superpipeline/brd_01/run_01").json()["sources"]["verdicts"] == "unavailable"

    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    eventually(lambda: client.get("/health").json()["sources"]["verdicts"] == "ok")
    assert client.get("/v1/rubrics").status_code == 200
