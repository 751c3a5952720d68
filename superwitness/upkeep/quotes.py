"""Erases the text that the core keeps of a run outside its telemetry."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.configurations.catalogue import configuration_facets, configuration_texts
from superwitness.configurations.listing import TEXT_FACETS
from superwitness.runs.erased import FORGOTTEN, FORGOTTEN_NOTICE
from superwitness.runs.tables import RUNS_LOCK, runs
from superwitness.store.database import batched
from superwitness.store.lists import among
from superwitness.upkeep.erasers import Erasure
from superwitness.verdicts.tables import (
    scorer_errors,
    sink_cursors,
    verdict_comments,
    verdict_outbox,
    verdict_reasons,
    verdicts,
)

if TYPE_CHECKING:
    from superwitness.host import Host

_NO_DETAILS = {"message": FORGOTTEN, "steps": []}


def erase_summaries(host: "Host", run_ids: Sequence[int]) -> None:
    """From this commit on, the runs show no text and get no new summary."""
    blank = dict.fromkeys(("title", "input", "output", "error", "settle_at"))
    mark = runs.update().where(runs.c.id == sa.bindparam("run"))
    for some in batched(run_ids):
        with host.db.write(RUNS_LOCK) as connection:
            found = connection.execute(sa.select(runs.c.id, runs.c.findings).where(runs.c.id.in_(some)))
            connection.execute(
                mark.values(**blank, erased="forgotten", notices=[FORGOTTEN_NOTICE]),
                [
                    {"run": id, "findings": findings and [one | _NO_DETAILS for one in findings]}
                    for id, findings in found.all()
                ],
            )


def erase_prompts(host: "Host", rows: Sequence[sa.Row[Any]]) -> None:
    """A system prompt may hold a user's details. One that another run was given too is that run's."""
    hashes = {row.config[name] for row in rows for name in TEXT_FACETS if name in (row.config or ())}
    facets = configuration_facets.c
    still_used = sa.exists().where(
        facets.name.in_(TEXT_FACETS),
        facets.value == configuration_texts.c.hash,
        runs.c.config_id == facets.config_id,
        runs.c.erased.is_distinct_from("forgotten"),
    )
    with host.db.write(RUNS_LOCK) as connection:
        connection.execute(
            configuration_texts.delete().where(among(configuration_texts.c.hash, hashes), ~still_used)
        )


def _about(table: sa.Table, erasure: Erasure) -> Iterator[sa.ColumnElement[bool]]:
    for kinds, names in (
        (("run", "attempt", "eval_case_run"), erasure.refs),
        (("session",), erasure.sessions),
    ):
        yield sa.and_(table.c.subject_kind.in_(kinds), among(table.c.subject_ref, names))


def erase_reasons(host: "Host", erasure: Erasure) -> list[str]:
    """Erase what judges and voters wrote. Returns the copies that are out of reach."""
    chosen = [
        *_about(verdicts, erasure),
        *([verdicts.c.end_user.in_(erasure.users)] if erasure.users else []),
    ]
    worded: set[str] = set()
    fixed: set[str] = set()
    # The ledger's lock, so that a judge's reason is either stored before this or refused after it.
    with host.db.write("verdicts") as connection:
        for condition in chosen:
            ids = sa.select(verdicts.c.id).where(condition)
            for column in (verdict_reasons.c.reason, verdict_comments.c.comment):
                key = column.table.c.verdict_id
                erase = sa.update(column.table).where(key.in_(ids)).values({column: FORGOTTEN})
                worded.update(connection.scalars(erase.returning(key)))
            for id, comment, value in connection.execute(
                ids.add_columns(verdicts.c.comment, verdicts.c.value)
            ):
                if comment or "text" in value:
                    fixed.add(id)
        for condition in _about(scorer_errors, erasure):
            connection.execute(scorer_errors.update().where(condition).values(message=FORGOTTEN))
        sinks = _sinks_that_took(connection, worded | fixed)
    stuck = [f"The {sink} sink was sent verdicts' reasons or comments; erase them there." for sink in sinks]
    if fixed:
        names = ", ".join(sorted(fixed)[:10]) + (f" and {len(fixed) - 10} more" if len(fixed) > 10 else "")
        stuck.append(f"A text value, or a comment adopted from the original server, is append-only: {names}.")
    return stuck


def _sinks_that_took(connection: sa.Connection, verdict_ids: set[str]) -> list[str]:
    first = sa.select(sa.func.min(verdict_outbox.c.seq)).where(
        among(verdict_outbox.c.verdict_id, verdict_ids)
    )
    took = sink_cursors.c.delivered >= first.scalar_subquery()
    return sorted(connection.scalars(sa.select(sink_cursors.c.sink).where(took)))
