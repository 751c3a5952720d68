"""Settles a proposal's evidence, cases and scorers, and queues it."""

import secrets
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import msgspec
import sqlalchemy as sa
from pydantic import Field, model_validator

from superwitness.plugin import Arguments, Context, Host, Refusal
from superwitness.plugin.judging import SUCCESS
from superwitness.plugin.operations import Time
from superwitness.plugin.outbound import Outbound
from superwitness_evals.public import (
    BUILT_IN,
    Case,
    SaveScorer,
    add_scorer,
    find_scorer,
    load_cases,
    require_dataset,
)
from superwitness_evals.public import Name as DatasetName
from superwitness_improve.proposals.cases import Splitter
from superwitness_improve.proposals.evidence import Seen, recent_runs
from superwitness_improve.proposals.model import JOB, LEAST_CASES, WORKING, Example, Plan, Target
from superwitness_improve.proposals.tuning import find_judge, plan_tuning
from superwitness_improve.registry.traffic import WINDOW
from superwitness_improve.registry.versions import Name, Row, find_version, is_of, lock_of
from superwitness_improve.tables import examples, proposals
from superwitness_providers.public import ModelError, default_model, model_name

T = TypeVar("T")
# It does not ask whether instructions were followed, or a prompt could win by asking for less.
_CRITERIA = (
    "The agent does what the user asked, correctly and completely, or says truthfully why it cannot. "
    "What it says agrees with its tools' results. Judge what the user got, whatever the agent was told."
)
_NOT_FOR = {"prompt": {"tool_url"}, "tool": set(), "judge": {"dataset", "scorers", "agent_model", "tool_url"}}


class Propose(Arguments):
    kind: Target
    name: Name = Field(description="A registered prompt or tool, or a scorer of the kind `judge`.")
    guidance: str = Field("", max_length=5000, description="Anything that the drafter should know.")
    model: str | None = Field(
        None, max_length=200, description="The model that drafts. By default, SW_MODEL."
    )
    since: Time | None = Field(None, description="Use runs from this time. By default, the last 30 days.")
    dataset: DatasetName | None = Field(
        None, description="Test on its cases. By default, on other recent runs."
    )
    cases: int = Field(60, ge=LEAST_CASES, le=500, description="The most cases to test on.")
    scorers: list[str] = Field(
        [], max_length=10, description="The first decides, and none may be worse. For a tool, all only guard."
    )
    agent_model: str | None = Field(
        None, max_length=200, description="The model that both versions run on. By default, production's."
    )
    tool_url: str | None = Field(
        None, max_length=2000, description="A test copy of the tool, which is posted {tool, arguments}."
    )

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if needless := sorted(name for name in _NOT_FOR[self.kind] if getattr(self, name)):
            raise ValueError(f"{needless[0]} is of no use for a {self.kind}")
        return self

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"kind", "name", "since"})


def _commonest(values: Iterable[T]) -> T | None:
    return next((value for value, _ in Counter(values).most_common(1)), None)


def _agent_model(host: Host, args: Propose, cases: Iterable[Case]) -> tuple[str, list[str]]:
    used = _commonest(case.recorded.model for case in cases if case.recorded and case.recorded.model)
    if args.agent_model or not used:
        return model_name(host, args.agent_model or default_model(host) or args.model), []
    try:
        return model_name(host, used), []
    except ModelError:
        other = model_name(host, default_model(host) or args.model)
    note = f"Production uses {used}, which this server cannot call, so both versions ran on {other}."
    return other, [] if other.endswith(f"/{used}") else [note]


def _scorers(host: Host, args: Propose, seen: list[Seen]) -> list[str]:
    """By default, the scorer that found the fault decides, and a general judge guards everything else."""
    if args.scorers or args.kind == "tool":
        return [find_scorer(host, name).label for name in args.scorers]
    judges = (run.rating.judge for run in seen if run.is_low and run.rating)
    finder = _commonest(judge for judge in judges if judge.startswith("scorer:"))
    config = {"criteria": _CRITERIA, "model": default_model(host) or args.model}
    general = add_scorer(host, SaveScorer(name="proposal-judge", kind="judge", config=config), BUILT_IN)
    return list(dict.fromkeys([*([find_scorer(host, finder).label] if finder else []), general.label]))


def _plan_for_entry(context: Context, args: Propose, base: Row) -> tuple[Plan, list[Example]]:
    host, label = context.host, f"{base.name}@{base.version}"
    model = model_name(host, args.model)
    if args.tool_url:
        host.shared(Outbound).check(args.tool_url)
    dataset = require_dataset(host, args.dataset) if args.dataset else None
    seen = recent_runs(host, base, args.since or host.now() - WINDOW)
    splitter = Splitter(context, base, seen)
    chosen = (
        splitter.from_dataset(load_cases(host, dataset.name, dataset.version), args.cases)
        if dataset
        else splitter.from_traffic(args.cases)
    )
    tested = sum(example.role != "evidence" for example, _ in chosen)
    if tested == len(chosen):
        message = f"of {len(seen):,} recent runs of {label}, no readable one failed or was rated low"
        raise Refusal(422, "no_evidence", message)
    if tested < LEAST_CASES:
        message = (
            f"a draft needs {LEAST_CASES} different cases that it has not seen, and there would be {tested}"
        )
        raise Refusal(
            422, "too_few_cases", f"{message}; wait for more runs of {label}, or name a larger dataset"
        )
    agent_model, notes = _agent_model(host, args, (case for _, case in chosen))
    rated = _commonest((run.rating.standard, run.rating.basis) for run in seen if run.is_low and run.rating)
    standard, basis = rated or (SUCCESS, "review")
    live = [run for run in seen if run.is_live]
    plan = Plan(
        asked=args.options,
        model=model,
        runs=len(live),
        bad=sum(run.is_bad for run in live),
        standard=standard,
        basis=basis,
        agent_model=agent_model,
        scorers=_scorers(host, args, seen),
        dataset_version=dataset.version if dataset else None,
        notes=notes,
    )
    return plan, [example for example, _ in chosen]


def _refuse_a_second(connection: sa.Connection, args: Propose, more: list[sa.ColumnElement[bool]]) -> None:
    same = is_of(proposals, args.kind, args.name), sa.or_(proposals.c.status.in_(WORKING), *more)
    if other := connection.scalar(sa.select(proposals.c.id).where(*same).limit(1)):
        raise Refusal(409, "proposal_under_way", f"{other} is already being made for {args.name}", id=other)


def new_id() -> str:
    return f"prop_{secrets.token_hex(8)}"


def store_proposal(
    context: Context, connection: sa.Connection, id: str, chosen: list[Example], **columns: Any
) -> None:
    """With its examples and its job, so that a crash leaves all of them or none."""
    signed = {"created_by": context.caller.id, "created_at": context.host.now()}
    connection.execute(proposals.insert().values(id=id, **msgspec.to_builtins(columns), **signed))
    rows = [msgspec.structs.asdict(one) | {"proposal": id, "number": n} for n, one in enumerate(chosen, 1)]
    connection.execute(examples.insert(), rows)
    context.host.jobs.enqueue(connection, JOB, id, key=id)


def queue_proposal(context: Context, args: Propose, *, unless: sa.ColumnElement[bool] | None = None) -> str:
    """It is refused while another for the same thing is being made, or if one meets `unless`."""
    host, more = context.host, [] if unless is None else [unless]
    with host.db.read() as connection:
        _refuse_a_second(connection, args, more)
        base = None if args.kind == "judge" else find_version(connection, args.kind, args.name)
    if base:
        version, (plan, chosen) = base.version, _plan_for_entry(context, args, base)
    else:
        judge = find_judge(host, args.name)
        version, (plan, chosen) = judge.version, plan_tuning(context, judge, args.options, args.since)
    id, target = new_id(), {"kind": args.kind, "name": args.name, "base_version": version}
    with host.db.write(lock_of(args.kind, args.name)) as connection:
        _refuse_a_second(connection, args, more)
        store_proposal(context, connection, id, chosen, **target, status="drafting", plan=plan)
    return id
