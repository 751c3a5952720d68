"""Restores a backup into an empty store, on either database."""

import math
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from superwitness.errors import SuperWitnessError
from superwitness.store.database import Database
from superwitness.store.migrate import Migrations, migrate
from superwitness.summaries.rounds import SUMMARIES_LOCK
from superwitness.upkeep.archive import UNPACKED, unpack_archive
from superwitness.upkeep.branches import branches_at, revisions_in
from superwitness.upkeep.copying import Side, copy_tables
from superwitness.upkeep.records import outside_engines

if TYPE_CHECKING:
    from superwitness.host import Host

# A server makes these as it starts on an empty store. They stay, so that its operator is not locked out.
_SIGN_INS = ("api_keys", "sessions", "sign_in_links", "people")
_LOCK_WAIT_S = 60


def restore_backup(host: "Host", path: Path, without: Collection[str] = ()) -> list[str]:
    """Returns a sentence for each thing that was left out. An older backup is upgraded on the way."""
    home = host.settings.home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=UNPACKED, dir=home)))
        unpack_archive(path, folder)
        sources = [stack.enter_context(closing(Database(file))) for file in sorted(folder.glob("*.db"))]
        held = {branch.branch: branch for source in sources for branch in _upgraded(host, source, without)}
        if "core" not in held:
            raise SuperWitnessError(f"{path} holds no store")
        branches = list(({branch.branch: branch for branch in host.migrations} | held).values())
        seeds = _seeded_rows(Database(folder / "new.sqlite"), branches)
        owner_dsn = host.settings.migrate_database_url
        main = stack.enter_context(closing(Database(owner_dsn))) if owner_dsn else host.db
        apart = (branch.database for branch in branches if branch.database is not host.db)
        targets = list(dict.fromkeys([main, *filter(None, apart)]))
        for target in targets:
            if target.path is None or target.path.exists():
                with target.connect() as connection:
                    _check_empty(Side(target, connection), seeds)
        keys = _new_keys(folder, home)
        migrate(host.db, branches, owner_dsn)
        with host.db.exclusive(SUMMARIES_LOCK, wait_s=_LOCK_WAIT_S):
            left_out = _load(sources, targets, seeds)
        for key in keys:
            shutil.move(key, home)
    notes = [
        f"Spans and logs are read from {name}, and none were put there." for name in outside_engines(host)
    ]
    if left_out:
        notes.append(f"These tables belong to no known plugin, and are left out: {', '.join(left_out)}.")
    return notes


def _upgraded(host: "Host", source: Database, without: Collection[str]) -> list[Migrations]:
    with source.connect() as connection:
        branches = branches_at(host, revisions_in(connection), without)
    migrate(source, [replace(branch, database=None) for branch in branches], None)
    return branches


def _seeded_rows(scratch: Database, branches: Sequence[Migrations]) -> dict[str, int]:
    """How many rows each table of a new store has."""
    with closing(scratch):
        migrate(scratch, [replace(branch, database=None) for branch in branches], None)
        with scratch.connect() as connection:
            side = Side(scratch, connection)
            return {table: side.count(table) for table in side.tables()}


def _check_empty(target: Side, seeds: Mapping[str, int]) -> None:
    # The owner may have signed in, and must not have invited anybody.
    most = {**seeds, **dict.fromkeys((*_SIGN_INS, "jobs"), math.inf), "people": 1}
    ours = seeds.keys() & target.tables().keys()
    if filled := sorted(table for table in ours if target.count(table) > most[table]):
        raise SuperWitnessError(
            f"this store has {'runs' if 'runs' in filled else filled[0]} of its own, and restore never "
            "overwrites; point SW_HOME or SW_DATABASE_URL at a new one. Nothing was changed"
        )


def _new_keys(folder: Path, home: Path) -> list[Path]:
    keys = sorted(folder.glob("*.key"))
    for key in keys:
        if (home / key.name).exists() and (home / key.name).read_bytes() != key.read_bytes():
            raise SuperWitnessError(
                f"{home / key.name} is not the backup's, and restore never overwrites; move it away"
            )
    return [key for key in keys if not (home / key.name).exists()]


def _load(sources: Sequence[Database], targets: Sequence[Database], seeds: Mapping[str, int]) -> list[str]:
    """Nothing is committed until everything is copied. Returns the tables that had no place."""
    with ExitStack() as stack:
        readers = [Side(source, stack.enter_context(source.connect())) for source in sources]
        writers = [Side(target, stack.enter_context(target.schema_change())) for target in targets]
        left_out = {table for reader in readers for table in reader.tables()}
        for writer in writers:
            # A server may be taking data, so it is asked again now that writers have to wait.
            if writer.db.is_postgres:
                tables = sorted(seeds.keys() & writer.tables().keys())
                writer.execute(f"LOCK TABLE {writer.quoted(tables)} IN EXCLUSIVE MODE")
            _check_empty(writer, seeds)
            for reader in readers:
                left_out -= copy_tables(reader, writer, _SIGN_INS)
    return sorted(left_out)
