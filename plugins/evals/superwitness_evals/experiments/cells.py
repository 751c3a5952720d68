"""A cell between its answer and its verdicts.

It is stored with its spans before they are ingested. So the first answer wins, a crash loses none, and no
run is in an experiment without being its cell.
"""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from superwitness.plugin import Host, SuperWitnessError
from superwitness.plugin.access import Principal
from superwitness.plugin.reading import Recording, read_trace, recording_of, run_aliases, runs
from superwitness.plugin.steps import Prices
from superwitness.plugin.telemetry import Span, Telemetry, ingest
from superwitness.plugin.text import as_text, clip
from superwitness.plugin.upkeep import masked
from superwitness_evals.datasets.cases import Case
from superwitness_evals.experiments.model import CellKey, Plan
from superwitness_evals.experiments.tracing import Trace
from superwitness_evals.scorers.subjects import Subject, read_run
from superwitness_evals.tables import cells
from superwitness_providers.public import empty_cache

SPANS_AWAITED_S = 20
CASE_ERASED = "its case went with a run that was forgotten"
KEY = cells.c.variant, cells.c.case_id, cells.c.repetition
# A `run.id` in an agent's own spans renames its run.
WITH_RUNS = cells.outerjoin(run_aliases, run_aliases.c.alias == cells.c.run_ref).outerjoin(
    runs, runs.c.ref == sa.func.coalesce(run_aliases.c.ref, cells.c.run_ref)
)


@dataclass
class Cell:
    key: CellKey
    run_ref: str | None
    error: str | None
    outputs: list[str]
    spans: list[Span]
    attached_spans: int = 0
    """How many more the agent itself has sent."""
    steps_from: str | None = None
    scores: dict[str, Any] | None = None


def answered(
    host: Host, trace: Trace, error: str | None, attached_spans: int = 0, steps_from: str | None = None
) -> Cell:
    error, outputs = masked(host, [error, trace.outputs])
    telemetry = Telemetry(trace.spans(error))
    for redactor in host.redactors:
        redactor.redact(telemetry)
    ref = f"otlp:{trace.trace_id}"
    return Cell(
        trace.key, ref, error and clip(error, 2000), outputs, telemetry.spans, attached_spans, steps_from
    )


def not_run(host: Host, key: CellKey, why: str) -> Cell:
    return Cell(key, None, clip(masked(host, why), 2000), [], [])


def read_cell(row: sa.Row[Any]) -> Cell:
    answer = json.loads(row.answer or "{}")
    spans = msgspec.msgpack.decode(row.spans, type=list[Span]) if row.spans else []
    key = CellKey(row.variant, row.case_id, row.repetition)
    outputs, attached = answer.get("outputs", []), answer.get("attached_spans", 0)
    return Cell(key, row.run_ref, row.error, outputs, spans, attached, row.steps_from, row.scores)


def store_cells(host: Host, connection: sa.Connection, plan: Plan, new: Sequence[Cell]) -> list[Cell]:
    """Returns those that had not been stored before. Only they may become runs."""
    erased = plan.erased_cases(connection, {cell.key.case_id for cell in new})
    if any(cell.run_ref and cell.key.case_id in erased for cell in new):
        empty_cache(connection)
    first: dict[CellKey, Cell] = {}
    for cell in new:
        first.setdefault(
            cell.key, not_run(host, cell.key, CASE_ERASED) if cell.key.case_id in erased else cell
        )
    rows = [
        {
            "experiment": plan.id,
            **cell.key._asdict(),
            "run_ref": cell.run_ref,
            "steps_from": cell.steps_from,
            "answer": as_text({"outputs": cell.outputs, "attached_spans": cell.attached_spans}),
            "error": cell.error,
            "spans": msgspec.msgpack.encode(cell.spans) if cell.spans else None,
            "is_scored": cell.run_ref is None,
        }
        for cell in first.values()
    ]
    insert = host.db.insert(cells).on_conflict_do_nothing().returning(*KEY)
    return [first[CellKey(*key)] for key in connection.execute(insert, rows)] if rows else []


def stored_keys(connection: sa.Connection, plan: Plan, *which: sa.ColumnElement[bool]) -> list[CellKey]:
    query = sa.select(*KEY).where(cells.c.experiment == plan.id, *which)
    return [CellKey(*key) for key in connection.execute(query)]


def ingest_cells(host: Host, plan: Plan, some: Sequence[Cell]) -> None:
    if spans := [span for cell in some for span in cell.spans]:
        sender = Principal(plan.row.created_by, "service", frozenset(), plan.row.project)
        ingest(host, Telemetry(spans), sender)
        host.summaries.wake()


def _recording(host: Host, cell: Cell, prices: Prices, *, whole: bool) -> Recording:
    if cell.steps_from:
        return read_run(host, cell.steps_from)[1]
    if cell.spans and whole:
        return recording_of(host, Telemetry(list(cell.spans)), prices)
    # Some engines take seconds to show what they were sent, and half a run must not be judged as all of it.
    deadline, awaited = time.monotonic() + SPANS_AWAITED_S, cell.attached_spans + max(1, len(cell.spans))
    while (recording := read_trace(host, (cell.run_ref or "").removeprefix("otlp:"))).usage.spans < awaited:
        if time.monotonic() > deadline or host.jobs.stopping.wait(0.25):
            raise SuperWitnessError(f"only {recording.usage.spans} of the run's {awaited} spans can be read")
    return recording


def subject_of_cell(host: Host, plan: Plan, cell: Cell, case: Case, prices: Prices) -> Subject:
    case = case.worded(cell.key.repetition)
    whole = not cell.attached_spans and plan.variants[cell.key.variant].kind != "agent"
    return Subject(
        "run",
        cell.run_ref or "",
        [as_text(turn.input) for turn in case.turns],
        cell.outputs + [""] * (len(case.turns) - len(cell.outputs)),
        cell.error,
        case,
        lambda: [_recording(host, cell, prices, whole=whole)],
        as_text(cell.key) if plan.row.cache else None,
    )
