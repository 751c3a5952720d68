"""An experiment's cells, a row for each case."""

from collections import defaultdict
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Context, operation
from superwitness.plugin.operations import Cursor, Limit, offset_cursor, read_offset
from superwitness.plugin.text import as_text, clip
from superwitness_evals.experiments.cells import WITH_RUNS, read_cell
from superwitness_evals.experiments.marks import marks_of
from superwitness_evals.experiments.model import Plan, find_plan
from superwitness_evals.experiments.results import RUN_FIGURES, figures_of
from superwitness_evals.experiments.starting import NamedExperiment
from superwitness_evals.experiments.tallies import Tally
from superwitness_evals.tables import cells


class ShownCell(Struct):
    variant: str
    repetition: int
    ref: str | None
    outputs: list[str]
    error: str | None
    usd: float | None
    duration_ms: float | None
    scores: dict[str, Any]
    """By scorer: `value`, `score`, `reason`, `steps` and `verdict`; or `error`; or nothing if it skipped."""
    mark: str | None = None
    """The caller's own decision on it."""


class CaseRow(Struct):
    id: str
    input: str
    expected: str | None
    turns: int
    cells: list[ShownCell]


class Grid(Struct):
    total: int
    cases: list[CaseRow]
    next_cursor: str | None


class ListCells(NamedExperiment):
    only: Literal["all", "problems", "differences"] = Field(
        "all",
        description="Cases with an error or a score of 0.5 or less, or on which variants score differently.",
    )
    chars: int = Field(2000, ge=10, le=2**24, description="Longer texts are cut, and end in an ellipsis.")
    cursor: Cursor = None
    limit: Limit = 50


def _telling(context: Context, plan: Plan, only: str) -> set[str]:
    tallies, labels = [Tally(context.host, plan, name) for name in plan.variants], plan.row.scorers
    means: defaultdict[tuple[str, str], set[float]] = defaultdict(set)
    for tally in tallies:
        for label in labels:
            for case, mean in tally.by_case(label).items():
                means[case, label].add(round(mean, 9))
    if only == "differences":
        return {case for (case, _), seen in means.items() if len(seen) > 1}
    broken = sa.select(cells.c.case_id).where(cells.c.experiment == plan.id, cells.c.error.is_not(None))
    with context.host.db.read() as connection:
        found = set(connection.scalars(broken))
    found |= {case for tally in tallies for label in labels for case in tally.errors[label]}
    return found | {case for (case, _), seen in means.items() if min(seen) <= 0.5}


@operation("GET /v1/experiments/{id}/cells", grant="read", command="experiment cells ID")
def list_cells(context: Context, args: ListCells) -> Grid:
    """Read an experiment case by case: each variant's answer, scores and reasons, cost and latency."""
    host, offset, limit = context.host, read_offset(args.cursor), min(args.limit, 500)
    plan = find_plan(host, args.id)
    ids = plan.case_ids(host)
    if args.only != "all":
        telling = _telling(context, plan, args.only)
        ids = [id for id in ids if id in telling]
    page = ids[offset : offset + limit]
    query = sa.select(cells, *RUN_FIGURES).select_from(WITH_RUNS).order_by(cells.c.repetition)
    by_case = defaultdict(list)
    with host.db.read() as connection:
        for row in connection.execute(query.where(cells.c.experiment == plan.id, cells.c.case_id.in_(page))):
            outputs = [
                text if len(text) <= args.chars else clip(text, args.chars) for text in read_cell(row).outputs
            ]
            cell = ShownCell(
                row.variant,
                row.repetition,
                row.run_ref,
                outputs,
                row.error,
                *figures_of(row),
                row.scores or {},
            )
            by_case[row.case_id].append(cell)
    listed = {cell.ref: cell for found in by_case.values() for cell in found if cell.ref}
    for ref, verdict in marks_of(context, list(listed)).items():
        listed[ref].mark = verdict.value.get("decision")
    order = list(plan.variants)
    rows = [
        CaseRow(
            case.id,
            clip(as_text(case.input), args.chars),
            None if (expected := case.turns[-1].expected) is None else clip(as_text(expected), args.chars),
            len(case.turns),
            sorted(by_case[case.id], key=lambda cell: order.index(cell.variant)),
        )
        for case in plan.cases(host, page)
    ]
    return Grid(len(ids), rows, offset_cursor(offset + limit) if ids[offset + limit :] else None)
