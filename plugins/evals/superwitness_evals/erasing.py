"""Takes a forgotten run's words out of cases and cells. Scores stay, as verdicts do."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.reading import runs
from superwitness.plugin.store import among
from superwitness.plugin.upkeep import FORGOTTEN, Eraser, Erasure, is_forgotten
from superwitness_evals.tables import cells, dataset_cases, experiments
from superwitness_providers.public import empty_cache

_KEY = list(cells.primary_key)


def forgotten_among(connection: sa.Connection, kind: str, refs: Iterable[str]) -> set[str]:
    """Those of these runs that have been forgotten, or of these sessions that have such a run."""
    if kind == "session":
        name, is_gone = runs.c.session_id, runs.c.erased == "forgotten"
    else:
        name, is_gone = runs.c.ref, is_forgotten(runs.c.ref)
    return set(connection.scalars(sa.select(name).where(among(name, refs), is_gone)))


def erase_cells(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    for row in connection.execute(sa.select(*_KEY, cells.c.error, cells.c.scores).where(which)).all():
        scores = {
            label: {
                name: FORGOTTEN if name == "error" else value
                for name, value in scored.items()
                if name != "reason"
            }
            for label, scored in (row.scores or {}).items()
        }
        this = cells.update().where(*(column == row._mapping[column] for column in _KEY))
        connection.execute(
            this.values(answer=None, spans=None, error=row.error and FORGOTTEN, scores=scores or None)
        )


def _captured_from(erasure: Erasure) -> sa.ColumnElement[bool]:
    kind, ref = dataset_cases.c.source_kind, dataset_cases.c.source_ref
    return sa.or_(
        sa.and_(kind == "run", among(ref, erasure.refs)),
        sa.and_(kind == "session", among(ref, erasure.sessions)),
    )


_OF_CASES = cells.join(experiments, experiments.c.id == cells.c.experiment).join(
    dataset_cases,
    sa.and_(dataset_cases.c.dataset == experiments.c.dataset, dataset_cases.c.case_id == cells.c.case_id),
)
_REPLAYS = sa.select(cells.c.run_ref).select_from(_OF_CASES).where(cells.c.run_ref.is_not(None))


def erase_again(connection: sa.Connection, refs: Sequence[str]) -> None:
    """For cells that were being scored while their run, or their case's, was forgotten."""
    erased = sa.and_(cells.c.run_ref.in_(refs), cells.c.answer.is_(None))
    if connection.scalar(sa.select(sa.exists().where(erased))):
        erase_cells(connection, erased)
        empty_cache(connection)


class EvalsEraser(Eraser):
    name = "evals"

    def derived(self, host: Host, erasure: Erasure) -> list[str]:
        """The runs in which a case that was captured from these runs was asked again."""
        with host.db.read() as connection:
            return list(connection.scalars(_REPLAYS.where(_captured_from(erasure)).distinct()))

    def forget(self, host: Host, erasure: Erasure) -> list[str]:
        captured = _captured_from(erasure)
        with host.db.write() as connection:
            connection.execute(dataset_cases.update().where(captured).values(body=None, fingerprint=""))
            replays = set(connection.scalars(_REPLAYS.where(captured, cells.c.answer.is_not(None))))
            replayed = sa.select(*_KEY).select_from(_OF_CASES).where(captured).correlate(None)
            erase_cells(connection, sa.tuple_(*_KEY).in_(replayed))
            erase_cells(connection, among(cells.c.run_ref, erasure.refs))
            erase_cells(connection, among(cells.c.steps_from, erasure.refs))
        if replays - set(erasure.refs):
            return ["An experiment has just replayed a case that was made from them. Run this again."]
        return []
