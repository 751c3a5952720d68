"""What a rule would do and cost, from past runs. Nothing is recorded."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from statistics import fmean
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Context, Host, operation
from superwitness.plugin.access import require_administrator
from superwitness.plugin.commands import dollars, table
from superwitness.plugin.operations import Time
from superwitness.plugin.reading import estimate_tokens, runs
from superwitness_evals.public import (
    Judge,
    JudgeConfig,
    Prepared,
    Scored,
    Scorer,
    Subject,
    find_scorer,
    read_evidence,
    subject_page,
)
from superwitness_monitor.rules.model import Definition
from superwitness_monitor.rules.sweeping import AT_ONCE, subject_or_error
from superwitness_monitor.scorers.patterns import questions_of
from superwitness_providers.public import estimate_usd

_MEASURED = 20
_FRAME_TOKENS = 200
_REPLY_TOKENS = 200


class EstimateRule(Definition):
    since: Time | None = Field(None, description="Look at runs from this RFC 3339 time. By default, all.")
    until: Time | None = Field(None, description="Look at runs that started before this time.")


class Estimate(Struct):
    matched: int
    sampled: int
    usd_each: float | None
    """Null if the model has no known price, or there is nothing to measure."""
    usd: float | None
    """What a backfill of the sample would cost."""
    sampled_a_day: float
    """At the pace of the last seven days."""
    usd_a_day: float | None


def _usd(host: Host, judge: JudgeConfig, subjects: list[Subject]) -> float | None:
    frame = _FRAME_TOKENS + estimate_tokens(judge.criteria + judge.accept + judge.reject + judge.template)
    shown = (read_evidence(each, judge.context_tokens, with_steps=judge.show_steps) for each in subjects)
    tokens = frame + fmean(sum(estimate_tokens(text) for _, text in each.blocks) for each in shown)
    usd = estimate_usd(host, judge.model, round(tokens), _REPLY_TOKENS)
    return usd and usd * judge.samples


def _usd_each(host: Host, rule: Definition, scorer: Scorer, refs: list[str]) -> float | None:
    kind = Prepared(host, scorer).kind
    judges = [kind.config.model_validate(scorer.config)] if isinstance(kind, Judge) else questions_of(scorer)
    if not judges:
        return None if kind.calls_model else 0
    read = (subject_or_error(host, rule, ref) for ref in refs[:: max(1, len(refs) // _MEASURED)][:_MEASURED])
    if not (subjects := [each for each in read if isinstance(each, Subject)]):
        return None
    costs = [_usd(host, judge, subjects) for judge in judges]
    return None if None in costs else sum(filter(None, costs))


def _a_day(host: Host, rule: Definition) -> float:
    since = host.now() - timedelta(days=7)
    query = sa.select(sa.func.min(runs.c.sort_at)).where(*rule.conditions(host, since))
    with host.db.read() as connection:
        first = connection.scalar(query)
    days = max(1, (host.now() - first) / timedelta(days=1)) if first else 1
    return round(len(rule.past(host, since, None)) * rule.sample / days, 1)


def _estimate(host: Host, args: EstimateRule, scorer: Scorer) -> tuple[Estimate, list[str]]:
    host.summaries.catch_up()
    matched = args.past(host, args.since, args.until)
    sampled, a_day = list(filter(args.takes, matched)), _a_day(host, args)
    each = _usd_each(host, args, scorer, sampled or matched)
    return Estimate(
        len(matched), len(sampled), each, each and each * len(sampled), a_day, each and each * a_day
    ), sampled


def _show_estimate(estimate: dict[str, Any]) -> str:
    each, whole, a_day = (
        dollars(estimate[name]) or "an unknown sum" for name in ("usd_each", "usd", "usd_a_day")
    )
    return (
        f"{estimate['matched']:,} match and {estimate['sampled']:,} are in the sample, at about {each} each. "
        f"A backfill costs {whole}; {estimate['sampled_a_day']:,g} a day cost {a_day}."
    )


@operation("POST /v1/rule-estimates", grant="admin", command="rule estimate SCORER", show=_show_estimate)
def estimate_rule(context: Context, args: EstimateRule) -> Estimate:
    """Say how many runs a rule would take, and what a backfill and a day would cost. It calls no model."""
    return _estimate(context.host, args, find_scorer(context.host, args.scorer))[0]


class TryRule(EstimateRule):
    limit: int = Field(10, ge=1, le=200, description="How many of the newest in the sample to score.")


class Tried(Struct):
    ref: str
    page: str
    score: float | None
    low: bool
    reason: str
    error: str | None


class Trial(Struct):
    estimate: Estimate
    results: list[Tried]


def _show(trial: dict[str, Any]) -> Any:
    from rich.console import Group

    rows = [
        (r["ref"], r["score"], "yes" if r["low"] else "", r["error"] or r["reason"]) for r in trial["results"]
    ]
    return Group(
        table(("Ref", "Score", "Signal", "Reason"), rows, whole=["Ref"]), _show_estimate(trial["estimate"])
    )


@operation(
    "POST /v1/rule-trials",
    grant="admin",
    authorize=require_administrator,
    command="rule try SCORER",
    show=_show,
)
def try_rule(context: Context, args: TryRule) -> Trial:
    """Dry-run a rule on the newest runs. It records no verdict or signal, but model calls are paid for."""
    host = context.host
    scorer = find_scorer(host, args.scorer)
    (estimate, sampled), prepared = _estimate(host, args, scorer), Prepared(host, scorer)

    def tried(ref: str) -> Tried:
        subject = subject_or_error(host, args, ref)
        scored = subject if isinstance(subject, Scored) else prepared(subject)
        low = scored.score is not None and scored.score < args.below
        return Tried(ref, subject_page(host, args.on, ref), scored.score, low, scored.reason, scored.error)

    with ThreadPoolExecutor(AT_ONCE, "rule") as pool:
        return Trial(estimate, list(pool.map(tried, sampled[: args.limit])))
