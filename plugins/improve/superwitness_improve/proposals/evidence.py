"""The recent runs of one version of a prompt or tool, and which of them went wrong."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.judging import IS_CURRENT, verdicts
from superwitness.plugin.quality import JUDGED_REF, scale_of, worth
from superwitness.plugin.reading import run_aliases, runs
from superwitness_improve.registry.traffic import called
from superwitness_improve.registry.usage import IS_LIVE, NAMED, has_facet, hashes_of_prompt, sets_by_hash
from superwitness_improve.registry.versions import Row, is_of
from superwitness_improve.tables import versions

MAX_RUNS = 10_000
LOW = 0.5
FACET = "proposal"
"""Marks the runs of a validation, which are never evidence."""


class Rating(NamedTuple):
    score: float
    judge: str
    standard: str
    basis: str
    verdict: str
    at: datetime


@dataclass
class Seen:
    ref: str
    keys: set[str]
    """Runs that have one of these in common are not independent."""
    is_live: bool
    fault: str | None
    rating: Rating | None
    """Its lowest."""
    at: datetime

    @property
    def is_low(self) -> bool:
        return self.rating is not None and self.rating.score < LOW

    @property
    def is_bad(self) -> bool:
        return self.is_low or self.fault is not None

    @property
    def why(self) -> str:
        rated = self.is_low and self.rating and f"rated {self.rating.score:.2g} by {self.rating.judge}"
        return "; ".join(filter(None, [self.fault, rated or None]))

    @property
    def known_at(self) -> datetime:
        """When it became evidence."""
        return self.rating.at if self.rating and not self.fault else self.at


def _used(connection: sa.Connection, base: Row) -> sa.ColumnElement[bool]:
    others = sa.select(versions.c.hash).where(
        is_of(versions, base.kind, base.name), versions.c.hash != base.hash
    )
    hashes = connection.scalars(others).all()
    if base.kind == "tool":
        # A schema that was drafted from calls matches no definition, so calls count unless another does.
        sets = sets_by_hash(connection, base.name)
        elsewhere = has_facet("tools", [facet for hash in hashes for facet in sets[hash]])
        by_call = sa.and_(called(base.name), sa.or_(runs.c.config_id.is_(None), ~elsewhere))
        return sa.or_(has_facet("tools", sets[base.hash]), by_call)
    unnumbered = (
        has_facet(NAMED, [base.name]),
        runs.c.sort_at >= base.created_at,
        ~has_facet("prompt", hashes),
    )
    return sa.or_(
        has_facet(NAMED, [f"{base.name}@{base.version}"]),
        has_facet("prompt", hashes_of_prompt(base.text)),
        sa.and_(*unnumbered),
    )


def _ratings(connection: sa.Connection, chosen: sa.Select[Any]) -> dict[str, Rating]:
    """On each standard, a person's review outranks every other verdict."""
    rows = chosen.cte("chosen")
    names = sa.union_all(
        sa.select(rows.c.ref),
        sa.select(rows.c.session_id),
        sa.select(run_aliases.c.alias).join(rows, rows.c.ref == run_aliases.c.ref),
    )
    given = verdicts.c
    query = sa.select(
        JUDGED_REF,
        given.value,
        given.judge_kind,
        given.judge,
        given.standard,
        given.basis,
        given.id,
        given.created_at,
    ).where(given.subject_kind.in_(["run", "session"]), given.subject_ref.in_(names), IS_CURRENT)
    scales: dict[str, dict[str, Any]] = {}
    found: defaultdict[tuple[str, str], list[tuple[bool, Rating]]] = defaultdict(list)
    for ref, value, kind, judge, standard, basis, id, at in connection.execute(query).all():
        if standard not in scales:
            scales[standard] = scale_of(connection, standard)
        if (score := worth(value, scales[standard])) is not None:
            basis = "review" if basis == "audit" else basis
            is_outranked = (kind, basis) != ("human", "review")
            found[ref, standard].append((is_outranked, Rating(score, judge, standard, basis, id, at)))
    lowest: dict[str, Rating] = {}
    for (ref, _), some in found.items():
        lowest[ref] = min(rating := min(some)[1], lowest.get(ref, rating))
    return lowest


def keys_of(row: Row) -> set[str]:
    named = {"run": row.ref, "case": row.case_id, "session": row.session_id}
    return {f"{what} {value}" for what, value in named.items() if value}


def recent_runs(host: Host, base: Row, since: datetime) -> list[Seen]:
    """The newest first. For a tool, a run that went wrong without calling it is left out."""
    is_tool = base.kind == "tool"
    failed = called(base.name, failed=True) if is_tool else runs.c.status == "failed"
    with host.db.read() as connection:
        chosen = (
            sa.select(runs.c.ref, runs.c.case_id, runs.c.session_id)
            .where(
                runs.c.sort_at >= since, runs.c.status.in_(["succeeded", "failed"]), _used(connection, base)
            )
            .where(runs.c.merged_into.is_(None), runs.c.erased.is_(None))
            .where(sa.or_(runs.c.config_id.is_(None), ~has_facet(f"config.{FACET}")))
            .order_by(runs.c.sort_at.desc())
            .limit(MAX_RUNS)
        )
        facts = failed.label("failed"), (called(base.name) if is_tool else sa.true()).label("matters")
        rows = connection.execute(
            chosen.add_columns(IS_LIVE.label("is_live"), runs.c.first_seen_at, *facts)
        ).all()
        ratings = _ratings(connection, chosen)
    fault = "a call failed" if is_tool else "the run failed"
    found = []
    for row in rows:
        seen = Seen(
            row.ref,
            keys_of(row),
            bool(row.is_live),
            fault if row.failed else None,
            ratings.get(row.ref),
            row.first_seen_at,
        )
        if row.matters or not seen.is_bad:
            found.append(seen)
    return found


def bad_share(seen: list[Seen]) -> float:
    """Only some runs are ever rated, so low ratings are counted among those."""
    rated = [run for run in seen if run.rating]
    failing = sum(run.fault is not None for run in seen) / max(1, len(seen))
    return max(failing, sum(run.is_low for run in rated) / max(1, len(rated)))
