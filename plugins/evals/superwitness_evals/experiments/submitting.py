"""The cells that a client runs: what is left to do, and the answers."""

import time
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field, JsonValue

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.operations import Cursor, Limit, offset_cursor, read_offset
from superwitness.plugin.text import as_text
from superwitness_evals.access import Strict, may_evaluate
from superwitness_evals.datasets.cases import Case, ToolCall
from superwitness_evals.experiments.cells import (
    CASE_ERASED,
    Cell,
    answered,
    not_run,
    store_cells,
    stored_keys,
)
from superwitness_evals.experiments.model import CellKey, Experiment, Plan, find_plan
from superwitness_evals.experiments.running import CARRY_ON
from superwitness_evals.experiments.starting import NamedExperiment, carry_on, own_plan
from superwitness_evals.experiments.tracing import Trace
from superwitness_evals.tables import cells, experiments


class GetPending(NamedExperiment):
    cursor: Cursor = None
    limit: Limit = 500


class PendingCase(Struct):
    case: dict[str, Any]
    cells: list[tuple[str, int]]
    """The variant and repetition of each answer that is awaited."""


class Pending(Struct):
    cases: list[PendingCase]
    next_cursor: str | None


@operation("GET /v1/experiments/{id}/pending", grant="read")
def list_pending_cells(context: Context, args: GetPending) -> Pending:
    """List the cases for which an experiment still awaits a client's answers. A page may be empty."""
    host, offset, limit = context.host, read_offset(args.cursor), min(args.limit, 1000)
    plan = find_plan(host, args.id)
    ids = plan.case_ids(host)[offset : offset + limit + 1]
    with host.db.read() as connection:
        stored = set(stored_keys(connection, plan, cells.c.case_id.in_(ids)))
    pending = []
    for case in plan.cases(host, ids[:limit]):
        keys = [
            key
            for key in plan.keys([case])
            if plan.variants[key.variant].kind == "client" and key not in stored
        ]
        if keys:
            pending.append(PendingCase(case.as_json(), [(key.variant, key.repetition) for key in keys]))
    return Pending(pending, offset_cursor(offset + limit) if len(ids) > limit else None)


class Result(Strict):
    case_id: str
    variant: str | None = Field(None, description="It may be left out if there is only one.")
    repetition: int = Field(1, ge=1)
    outputs: list[JsonValue] = Field([], description="The answer to each turn.")
    error: str | None = Field(None, min_length=1, description="Why the agent failed. The cell then scores 0.")
    tool_calls: list[ToolCall] = Field([], max_length=1000, description="For an agent that sends no spans.")
    duration_ms: float | None = Field(None, ge=0, le=1e10)
    started_ns: int | None = Field(None, ge=0, lt=2**62)
    model: str | None = Field(None, max_length=200)
    input_tokens: int | None = Field(None, ge=0, lt=2**36)
    output_tokens: int | None = Field(None, ge=0, lt=2**36)
    attempt: str | None = Field(
        None, max_length=64, description="With the cell, it makes the run's trace id."
    )
    attached_spans: int = Field(0, ge=0, description="How many spans were sent under that trace id.")
    steps_from: str | None = Field(None, max_length=300, description="A stored run whose steps scorers read.")

    def key(self, plan: Plan) -> CellKey:
        return CellKey(plan.variant(self.variant), self.case_id, self.repetition)


def _cell(context: Context, plan: Plan, result: Result, case: Case | None) -> Cell:
    key = result.key(plan)
    if not (
        case and plan.variants[key.variant].kind == "client" and key.repetition in plan.repetitions(case)
    ):
        raise Refusal(400, "invalid_results", f"results: {plan.id} awaits no answer for {as_text(key)}")
    if len(result.outputs) > len(case.turns) or (len(result.outputs) < len(case.turns) and not result.error):
        message = f"results: {case.id} has {len(case.turns)} turns, so it needs as many outputs, or an error"
        raise Refusal(400, "invalid_results", message)
    trace = Trace(plan, key, case, result.attempt)
    duration_ns = round((result.duration_ms or 0) * 1e6)
    trace.started_ns = trace.now_ns = result.started_ns or time.time_ns() - duration_ns
    for call in result.tool_calls:
        trace.tool_call(call)
    trace.now_ns = trace.started_ns + duration_ns
    if result.duration_ms is None:
        trace.started_ns = 0
    trace.usage(result.model, result.input_tokens, result.output_tokens)
    trace.outputs = [as_text(output) for output in result.outputs]
    return answered(context.host, trace, result.error, result.attached_spans, result.steps_from)


class SubmitResults(NamedExperiment):
    results: list[Result] = Field(max_length=1000)


class Submitted(Struct):
    accepted: int
    duplicates: int


@operation(
    "POST /v1/experiments/{id}/answers",
    grant="verdicts:write",
    authorize=may_evaluate,
    max_body_bytes=32 * 2**20,
)
def submit_answers(context: Context, args: SubmitResults) -> Submitted:
    """Hand in a client's answers, to be scored in the background. A cell keeps its first answer."""
    host, plan = context.host, own_plan(context, args.id)
    cases = {case.id: case for case in plan.cases(host, [result.case_id for result in args.results])}
    with host.db.read() as connection:
        erased = plan.erased_cases(connection, {result.case_id for result in args.results} - cases.keys())
    new = [
        not_run(host, result.key(plan), CASE_ERASED)
        if result.case_id in erased
        else _cell(context, plan, result, cases.get(result.case_id))
        for result in args.results
    ]
    with host.db.write(f"experiment {plan.id}") as connection:
        accepted = len(store_cells(host, connection, plan, new))
        status = connection.scalar(sa.select(experiments.c.status).where(experiments.c.id == plan.id))
        if accepted and status != "running":
            raise Refusal(409, "experiment_over", f"{plan.id} is {status}, and takes no more answers")
        host.jobs.enqueue(connection, CARRY_ON.kind, plan.id, key=plan.id)
    host.jobs.hurry(CARRY_ON, plan.id)
    return Submitted(accepted, len(new) - accepted)


@operation("POST /v1/experiments/{id}/close", grant="verdicts:write", authorize=may_evaluate)
def close_experiment(context: Context, args: NamedExperiment) -> Experiment:
    """Say that no more answers will come. The experiment finishes, and what is missing counts as missing."""
    host, id = context.host, own_plan(context, args.id).id
    with host.db.write(f"experiment {id}") as connection:
        connection.execute(experiments.update().where(experiments.c.id == id).values(is_closed=True))
        host.jobs.enqueue(connection, CARRY_ON.kind, id, key=id)
    return carry_on(host, id)
