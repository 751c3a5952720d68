"""What raises a signal with no set-up: failed runs, serious findings, bad verdicts and failed gates."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, Refusal
from superwitness.plugin.judging import IS_CURRENT, verdict_outbox, verdicts
from superwitness.plugin.quality import scale_of, worth
from superwitness.plugin.reading import run_aliases, runs
from superwitness.plugin.store import among, batched
from superwitness_evals.public import gates
from superwitness_monitor.signals.model import WATCHED_ORIGINS, Cause, Kind, Sighting
from superwitness_monitor.signals.raising import drop_signals, raise_signals, withdraw
from superwitness_monitor.signals.wording import generalised
from superwitness_monitor.tables import examples, signals

IS_WATCHED = runs.c.origin.in_(WATCHED_ORIGINS) & runs.c.merged_into.is_(None)
NEWS_FOR = timedelta(days=1)
LOW = 0.5
RUN_FACTS = sa.select(
    *(runs.c[name] for name in ("id", "ref", "session_id", "scope_id", "config", "executor_name", "origin")),
    *(runs.c[name] for name in ("status", "findings", "ended_at", "erased")),
)


def agent_of(run: sa.Row[Any]) -> str | None:
    agent: str | None = (run.config or {}).get("agent") or run.executor_name
    return agent


def happened_at(run: sa.Row[Any], now: datetime) -> datetime:
    """A live run counts from when it came, since its sender's clock may be wrong."""
    return min(run.ended_at or now, now) if run.origin == "import" else now


def worst_finding(run: sa.Row[Any] | None) -> str:
    """The nearest thing to a cause that is known for a run which was judged bad."""
    kinds = [each["kind"] for each in (run and run.findings) or () if each["severity"] != "note"]
    if not kinds:
        return ""
    return " in runs that failed" if kinds[0] == "cause" else f" in runs with {kinds[0].replace('_', ' ')}"


def _troubles(run: sa.Row[Any]) -> Iterator[tuple[Kind, str, str | None]]:
    serious = [each for each in run.findings or () if each["severity"] == "serious"]
    if run.status == "failed" and not any(each["kind"] == "cause" for each in serious):
        yield "failure", "The run failed, and nothing says why", None
    told: set[str] = set()
    for finding in serious:
        # A loop of failing calls is a run's cause, a repeat and a streak of errors, and one thing to mend.
        title, steps = generalised(finding["message"]), finding["steps"]
        if told.isdisjoint([title, *steps]):
            yield "failure" if finding["kind"] == "cause" else "finding", title, next(iter(steps), None)
        told.update([title, *steps])


def sight_runs(host: Host, connection: sa.Connection, run_ids: Sequence[int]) -> None:
    now = host.now()
    troubled = sa.or_(runs.c.status == "failed", runs.c.findings.is_not(None))
    sightings = [
        Sighting(
            Cause(kind, title, run.scope_id, agent_of(run)),
            at,
            ref=run.ref,
            subject_kind="run",
            run_id=run.id,
            step=step,
            is_news=now - at < NEWS_FOR,
        )
        for run in connection.execute(RUN_FACTS.where(runs.c.id.in_(run_ids), troubled, IS_WATCHED))
        if run.erased != "forgotten"
        for at in [happened_at(run, now)]
        for kind, title, step in _troubles(run)
    ]
    _take_back(connection, run_ids, sightings)
    raise_signals(host, connection, sightings)


def _take_back(connection: sa.Connection, run_ids: Sequence[int], sightings: list[Sighting]) -> None:
    """Late spans can mend a run, change its cause, or show it to be part of another."""
    hidden = runs.alias("hidden")
    merged = sa.select(hidden.c.id).join(run_aliases, run_aliases.c.alias == hidden.c.ref)
    merged = merged.join(runs, runs.c.ref == run_aliases.c.ref).where(runs.c.id.in_(run_ids))
    query = sa.select(examples.c.signal_id, examples.c.run_id).join(
        signals, signals.c.id == examples.c.signal_id
    )
    query = query.where(signals.c.kind.in_(["failure", "finding"]))
    query = query.where(among(examples.c.run_id, [*run_ids, *connection.scalars(merged)]))
    counted = set(map(tuple, connection.execute(query)))
    for some in batched(counted - {(each.cause.id, each.run_id) for each in sightings}, 200):
        stale = sa.or_(*((examples.c.signal_id == id) & (examples.c.run_id == run) for id, run in some))
        drop_signals(connection, withdraw(connection, stale))


def runs_behind(connection: sa.Connection, kind: str, refs: Sequence[str]) -> dict[str, sa.Row[Any]]:
    """The run that each subject counts for, by the name that was given. A session's is its last."""
    if kind == "session":
        query = RUN_FACTS.where(runs.c.session_id.in_(refs), runs.c.merged_into.is_(None))
        return {run.session_id: run for run in connection.execute(query.order_by(runs.c.sort_at, runs.c.id))}
    aliased = connection.execute(
        sa.select(run_aliases.c.alias, run_aliases.c.ref).where(run_aliases.c.alias.in_(refs))
    )
    names = {ref: ref for ref in refs} | {row.alias: row.ref for row in aliased}
    found = {
        run.ref: run for run in connection.execute(RUN_FACTS.where(runs.c.ref.in_(list(names.values()))))
    }
    return {name: found[ref] for name, ref in names.items() if ref in found}


def _complaint(verdict: sa.Row[Any], run: sa.Row[Any] | None) -> tuple[Kind, str] | None:
    standard = verdict.standard.removeprefix("rubric:")
    if verdict.basis == "vote":
        return "downvote", f"Downvotes{worst_finding(run)}"
    if verdict.basis == "outcome":
        return "outcome", f"Bad outcomes on {standard}{worst_finding(run)}"
    # A reviewer has seen the run already, and a rule has a limit and a severity of its own.
    if verdict.judge_kind != "human" and not verdict.judge.startswith("scorer:"):
        return "low_score", f"Low scores on {standard} from {verdict.judge}{worst_finding(run)}"
    return None


def _scale(connection: sa.Connection, standard: str) -> dict[str, Any]:
    try:
        return scale_of(connection, standard)
    except Refusal:
        return {}


def sight_verdicts(host: Host, connection: sa.Connection, numbers: Sequence[int]) -> set[tuple[str, str]]:
    """Returns the projects and agents whose runs were judged."""
    query = sa.select(verdicts, IS_CURRENT.label("is_current"))
    query = query.join(verdict_outbox, verdict_outbox.c.verdict_id == verdicts.c.id)
    rows = connection.execute(query.where(verdict_outbox.c.seq.in_(numbers))).all()
    judged = {
        kind: runs_behind(connection, kind, [row.subject_ref for row in rows if row.subject_kind == kind])
        for kind in ("run", "attempt", "session")
    }
    scales = {standard: _scale(connection, standard) for standard in {row.standard for row in rows}}
    now, sightings, agents = host.now(), [], set()
    for row in rows:
        run = judged.get(row.subject_kind, {}).get(row.subject_ref)
        if row.subject_kind not in judged or (
            run and (run.origin not in WATCHED_ORIGINS or run.erased == "forgotten")
        ):
            continue
        scope, agent = (run.scope_id, agent_of(run)) if run else (None, None)
        agents.add((scope or "", (run and (run.config or {}).get("agent")) or ""))
        score = worth(row.value, scales[row.standard])
        if row.is_current and score is not None and score < LOW and (complaint := _complaint(row, run)):
            at = happened_at(run, row.created_at) if run and complaint[0] == "low_score" else row.created_at
            step = next((ref for ref in row.evidence_refs if isinstance(ref, str)), None)
            sightings.append(
                Sighting(
                    Cause(*complaint, scope, agent),
                    at,
                    ref=row.subject_ref,
                    occasion=row.id,
                    subject_kind=row.subject_kind,
                    run_id=run.id if run else None,
                    step=step,
                    score=score,
                    is_news=now - at < NEWS_FOR,
                )
            )
    raise_signals(host, connection, sightings)
    if replaced := [row.supersedes for row in rows if row.supersedes]:
        drop_signals(
            connection, withdraw(connection, (examples.c.occasion != "") & examples.c.occasion.in_(replaced))
        )
    return agents


def sight_gates(host: Host, connection: sa.Connection, ids: Sequence[int]) -> None:
    sightings = [
        Sighting(
            Cause(
                "gate",
                f"The gate on {gate.dataset} failed",
                severity="high",
                summary=gate.sentence,
                link=f"/experiments/{gate.experiment}",
            ),
            gate.created_at,
            occasion=f"gate {gate.id}",
            is_news=host.now() - gate.created_at < NEWS_FOR,
        )
        for gate in connection.execute(
            sa.select(gates).where(gates.c.id.in_(ids), gates.c.outcome == "failed")
        )
    ]
    raise_signals(host, connection, sightings)
