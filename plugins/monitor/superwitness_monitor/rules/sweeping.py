"""Works through a rule's backlog. A verdict, its signal and the end of its task commit together."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from superwitness.plugin import Host, Job, Refusal
from superwitness.plugin.judging import Ledger, open_ledger
from superwitness.plugin.reading import FINISHED, runs
from superwitness_evals.public import (
    Prepared,
    Scored,
    Subject,
    find_scorer,
    forgotten_among,
    load_subject,
    record_score,
    record_scores,
    stored_score,
)
from superwitness_monitor.rules.model import Definition
from superwitness_monitor.scorers.checks import Check
from superwitness_monitor.scorers.patterns import Pattern, questions_of
from superwitness_monitor.signals.model import Cause, Severity, Sighting
from superwitness_monitor.signals.raising import raise_signals
from superwitness_monitor.signals.sightings import NEWS_FOR, agent_of, happened_at, runs_behind, worst_finding
from superwitness_monitor.signals.wording import generalised
from superwitness_monitor.tables import MONITOR_LOCK, rules, tasks
from superwitness_providers.public import SpendingCapReached, empty_cache

log = logging.getLogger(__name__)

QUEUED = ("waiting", "backfill")
DONE = ("passed", "low", "skipped", "error")
RETRY_AFTER = (timedelta(seconds=30), timedelta(minutes=5))
AT_ONCE = 4
_PAGE = 50
_CAPPED_WAIT = timedelta(minutes=10)
_YIELD_TO_INGEST = 9
"""While telemetry is being taken in, a rule rests this many times as long as it has computed."""


class Attempt(NamedTuple):
    task: sa.Row[Any]
    scored: Scored
    subject: Subject | None = None
    not_before: datetime | None = None

    @property
    def ref(self) -> str:
        return self.subject.ref if self.subject else str(self.task.ref)

    @property
    def occasion(self) -> str:
        return self.subject.occasion if self.subject else ""


def subject_or_error(host: Host, rule: Definition, ref: str) -> Subject | Scored:
    """What is gone has nothing to score. A store that is down raises, so that the work is tried again."""
    try:
        subject = load_subject(host, rule.on, ref)
    except Refusal as refusal:
        if refusal.status >= 500:
            raise
        return (
            Scored()
            if refusal.status in (404, 410)
            else Scored(error=refusal.message, error_code=refusal.code)
        )
    except Exception as error:
        # One run that cannot be read must not hold up those behind it.
        log.exception("rule.unreadable", extra={"ref": ref})
        return Scored(error=f"it could not be read: {type(error).__name__}", error_code="unreadable")
    return subject if rule.on == "run" or len(subject.inputs) >= rule.min_turns else Scored()


class Sweep:
    def __init__(self, host: Host, row: sa.Row[Any]) -> None:
        self._host, self._name = host, row.name
        self._rule = Definition.model_validate(row.definition)
        self._scorer = find_scorer(host, self._rule.scorer)
        self._prepared = Prepared(host, self._scorer)
        self._calls_out = (
            self._prepared.kind.calls_model
            or self._scorer.kind == "webhook"
            or bool(questions_of(self._scorer))
        )
        self.held: str | None = None

    def due(self) -> Sequence[sa.Row[Any]]:
        """The oldest first, and live runs before any backfill."""
        query = sa.select(tasks).where(tasks.c.rule == self._name, tasks.c.due_at <= self._host.now())
        query = query.order_by(tasks.c.due_at).limit(4 * AT_ONCE if self._calls_out else _PAGE)
        with self._host.db.read() as connection:
            pages = (connection.execute(query.where(tasks.c.state == state)).all() for state in QUEUED)
            return next(filter(None, pages), [])

    def work(self, page: Sequence[sa.Row[Any]]) -> None:
        if self._calls_out:
            # What has been paid for is committed at once.
            with ThreadPoolExecutor(AT_ONCE, "rule") as pool:
                list(pool.map(lambda task: self._commit([self._attempt(task)]), page))
        else:
            self._commit([self._attempt(task) for task in page])

    def _idle_from(self, session: str) -> datetime | None:
        going = runs.c.status.not_in(FINISHED)
        query = sa.select(sa.func.max(runs.c.heard_at), sa.func.max(runs.c.heard_at).filter(going))
        with self._host.db.read() as connection:
            heard, unfinished = connection.execute(
                query.where(runs.c.session_id == session, runs.c.merged_into.is_(None))
            ).one()
        times = [
            heard and heard + self._rule.quiet_for,
            unfinished and unfinished + self._host.settings.quiet_after,
        ]
        return max(filter(None, times), default=None)

    def _attempt(self, task: sa.Row[Any]) -> Attempt | None:
        host = self._host
        if self.held or host.jobs.stopping.is_set():
            return None
        if self._rule.on == "session" and (idle := self._idle_from(task.ref)) and idle > host.now():
            return Attempt(task, Scored(), not_before=idle)
        subject = subject_or_error(host, self._rule, task.ref)
        if isinstance(subject, Scored):
            return Attempt(task, subject)
        # A reply that came just before a crash is then found in the cache, and not bought twice.
        subject.sample = f"rule {subject.ref} {subject.occasion} {task.attempts} {task.due_at}"
        earlier = self._calls_out and stored_score(host, self._scorer, subject)
        scored = earlier or self._prepared(subject)
        if scored.error_code == SpendingCapReached.CODE:
            self.held = scored.error
            return None
        if scored.error and task.attempts < len(RETRY_AFTER) and self._calls_out:
            return Attempt(task, scored, subject, host.now() + RETRY_AFTER[task.attempts])
        return Attempt(task, scored, subject)

    def _state(self, scored: Scored) -> str:
        if scored.error:
            return "error"
        if not scored.value:
            return "skipped"
        return "low" if scored.score is not None and scored.score < self._rule.below else "passed"

    def _record(self, ledger: Ledger, made: Sequence[Attempt]) -> list[Attempt]:
        """Store the verdicts and errors, except on what was forgotten while it was being scored."""
        on = self._rule.on
        forgotten = forgotten_among(ledger.connection, on, [each.ref for each in made if each.subject])
        if forgotten and self._calls_out:
            empty_cache(ledger.connection)
        made = [
            Attempt(each.task, Scored(), each.subject) if each.ref in forgotten else each for each in made
        ]
        wanted = {each.ref: each for each in made if each.scored.error or each.scored.value}
        host, scorer = self._host, self._scorer
        if on == "run":
            stored = record_scores(host, ledger, scorer, {ref: each.scored for ref, each in wanted.items()})
        else:
            stored = {
                ref: record_score(host, ledger, scorer, on, ref, each.scored, each.occasion)
                for ref, each in wanted.items()
            }
        return [each._replace(scored=stored.get(each.ref, each.scored)) for each in made]

    def _commit(self, attempts: Sequence[Attempt | None]) -> None:
        host, made = self._host, [attempt for attempt in attempts if attempt]
        if not made:
            return
        with open_ledger(host) as ledger:
            connection = ledger.connection
            if host.db.is_postgres:
                host.db.begin(connection, MONITOR_LOCK)
            bad, finished = [], []
            for attempt in self._record(ledger, made):
                task, scored, not_before = attempt.task, attempt.scored, attempt.not_before
                state = task.state if not_before else self._state(scored)
                changes = {"state": state, "due_at": not_before or task.due_at, "judge": self._scorer.judge}
                changes["attempts"] = task.attempts + bool(scored.error)
                finished.append(changes | {"name": self._name, "task": task.ref, "was_due": task.due_at})
                if state in ("low", "error"):
                    bad.append(attempt)
            connection.execute(_FINISH, finished)
            behind = runs_behind(connection, self._rule.on, [each.ref for each in bad]) if bad else {}
            raise_signals(host, connection, [self._sighting(each, behind.get(each.ref)) for each in bad])
        host.jobs.wake()

    def _title(self, attempt: Attempt, run: sa.Row[Any] | None) -> str:
        scored = attempt.scored
        if scored.error:
            return f"{self._name} cannot score: {generalised(scored.error)}"
        if isinstance(self._prepared.kind, Check | Pattern):
            # Their reasons name what was found, and never quote it.
            return f"{self._name}: {scored.reason.rstrip('.')}"
        steps = attempt.subject.steps if attempt.subject and scored.steps else []
        tool = next((step.tool for step in steps if step.id == scored.steps[0]), "")
        return f"{self._name}: low scores" + (
            f" that cite the tool {tool[:80]}" if tool else worst_finding(run)
        )

    def _sighting(self, attempt: Attempt, run: sa.Row[Any] | None) -> Sighting:
        scored, kind, now = attempt.scored, self._prepared.kind, self._host.now()
        severity: Severity = self._rule.severity or (kind.severity if isinstance(kind, Check) else "medium")
        cause = Cause(
            "scorer_error" if scored.error else "low_score",
            self._title(attempt, run),
            scope=run.scope_id if run else None,
            agent=agent_of(run) if run else None,
            rule=self._name,
            severity="medium" if scored.error else severity,
        )
        is_live = attempt.task.state == "waiting"
        at = now if run is None else happened_at(run, now) if is_live else min(run.ended_at or now, now)
        return Sighting(
            cause,
            at,
            ref=attempt.ref,
            occasion=scored.verdict or "",
            subject_kind=self._rule.on,
            run_id=run.id if run else None,
            step=next(iter(scored.steps), None),
            score=scored.score,
            is_news=is_live and now - at < NEWS_FOR,
        )


# A task that was put off while it was being scored, as when its session went on, stays in the queue.
_FINISH = tasks.update().where(
    tasks.c.rule == sa.bindparam("name"),
    tasks.c.ref == sa.bindparam("task"),
    tasks.c.due_at == sa.bindparam("was_due"),
)


def _until_due(host: Host, name: str) -> timedelta | None:
    first = sa.select(tasks.c.due_at).where(tasks.c.rule == name).order_by(tasks.c.due_at).limit(1)
    with host.db.read() as connection:
        times: list[datetime] = [
            due for state in QUEUED if (due := connection.scalar(first.where(tasks.c.state == state)))
        ]
    return max(timedelta(0), min(times) - host.now()) if times else None


def _hold(host: Host, row: sa.Row[Any], why: str | None) -> None:
    if why != row.held:
        with host.db.write() as connection:
            connection.execute(rules.update().where(rules.c.name == row.name).values(held=why))


def _sweep(host: Host, name: str) -> timedelta | None:
    """Each page reads the rule afresh, so that a change or a pause takes effect at once."""
    while not host.jobs.stopping.is_set():
        with host.db.read() as connection:
            row = connection.execute(sa.select(rules).where(rules.c.name == name, rules.c.enabled)).first()
        if row is None:
            return None
        began = time.thread_time()
        try:
            sweep = Sweep(host, row)
            if not (page := sweep.due()):
                return _until_due(host, name)
            sweep.work(page)
        except Refusal as refusal:
            _hold(host, row, refusal.message)
            raise
        _hold(host, row, sweep.held)
        if sweep.held:
            return _CAPPED_WAIT
        if host.workers.are_busy:
            host.jobs.stopping.wait(_YIELD_TO_INGEST * (time.thread_time() - began))
    return timedelta(0)


SWEEP = Job("sweep-rule", _sweep, concurrency=8)
