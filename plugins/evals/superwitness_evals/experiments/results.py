"""Reading experiments: their progress, and the core's scores and comparisons."""

import time
from collections import defaultdict
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, operation
from superwitness.plugin.commands import more
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.quality import Comparison, compare_configurations, get_scores
from superwitness.plugin.reading import runs
from superwitness_evals.access import Name
from superwitness_evals.experiments.cells import WITH_RUNS
from superwitness_evals.experiments.model import (
    Experiment,
    experiment_named,
    find_plan,
    shown,
    status_of,
)
from superwitness_evals.experiments.starting import NamedExperiment
from superwitness_evals.experiments.tallies import Tally
from superwitness_evals.scorers.catalogue import Scorer, find_scorer
from superwitness_evals.tables import cells, experiments


class ListExperiments(Arguments):
    dataset: Name | None = None
    origin: Literal["experiment", "playground"] = "experiment"
    cursor: Cursor = None
    limit: Limit = 50


class Experiments(Struct):
    experiments: list[Experiment]
    next_cursor: str | None


def _show_list(answer: dict[str, Any]) -> str:
    lines = [
        f"{one['id']}  {one['created_at'][:16]}  {one['status']:9}  {one['name']}: "
        + ", ".join(variant["name"] for variant in one["variants"])
        for one in answer["experiments"]
    ]
    return "\n".join(lines + more(answer)) or "No experiments yet."


@operation("GET /v1/experiments", grant="read", command="experiment list", show=_show_list)
def list_experiments(context: Context, args: ListExperiments) -> Experiments:
    """List experiments, the newest first."""
    query = sa.select(experiments).where(experiments.c.origin == args.origin)
    query = query.where(experiments.c.dataset == args.dataset) if args.dataset else query
    query = query.order_by(experiments.c.created_at.desc(), experiments.c.id)
    with context.host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
        return Experiments(shown(connection, rows), cursor)


class GetExperiment(NamedExperiment):
    wait_s: float = Field(0, ge=0, le=30, description="Wait up to this long for it to end.")


@operation("GET /v1/experiments/{id}", grant="read")
def get_experiment(context: Context, args: GetExperiment) -> Experiment:
    """Read an experiment's settings and how far it has come."""
    deadline = time.monotonic() + args.wait_s
    host, id = context.host, find_plan(context.host, args.id).id
    while status_of(host, id) == "running" and time.monotonic() < deadline:
        if host.jobs.stopping.wait(0.05):
            break
    return experiment_named(host, id)


class ScorerResult(Struct):
    scorer: str
    standard: str
    mean: float | None
    interval: tuple[float, float] | None
    cases: int
    scored: int
    errors: int
    skipped: int
    pass_hat_k: list[float]
    comparison: Comparison | None
    """With the baseline variant."""


class VariantResult(Struct):
    name: str
    selector: str
    cells: int
    missing: int
    failed: int
    """Cells in which the agent failed. They score 0."""
    not_run: int
    not_run_because: list[str]
    mean_usd: float | None
    """Null if the cost of any of its runs is not known."""
    mean_duration_ms: float | None
    scores: list[ScorerResult]


class Results(Struct):
    experiment: Experiment
    baseline: str
    variants: list[VariantResult]


def compare(context: Context, scorer: Scorer, baseline: Tally, candidate: Tally) -> Comparison:
    """The core's comparison of two variants, by one scorer's verdicts."""
    plans = baseline.plan, candidate.plan
    return compare_configurations(
        context,
        baseline=baseline.selector,
        candidate=candidate.selector,
        standard=scorer.standard,
        judge=scorer.judge,
        origin=list({plan.row.origin for plan in plans}),
        mode="fixed" if all(plan.row.status == "finished" for plan in plans) else "live",
    )


def _scorer_result(context: Context, scorer: Scorer, tally: Tally, baseline: Tally) -> ScorerResult:
    label = scorer.label
    errors, skipped = len(tally.errors[label]), tally.skipped[label]
    if not tally.by_case(label):
        return ScorerResult(label, scorer.standard, None, None, 0, 0, errors, skipped, [], None)
    origin = [tally.plan.row.origin]
    scores = get_scores(
        context, config=tally.selector, standard=scorer.standard, judge=scorer.judge, origin=origin
    )
    comparable = baseline.selector != tally.selector and label in baseline.plan.row.scorers
    comparison = compare(context, scorer, baseline, tally) if comparable else None
    figures = scores.mean, scores.interval, scores.cases, scores.runs, errors, skipped, scores.pass_hat_k
    return ScorerResult(label, scorer.standard, *figures, comparison)


RUN_FIGURES = runs.c.usd, runs.c.unpriced_calls, runs.c.started_at, runs.c.ended_at


def figures_of(row: sa.Row[*tuple[Any, ...]]) -> tuple[float | None, float | None]:
    took = (row.ended_at - row.started_at).total_seconds() * 1000 if row.started_at and row.ended_at else None
    return None if row.unpriced_calls else row.usd, took


def _mean(values: list[float | None]) -> float | None:
    return sum(filter(None, values)) / len(values) if values and None not in values else None


class GetResults(NamedExperiment):
    baseline: str | None = Field(None, description="The variant to compare with. By default, the first.")
    against: str | None = Field(None, description="Another experiment, in which that variant is.")


def show_results(answer: dict[str, Any]) -> str:
    experiment = answer["experiment"]
    lines = ["{name} ({id}) is {status}: {done_cells} of {cells} cells".format(**experiment)]
    for variant in answer["variants"]:
        facts = [
            f"{variant[what]} {what.replace('_', ' ')}"
            for what in ("failed", "not_run", "missing")
            if variant[what]
        ]
        facts += [f"${variant['mean_usd']:.6f} a run"] if variant["mean_usd"] is not None else []
        facts += [f"{variant['mean_duration_ms']:,.0f} ms"] if variant["mean_duration_ms"] is not None else []
        lines += [
            "",
            "  ".join([variant["name"], *facts]),
            *(f"  Not run: {why}" for why in variant["not_run_because"]),
        ]
        for score in variant["scores"]:
            figure = "no score" if score["mean"] is None else f"{score['mean']:.3f}"
            figure += " [{:.2f}, {:.2f}]".format(*score["interval"]) if score["interval"] else ""
            counts = ", ".join(
                f"{score[what]} {what}" for what in ("scored", "errors", "skipped") if score[what]
            )
            lines.append(f"  {score['scorer']}: {figure}  ({counts or 'nothing yet'})")
            lines += [f"    {score['comparison']['sentence']}"] if score["comparison"] else []
    return "\n".join(lines)


@operation("GET /v1/experiments/{id}/results", grant="read", command="experiment show ID", show=show_results)
def get_experiment_results(context: Context, args: GetResults) -> Results:
    """Give each variant's scores with intervals, cost and latency, and compare it with the baseline."""
    host = context.host
    plan = find_plan(host, args.id)
    other = find_plan(host, args.against) if args.against else plan
    baseline = Tally(host, other, other.variant(args.baseline or next(iter(other.variants))))
    scorers = [find_scorer(host, label) for label in plan.row.scorers]
    figures = defaultdict(list)
    query = sa.select(cells.c.variant, *RUN_FIGURES).select_from(WITH_RUNS)
    with host.db.read() as connection:
        for row in connection.execute(query.where(cells.c.experiment == plan.id, runs.c.id.is_not(None))):
            figures[row.variant].append(figures_of(row))
    variants = []
    for name in plan.variants:
        tally = Tally(host, plan, name)
        variants.append(
            VariantResult(
                name,
                tally.selector,
                tally.cells,
                tally.missing,
                len(tally.failed),
                tally.not_run.total(),
                [why for why, _ in tally.not_run.most_common(3)],
                _mean([usd for usd, _ in figures[name]]),
                _mean([took for _, took in figures[name]]),
                [_scorer_result(context, scorer, tally, baseline) for scorer in scorers],
            )
        )
    return Results(experiment_named(host, plan.id), baseline.variant, variants)
