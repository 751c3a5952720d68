import json
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from superwitness.errors import SuperWitnessError
from superwitness.host import Host
from superwitness.plugin import Migrations, hookimpl
from superwitness.store.migrate import migrate
from superwitness.testing.servers import Server
from superwitness.upkeep.backup import back_up
from superwitness.upkeep.branches import databases_of
from superwitness.upkeep.copying import Side
from superwitness.upkeep.restore import restore_backup
from tests.conftest import on_postgres, on_sqlite
from tests.support.api import address, judge, listed
from tests.support.clock import Clock
from tests.support.commands import run_cli
from tests.support.otlp import send_run
from tests.upkeep.filling import SETTINGS, answers_of, fill, new_models

NOTES = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "0001_notes", None
grants = {"notes": "SELECT, INSERT", "authors": "SELECT, INSERT"}


def upgrade():
    op.create_table("notes", sa.Column("order", sa.Integer, primary_key=True), sa.Column("at", sa.DateTime))
    op.create_table("authors", sa.Column("note", sa.Integer, sa.ForeignKey("notes.order")))
"""


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A filled SQLite store's backup, with what the store answered."""
    folder, clock = tmp_path_factory.mktemp("filled"), Clock()
    clock.advance(days=-32)
    environ = SETTINGS | {"SW_HOME": str(folder / "home")}
    with closing(new_models()) as models, closing(Server(environ | models.environ, clock=clock)) as server:
        fill(server, clock, models, folder)
        answers = answers_of(server)
    # Plugins that are off are backed up too.
    with Host(environ | {"SW_PLUGINS": "otlp"}) as host:
        assert back_up(host, folder / "backup") == []
    with Host(environ) as host:
        return SimpleNamespace(file=folder / "backup", answers=answers, key=server.key, rows=rows_of(host))


def rows_of(host):
    """Every row of a SQLite store. JSON is parsed, because Postgres spaces and orders it in its own way."""

    def plain(value, kind):
        return json.dumps(json.loads(str(value)), sort_keys=True) if kind == "json" and value else value

    rows = {}
    for db in databases_of(host):
        with db.connect() as connection:
            side = Side(db, connection)
            for table, columns in side.tables().items():
                found = (list(map(plain, row, columns.values())) for row in side.read(table, columns))
                rows[table] = sorted(map(repr, found))
    return rows


def restored(environ, file, **options):
    with Host(environ) as host:
        return restore_backup(host, file, **options)


@on_postgres
def test_sqlite_goes_into_postgres_and_back_row_for_row(filled, store, tmp_path):
    assert restored(store | {"SW_PLUGINS": "otlp"}, filled.file) == []
    with Host({name: store[name] for name in ("SW_HOME", "SW_DATABASE_URL")}) as host:
        assert back_up(host, tmp_path / "second") == []
    home = {"SW_HOME": str(tmp_path / "again")}
    assert restored(home | {"SW_PLUGINS": "otlp"}, tmp_path / "second") == []
    with Host(home) as host:
        assert rows_of(host) == filled.rows


def test_restoring_into_a_new_store_that_is_being_served(filled, store, server):
    browser = server.client()
    browser.get(server.post("/v1/owner-link")["url"])
    server.post("/v1/owner-link")
    assert restored(store, filled.file) == []
    assert browser.get("/v1/me").is_success
    answers = answers_of(server)
    assert len(answers.pop("/v1/keys")["keys"]) == len(filled.answers["/v1/keys"]["keys"]) + 1
    assert answers == {path: filled.answers[path] for path in answers}
    assert judge(server.client(filled.key), send_run(server.http)).status_code == 201
    assert server.get("/v1/stats")["runs"] == filled.answers["/v1/stats"]["runs"] + 1
    assert (server.host.settings.home / "secret.key").stat().st_mode & 0o077 == 0
    with pytest.raises(sa.exc.DBAPIError), server.host.db.write() as connection:
        connection.execute(sa.text("DELETE FROM verdicts"))


def test_a_backup_under_load_has_all_that_was_acknowledged(server, tmp_path):
    sent, stop = [send_run(server.http)], threading.Event()

    def keep_sending(client):
        while not stop.is_set():
            sent.append(send_run(client))

    sender = threading.Thread(target=keep_sending, args=[server.client(server.key)])
    sender.start()
    try:
        judge(server.http, sent[0]).raise_for_status()
        acknowledged = list(sent)
        back_up(server.host, tmp_path / "backup")
    finally:
        stop.set()
        sender.join()
    home = {"SW_HOME": str(tmp_path / "new"), "SW_SOURCE_TIMEOUT": "20s"}
    restored(home, tmp_path / "backup")
    with closing(Server(home)) as new:
        new.settle()
        assert [new.get(address(ref) + "/spans")["total"] for ref in acknowledged] == [2] * len(acknowledged)
        assert {new.get(run["links"]["spans"])["total"] for run in listed(new)} == {2}
        assert len(new.get(address(sent[0]))["verdicts"]) == 1


@on_sqlite
def test_the_commands_never_overwrite(server, store, tmp_path):
    ref, file = send_run(server.http), tmp_path / "backup"
    assert run_cli(store, "backup", file).returncode == 0
    assert file.stat().st_mode & 0o077 == 0
    first = file.read_bytes()
    with pytest.raises(SuperWitnessError, match="never overwrites"):
        back_up(server.host, file)
    assert file.read_bytes() == first
    later = send_run(server.http)
    refused = run_cli(store, "restore", file)
    assert (refused.returncode, "never overwrites" in refused.stderr) == (1, True)
    assert {run["ref"] for run in listed(server)} == {ref, later}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "home"]


def test_bad_input_is_named_and_changes_nothing(filled, tmp_path):
    home, whole = {"SW_HOME": str(tmp_path / "home")}, filled.file.read_bytes()
    with Host(home) as host, pytest.raises(SuperWitnessError, match="no store to back up"):
        back_up(host, tmp_path / "backup")
    for content in b"notes", whole[:-100], whole[:2000] + bytes(50) + whole[2050:]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(SuperWitnessError, match="no SuperWitness backup, or is damaged"):
            restored(home, tmp_path / "bad")

    shutil.unpack_archive(filled.file, tmp_path / "newer", "zip")
    with closing(sqlite3.connect(tmp_path / "newer" / "superwitness.db")) as db, db:
        db.execute("UPDATE alembic_version_core SET version_num = '9999_later'")
    with zipfile.ZipFile(tmp_path / "future", "w") as archive:
        archive.writestr("backup.json", '{"format": 2, "version": "9.0"}')
    for file in shutil.make_archive(tmp_path / "newer", "zip", tmp_path / "newer"), tmp_path / "future":
        with pytest.raises(SuperWitnessError, match="newer SuperWitness"):
            restored(home, file)
    assert list((tmp_path / "home").iterdir()) == []


@on_postgres
def test_an_older_store_with_a_strangers_tables(store, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "0001_notes.py").write_text(NOTES)
    branch = Migrations("notes", tmp_path / "notes")
    plugins = {"notes": SimpleNamespace(register_migrations=hookimpl(lambda: branch))}
    with Host(store, extra_plugins=plugins) as host:
        older = replace(host.migrations[0], last="0004_keys_and_jobs")
        migrate(host.db, [older, branch], store["SW_MIGRATE_DATABASE_URL"])
        with host.db.write() as connection:
            connection.execute(sa.text("INSERT INTO notes VALUES (7, '2026-01-02 03:04:05')"))
            connection.execute(sa.text("INSERT INTO authors VALUES (7)"))
        assert back_up(host, tmp_path / "backup") == []

    with Host({"SW_HOME": str(tmp_path / "with")}, extra_plugins=plugins) as host:
        assert restore_backup(host, tmp_path / "backup") == []
        assert rows_of(host)["notes"] == ["[7, '2026-01-02 03:04:05.000000']"]
    home = {"SW_HOME": str(tmp_path / "without")}
    with pytest.raises(SuperWitnessError, match="--without notes"):
        restored(home, tmp_path / "backup")
    assert "authors, notes" in restored(home, tmp_path / "backup", without=["notes"])[0]
