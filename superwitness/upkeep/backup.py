"""Makes a backup of a store that may be in use."""

import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superwitness import __version__
from superwitness.errors import SuperWitnessError
from superwitness.store.database import Database
from superwitness.store.migrate import migrate
from superwitness.summaries.rounds import SUMMARIES_LOCK
from superwitness.times import format_time
from superwitness.upkeep.archive import FORMAT, Label, write_archive
from superwitness.upkeep.branches import branches_at, known_branches, owners_database, revisions_in
from superwitness.upkeep.copying import Side, copy_tables
from superwitness.upkeep.records import outside_engines

if TYPE_CHECKING:
    from superwitness.host import Host

_NO_STORE = "there is no store to back up; check SW_HOME and SW_DATABASE_URL, or run `superwitness migrate`"


def back_up(host: "Host", path: Path, without: Collection[str] = ()) -> list[str]:
    """Returns a sentence for each thing that the backup lacks. The store is read as it is, not upgraded."""
    if path.exists() or path.is_symlink():
        raise SuperWitnessError(f"{path} exists, and a backup never overwrites; choose another name")
    if not path.parent.is_dir():
        raise SuperWitnessError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(prefix=".superwitness-backup-", dir=path.parent) as name:
        folder = Path(name)
        lacking = list(
            _from_postgres(host, folder, without) if host.db.is_postgres else _from_sqlite(host, folder)
        )
        files = [*sorted(folder.glob("*.db")), *sorted(host.settings.home.glob("*.key"))]
        write_archive(folder / "whole", Label(FORMAT, __version__, format_time(host.now())), files)
        # Taking the name first keeps a file that appeared meanwhile, also where there are no hard links.
        path.touch(mode=0o600, exist_ok=False)
        (folder / "whole").replace(path)
    return lacking + [
        f"Spans and logs in {name} are not in the backup; use its own tools."
        for name in outside_engines(host)
    ]


def _from_sqlite(host: "Host", folder: Path) -> Iterator[str]:
    if not (host.db.path and host.db.path.exists()):
        raise SuperWitnessError(_NO_STORE)
    with host.db.connect() as connection:
        if not (revisions := revisions_in(connection)):
            raise SuperWitnessError(_NO_STORE)
    databases = [host.db, *(branch.database for branch in known_branches(host, revisions).values())]
    files = {db.path: db for db in databases if db and db.path and db.path.exists()}
    with ExitStack() as stack:
        readers: dict[Path, Any] = {}
        # With no summary being made, each stored span is either in a summary or still marked for one.
        with host.db.exclusive(SUMMARIES_LOCK, wait_s=300) as alone:
            if not alone:
                raise SuperWitnessError("the server has been summarising for five minutes; try again")
            for path, db in files.items():
                connection = stack.enter_context(db.connect())
                connection.exec_driver_sql("BEGIN")
                connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()
                readers[path] = connection.connection.driver_connection
        for path, reader in readers.items():
            with closing(sqlite3.connect(folder / path.name)) as copy:
                reader.backup(copy)
    for other in sorted(set(host.settings.home.glob("*.db")) - files.keys()):
        yield f"{other} belongs to no plugin that is on, and is not in the backup."


def _from_postgres(host: "Host", folder: Path, without: Collection[str]) -> Iterator[str]:
    # The runtime role need not be able to read every table.
    owner = owners_database(host)
    with closing(owner), owner.connect() as connection, closing(Database(folder / "superwitness.db")) as copy:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if not (revisions := revisions_in(connection)):
            raise SuperWitnessError(_NO_STORE)
        branches = branches_at(host, revisions, without)
        migrate(copy, [replace(one, database=None, last=revisions[one.branch]) for one in branches], None)
        source = Side(owner, connection)
        with copy.schema_change() as writing:
            copied = copy_tables(source, Side(copy, writing))
        if others := source.tables().keys() - copied:
            yield f"These tables belong to no known plugin, and are left out: {', '.join(sorted(others))}."
