"""Looks for text in everything that a store holds, below the API."""

import subprocess

import psycopg
import sqlalchemy as sa
import zstandard

from superwitness.search.index import all_terms
from superwitness.testing.servers import eventually
from superwitness.upkeep.branches import databases_of
from superwitness.upkeep.copying import Side

_POSTGRES_FILES = """
    SELECT name, coalesce(pg_read_binary_file(folder || name, 0, 1e9::int, true), '')
    FROM pg_database, concat('base/', oid, '/') AS folder, pg_ls_dir(folder) AS name
    WHERE datname = current_database()"""


def _legible(value):
    is_packed = isinstance(value, bytes) and value[1:5] == zstandard.FRAME_HEADER
    return zstandard.decompress(value[1:]) if is_packed else repr(value).encode()


def places_of(host, text):
    """The tables in which this text is, in any letter case, also in compressed telemetry."""
    found, wanted = set(), text.lower().encode()
    for db in databases_of(host):
        with db.read() as connection:
            side = Side(db, connection)
            for table, columns in side.tables().items():
                values = (value for row in list(side.read(table, columns)) for value in row)
                if any(wanted in _legible(value).lower() for value in values):
                    found.add(table)
            if db is host.db and any(wanted in terms for _, terms in list(all_terms(db, connection))):
                found.add("search")
    return found


def files_with(host, *needles):
    """The files of the data folder, and of Postgres's tables, whose raw bytes have any of these."""
    files = [path for path in host.settings.home.rglob("*") if path.is_file()]
    # Closing a file would drop the locks that SQLite holds on it in this process, so `cat` reads it.
    contents = {path.name: subprocess.run(["cat", path], capture_output=True).stdout for path in files}
    if host.db.is_postgres:
        with psycopg.connect(host.settings.database_url, user="postgres") as connection:
            connection.execute("CHECKPOINT")
            contents |= dict(connection.execute(_POSTGRES_FILES, binary=True).fetchall())
    return {name for name, content in contents.items() if any(needle in content for needle in needles)}


def stored_blobs(host):
    with databases_of(host)[-1].read() as connection:
        query = "SELECT data FROM telemetry_chunks UNION ALL SELECT data FROM telemetry_packs"
        return list(connection.scalars(sa.text(query)))


def kinds(answer):
    return [notice["kind"] for notice in answer.get("notices", [])]


def report(client, external_ref, title, reported_at="2026-01-01T00:00:00Z", source="jobs"):
    fields = {"source": source, "external_ref": external_ref, "title": title, "reported_at": reported_at}
    response = client.post("/v1/runs", json=fields | {"status": "succeeded", "source_status": "done"})
    assert response.is_success, response.text
    return f"{source}:{external_ref}"


def do_jobs(server):
    """What the server does by itself within minutes."""
    server.settle()
    for job in map(server.host.job_kinds.get, ("expire-runs", "expire-sessions")):
        if job.when(server.host):
            job.run(server.host, None)
    eventually(lambda: not places_of(server.host, "tidy-expired"))
