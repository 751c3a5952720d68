"""The job that carries an experiment on from wherever it stands."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from superwitness.plugin import Host, Job, StoreUnavailable, SuperWitnessError
from superwitness.plugin.judging import open_ledger
from superwitness.plugin.quality import ExperimentTracker
from superwitness.plugin.reading import FINISHED, runs
from superwitness.plugin.steps import Prices
from superwitness_evals.erasing import erase_again
from superwitness_evals.experiments.cells import (
    CASE_ERASED,
    KEY,
    WITH_RUNS,
    Cell,
    answered,
    ingest_cells,
    not_run,
    read_cell,
    store_cells,
    stored_keys,
    subject_of_cell,
)
from superwitness_evals.experiments.model import CellKey, Plan, find_plan, status_of
from superwitness_evals.experiments.performing import PERFORMERS, AgentFailed
from superwitness_evals.experiments.tracing import Trace
from superwitness_evals.scorers.catalogue import find_scorer
from superwitness_evals.scorers.model import Score
from superwitness_evals.scorers.recording import record_scores
from superwitness_evals.scorers.scoring import Prepared, Scored
from superwitness_evals.tables import cells, experiments

log = logging.getLogger(__name__)

_TICK_S, _BATCH_S = 0.01, 0.25
_BACKLOG = 512
_SUMMARIES_AWAITED_S = 60
_MARK_SCORED = cells.update().where(cells.c.run_ref == sa.bindparam("ref")).values(is_scored=True, spans=None)


class _Crew:
    """Threads that work through a queue. They are daemons, so a slow model cannot hold up a shutdown."""

    def __init__(self, size: int, work: Callable[[Any], Any]) -> None:
        self._size, self._work = size, work
        self._todo: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._done: deque[Any] = deque()
        self._threads, self._closed = 0, False
        self.busy = 0

    def give(self, item: Any) -> None:
        self.busy += 1
        self._todo.put(item)
        if self._threads < min(self._size, self.busy):
            self._threads += 1
            threading.Thread(target=self._loop, name="experiment", daemon=True).start()

    def _loop(self) -> None:
        while (item := self._todo.get()) is not None and not self._closed:
            try:
                self._done.append(self._work(item))
            except Exception as error:
                self._done.append(error)

    @property
    def is_working(self) -> bool:
        return self.busy > len(self._done)

    def take(self) -> list[Any]:
        done = [self._done.popleft() for _ in range(len(self._done))]
        self.busy -= len(done)
        for error in (item for item in done if isinstance(item, Exception)):
            raise error
        return done

    def close(self) -> None:
        self._closed = True
        for _ in range(self._threads):
            self._todo.put(None)


class _Run:
    def __init__(self, host: Host, plan: Plan) -> None:
        self._host, self._plan = host, plan
        self._mine = cells.c.experiment == plan.id
        self._prices = Prices.load(host.db)
        scorers = [find_scorer(host, label) for label in plan.row.scorers]
        self._scorers = {scorer.label: (scorer, Prepared(host, scorer)) for scorer in scorers}
        by_server = any(variant.kind in PERFORMERS for variant in plan.variants.values())
        with host.db.write() as connection:
            # A cell with no run is left unscored only by a retry, and is run afresh.
            connection.execute(
                cells.delete().where(self._mine, cells.c.run_ref.is_(None), ~cells.c.is_scored)
            )
        with host.db.read() as connection:
            self._unscored = deque(
                stored_keys(connection, plan, ~cells.c.is_scored, cells.c.run_ref.is_not(None))
            )
            stored = set(stored_keys(connection, plan) if by_server else ())
        cases = plan.cases(host, None if by_server else [key.case_id for key in self._unscored])
        self._cases = {case.id: case for case in cases}
        self._unrun = deque(
            key
            for key in plan.keys(cases)
            if plan.variants[key.variant].kind in PERFORMERS and key not in stored
        )
        self._performers = _Crew(plan.row.concurrency, self._perform)
        self._judges = _Crew(plan.row.concurrency, self._score)

    def carry_on(self) -> bool:
        """Returns whether all that there was is done. Answers and scores are stored in batches."""
        performers, judges, stopping = self._performers, self._judges, self._host.jobs.stopping
        try:
            while self._unrun or self._unscored or performers.busy or judges.busy:
                while self._unrun and performers.busy + judges.busy < _BACKLOG:
                    performers.give(self._unrun.popleft())
                fresh = self._load_unscored(_BACKLOG - judges.busy)
                # A batch fills until its time is up, or until there is nothing left to wait for.
                due = time.monotonic() + (0 if fresh else _BATCH_S)
                while time.monotonic() < due and (performers.is_working or judges.is_working):
                    if stopping.wait(_TICK_S) or (performers.busy and not performers.is_working):
                        break
                if status_of(self._host, self._plan.id) != "running":
                    return False
                done, scored = performers.take(), judges.take()
                if stopping.is_set():
                    return False  # What failed just now failed because of the stop.
                if done:
                    with self._host.db.write() as connection:
                        done = store_cells(self._host, connection, self._plan, done)
                fresh += [cell for cell in done if cell.run_ref]
                ingest_cells(self._host, self._plan, fresh)
                for cell in fresh:
                    judges.give(cell)
                if scored:
                    self._record(scored)
        finally:
            performers.close()
            judges.close()
        return True

    def _load_unscored(self, most: int) -> list[Cell]:
        if not (keys := [self._unscored.popleft() for _ in range(min(most, len(self._unscored)))]):
            return []
        with self._host.db.read() as connection:
            rows = connection.execute(sa.select(cells).where(self._mine, sa.tuple_(*KEY).in_(keys)))
            return [read_cell(row) for row in rows]

    def _perform(self, key: CellKey) -> Cell:
        with self._host.db.read() as connection:
            if self._plan.erased_cases(connection, [key.case_id]):
                return not_run(self._host, key, CASE_ERASED)
        trace = Trace(self._plan, key, self._cases[key.case_id])
        try:
            PERFORMERS[trace.variant.kind](self._host, trace)
        except AgentFailed as failure:
            return answered(self._host, trace, str(failure))
        except StoreUnavailable:
            raise
        except Exception as error:
            if not isinstance(error, SuperWitnessError | ValueError):
                log.exception("cell.failed", extra={"experiment": self._plan.id})
            return not_run(self._host, key, str(error) or repr(error))
        return answered(self._host, trace, None)

    def _score(self, cell: Cell) -> tuple[Cell, dict[str, Scored]]:
        if not (case := self._cases.get(cell.key.case_id)):
            return cell, {label: Scored(error=CASE_ERASED) for label in self._scorers}
        subject = subject_of_cell(self._host, self._plan, cell, case, self._prices)
        earlier, scores = cell.scores or {}, {}
        for label, (_, prepared) in self._scorers.items():
            if label in earlier and "error" not in earlier[label]:
                scores[label] = msgspec.convert(earlier[label], Scored)
            else:
                # Were a failure left unscored, an agent could raise its mean by crashing on hard cases.
                scores[label] = prepared(
                    subject, Score(False, f"The agent failed: {cell.error}") if cell.error else None
                )
        return cell, scores

    def _record(self, scored: list[tuple[Cell, dict[str, Scored]]]) -> None:
        by_run = {cell.run_ref or "": scores for cell, scores in scored}
        with open_ledger(self._host) as ledger:
            for label, (scorer, _) in self._scorers.items():
                own = {ref: scores[label] for ref, scores in by_run.items()}
                for ref, kept in record_scores(self._host, ledger, scorer, own).items():
                    by_run[ref][label] = kept
            rows = [{"ref": ref, "scores": msgspec.to_builtins(scores)} for ref, scores in by_run.items()]
            ledger.connection.execute(_MARK_SCORED, rows)
            erase_again(ledger.connection, list(by_run))


def _await_summaries(host: Host, id: str) -> None:
    """A comparison reads the run registry, so an experiment is not finished until its runs are there."""
    mine = cells.c.experiment == id, cells.c.run_ref.is_not(None)
    waiting = sa.func.coalesce(runs.c.status, "running").not_in(FINISHED)
    unlisted = sa.select(cells.c.run_ref).select_from(WITH_RUNS).where(*mine, waiting).limit(1)
    deadline = time.monotonic() + _SUMMARIES_AWAITED_S
    while time.monotonic() < deadline:
        host.summaries.catch_up()
        with host.db.read() as connection:
            if not connection.scalar(unlisted) or host.jobs.stopping.wait(0.1):
                return


def _carry_on(host: Host, id: str) -> timedelta | None:
    plan = find_plan(host, id)
    if plan.row.status != "running":
        return None
    if not _Run(host, plan).carry_on():
        return timedelta(0)
    mine = cells.c.experiment == id
    count = sa.select(sa.func.count()).where(mine).scalar_subquery()
    over = (
        experiments.c.id == id,
        experiments.c.status == "running",
        sa.or_(experiments.c.is_closed, count >= experiments.c.cells),
        ~sa.exists().where(mine, ~cells.c.is_scored),
    )
    with host.db.read() as connection:
        if not connection.scalar(sa.select(experiments.c.id).where(*over)):
            return None
    _await_summaries(host, id)
    if host.jobs.stopping.is_set():
        return timedelta(0)
    with host.db.write(f"experiment {id}") as connection:
        connection.execute(
            experiments.update().where(*over).values(status="finished", finished_at=host.now())
        )
    return None


CARRY_ON = Job("evals.experiment", _carry_on, concurrency=8)


class Tracker(ExperimentTracker):
    def __init__(self, host: Host) -> None:
        self._host = host

    def is_finished(self, experiment: str) -> bool | None:
        status = status_of(self._host, experiment)
        # One that was cancelled may have been stopped for how it looked, so it keeps the live mode.
        return None if status is None else status == "finished"
