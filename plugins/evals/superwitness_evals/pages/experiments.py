"""Experiments, their results, and gates."""

from typing import Any

from starlette.responses import Response

from superwitness.plugin import Refusal
from superwitness.plugin.web import View, Visit, page, panel
from superwitness_evals.experiments.exporting import export_results
from superwitness_evals.experiments.grid import list_cells
from superwitness_evals.experiments.results import get_experiment_results, list_experiments
from superwitness_evals.gate.operations import list_gates, preview_gate
from superwitness_evals.pages.forms import download


@page("GET /experiments")
def experiments(visit: Visit) -> View:
    return View("evals/experiments.html", listed=visit.forward(list_experiments))


def results_of(visit: Visit, id: str) -> dict[str, Any]:
    """What the summary and the grid need."""
    results = visit.forward(get_experiment_results, id=id)
    grid = visit.forward(list_cells, id=results.experiment.id, limit=25, chars=1200)
    return {"results": results, "experiment": results.experiment, "grid": grid}


@page("GET /experiments/{id}")
def experiment(visit: Visit) -> View:
    values = results_of(visit, visit.path["id"])
    shown = values["experiment"]
    others = visit.call(list_experiments, dataset=shown.dataset).experiments if shown.dataset else []
    return View("evals/experiment.html", **values, others=[other for other in others if other.id != shown.id])


@page("GET /experiments/{id}/export")
def export(visit: Visit) -> Response:
    return download(visit.forward(export_results))


@page("GET /gates")
def gates(visit: Visit) -> View:
    recent = visit.call(list_experiments, dataset=visit.query.get("dataset") or None).experiments
    targets = [(one, variant["name"]) for one in recent if one.scorers for variant in reversed(one.variants)]
    target = visit.query.get("target") or next((f"{one.id}/{name}" for one, name in targets), "")
    id, _, variant = target.partition("/")
    preview = why_not = None
    # Until a check is chosen, the latest experiment is shown against its baseline.
    no_regression = bool(visit.query.get("no_regression") or not visit.query.get("fail_under"))
    try:
        preview = target and visit.forward(
            preview_gate, id=id, variant=variant or None, no_regression=no_regression
        )
    except Refusal as refusal:
        why_not = refusal.message
    values = {"targets": targets, "target": target, "no_regression": no_regression, "why_not": why_not}
    return View("evals/gates.html", history=visit.forward(list_gates), preview=preview, **values)


@panel("run.top", applies=lambda run: run.config.get("config.experiment", "").startswith("exp_"))
def cell_of(_visit: Visit, run: Any) -> View:
    return View(
        "evals/cell_of.html", id=run.config["config.experiment"], variant=run.config.get("config.variant")
    )
