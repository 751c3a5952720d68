"""Compares a release with its predecessor. The comparison is live, so looking again and again is safe."""

from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode

import sqlalchemy as sa

from superwitness.plugin import Context, Host
from superwitness.plugin.access import OWNER
from superwitness.plugin.commands import dollars
from superwitness.plugin.configurations import format_selector
from superwitness.plugin.judging import SUCCESS, verdicts
from superwitness.plugin.operations import RunFilter
from superwitness.plugin.quality import Comparison, compare_configurations, diff_configurations
from superwitness.plugin.reading import runs
from superwitness.plugin.text import clip, format_time
from superwitness_evals.public import suppress_refusal
from superwitness_monitor.signals.model import WATCHED_ORIGINS, Cause, Severity

MAX_STANDARDS = 5
DEARER_BY = 0.05
"""A rise in cost counts once it is surely more than this share."""
_LOOK_BACK = timedelta(days=30)
_RECENT_RUNS = 2000


class Findings(NamedTuple):
    result: dict[str, Any]
    causes: list[Cause]
    runs: int


def _standards(host: Host, scope: str | None, selector: str) -> list[tuple[str, str]]:
    """What the candidate's runs have been judged on, with whether by reviews, votes or outcomes."""
    wanted = RunFilter.model_validate({"scope": scope, "config": selector}).conditions(host)
    recent = (
        sa.select(runs.c.ref, runs.c.session_id)
        .where(*wanted)
        .order_by(runs.c.sort_at.desc())
        .limit(_RECENT_RUNS)
        .subquery()
    )
    names = sa.union(sa.select(recent.c.ref), sa.select(recent.c.session_id))
    query = sa.select(verdicts.c.standard, verdicts.c.basis).where(
        verdicts.c.subject_kind.in_(["run", "session"]), verdicts.c.subject_ref.in_(names)
    )
    query = query.group_by(verdicts.c.standard, verdicts.c.basis).order_by(
        sa.func.count().desc(), verdicts.c.standard
    )
    with host.db.read() as connection:
        used = [(standard, basis.replace("audit", "review")) for standard, basis in connection.execute(query)]
    return list(dict.fromkeys(used))[:MAX_STANDARDS]


def _changes(context: Context, asked: dict[str, Any]) -> list[str]:
    sides = {name: asked[name] for name in ("baseline", "candidate", "scope", "origin") if name in asked}
    return [
        f"new {each.facet}"
        if each.facet in ("prompt", "tools")
        else f"{each.facet} {clip(old or 'none', 40)} → {clip(each.candidate[0] or 'none', 40)}"
        for each in diff_configurations(context, **sides).differences
        # Where one selector also matches the other's runs, their own value is the one that they do not share.
        for old in [next((value for value in each.baseline if value != each.candidate[0]), each.baseline[0])]
        if set(each.baseline) != set(each.candidate)
    ]


def _question(release: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    asked = {"baseline": format_selector(before["facets"]), "candidate": format_selector(release["facets"])}
    asked |= {
        "mode": "live",
        "baseline_since": format_time(max(before["first_at"], release["first_at"] - _LOOK_BACK)),
    }
    # A selector that only lacks a facet matches the other side too, and then time must part them.
    if before["facets"].items() < release["facets"].items():
        asked["baseline_until"] = format_time(release["first_at"])
    if release["facets"].items() < before["facets"].items():
        asked["candidate_since"] = format_time(release["first_at"])
    return asked | {"origin": WATCHED_ORIGINS} | ({"scope": release["scope"]} if release["scope"] else {})


def _link(asked: dict[str, Any]) -> str:
    return f"/compare?{urlencode({name: value for name, value in asked.items() if name != 'origin'})}"


def _comparisons(context: Context, asked: dict[str, Any]) -> list[tuple[dict[str, Any], Comparison]]:
    made = []
    for standard, basis in _standards(context.host, asked.get("scope"), asked["candidate"]):
        question = asked | {"standard": standard, "basis": basis}
        with suppress_refusal():  # This standard has no numbers to compare.
            made.append((question, compare_configurations(context, **question, limit=1)))
    return made or [(asked, compare_configurations(context, **asked, standard=SUCCESS, limit=1))]


def examine(host: Host, release: dict[str, Any], before: dict[str, Any]) -> Findings:
    """It runs in a worker, so that the server itself need not load NumPy."""
    context, asked = Context(host, OWNER), _question(release, before)
    comparisons, changes = _comparisons(context, asked), _changes(context, asked)
    changed = "; ".join(changes) or asked["candidate"]

    def cause(how: str, severity: Severity, summary: str, question: dict[str, Any]) -> Cause:
        title = clip(f"{release['agent'] or 'The agent'} {how} after a change: {changed}", 300)
        return Cause(
            "regression",
            title,
            scope=release["scope"] or None,
            agent=release["agent"] or None,
            severity=severity,
            summary=summary,
            link=_link(question),
            key=f"{release['id']} {how}",
        )

    worse = [(question, each) for question, each in comparisons if each.decision == "worse"]
    causes = [
        cause(
            f"is worse on {each.standard.removeprefix('rubric:')}"
            + ("" if question["basis"] == "review" else f" by {question['basis']}s"),
            "high",
            each.sentence,
            question,
        )
        for question, each in worse
    ]
    question, main = (worse or comparisons)[0]
    failures, cost = main.failure_rate, main.cost_usd
    if fails_more := bool(failures.interval and failures.interval[0] > 0):
        summary = f"{failures.candidate:.1%} of its runs fail, against {failures.baseline:.1%} before."
        causes.append(cause("fails more often", "high", summary, question))
    if dearer := bool(cost.interval and cost.interval[0] > DEARER_BY * (cost.baseline or 0)):
        summary = f"A run costs {dollars(cost.candidate)}, against {dollars(cost.baseline)} before."
        causes.append(cause("is dearer", "medium", summary, question))
    result = {
        "baseline": asked["baseline"],
        "changes": changes,
        "decision": main.decision,
        "sentence": main.sentence,
        "fails_more": fails_more,
        "dearer": dearer,
        "compared_at": format_time(host.now()),
        "link": _link(question),
    }
    size = sum(
        side.runs + side.unjudged for _, each in comparisons for side in (each.baseline, each.candidate)
    )
    return Findings(result, causes, size)
