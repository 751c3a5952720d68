"""A broken plugin is named, and stops the server only if it guards access or secrets."""

import json
import random
import subprocess
import sys
import threading
from importlib.metadata import entry_points
from types import SimpleNamespace

import pytest

from superwitness.errors import PluginError
from superwitness.host import Host
from superwitness.plugin import Manifest, PluginSettings, RunFacts, RunSource, SettingsError, hookimpl
from superwitness.plugin.judging import VerdictSink
from superwitness.testing.servers import process_environ, run_cli
from tests.conftest import on_sqlite
from tests.kit.packages import declare
from tests.support.api import listed
from tests.support.otlp import send_run

pytestmark = on_sqlite
BUNDLED = sorted(point.name for point in entry_points(group="superwitness.plugins"))
FEW = {"SW_PLUGINS": "otlp,embedded"}


def plugin(**hooks):
    return SimpleNamespace(**{name: hookimpl(hook) for name, hook in hooks.items()})


def source(**methods):
    return plugin(register_run_source=lambda: type("Mine", (RunSource,), {"name": "mine", **methods})())


def sink(name):
    return type("Mine", (VerdictSink,), {"name": name})()


def hang(*_):
    threading.Event().wait()


BROKEN = {
    "misspelt": (plugin(register_run_sauce=lambda: None), "did you mean register_run_source?"),
    "unmarked": (SimpleNamespace(register_run_source=lambda: None), "lacks @hookimpl"),
    "argument": (plugin(register_run_source=lambda app: None), "'app'"),
    "future": (SimpleNamespace(manifest=Manifest(api=99)), "needs plugin API 99"),
    "manifest": (SimpleNamespace(manifest={"api": 1}), "not a Manifest"),
    "shape": (plugin(register_run_source=lambda: {"name": "x"}), "returned dict"),
    "uncalled": (plugin(register_run_source=lambda: RunSource), "the class RunSource"),
    "nameless": (plugin(register_run_source=lambda: RunSource()), "has no `name`"),
    "capitals": (source(name="My Runs"), "'My Runs'"),
    "raises": (plugin(register_verdict_sink=lambda: 1 / 0), "ZeroDivisionError"),
    "exits": (plugin(register_attempt_source=lambda: sys.exit(3)), "SystemExit"),
    "twins": (plugin(register_verdict_sink=lambda: [sink("a"), sink("a")]), "already a sink named a"),
}


def test_each_broken_plugin_is_named_and_the_server_works(serve):
    server = serve({name: module for name, (module, _) in BROKEN.items()})
    shown = {one["name"]: one for one in server.get("/v1/plugins")["plugins"]}
    for name, (_, cause) in BROKEN.items():
        assert shown[name]["state"] == "broken"
        assert cause in shown[name]["faults"][0]
    assert {name for name, one in shown.items() if one["faults"]} == BROKEN.keys()
    ref = send_run(server.http)
    assert [run["ref"] for run in listed(server)] == [ref]


def test_a_hook_that_hangs_is_named(store):
    settings = store | {"SW_PLUGINS": ",".join(f"-{name}" for name in BUNDLED), "SW_PLUGIN_TIMEOUT": "1s"}
    with Host(settings, extra_plugins={"stuck": plugin(register_run_source=lambda: hang())}) as host:
        assert "mine" not in host.run_sources
        assert "SW_PLUGIN_TIMEOUT" in host.plugins.all["stuck"].faults[0]


@pytest.mark.parametrize(
    ("read", "status", "cause"),
    [
        (lambda self, ref: {"title": "x"}, "unavailable", "returned dict"),
        (lambda self, ref: RunFacts(started_at="yesterday"), "unavailable", "started_at"),
        (lambda self, ref: RunFacts(facets={"version": 2}), "unavailable", "facets"),
        (lambda self, ref: RunFacts(extra={"it": object()}), "unavailable", "object"),
        (lambda self, ref: sys.exit(), "unavailable", "SystemExit"),
        (hang, "timeout", "TimeoutError"),
    ],
)
def test_a_source_that_misbehaves_is_shown_as_down(serve, caplog, read, status, cause):
    server = serve({"mine": source(read=read)}, **FEW, SW_SOURCE_TIMEOUT="1s" if read is hang else "20s")
    assert server.get("/v1/runs/mine/1")["sources"]["mine"] == status
    assert any(
        vars(record).get("source", "").startswith("mine.") and cause in record.cause
        for record in caplog.records
    )


def test_a_source_that_raises_over_telemetry_stops_no_summary(serve):
    server = serve({"mine": source(claim=lambda *_: 1 / 0, close=lambda self: 1 / 0)}, **FEW)
    ref = send_run(server.http, {"run.id": "r1"})
    assert [run["ref"] for run in listed(server)] == [ref]


@pytest.mark.parametrize(
    "guard",
    [
        plugin(register_authenticator=lambda: 1 / 0),
        plugin(register_redactor=lambda: "no"),
        plugin(register_redacter=lambda: None),
        plugin(register_redactor=lambda: None, register_jobb=lambda: None),
        SimpleNamespace(register_authenticator=lambda: None),
    ],
)
def test_a_broken_guard_is_never_left_out(store, guard):
    with pytest.raises(PluginError, match="plugin guard guards"):
        host = Host(store | FEW, extra_plugins={"guard": guard})
        _ = host.authenticators, host.redactors


def test_a_plugin_that_does_not_import_is_named_and_a_guard_stops_the_start(store, tmp_path):
    (tmp_path / "plain.py").write_text("import not_installed")
    (tmp_path / "asserting.py").write_text("assert False")
    (tmp_path / "guard.py").write_text("import not_installed\ndef register_redactor(): ...")
    declare(tmp_path, "broken", {name: name for name in ("plain", "asserting", "guard")})
    settings = store | {"PYTHONPATH": str(tmp_path), "SW_LISTEN": "127.0.0.1:0"}

    refused = run_cli(settings | {"SW_PLUGINS": "guard"}, "serve")
    assert refused.returncode == 1
    assert "SW_PLUGINS=-guard" in refused.stderr

    done = run_cli(settings | {"SW_PLUGINS": "plain,asserting"}, "plugins", "--json")
    shown = {one["name"]: (one["state"], one["why_off"]) for one in json.loads(done.stdout)["plugins"]}
    assert shown["plain"][0] == shown["asserting"][0] == "broken"
    assert "not_installed" in shown["plain"][1]
    assert shown["guard"] == ("off", "SW_PLUGINS leaves it out")


def test_an_import_that_hangs_is_named_and_holds_up_no_exit(store, tmp_path):
    (tmp_path / "stuck.py").write_text("import threading; threading.Event().wait()")
    declare(tmp_path, "stuck", {"stuck": "stuck"})
    done = run_cli(
        store | {"PYTHONPATH": str(tmp_path), "SW_PLUGINS": "stuck", "SW_PLUGIN_TIMEOUT": "1s"}, "help"
    )
    assert done.returncode == 0
    assert "plugin stuck is broken: it failed to import: TimeoutError" in done.stderr


def test_settings_are_checked_and_a_dependant_is_off_without_blame(store):
    class Settings(PluginSettings):
        mine_limit: int = 1

    mine = plugin(register_hook_of_the_sinks=lambda: None)
    mine.manifest = Manifest(settings=Settings, requires=("sinks",))
    with pytest.raises(SettingsError, match=r"SW_MINE_LIMIT: .*integer"):
        Host(store | {"SW_MINE_LIMIT": "many"}, extra_plugins={"mine": mine})
    state = Host(store, extra_plugins={"mine": mine}).plugins.all["mine"]
    assert (state.off, state.faults) == ("it needs the sinks plugin, which is off", [])


def subsets():
    chooser = random.Random(4)
    drawn = [chooser.sample(BUNDLED, len(BUNDLED) // 2) for _ in range(3)]
    return [[], *([name] for name in BUNDLED), *drawn]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return str(tmp_path_factory.mktemp("home"))


@pytest.mark.parametrize("chosen", subsets(), ids=",".join)
def test_the_server_starts_with_a_subset_and_shows_nothing_of_the_rest(serve, home, chosen):
    server = serve(SW_HOME=home, SW_PLUGINS=",".join(f"-{name}" for name in BUNDLED if name not in chosen))
    assert [one["faults"] for one in server.get("/v1/plugins")["plugins"] if one["faults"]] == []
    assert server.get("/v1/runs")["runs"] == []
    assert server.http.get("/").is_success
    assert (server.http.post("/v1/traces", json={}).status_code != 404) == ("otlp" in chosen)
    owners = {
        operation.function.__module__.partition(".")[0] for operation in server.host.operations.values()
    }
    assert owners <= {"superwitness", *(f"superwitness_{name}" for name in chosen)}


def imported_by(settings, *words):
    command = [sys.executable, "-v", "-m", "superwitness", *words]
    done = subprocess.run(command, env=process_environ(settings), capture_output=True, text=True, check=True)
    return {
        line.split("'")[1].partition(".")[0] for line in done.stderr.splitlines() if line[:8] == "import '"
    }


def test_a_plugin_that_is_left_out_is_not_imported(store):
    imported = imported_by(store | {"SW_PLUGINS": "otlp"}, "plugins")
    assert {name for name in BUNDLED if f"superwitness_{name}" in imported} == {"otlp"}


@pytest.mark.parametrize("word", ["version", "--help"])
def test_version_and_help_import_no_library(store, word):
    imported = imported_by(store, word)
    assert "superwitness" in imported
    assert not imported & {"pydantic", "sqlalchemy", "typer", "superwitness_otlp"}
