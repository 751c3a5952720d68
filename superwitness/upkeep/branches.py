"""The branches of the schema that a store has, whether or not their plugins are on."""

import inspect
from collections.abc import Collection
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

import sqlalchemy as sa

from superwitness.errors import SuperWitnessError
from superwitness.hooks.loader import GROUP
from superwitness.store.database import Database
from superwitness.store.migrate import Migrations, NewerStore, bundled_migrations

if TYPE_CHECKING:
    from superwitness.host import Host

VERSION_PREFIX = "alembic_version_"


def databases_of(host: "Host") -> list[Database]:
    """The main database, and then those that the running plugins keep apart."""
    return list(dict.fromkeys(branch.database or host.db for branch in host.migrations))


def owners_database(host: "Host") -> Database:
    """A Postgres store, as the role that owns its tables if that is known. The caller closes it."""
    return Database(host.settings.migrate_database_url or host.settings.database_url or "")


def revisions_in(connection: sa.Connection) -> dict[str, str]:
    """Where each branch in this database stands."""
    versions = [name for name in sa.inspect(connection).get_table_names() if name.startswith(VERSION_PREFIX)]
    return {
        name.removeprefix(VERSION_PREFIX): revision
        for name in versions
        for revision in connection.scalars(
            sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(name))
        )
    }


def _of_plugin(host: "Host", name: str) -> list[Migrations]:
    for point in entry_points(group=GROUP, name=name):
        if hook := getattr(point.load(), "register_migrations", None):
            offered = {"host": host, "settings": host.plugins.all[name].settings}
            answer = hook(*(offered[argument] for argument in inspect.signature(hook).parameters))
            return answer if isinstance(answer, list) else [answer] if answer else []
    return []


def known_branches(host: "Host", wanted: Collection[str] = ()) -> dict[str, Migrations]:
    """Those of the running plugins, of the bundled ones, and of installed ones that are named as `wanted`."""
    known = {branch.branch: branch for branch in host.migrations}
    bundled = {folder.name for folder in bundled_migrations("core").folder.parent.iterdir()}
    for name in sorted((bundled | set(wanted)) - known.keys()):
        known |= {branch.branch: branch for branch in _of_plugin(host, name)}
    return known


def branches_at(host: "Host", revisions: dict[str, str], without: Collection[str]) -> list[Migrations]:
    """The branches that these revisions are of. Refuses those that this installation cannot read."""
    wanted = [name for name in revisions if name not in without]
    known = known_branches(host, wanted)
    for name in wanted:
        if name not in known:
            raise SuperWitnessError(
                f"there are tables of {name}, and no such plugin is on; install it and turn it on, "
                f"or leave its tables out with --without {name}"
            )
        if revisions[name] not in known[name].revisions():
            raise NewerStore(
                f"the {name} tables are at {revisions[name]}, from a newer SuperWitness; "
                "upgrade SuperWitness to read them. Nothing was changed"
            )
    return [branch for name, branch in known.items() if name in wanted]
