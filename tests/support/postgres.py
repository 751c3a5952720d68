"""A throwaway Postgres server."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from superwitness.testing.servers import free_port

# These lose data only if the machine stops. Autovacuum would visit each test's database for ever after.
_CARELESS = "-c fsync=off -c full_page_writes=off -c autovacuum=off -c shared_buffers=32MB"


def find_programs():
    """The folder with `initdb`, on PATH or where Debian puts it."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, *, durable=False):
        self._options = "" if durable else _CARELESS
        self.folder = Path(tempfile.mkdtemp(prefix="sw-postgres-"))
        self.port = free_port()
        # Postgres refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
            "--no-sync",
        )
        self.start()
        self.execute("CREATE ROLE superwitness_owner LOGIN", "CREATE ROLE superwitness_app LOGIN")

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -k {self.folder} -h 127.0.0.1 -c max_connections=200 {self._options}"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def dsn(self, role="postgres", database="postgres"):
        return f"postgresql://{role}@127.0.0.1:{self.port}/{database}"

    def execute(self, *statements):
        with psycopg.connect(self.dsn(), autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def new_database(self, template="template1"):
        """The settings for an empty database, which is used as the runtime role."""
        name = f"sw_{secrets.token_hex(6)}"
        self.execute(
            f"CREATE DATABASE {name} OWNER superwitness_owner TEMPLATE {template} STRATEGY FILE_COPY"
        )
        return {
            "SW_DATABASE_URL": self.dsn("superwitness_app", name),
            "SW_MIGRATE_DATABASE_URL": self.dsn("superwitness_owner", name),
        }

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
