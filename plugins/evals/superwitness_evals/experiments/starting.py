"""Starting, stopping and retrying experiments."""

import json
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, Refusal, operation
from superwitness.plugin.text import clip, short_hash
from superwitness.plugin.upkeep import masked
from superwitness_evals.access import Name, Version, may_evaluate
from superwitness_evals.datasets.cases import Case
from superwitness_evals.datasets.versions import load_cases, require_dataset, save_cases
from superwitness_evals.experiments.model import Experiment, Plan, experiment_named, find_plan, status_of
from superwitness_evals.experiments.running import CARRY_ON
from superwitness_evals.experiments.variants import Variant, pinned
from superwitness_evals.scorers.catalogue import find_scorer
from superwitness_evals.tables import cells, experiments

MAX_CELLS = 200_000


class Running(Arguments):
    name: str | None = Field(None, min_length=1, max_length=200, description="By default, its dataset's.")
    scorers: list[str] = Field([], max_length=20, description="Each as `name`, or `name@version`.")
    repetitions: int = Field(1, ge=1, le=100)
    concurrency: int = Field(
        8, ge=1, le=128, description="How many cells the server runs, and scores, at once."
    )
    cache: bool = Field(False, description="Reuse model replies from the same variant, case and repetition.")
    labels: dict[str, str] = Field({}, max_length=20, description="Notes such as a commit or a branch.")


class StartExperiment(Running):
    dataset: Name | None = None
    dataset_version: Version | None = Field(None, description="By default, the latest.")
    case_ids: list[str] | None = Field(None, description="Only these of the dataset's cases.")
    cases: list[Case] = Field([], max_length=1000, description="In place of a dataset, its own cases.")
    variants: list[Variant] = Field(min_length=1, max_length=24, description="The first is the baseline.")
    origin: Literal["experiment", "playground"] = "experiment"
    key: str | None = Field(
        None, min_length=1, max_length=200, description="Starting again with it, or with the id, resumes."
    )


def _named(variants: Sequence[Variant]) -> list[Variant]:
    seen: Counter[str] = Counter()
    for variant in variants:
        if not variant.name:
            stem = clip(variant.model or variant.kind, 90)
            seen[stem] += 1
            variant.name = stem if seen[stem] == 1 else f"{stem} ({seen[stem]})"
    if len({variant.name for variant in variants}) < len(variants):
        raise Refusal(400, "invalid_variants", "variants: each needs a name of its own")
    return list(variants)


def _is_same(host: Host, plan: Plan, args: StartExperiment) -> bool:
    """Whether it is what is asked for. What is left to a default, such as a version, may have moved on."""
    row = plan.row
    return (
        (row.dataset, row.repetitions) == (args.dataset or f"~{plan.id}", args.repetitions)
        and args.dataset_version in (None, row.dataset_version)
        and set(args.case_ids or ()) == set(row.case_ids or ())
        and {label.partition("@")[0] for label in row.scorers} == {s.partition("@")[0] for s in args.scorers}
        and {label for label in args.scorers if "@" in label} <= set(row.scorers)
        and len(args.variants) == len(plan.variants)
        and all(
            new.name in ("", old.name)
            and masked(host, new.prompt) in (None, old.prompt)
            and new.url == old.url
            and (old.model or "").endswith(new.model or "")
            for old, new in zip(plan.variants.values(), args.variants, strict=True)
        )
    )


def _resumed(host: Host, id: str, args: StartExperiment) -> Experiment:
    if not _is_same(host, find_plan(host, id), args):
        raise Refusal(409, "idempotency_conflict", f"this key was used for {id}, which is another experiment")
    return experiment_named(host, id)


def _cases(context: Context, id: str, args: StartExperiment) -> tuple[str, int, list[Case]]:
    if bool(args.dataset) == bool(args.cases):
        raise Refusal(400, "invalid_dataset", "give either a dataset or cases")
    dataset = (
        require_dataset(context.host, args.dataset, args.dataset_version)
        if args.dataset
        else save_cases(context, f"~{id}", args.cases, replace=True).dataset
    )
    cases = load_cases(
        context.host, dataset.name, dataset.version, args.case_ids and list(set(args.case_ids))
    )
    if unknown := set(args.case_ids or ()) - {case.id for case in cases}:
        raise Refusal(404, "case_not_found", f"{dataset.name} has no case {min(unknown)!r}")
    if not cases:
        raise Refusal(422, "no_cases", f"version {dataset.version} of {dataset.name} has no cases to run")
    return dataset.name, dataset.version, cases


def carry_on(host: Host, id: str) -> Experiment:
    host.jobs.hurry(CARRY_ON, id)
    return experiment_named(host, id)


def show_progress(experiment: dict[str, Any]) -> str:
    return "{id} is {status}: {done_cells} of {cells} cells".format(**experiment)


@operation(
    "POST /v1/experiments",
    grant="verdicts:write",
    authorize=may_evaluate,
    max_body_bytes=16 * 2**20,
    command="experiment start",
    show=show_progress,
)
def start_experiment(context: Context, args: StartExperiment) -> Experiment:
    """Run variants on a dataset's cases and score them, in the background. Each cell becomes a run.

    A variant is such as {"model": "openai/gpt-5", "prompt": "…"} or {"url": "https://…"}. The dataset's and
    the scorers' versions are pinned now. Follow it with get_experiment, and read get_experiment_results.
    """
    host = context.host
    if args.key and args.key.startswith("exp_"):
        return _resumed(host, args.key, args)
    id = "exp_" + (short_hash(f"{context.caller.id} {args.key}", 16) if args.key else secrets.token_hex(8))
    if status_of(host, id):
        return _resumed(host, id, args)
    variants = _named([pinned(host, variant) for variant in args.variants])
    labels = list(dict.fromkeys(find_scorer(host, reference).label for reference in args.scorers))
    dataset, version, cases = _cases(context, id, args)
    count = len(variants) * args.repetitions * sum(1 + len(case.paraphrases) for case in cases)
    if count > MAX_CELLS:
        raise Refusal(413, "too_many_cells", f"that makes {count:,} cells; the most is {MAX_CELLS:,}")
    row = args.model_dump(include={"origin", "case_ids", "repetitions", "concurrency", "cache", "labels"}) | {
        "id": id,
        "name": args.name or args.dataset or args.origin,
        "project": context.caller.project,
        "dataset": dataset,
        "dataset_version": version,
        "scorers": labels,
        "variants": json.dumps([{"kind": v.kind} | v.model_dump(exclude_defaults=True) for v in variants]),
        "cells": count,
        "status": "running",
        "is_closed": all(variant.kind != "client" for variant in variants),
        "created_by": context.caller.id,
        "created_at": host.now(),
    }
    with host.db.write() as connection:
        connection.execute(host.db.insert(experiments).values(row).on_conflict_do_nothing())
        host.jobs.enqueue(connection, CARRY_ON.kind, id, key=id)
    context.status = 201
    return carry_on(host, id)


class NamedExperiment(Arguments):
    id: str = Field(max_length=200, description="Its id, or a name for the latest of that name.")


def own_plan(context: Context, name: str) -> Plan:
    plan = find_plan(context.host, name)
    context.caller.require_project(plan.row.project)
    return plan


@operation(
    "POST /v1/experiments/{id}/cancel",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="experiment cancel ID",
    show=show_progress,
)
def cancel_experiment(context: Context, args: NamedExperiment) -> Experiment:
    """Stop an experiment. What it has done stays, and retry_experiment takes it up again."""
    host, id = context.host, own_plan(context, args.id).id
    with host.db.write(f"experiment {id}") as connection:
        running = experiments.update().where(experiments.c.id == id, experiments.c.status == "running")
        connection.execute(running.values(status="cancelled", finished_at=host.now()))
    return experiment_named(host, id)


@operation(
    "POST /v1/experiments/{id}/retry",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="experiment retry ID",
    show=show_progress,
)
def retry_experiment(context: Context, args: NamedExperiment) -> Experiment:
    """Do again the cells that could not be run and the scores that were errors. Nothing else changes."""
    host, plan = context.host, own_plan(context, args.id)
    mine = cells.c.experiment == plan.id
    with host.db.write(f"experiment {plan.id}") as connection:
        # They are marked and not deleted, so that a job which is under way cannot finish without them.
        connection.execute(cells.update().where(mine, cells.c.run_ref.is_(None)).values(is_scored=False))
        scored = sa.select(cells.c.run_ref, cells.c.scores).where(mine, cells.c.answer.is_not(None))
        for ref, scores in connection.execute(scored).all():
            if any("error" in score for score in (scores or {}).values()):
                connection.execute(cells.update().where(mine, cells.c.run_ref == ref).values(is_scored=False))
        again = experiments.update().where(experiments.c.id == plan.id)
        connection.execute(again.values(status="running", finished_at=None))
        host.jobs.enqueue(connection, CARRY_ON.kind, plan.id, key=plan.id)
    return carry_on(host, plan.id)
