"""`forget`, `backup` and `restore` on the command line."""

import sqlite3
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import sqlalchemy as sa
import typer
from pydantic import ByteSize

from superwitness.cli.commands import command
from superwitness.cli.derived import AsJson
from superwitness.cli.render import plain, print_answer
from superwitness.client import Client
from superwitness.errors import StoreUnavailable, SuperWitnessError
from superwitness.text import plural
from superwitness.upkeep import forgetting
from superwitness.upkeep.backup import back_up
from superwitness.upkeep.choosing import Forget
from superwitness.upkeep.restore import restore_backup

if TYPE_CHECKING:
    from superwitness.host import Host

_RUNS_SHOWN = 20
_Without = Annotated[
    list[str] | None, typer.Option(help="Leave out the tables of this plugin, which is no longer installed.")
]


def _option(field: str, flag: str) -> Any:
    return typer.Option(flag, help=Forget.model_fields[field].description)


@command("forget")
def forget(
    client: Client,
    refs: Annotated[list[str] | None, typer.Argument(help="Runs' refs.", show_default=False)] = None,
    runs: Annotated[list[str] | None, _option("runs", "--run")] = None,
    sessions: Annotated[list[str] | None, _option("sessions", "--session")] = None,
    users: Annotated[list[str] | None, _option("users", "--user")] = None,
    scope: Annotated[str | None, _option("scope", "--scope")] = None,
    dry_run: Annotated[bool, _option("dry_run", "--dry-run")] = False,
    rewrite: Annotated[bool, _option("rewrite", "--rewrite")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase the text of runs, sessions or end users for good. It exits 1 if a copy is out of reach."""

    def show(answer: dict[str, Any]) -> str:
        count = len(answer["runs"])
        lines = [f"{'Would forget' if dry_run else 'Forgot'} {plural(count, 'run')}."]
        lines += [f"  {ref}" for ref in answer["runs"]] if dry_run or count <= _RUNS_SHOWN else []
        return "\n".join(map(plain, [*lines, *(f"Note: {note}" for note in answer["notes"])]))

    names = {"runs": [*(refs or ()), *(runs or ())], "sessions": sessions or [], "users": users or []}
    answer = client.call(forgetting.forget, **names, scope=scope, dry_run=dry_run, rewrite=rewrite)
    print_answer(answer, show, as_json=as_json)
    for copy in answer["out_of_reach"]:
        print(f"Out of reach: {plain(copy)}", file=sys.stderr)
    if answer["out_of_reach"]:
        raise typer.Exit(1)


def _on_local_store(
    client: Client, work: Callable[["Host", Path, Collection[str]], list[str]], file: Path, without: Any
) -> None:
    import psycopg

    if client.is_remote:
        raise SuperWitnessError(
            "this works on the store itself: run it where the server runs, without SW_URL"
        )
    try:
        notes = work(client.host, file.expanduser(), without or ())
    except StoreUnavailable as error:
        raise SuperWitnessError(f"{getattr(error.__cause__, 'orig', error)}".splitlines()[0]) from error
    except OSError as error:
        raise SuperWitnessError(f"{error.filename or file}: {error.strerror or error}") from error
    except (sqlite3.Error, psycopg.Error, sa.exc.DBAPIError) as error:
        raise SuperWitnessError(str(getattr(error, "orig", error)).splitlines()[0]) from error
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


@command("backup")
def backup(
    client: Client, file: Annotated[Path, typer.Argument(help="A new file.")], without: _Without = None
) -> None:
    """Write the whole store to one file. The server may go on serving."""
    _on_local_store(client, back_up, file, without)
    print(f"Backed up to {file} ({ByteSize(file.expanduser().stat().st_size).human_readable(decimal=True)}).")


@command("restore")
def restore(
    client: Client, file: Annotated[Path, typer.Argument(help="A backup.")], without: _Without = None
) -> None:
    """Fill an empty store from a backup, which may be of the other database."""
    _on_local_store(client, restore_backup, file, without)
    print(f"Restored {file}.")
