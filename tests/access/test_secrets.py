"""What the server leaves on disk and in its log."""

import os
import re

import pytest

from superwitness.errors import SettingsError
from superwitness.host import Host
from superwitness.testing.servers import eventually, free_port
from tests.conftest import on_postgres
from tests.support.api import judge
from tests.support.commands import run_cli
from tests.support.models import Models
from tests.support.otlp import send_run

PASSWORD, DATABASE_PASSWORD, MODEL_KEY = "correct horse battery", "hunter2hunter2", "model-key-0123456789"


@pytest.fixture
def careless_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.unmigrated
def test_no_secret_reaches_the_log_or_the_disk_and_files_are_private(careless_umask, store, spawn, request):
    dsns = {name: dsn.replace("@", f":{DATABASE_PASSWORD}@") for name, dsn in store.items() if "URL" in name}
    request.addfinalizer((models := Models()).close)
    server = spawn(**dsns, SW_WORKERS="0", SW_OPENAI_URL=models.url)
    browser, origin = server.client(), {"Origin": server.url}
    token = server.post("/v1/people", email="ada@example.com")["url"].partition("token=")[2]
    assert browser.get("/auth/join", params={"token": token}).is_success
    joined = browser.post("/auth/join", data={"token": token, "password": PASSWORD}, headers=origin)
    cookie = joined.cookies["sw_session"]
    wrong = {"email": "ada@example.com", "password": f"{PASSWORD}!"}
    assert browser.post("/auth/signin", data=wrong, headers=origin).status_code == 401
    assert browser.post("/auth/signin", data={"email": PASSWORD}, headers=origin).status_code == 401
    server.http.put("/v1/providers/openai", json={"key": MODEL_KEY}).raise_for_status()
    ref = send_run(server.http)
    judge(server.http, ref).raise_for_status()
    assert server.client(f"{server.key}0").get("/v1/runs", params={"key": server.key}).status_code == 401
    server.settle()
    if dsns:
        postgres = request.getfixturevalue("postgres")
        postgres.stop()
        try:
            assert judge(server.http, ref).status_code == 503
            eventually(lambda: "jobs.paused" in server.log.read_text())
        finally:
            postgres.start()
        eventually(lambda: server.http.get("/v1/runs").is_success)
    shown = "".join(
        server.http.get(f"/v1/{name}").text for name in ("doctor", "plugins", "keys", "providers")
    )

    home = server.host.settings.home
    files = [home, *home.rglob("*")]
    assert {file.name: oct(file.stat().st_mode) for file in files if file.stat().st_mode & 0o077} == {}
    stored = b"".join(file.read_bytes() for file in files if file.is_file()).decode("latin-1")
    log = server.log.read_text()
    assert "auth.signin_refused" in log
    for secret in (server.key, token, cookie, PASSWORD, DATABASE_PASSWORD, MODEL_KEY):
        assert (secret in log, secret in stored, secret in shown) == (False, False, False)
    assert not re.search(r"postgres(ql)?://|swk_|token=", log)


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://app:hunter2%zz@127.0.0.1/sw",
        "postgresql://app:pass@hunter2@127.0.0.1/sw",
        "postgresql://app:hunter2/pass@127.0.0.1/sw",
        "postgresql://app:12/hunter2@127.0.0.1/sw",
        "host=127.0.0.1 password=pass hunter2",
        "mysql://app:hunter2@127.0.0.1/sw",
    ],
)
def test_a_malformed_dsn_is_refused_without_being_quoted(dsn):
    with pytest.raises(SettingsError, match="SW_DATABASE_URL") as refused:
        Host({"SW_DATABASE_URL": dsn})
    assert "hunter2" not in str(refused.value)


@on_postgres
def test_a_command_that_cannot_reach_postgres_does_not_quote_the_dsn(store):
    dsn = store["SW_DATABASE_URL"].replace("@", f":{DATABASE_PASSWORD}@") + "_misspelt"
    for command in ("runs", "doctor"):
        failed = run_cli(
            {"SW_HOME": store["SW_HOME"], "SW_DATABASE_URL": dsn, "SW_LISTEN": f"127.0.0.1:{free_port()}"},
            command,
        )
        assert (failed.returncode, DATABASE_PASSWORD in failed.stdout + failed.stderr) == (1, False)
