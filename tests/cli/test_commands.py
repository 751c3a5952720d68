import json

from superwitness.testing import servers
from tests.conftest import on_sqlite
from tests.support.api import listed
from tests.support.commands import run_cli
from tests.support.otlp import send_run


def said(settings, *words):
    done = run_cli(settings, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_keys_are_made_and_revoked_on_the_local_store(store, serve):
    key = said(
        store, "key", "create", "ada", "--kind", "human", "--grant", "read", "--grant", "verdicts:write"
    )
    client = serve().client(key.removesuffix("\n"))
    assert client.get("/v1/me").json()["grants"] == ["read", "verdicts:write"]
    assert key.strip() not in said(store, "key", "list", "--json")
    said(store, "key", "revoke", "ada")
    assert client.get("/v1/me").status_code == 401


@on_sqlite
def test_runs_are_read_and_judged_locally_and_through_a_server(server, store, tmp_path):
    ref = send_run(server.http, {"run.id": "a/b"}, asked="Why [bold]so\x1b[2J?")
    remote = {"SW_HOME": str(tmp_path / "unused"), "SW_URL": server.url, "SW_API_KEY": server.key}
    (tmp_path / "body.md").write_text("\ufeffHow good?")
    flags = "-id", "good", "-version=1", "-name", "Good", "-scale", '{"min": 1, "max": 5}', "-body-file"
    assert said(store, "rubric-add", *flags, tmp_path / "body.md") == "rubric:good@1 recorded\n"
    assert run_cli(remote, "rubric-add", *flags, tmp_path / "body.md").returncode == 1
    said(store, "judge", ref, "PASS")
    said(remote, "judge", ref, "4", "--standard", "rubric:good@1")
    assert json.loads(said(remote, "runs", "--status", "succeeded", "--json"))["runs"] == listed(server)
    shown = said(remote, "show", ref)
    assert all(
        words in shown
        for words in ("Why [bold]so\ufffd[2J?", "pass on rubric:success@1", "0.75 on rubric:good@1")
    )
    assert not any(line.endswith(" ") for line in shown.splitlines())
    assert said(remote, "show", "a/b") == shown == said(store, "show", ref)
    assert "rubric:good@1" in said(remote, "verdicts", "run", ref)
    assert [run_cli(remote, "show", name).returncode for name in ("..", "otlp:", "no")] == [1, 2, 1]
    assert said(remote, "breakdown", "model").splitlines()[1].split()[1:3] == ["1", "0"]
    assert ref in said(store, "runs")
    assert not (tmp_path / "unused").exists()


def test_wrong_settings_are_all_named_and_exit_2(tmp_path):
    done = run_cli(
        {"SW_HOME": str(tmp_path), "SW_LISTEN": "here", "SW_DATABASE_URL": "mysql://u:hunter2@h"}, "migrate"
    )
    assert (done.returncode, "SW_LISTEN" in done.stderr, "SW_DATABASE_URL" in done.stderr) == (2, True, True)
    assert "hunter2" not in done.stderr
    assert said({}, "-version").startswith("v")


@on_sqlite
def test_a_terminal_that_has_only_ascii_still_gets_the_answer(server):
    ref = send_run(server.http, {}, asked="Grüße 🙂")
    settings = {"SW_URL": server.url, "SW_API_KEY": server.key, "PYTHONIOENCODING": "ascii"}
    assert "Gr\\xfc\\xdfe" in servers.run_cli(settings, "show", ref).stdout
    assert json.loads(servers.run_cli(settings, "show", ref, "--json").stdout)["input"] == "Grüße 🙂"
