"""Pinned baselines. One moves only when somebody moves it, so quality cannot slide a little at a time."""

from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Context, Host, Refusal, operation
from superwitness.plugin.text import format_time
from superwitness_evals.access import Name, may_evaluate
from superwitness_evals.datasets.versions import require_dataset
from superwitness_evals.experiments.model import Plan, find_plan
from superwitness_evals.experiments.starting import NamedExperiment
from superwitness_evals.experiments.tallies import Tally
from superwitness_evals.tables import baselines


class Baseline(Struct):
    dataset: str
    name: str
    experiment: str
    variant: str
    pinned_by: str
    pinned_at: str


def _baseline(row: sa.Row[Any]) -> Baseline:
    return Baseline(
        row.dataset, row.name, row.experiment, row.variant, row.pinned_by, format_time(row.pinned_at)
    )


def pinned_baselines(host: Host, dataset: str | None = None) -> dict[tuple[str, str], Baseline]:
    """Those in force, by dataset and name."""
    latest = sa.select(sa.func.max(baselines.c.id)).group_by(baselines.c.dataset, baselines.c.name)
    query = (
        sa.select(baselines).where(baselines.c.id.in_(latest)).order_by(baselines.c.dataset, baselines.c.name)
    )
    with host.db.read() as connection:
        rows = connection.execute(query.where(baselines.c.dataset == dataset) if dataset else query)
        return {(row.dataset, row.name): _baseline(row) for row in rows}


def pin(context: Context, plan: Plan, variant: str, name: str) -> Baseline:
    host = context.host
    context.caller.require_project(require_dataset(host, plan.row.dataset).project)
    tally = Tally(host, plan, variant)
    if plan.row.dataset.startswith("~") or plan.row.case_ids is not None or not plan.row.scorers:
        raise Refusal(422, "not_a_baseline", "a baseline must score the whole of a named dataset")
    if plan.row.status != "finished" or tally.missing or tally.not_run or any(tally.errors.values()):
        raise Refusal(
            422, "not_a_baseline", f"{plan.id} is unfinished, or has cells with no score; retry it first"
        )
    row = {"dataset": plan.row.dataset, "name": name, "experiment": plan.id, "variant": variant}
    insert = baselines.insert().values(**row, pinned_by=context.caller.id, pinned_at=host.now())
    with host.db.write() as connection:
        return _baseline(connection.execute(insert.returning(baselines)).one())


class NamedVariant(NamedExperiment):
    variant: str | None = Field(None, description="It may be left out if there is only one.")
    baseline: Name = Field("main", description="A dataset can have several baselines, as for two agents.")


@operation(
    "POST /v1/experiments/{id}/pin",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="experiment pin ID",
    show=lambda answer: "{experiment} ({variant}) is now the baseline {name} of {dataset}".format(**answer),
)
def pin_baseline(context: Context, args: NamedVariant) -> Baseline:
    """Make an experiment the baseline with which gates on its dataset compare."""
    plan = find_plan(context.host, args.id)
    return pin(context, plan, plan.variant(args.variant), args.baseline)
