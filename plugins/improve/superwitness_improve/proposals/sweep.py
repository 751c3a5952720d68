"""Looks for fresh evidence, and starts proposals. It keeps no state but the proposals themselves."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from superwitness.plugin import Context, Host, Job, Refusal, operation
from superwitness.plugin.judging import verdict_outbox
from superwitness.plugin.reading import runs
from superwitness.plugin.text import format_optional
from superwitness_evals.public import BUILT_IN, list_scorers
from superwitness_improve.proposals.evidence import bad_share, recent_runs
from superwitness_improve.proposals.model import OPEN, WORKING, Stored, own_context
from superwitness_improve.proposals.planning import Propose, queue_proposal
from superwitness_improve.proposals.running import CAP_WAIT, CARRY_ON
from superwitness_improve.proposals.tuning import calibration_of, find_judge
from superwitness_improve.registry.traffic import WINDOW
from superwitness_improve.registry.versions import PRODUCTION, current_labels, find_version, is_of
from superwitness_improve.settings import ImproveSettings
from superwitness_improve.tables import moves, proposals
from superwitness_providers.public import spending

log = logging.getLogger(__name__)

_MOST_A_SWEEP = 2


class Prospect(Struct):
    kind: str
    name: str
    version: int
    fresh: int
    """Bad cases, or a judge's disagreements with people, since the last proposal for it."""
    share: float | None
    """How many of its recent runs are bad, or of its reviews disputed. Null if it has none."""
    state: str
    """`due`, `quiet` (too little is new), `open` (it has a proposal) or `paused`."""
    paused_until: str | None = None
    proposal: str | None = None
    problem: str | None = None


@dataclass
class _Looked:
    prospect: Prospect
    last: Stored | None
    resume_at: datetime | None


def _history(host: Host, kind: str, name: str) -> list[Stored]:
    query = sa.select(proposals).where(is_of(proposals, kind, name)).order_by(proposals.c.created_at.desc())
    with host.db.read() as connection:
        return [Stored(row) for row in connection.execute(query.limit(50))]


def _fresh(
    context: Context, kind: str, name: str, version: int, used: Stored | None
) -> tuple[int, float | None]:
    host = context.host
    if kind == "judge":
        found = calibration_of(context, find_judge(host, name))
        fresh = found.disagreement_count - (used.plan.bad if used else 0)
        return max(0, fresh), found.disagreement_count / found.pairs if found.pairs else None
    with host.db.read() as connection:
        base = find_version(connection, kind, name, version)
    live = [run for run in recent_runs(host, base, host.now() - WINDOW) if run.is_live]
    taken: set[str] = set()
    fresh = 0
    for run in live:
        if run.is_bad and not (used and run.known_at <= used.row.created_at) and taken.isdisjoint(run.keys):
            taken |= run.keys
            fresh += 1
    return fresh, bad_share(live) if live else None


def _look_at(context: Context, kind: str, name: str, version: int) -> _Looked:
    host, settings = context.host, context.host.plugin_settings(ImproveSettings)
    earlier = _history(host, kind, name)
    on_this = [one for one in earlier if one.row.base_version == version]
    # One that an outage stopped has not used up its evidence.
    used = next((one for one in on_this if one.row.status != "failed" or one.validation), None)
    prospect = Prospect(kind, name, version, *_fresh(context, kind, name, version, used), state="due")
    resume_at = None
    if waiting := next((one for one in on_this if one.row.status in OPEN), None):
        prospect.state, prospect.proposal = "open", waiting.id
    elif prospect.fresh < settings.propose_after or (prospect.share or 0) < settings.propose_share:
        prospect.state = "quiet"
    elif earlier and earlier[0].row.created_at + settings.propose_pause > host.now():
        resume_at = earlier[0].row.created_at + settings.propose_pause
        prospect.state, prospect.paused_until = "paused", format_optional(resume_at)
    return _Looked(prospect, earlier[0] if earlier else None, resume_at)


def _look(context: Context) -> list[_Looked]:
    """The worst first."""
    with context.host.db.read() as connection:
        labelled = connection.execute(current_labels(moves.c.label == PRODUCTION))
        targets = [(row.kind, row.name, row.version) for row in labelled]
    judges = [s for s in list_scorers(context).scorers if s.kind == "judge" and s.created_by != BUILT_IN]
    targets += [("judge", judge.name, judge.version) for judge in judges]
    found = []
    for kind, name, version in targets:
        try:
            found.append(_look_at(context, kind, name, version))
        except Refusal as refusal:
            if refusal.status >= 500:
                raise
            found.append(
                _Looked(Prospect(kind, name, version, 0, None, "quiet", problem=str(refusal)), None, None)
            )
    return sorted(found, key=lambda one: (-one.prospect.fresh, one.prospect.name))


def _has_room(host: Host) -> bool:
    """Half of each day's cap is left to rules and to people."""
    today = spending(host)
    return today.usd < today.cap_usd / 2 and today.unpriced_calls <= today.cap_unpriced_calls / 2


def _start(context: Context, looked: _Looked) -> None:
    prospect, last = looked.prospect, looked.last
    # Another server, or a person, may have started one since it was looked at.
    newer = proposals.c.created_at > last.row.created_at if last else sa.true()
    try:
        args = Propose.model_validate(
            {**(last.plan.asked if last else {}), "kind": prospect.kind, "name": prospect.name}
        )
        prospect.proposal, prospect.state = queue_proposal(context, args, unless=newer), "open"
    except Refusal as refusal:
        if refusal.status >= 500:
            raise
        prospect.problem = refusal.message
        log.info("sweep.passed_over", extra={"target": prospect.name, "cause": refusal.message})
    else:
        context.host.jobs.hurry(CARRY_ON, prospect.proposal)


def _sweep(context: Context) -> list[_Looked]:
    found, started = _look(context), 0
    for looked in found:
        if looked.prospect.state == "due" and started < _MOST_A_SWEEP and _has_room(context.host):
            _start(context, looked)
            started += looked.prospect.state == "open"
    return found


def _run(host: Host, _payload: None) -> timedelta | None:
    """What it had to put off it comes back to, even if nothing more arrives."""
    if not (every := host.plugin_settings(ImproveSettings).propose_every):
        return None
    found = _sweep(own_context(host))
    waits = [one.resume_at - host.now() for one in found if one.resume_at]
    if any(one.prospect.state == "due" and not one.prospect.problem for one in found):
        waits.append(every if _has_room(host) else CAP_WAIT)
    return min(waits, default=None)


class _News:
    """Whether anything has happened that a sweep could act on, so that an idle server writes nothing."""

    def __init__(self) -> None:
        self._seen: tuple[Any, ...] | None = None

    def __call__(self, host: Host) -> bool:
        marks = (
            sa.select(sa.func.max(moves.c.id)),
            sa.select(sa.func.max(verdict_outbox.c.seq)),
            sa.select(sa.func.max(runs.c.id)),
            sa.select(sa.func.count()).where(runs.c.settle_at.is_not(None)),
            sa.select(sa.func.count()).where(proposals.c.status.in_(WORKING)),
            sa.select(sa.func.count()).where(proposals.c.status == "pending"),
        )
        with host.db.read() as connection:
            now = tuple(connection.execute(sa.select(*(mark.scalar_subquery() for mark in marks))).one())
        seen, self._seen = self._seen, now
        return now != seen and any(now[:2])


def sweep_job(host: Host) -> Job:
    return Job("improve.sweep", _run, every=host.plugin_settings(ImproveSettings).propose_every, when=_News())


class Sweep(Struct):
    every_s: float | None
    """How often it runs by itself. Null while SW_PROPOSE_EVERY is unset."""
    has_room: bool
    """Whether less than half of today's spending cap is used."""
    prospects: list[Prospect]


def _answer(host: Host, found: list[_Looked]) -> Sweep:
    every = host.plugin_settings(ImproveSettings).propose_every
    return Sweep(every.total_seconds() if every else None, _has_room(host), [one.prospect for one in found])


def _show(answer: dict[str, Any]) -> str:
    lines = [
        "{kind} {name}@{version}  {state}  {fresh} new".format(**one)
        + ("  " if one["share"] is None else f", {one['share']:.0%} bad  ")
        + (one["proposal"] or one["problem"] or one["paused_until"] or "")
        for one in answer["prospects"]
    ]
    lines += [] if answer["every_s"] else ["It does not run by itself; SW_PROPOSE_EVERY=10m turns it on."]
    lines += [] if answer["has_room"] else ["It starts nothing now: half of today's spending cap is used."]
    return "\n".join(map(str.rstrip, lines)) or "There is no prompt, tool or judge yet."


@operation("GET /v1/sweep", grant="read", command="proposal prospects", show=_show)
def get_sweep(context: Context) -> Sweep:
    """Show how much fresh evidence each prompt, tool and judge has, and which a sweep would take up."""
    return _answer(context.host, _look(context))


@operation("POST /v1/sweep", grant="admin", command="proposal sweep", show=_show)
def run_sweep(context: Context) -> Sweep:
    """Sweep now: start up to two proposals where fresh evidence has built up. They call models."""
    context.caller.require_project(None)
    return _answer(context.host, _sweep(context))
