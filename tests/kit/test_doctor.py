import json
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from superwitness.host import Host
from superwitness.inspection.doctor import examine
from superwitness.plugin import (
    Check,
    Manifest,
    PluginSettings,
    Problem,
    RunSource,
    SettingsError,
    SourceError,
    hookimpl,
)
from superwitness.plugin.telemetry import MetricEngine
from superwitness.testing.servers import free_port, run_cli
from tests.conftest import on_sqlite
from tests.support.api import refusal


def problems(settings, **plugins):
    with Host(settings, extra_plugins=plugins) as host:
        return {check.name: check.problems[0] for check in examine(host).checks if check.problems}


def test_a_new_store_is_left_alone_and_a_migrated_one_is_well(store):
    found = problems(store)
    assert "superwitness migrate" in found["migrations"].remedy
    assert all(problem.warning for problem in found.values())
    assert not Path(store["SW_HOME"]).exists()
    with Host(store) as host:
        host.migrate()
    assert problems(store) == {}


def test_a_damaged_store_and_a_newer_one_are_faults(tmp_path):
    with closing(sqlite3.connect(tmp_path / "superwitness.db")) as store:
        store.execute("CREATE TABLE alembic_version_core AS SELECT '9999_later' AS version_num")
    assert "newer SuperWitness" in problems({"SW_HOME": str(tmp_path)})["migrations"].message
    (tmp_path / "superwitness.db").write_text("not a database " * 100)
    assert "restore a backup" in problems({"SW_HOME": str(tmp_path)})["database"].remedy
    assert "SW_HOME" in problems({"SW_HOME": str(tmp_path / "superwitness.db")})["database"].remedy


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    dsn = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db"
    found = problems({"SW_HOME": str(tmp_path), "SW_DATABASE_URL": dsn})
    assert "SW_DATABASE_URL" in found["database"].remedy
    assert "hunter2" not in repr(found)
    misspelt = {"SW_HOME": str(tmp_path), "SW_DATABASE_URL": dsn.replace("hunter2", "hunter2%zz")}
    with pytest.raises(SettingsError, match="SW_DATABASE_URL") as refused:
        problems(misspelt)
    assert "hunter2" not in str(refused.value)


def test_sources_and_plugins_own_checks_are_asked(tmp_path):
    class Settings(PluginSettings):
        mine_token: str = ""

    class Refused(RunSource):
        name = "mine"

        def check(self):
            raise SourceError("answered 401", "unauthorized")

    async def quota():
        return [Problem("nearly spent", "Buy more.", warning=True)]

    checks = [Check("quota", quota), Check("raises", lambda: 1 / 0), Check("odd", lambda: "fine")]
    mine = SimpleNamespace(
        manifest=Manifest(settings=Settings),
        register_run_source=hookimpl(lambda: Refused()),
        register_check=hookimpl(lambda: checks),
    )
    found = problems({"SW_HOME": str(tmp_path), "SW_MINE_TOKEN": "t", "SW_LISTN": ":1"}, mine=mine)
    assert found["settings"].remedy == "Did you mean SW_LISTEN?"
    assert found["run source mine"].remedy == "Give it a credential that it accepts; check SW_MINE_TOKEN."
    assert found["quota"] == Problem("nearly spent", "Buy more.", warning=True)
    assert "ZeroDivisionError" in found["raises"].message
    assert "list of Problem" in found["odd"].message


def test_wrong_settings_are_the_doctors_finding_too(tmp_path):
    done = run_cli({"SW_HOME": str(tmp_path), "SW_WORKERS": "many", "SW_LISTEN": "here"}, "doctor", "--json")
    named = [problem["message"].split(":")[0] for problem in json.loads(done.stdout)["checks"][0]["problems"]]
    assert (done.returncode, named) == (1, ["SW_LISTEN", "SW_WORKERS"])


@on_sqlite
def test_a_running_server_examines_itself_for_an_admin(serve, tmp_path):
    server = serve(SW_SINK_FILE=str(tmp_path), SW_SINK_OTLP_HEADERS="authorization=hunter2")
    done = run_cli({"SW_HOME": str(tmp_path), "SW_URL": server.url, "SW_API_KEY": server.key}, "doctor")
    assert done.returncode == 1
    assert "FAULT    sink file" in done.stdout
    assert "hunter2" not in done.stdout + server.http.get("/v1/plugins").text
    reader = server.caller("reader", "human", "read")
    for path in ("/v1/doctor", "/v1/plugins", "/v1/sinks"):
        assert refusal(reader.get(path)) == (403, "insufficient_scope")


def test_a_metric_engine_and_hooks_that_only_some_commands_call_are_examined(tmp_path):
    class Metrics(MetricEngine):
        name = "gauges"

        def check(self):
            raise SourceError("it is down")

    plugin = SimpleNamespace(
        register_metric_engine=hookimpl(lambda: Metrics()), register_importer=hookimpl(lambda: "a reader")
    )
    found = problems({"SW_HOME": str(tmp_path), "SW_PLUGINS": "embedded"}, mine=plugin)
    assert "it is down" in found["metric engine gauges"].message
    assert "mine: register_importer failed" in found["plugins"].message
