"""Reads an experiment as the SDK's evaluation run: cases by position, and ratings from 0 to 10."""

from collections import defaultdict
from functools import cached_property
from statistics import fmean
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.reading import runs
from superwitness.plugin.text import as_text
from superwitness_agentx.grading import RATING
from superwitness_agentx.tables import evaluations
from superwitness_agentx.wire import Sent
from superwitness_evals.public import Case, cells, get_experiment, load_cases, read_cell

RUN_PATH = "/custom-agent-evaluations/runs/{id}"
# The SDK waits 30 s for an answer.
_END_AWAITED_S = 25
_NOT_RUN = "JavaScript scorers are not run here; save a `python` scorer and name it in additional_scorer_ids"


def as_rating(score: float | None) -> float | None:
    return None if score is None else round(score * 10, 6)


class NamedRun(Sent):
    id: str = Field(max_length=200)


class Evaluation:
    def __init__(self, context: Context, id: str) -> None:
        self.context = context
        with context.host.db.read() as connection:
            row = connection.execute(sa.select(evaluations).where(evaluations.c.experiment == id)).first()
        if row is None:
            raise Refusal(404, "run_not_found", f"Run not found: {id}")
        self.row, self.experiment = row, get_experiment(context, id=id)
        self.rater: str = row.fields[RATING]

    @property
    def status(self) -> str:
        return {"running": "in_progress", "finished": "completed"}.get(self.experiment.status, "cancelled")

    def await_end(self) -> bool:
        self.experiment = get_experiment(self.context, id=self.experiment.id, wait_s=_END_AWAITED_S)
        return self.experiment.status != "running"

    def is_scoring(self) -> bool:
        unscored = sa.exists().where(cells.c.experiment == self.experiment.id, ~cells.c.is_scored)
        with self.context.host.db.read() as connection:
            waiting = connection.scalar(sa.select(unscored))
        return bool(waiting) and get_experiment(self.context, id=self.experiment.id).status == "running"

    def cell_of(self, index: int, run_number: int) -> tuple[str, int]:
        """The SDK numbers a case's paraphrases after its repetitions. In an experiment they take turns."""
        if index >= len(self.row.case_ids):
            raise Refusal(400, "invalid_results", f"the dataset has no question {index}")
        case_id, repetitions = self.row.case_ids[index], self.experiment.repetitions
        others = self.row.paraphrases.get(case_id, 0)
        if run_number <= repetitions or not others:
            return case_id, (run_number - 1) * (1 + others) + 1
        turn, wording = divmod(run_number - repetitions - 1, others)
        return case_id, turn * (1 + others) + wording + 2

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {case_id: index for index, case_id in enumerate(self.row.case_ids)}

    def place_of(self, cell: sa.Row[Any]) -> tuple[int, int]:
        """The inverse of `cell_of`."""
        others = self.row.paraphrases.get(cell.case_id, 0)
        turn, wording = divmod(cell.repetition - 1, 1 + others)
        run_number = self.experiment.repetitions + turn * others + wording if wording else turn + 1
        return self._indexes[cell.case_id], run_number

    def key_of(self, cell: sa.Row[Any]) -> str:
        return "{}:case-{}:run-{}".format(self.experiment.id, *self.place_of(cell))

    def read(self, query: sa.Select[Any]) -> list[sa.Row[Any]]:
        with self.context.host.db.read() as connection:
            return list(connection.execute(query.where(cells.c.experiment == self.experiment.id)))

    def statistics(self) -> dict[str, Any]:
        """The average is over cases, as the gate's is, so that repetitions do not count as cases."""
        scored = self.read(sa.select(cells.c.case_id, cells.c.scores, cells.c.error).where(cells.c.is_scored))
        by_case = defaultdict(list)
        for cell in scored:
            if (score := (cell.scores or {}).get(self.rater, {}).get("score")) is not None:
                by_case[cell.case_id].append(score)
        scores = [score for some in by_case.values() for score in some]
        return {
            "averageRating": as_rating(fmean(map(fmean, by_case.values())) if scores else None),
            "minRating": as_rating(min(scores, default=None)),
            "maxRating": as_rating(max(scores, default=None)),
            "ratedCount": len(scores),
            "skippedCount": len(scored) - len(scores),
            "failedCount": sum(cell.error is not None for cell in scored),
        }


def _result(evaluation: Evaluation, cell: sa.Row[Any], case: Case) -> dict[str, Any]:
    scores, fields = cell.scores or {}, evaluation.row.fields
    rated, (index, run_number) = scores.get(evaluation.rater, {}), evaluation.place_of(cell)
    query = as_text(case.worded(cell.repetition).input)
    took = cell.ended_at - cell.started_at if cell.started_at and cell.ended_at else None
    timings = {
        "latencyMs": None if took is None else round(took.total_seconds() * 1000),
        "inputTokens": cell.input_tokens,
        "outputTokens": cell.output_tokens,
    }
    kind, _, message = (cell.error or "").partition(": ")
    unrated = "skipped" if cell.is_scored else "pending"
    return {
        "_id": cell.run_ref,
        "idempotencyKey": evaluation.key_of(cell),
        "caseId": f"case-{index}",
        "questionIndex": index,
        "runNumber": run_number,
        "isSmokeTestVariant": run_number > evaluation.experiment.repetitions,
        "questionText": query,
        "input": {"query": query},
        "output": {"text": "".join(read_cell(cell).outputs)},
        "error": cell.error and {"type": kind if message else "Error", "message": message or kind},
        "status": "failed" if cell.error else "scored" if "score" in rated else unrated,
        "traceId": cell.steps_from and cell.steps_from.removeprefix("otlp:"),
        "timings": timings,
        **timings,
        **{field: scores.get(label, {}).get("score") for field, label in fields.items()},
        "rating": as_rating(rated.get("score")),
        "justification": rated.get("reason") or rated.get("error"),
        "judgeScorerResults": [
            {
                "scorerId": label,
                "name": label.partition("@")[0],
                "rating": as_rating(scored.get("score")),
                "justification": scored.get("reason") or scored.get("error"),
            }
            for label, scored in scores.items()
            if label not in fields.values()
        ],
        "codeScorerResults": [
            {"name": name, "score": None, "error": _NOT_RUN} for name in evaluation.row.code_scorers
        ],
    }


@operation(f"GET {RUN_PATH}", grant="read")
def read_evaluation(context: Context, args: NamedRun) -> dict[str, Any]:
    """Read an experiment's results in the AgentX SDK's form."""
    evaluation = Evaluation(context, args.id)
    experiment = evaluation.experiment
    cases = {c.id: c for c in load_cases(context.host, experiment.dataset or "", experiment.dataset_version)}
    context.host.summaries.catch_up()
    figures = runs.c.started_at, runs.c.ended_at, runs.c.input_tokens, runs.c.output_tokens
    found = evaluation.read(sa.select(cells, *figures).outerjoin(runs, runs.c.ref == cells.c.run_ref))
    found.sort(key=evaluation.place_of)
    return {
        "_id": experiment.id,
        "runId": experiment.id,
        "datasetId": evaluation.row.dataset_id,
        "status": evaluation.status,
        "liveStatistics": evaluation.statistics(),
        "results": [
            _result(evaluation, cell, cases[cell.case_id]) for cell in found if cell.case_id in cases
        ],
    }


@operation(f"GET {RUN_PATH}/missing-results", grant="read")
def list_submitted(context: Context, args: NamedRun) -> dict[str, Any]:
    """List the results that the AgentX SDK has handed in, so that it can resume."""
    evaluation = Evaluation(context, args.id)
    stored = evaluation.read(sa.select(cells.c.case_id, cells.c.repetition))
    return {"submittedKeys": list(map(evaluation.key_of, stored))}
