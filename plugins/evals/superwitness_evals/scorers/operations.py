"""Saving, listing, trying and applying scorers."""

import inspect
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Refusal, operation
from superwitness.plugin.judging import (
    check_may_judge,
)
from superwitness_evals.access import Name, Version, may_evaluate
from superwitness_evals.datasets.cases import Case
from superwitness_evals.scorers.catalogue import (
    DraftScorer,
    SaveScorer,
    Scorer,
    add_scorer,
    bare_url,
    find_scorer,
    is_ready_made,
    scorer_kinds,
    scorer_of,
    versions_of,
)
from superwitness_evals.scorers.recording import score
from superwitness_evals.scorers.scoring import Prepared, Scored
from superwitness_evals.scorers.subjects import NamedSubject, Subject, load_subject
from superwitness_evals.tables import scorers


@operation(
    "POST /v1/scorers/{name}",
    grant="admin",
    max_body_bytes=256 * 1024,
    command="scorer save NAME",
    show=lambda scorer: f"{scorer['name']}@{scorer['version']} gives verdicts on {scorer['standard']}",
)
def save_scorer(context: Context, args: SaveScorer) -> Scorer:
    """Make a scorer, or its next version. Saving what is already the latest version changes nothing."""
    context.caller.require_project(None)
    return add_scorer(context.host, args, context.caller.id)


class Scorers(Struct):
    scorers: list[Scorer]


def _show_scorers(answer: dict[str, Any]) -> str:
    lines = [f"{s['name']}@{s['version']}  {s['kind']}  {s['description']}" for s in answer["scorers"]]
    return "\n".join(lines) or "No scorers yet. `superwitness scorer kinds` shows which need no set-up."


@operation("GET /v1/scorers", grant="read", command="scorer list", show=_show_scorers)
def list_scorers(context: Context) -> Scorers:
    """List the scorers, each at its latest version."""
    with context.host.db.read() as connection:
        rows = connection.execute(sa.select(scorers).order_by(scorers.c.name, scorers.c.version))
        return Scorers([_shown(context, row) for row in {row.name: row for row in rows}.values()])


def _shown(context: Context, row: sa.Row[Any]) -> Scorer:
    scorer = scorer_of(row)
    if "url" in scorer.config and not context.caller.holds("admin"):
        scorer.config["url"] = bare_url(scorer.config["url"])
    return scorer


class GetScorer(Arguments):
    name: Name
    version: Version | None = Field(None, description="By default, every version, the latest first.")


@operation("GET /v1/scorers/{name}", grant="read", command="scorer show NAME")
def get_scorer(context: Context, args: GetScorer) -> Scorers:
    """Read a scorer's versions."""
    query = versions_of(args.name)
    with context.host.db.read() as connection:
        rows = connection.execute(
            query.where(scorers.c.version == args.version) if args.version else query
        ).all()
    if not rows:
        raise Refusal(404, "scorer_not_found", f"there is no such scorer or version of {args.name}")
    return Scorers([_shown(context, row) for row in rows])


class KindShown(Struct):
    name: str
    description: str
    ready_made: bool
    """Whether its name can be used as a scorer with no set-up."""
    calls_model: bool
    config_schema: dict[str, Any]


class Kinds(Struct):
    kinds: list[KindShown]


def _show_kinds(answer: dict[str, Any]) -> str:
    return "\n".join(
        f"{kind['name']:12} {kind['description'].splitlines()[0]}\n{'':12} "
        + ("Needs no set-up. " if kind["ready_made"] else "")
        + f"Config: {', '.join(kind['config_schema']['properties']) or 'none'}."
        for kind in answer["kinds"]
    )


@operation("GET /v1/scorer-kinds", grant="read", command="scorer kinds", show=_show_kinds)
def list_scorer_kinds(context: Context) -> Kinds:
    """List the kinds of scorer, with the JSON Schema of each one's config."""
    return Kinds(
        [
            KindShown(
                name,
                inspect.getdoc(kind) or name,
                is_ready_made(kind),
                kind.calls_model,
                kind.config.model_json_schema(),
            )
            for name, kind in scorer_kinds(context.host).items()
        ]
    )


def _show_score(scored: dict[str, Any]) -> str:
    if not scored.get("value"):
        return (
            f"Error: {scored['error']}" if scored.get("error") else "There is nothing for it to score here."
        )
    return f"{next(iter(scored['value'].values()))}  {scored.get('reason', '')}"


class ScoreRun(NamedSubject):
    scorer: str = Field(description="`name`, or `name@version`.")


@operation(
    "POST /v1/scorings",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="score REF SCORER",
    show=_show_score,
)
def score_run(context: Context, args: ScoreRun) -> Scored:
    """Score a stored run or session, and record the verdict. Asking again gives the same verdict."""
    host = context.host
    subject = load_subject(host, args.kind, args.ref)
    # The scorer judges, not the caller, so an agent may ask for its own run to be scored.
    check_may_judge(host, context.caller, subject.kind, subject.ref, relayed=True)
    if subject.recordings[-1].status == "running":
        raise Refusal(409, "run_not_finished", f"{subject.ref} is still going on; score it when it has ended")
    return score(host, find_scorer(host, args.scorer), subject)


class TryScorer(DraftScorer):
    ref: str | None = Field(None, max_length=300, description="A run to try it on.")
    case: Case | None = Field(None, description="In place of a run, a case…")
    output: str = Field("", description="…and an answer to it.")


@operation(
    "POST /v1/scorer-trials", grant="admin", max_body_bytes=2**21, command="scorer try", show=_show_score
)
def try_scorer(context: Context, args: TryScorer) -> Scored:
    """Try a scorer's config on a run, or on a case and an answer. Nothing is saved."""
    if args.ref:
        subject = load_subject(context.host, "run", args.ref)
        subject.case = args.case
    elif args.case:
        subject = Subject("run", "trial", args.case.question[-1:], [args.output], case=args.case)
    else:
        raise Refusal(400, "invalid_ref", "give a run as ref, or a case and an output")
    return Prepared(context.host, args)(subject)
