"""The hook through which a plugin erases its own copies of a run's text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.hooks.specs import Some, hookspec
from superwitness.runs.tables import run_aliases, runs
from superwitness.store.lists import among

if TYPE_CHECKING:
    from superwitness.host import Host


@dataclass(frozen=True)
class Erasure:
    """Some runs whose text is to go. Their rows in `runs` stay. Test a list with `among`: it may be long."""

    run_ids: Sequence[int]
    refs: Sequence[str]
    """Every name of these runs: their refs, their aliases and their attempts' ids."""
    sessions: Sequence[str] = ()
    """The sessions that these runs are in. What was made from a whole session quotes each of its runs."""
    users: Sequence[str] = ()
    """The end users who are to be forgotten, if any were named."""


class Eraser:
    """Its methods are called outside any transaction, may block, and may be called again for a run."""

    name: str

    def derived(self, host: "Host", erasure: Erasure) -> list[str]:
        """The refs of other runs that you made from these runs' text. They are forgotten with them.

        It is asked before anything is erased. If it raises, nothing is.
        """
        return []

    def forget(self, host: "Host", erasure: Erasure) -> list[str]:
        """Erase everything of yours that quotes these runs, or that was derived from their words.

        Returns a sentence for each copy that is out of reach, such as one that was sent to another
        system. Those, or an exception, make `superwitness forget` exit non-zero.
        """
        return []

    def expire(self, host: "Host", erasure: Erasure) -> None:
        """Drop what is of use only with the runs' telemetry. If it raises, expiry is tried again.

        Summaries, verdicts and datasets never expire.
        """


def erasure_of(connection: sa.Connection, rows: Sequence[sa.Row[Any]], users: Sequence[str] = ()) -> Erasure:
    """Rows of `runs`, with the hidden rows that were merged into them."""
    refs = [row.ref for row in rows]
    refs += connection.scalars(sa.select(run_aliases.c.alias).where(among(run_aliases.c.ref, refs)))
    run_ids = connection.scalars(sa.select(runs.c.id).where(among(runs.c.ref, refs))).all()
    return Erasure(run_ids, refs, sorted({row.session_id for row in rows} - {None}), users)


@hookspec
def register_eraser(host: "Host", settings: Any) -> "Some[Eraser]":
    """Erases a plugin's copies of a run's text when the run is forgotten or expires."""
