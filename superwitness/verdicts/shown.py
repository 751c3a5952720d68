"""Verdicts as a run's document shows them."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from superwitness.access.principals import Principal
from superwitness.hooks.dispatch import Pending
from superwitness.runs.refs import RunRef, names_of_run
from superwitness.runs.sources import UNKNOWN, SourceVerdict
from superwitness.times import format_optional, format_sortable
from superwitness.verdicts.history import IS_CURRENT, OLDEST_FIRST, WITH_REASONS
from superwitness.verdicts.ledger import judge_kind_of
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

_ALWAYS = ("id", "kind", "value", "judge", "judge_kind", "standard", "basis")
_WHEN_SET = ("comment", "supersedes", "evidence_refs", "end_user", "reason")


def _identify(host: "Host", names: set[str], down: Sequence[str]) -> dict[str, Principal]:
    asked: list[tuple[str, Pending[Principal]]] = []
    for plugin in reversed(host.authenticators):
        # A product that has just failed gets time to answer from its cache, not a second deadline.
        timeout_s = 0.1 if plugin.name in down else None
        start = partial(host.dispatcher.start, plugin, plugin.identify, timeout_s=timeout_s, expect=Principal)
        asked += [(name, start(name)) for name in names]
    return {name: principal for name, pending in asked if (principal := pending.wait().value)}


def shown_source_verdicts(
    host: "Host", run: RunRef, given: Sequence[SourceVerdict], down: Sequence[str]
) -> list[dict[str, Any]]:
    judges = _identify(host, {verdict.judge_lookup for verdict in given if verdict.judge_lookup}, down)
    shown = []
    for verdict in given:
        judge = judges.get(verdict.judge_lookup or "")
        shown.append(
            {
                "id": verdict.id,
                "kind": verdict.kind,
                "source": run.source,
                "subject": str(run),
                "value": verdict.value,
                "judge": judge.id if judge else verdict.judge or UNKNOWN,
                "judge_kind": judge_kind_of(judge) if judge else UNKNOWN,
                "standard": verdict.standard,
                "at": format_optional(verdict.at) or UNKNOWN,
                **verdict.extra,
            }
        )
    return shown


def shown_stored_verdicts(host: "Host", run: RunRef, attempt_ids: Sequence[str]) -> list[dict[str, Any]]:
    with host.db.read() as connection:
        subjects = [*names_of_run(connection, str(run)), *attempt_ids]
        mine = sa.and_(verdicts.c.subject_kind.in_(["run", "attempt"]), verdicts.c.subject_ref.in_(subjects))
        rows = (
            connection.execute(WITH_REASONS.where(mine, IS_CURRENT).order_by(*OLDEST_FIRST)).mappings().all()
        )
    return [
        {
            **{name: row[name] for name in _ALWAYS},
            "source": "superwitness",
            "subject": row["subject_ref"],
            "at": format_sortable(row["created_at"]),
            **{name: row[name] for name in _WHEN_SET if row[name]},
        }
        for row in rows
    ]
