"""Running, previewing and listing gates."""

import shlex
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Refusal, operation
from superwitness.plugin.commands import more
from superwitness.plugin.operations import Cursor, Limit, paged
from superwitness.plugin.text import format_time
from superwitness_evals.access import Name, may_evaluate
from superwitness_evals.experiments.model import Plan, find_plan
from superwitness_evals.experiments.tallies import Tally
from superwitness_evals.gate.baselines import Baseline, NamedVariant, pin, pinned_baselines
from superwitness_evals.gate.checks import Check, Outcome, completeness, floor, regressions
from superwitness_evals.tables import gates

Share = Annotated[float, Field(ge=0, le=1)]


class Gate(Struct):
    outcome: Outcome
    sentence: str
    dataset: str
    experiment: str
    variant: str
    checks: list[Check]
    caller: str
    created_at: str
    id: int | None = None
    """Null for a preview."""


class PreviewGate(NamedVariant):
    fail_under: Share | None = Field(None, description="The least mean that each scorer may have.")
    no_regression: bool = Field(False, description="Fail if a scorer's mean fell from the pinned baseline's.")
    tolerance: Share = Field(
        0.05, description="A larger fall fails. So does a smaller one that is not chance."
    )
    scorers: list[str] = Field([], description="Only these of the experiment's scorers.")


class RunGate(PreviewGate):
    floors: dict[str, Share] = Field({}, description="A scorer's own least mean, in place of `fail_under`.")
    pin: bool = Field(False, description="If it passes and no mean fell, make it the baseline.")


def _label(plan: Plan, name: str) -> str:
    labels: list[str] = plan.row.scorers
    for label in labels:
        if name in (label, label.partition("@")[0]):
            return label
    raise Refusal(
        400, "invalid_scorers", f"{plan.id} was scored by {', '.join(labels) or 'nothing'}, not {name}"
    )


def _judge(context: Context, args: RunGate) -> tuple[Plan, Gate]:
    host = context.host
    plan = find_plan(host, args.id)
    variant, dataset = plan.variant(args.variant), plan.row.dataset
    if args.fail_under is None and not (args.floors or args.no_regression):
        raise Refusal(400, "no_check", "a gate needs fail_under, no_regression or both")
    floors = {_label(plan, name): least for name, least in args.floors.items()}
    labels = [_label(plan, name) for name in args.scorers] or plan.row.scorers
    if not labels:
        raise Refusal(422, "no_check", f"{plan.id} has no scorers, so there is nothing to check")
    floors = ({} if args.fail_under is None else dict.fromkeys(labels, args.fail_under)) | floors
    tally = Tally(host, plan, variant)
    checked = dict.fromkeys([*labels, *floors]) if args.no_regression else floors
    checks = list(completeness(tally, list(checked)))
    checks += [floor(tally, label, least) for label, least in floors.items()]
    if args.no_regression:
        if baseline := pinned_baselines(host, dataset).get((dataset, args.baseline)):
            before = Tally(host, find_plan(host, baseline.experiment), baseline.variant)
            checks += regressions(context, before, tally, labels, args.tolerance)
        elif args.pin:
            checks.append(
                Check("no regression", "passed", "There is no baseline yet; this is to be the first.")
            )
        else:
            detail = f"No baseline is pinned; pin one with: superwitness experiment pin {plan.id}"
            detail += f" --variant {shlex.quote(variant)}" if len(plan.variants) > 1 else ""
            detail += f" --baseline {args.baseline}" if args.baseline != "main" else ""
            checks.append(Check("no regression", "fault", detail))
    faults, failures = ([check for check in checks if check.outcome == word] for word in ("fault", "failed"))
    outcome: Outcome = "fault" if faults else "failed" if failures else "passed"
    opening = {"fault": "The gate cannot tell.", "failed": "The gate failed.", "passed": "The gate passed."}
    sentence = " ".join([opening[outcome], *(check.detail for check in (faults or failures)[:1])])
    return plan, Gate(
        outcome, sentence, dataset, plan.id, variant, checks, context.caller.id, format_time(host.now())
    )


@operation("GET /v1/experiments/{id}/gate", grant="read")
def preview_gate(context: Context, args: PreviewGate) -> Gate:
    """Show what a gate would say of an experiment, and record nothing."""
    return _judge(context, RunGate(**args.model_dump()))[1]


@operation("POST /v1/experiments/{id}/gate", grant="verdicts:write", authorize=may_evaluate)
def run_gate(context: Context, args: RunGate) -> Gate:
    """Check an experiment against floors and the pinned baseline, and record the outcome.

    It is `passed`, `failed`, or a `fault` if cells are missing or a scorer gave errors.
    """
    if args.pin and (args.scorers or not args.no_regression):
        raise Refusal(
            400, "invalid_pin", "pin: needs no_regression on every scorer, or the baseline could fall"
        )
    host = context.host
    plan, gate = _judge(context, args)
    context.caller.require_project(plan.row.project)
    if args.pin and gate.outcome == "passed":
        if any(check.is_below_limit for check in gate.checks):
            gate.sentence += " The baseline stays, since a mean is below it."
        else:
            pin(context, plan, gate.variant, args.baseline)
            gate.sentence += " It is now the baseline."
    row = msgspec.to_builtins(gate) | {"created_at": host.now()}
    del row["id"]
    # Gates take turns, so that their ids commit in order for those who follow the table.
    with host.db.write("gates") as connection:
        gate.id = connection.scalar(gates.insert().values(row).returning(gates.c.id))
    return gate


class ListGates(Arguments):
    dataset: Name | None = None
    cursor: Cursor = None
    limit: Limit = 50


class Gates(Struct):
    baselines: list[Baseline]
    gates: list[Gate]
    next_cursor: str | None


def _show(answer: dict[str, Any]) -> str:
    lines = [
        "Baseline {name} of {dataset}: {experiment} ({variant})".format(**one) for one in answer["baselines"]
    ]
    lines += ["{created_at:.16}  {experiment}  {sentence}".format(**gate) for gate in answer["gates"]]
    return "\n".join(lines + more(answer)) or "No gate has been run."


@operation("GET /v1/gates", grant="read", command="gates", show=_show)
def list_gates(context: Context, args: ListGates) -> Gates:
    """List the pinned baselines, and the gates that were run, the newest first."""
    query = sa.select(gates).order_by(gates.c.id.desc())
    query = query.where(gates.c.dataset == args.dataset) if args.dataset else query
    with context.host.db.read() as connection:
        rows, cursor = paged(connection, query, args.cursor, args.limit)
    found = [
        msgspec.convert({**row._mapping, "created_at": format_time(row.created_at)}, Gate) for row in rows
    ]
    pinned = list(pinned_baselines(context.host, args.dataset).values())
    return Gates(pinned, found, cursor)
