"""The experiment that sets a prompt's or tool's draft against the current version, and what it shows."""

import json
from typing import Any

from superwitness.plugin import Context, Host, SuperWitnessError
from superwitness.plugin.quality import Comparison, compare_configurations
from superwitness_evals.public import (
    BUILT_IN,
    Case,
    Results,
    SaveScorer,
    add_scorer,
    find_scorer,
    get_experiment_results,
    list_cells,
    load_cases,
    selector_of,
    start_experiment,
)
from superwitness_improve.proposals.cases import case_of, runnable
from superwitness_improve.proposals.evidence import FACET
from superwitness_improve.proposals.model import LEAST_CASES, Stored, Unusable, Validation
from superwitness_improve.proposals.tool_calls import ToolCalls, yardstick
from superwitness_improve.proposals.tuning import MOST_ERRORS
from superwitness_improve.registry.library import RegistryLibrary
from superwitness_improve.registry.versions import Row, find_version
from superwitness_providers.public import SpendingCapReached

VARIANTS = "current", "proposed"


def _offer_called_tools(host: Host, cases: list[Case]) -> None:
    """Many libraries record calls and no definitions. Such a tool is offered as registered, or else bare."""
    library, known = RegistryLibrary(host), dict[str, dict[str, Any]]()
    for recorded in (case.recorded for case in cases if case.recorded and not case.recorded.tools):
        for name in dict.fromkeys(call.name for call in recorded.calls):
            if name not in known:
                spec = library.tool(name)
                known[name] = spec.model_dump(exclude_defaults=True) if spec else {"name": name}
            recorded.tools.append(known[name])


def _cases(context: Context, proposal: Stored, base: Row) -> list[Case]:
    host, plan = context.host, proposal.plan
    tested = proposal.examples(host, "held_out", "control")
    found: list[Case | None] = (
        [*load_cases(host, plan.asked["dataset"], plan.dataset_version, [one.unit for one in tested])]
        if plan.dataset_version
        else [case_of(context, one.ref) for one in tested]
    )
    cases = [ready for case in found if case and (ready := runnable(base, case))]
    if len(cases) < LEAST_CASES:
        raise SuperWitnessError(f"only {len(cases)} of its {len(tested)} cases are still stored")
    _offer_called_tools(host, cases)
    return cases


def _for_tool(
    host: Host, proposal: Stored, texts: tuple[str, str], cases: list[Case]
) -> tuple[list[Any], str]:
    """What differs between the variants, and the scorer that decides."""
    name, url = proposal.row.name, proposal.plan.asked["tool_url"]
    others = {
        t["name"]: t for case in cases if case.recorded for t in case.recorded.tools if t["name"] != name
    }
    variants = [
        {"tools": [*others.values(), {"name": name, "url": url, **json.loads(text)}]} for text in texts
    ]
    try:
        schemas = yardstick(name, *texts, cases)
    except ValueError as error:
        raise Unusable(f"The draft cannot be used: {error}.") from None
    config = {"tool": name, "schemas": schemas, "must_succeed": bool(url)}
    scorer = SaveScorer(name="proposal-tool-calls", kind=ToolCalls.name, config=config)
    return variants, add_scorer(host, scorer, BUILT_IN).label


def start_trial(context: Context, proposal: Stored, text: str) -> str:
    """Starting it again, as after a crash, gives the same experiment."""
    row, plan = proposal.row, proposal.plan
    with context.host.db.read() as connection:
        base = find_version(connection, row.kind, row.name, row.base_version)
    cases, scorers = _cases(context, proposal, base), plan.scorers
    differences = [{"prompt": base.text}, {"prompt": text}]
    if row.kind == "tool":
        differences, deciding = _for_tool(context.host, proposal, (base.text, text), cases)
        scorers = [deciding, *scorers]
    shared = {"model": plan.agent_model, "facets": {FACET: proposal.id}}
    return start_experiment(
        context,
        key=proposal.id,
        name=f"Proposal for {row.name}@{row.base_version}",
        cases=cases,
        variants=[{"name": name, **shared, **own} for name, own in zip(VARIANTS, differences, strict=True)],
        scorers=scorers,
        concurrency=4,
        labels={"proposal": proposal.id}
        | ({"dataset": plan.asked["dataset"]} if plan.dataset_version else {}),
    ).id


def comparison_of(context: Context, experiment: str, label: str, limit: int = 50) -> Comparison:
    scorer = find_scorer(context.host, label)
    baseline, candidate = (selector_of(experiment, name) for name in VARIANTS)
    asked = {"standard": scorer.standard, "judge": scorer.judge, "mode": "fixed", "limit": limit}
    return compare_configurations(context, baseline=baseline, candidate=candidate, **asked)


def _require_whole(context: Context, results: Results) -> None:
    """Cells that are missing may be the very ones that would have told against the draft."""
    lost = [v.not_run + v.missing + max(score.errors for score in v.scores) for v in results.variants]
    if not any(lost):
        return
    rows = list_cells(context, id=results.experiment.id, only="problems", limit=500, chars=10).cases
    cells = [cell for row in rows for cell in row.cells]
    causes = [cell.error for cell in cells if cell.error and not cell.ref]
    errors = [score for cell in cells for score in cell.scores.values() if "error" in score]
    # A cell that was not run keeps only its cause's words. A scorer's may quote a reply, so its code decides.
    capped = [cause for cause in causes if "SW_DAILY_" in cause]
    capped += [score["error"] for score in errors if score.get("error_code") == SpendingCapReached.CODE]
    if capped:
        raise SpendingCapReached(capped[0])
    causes += [score["error"] for score in errors]
    if max(lost) > MOST_ERRORS * (cases := results.variants[0].cells):
        cause = next(iter(causes), "they are missing")
        raise SuperWitnessError(f"{max(lost)} of {cases} cases could not be run or scored: {cause}")


def _on_traffic(host: Host, proposal: Stored, comparison: Comparison) -> float | None:
    """The difference with bad runs and the rest in their true shares; the test has far more of the bad."""
    plan, gains = (
        proposal.plan,
        {c.case_id: c.candidate - c.baseline for c in comparison.fixed + comparison.broken},
    )
    bad, rest = (
        [gains.get(one.unit, 0) for one in proposal.examples(host, role)] for role in ("held_out", "control")
    )
    if not (bad and rest and plan.runs):
        return None
    share = plan.bad / plan.runs
    return share * sum(bad) / len(bad) + (1 - share) * sum(rest) / len(rest)


def conclude(context: Context, proposal: Stored, experiment: str) -> Validation:
    results = get_experiment_results(context, id=experiment)
    _require_whole(context, results)
    scores = results.variants[1].scores
    compared = {s.scorer: s.comparison for s in scores if s.comparison and s.comparison.interval}
    if not compared:
        raise SuperWitnessError(
            f"{', '.join(s.scorer for s in scores)} found nothing to score in these cases"
        )
    label = next((name for name, one in compared.items() if one.decision == "worse"), next(iter(compared)))
    comparison = comparison_of(context, experiment, label, limit=1000)
    decision, sentence = comparison.decision, comparison.sentence
    notes = [f"By {name}: {one.sentence}" for name, one in compared.items() if name != label]
    if (weighted := _on_traffic(context.host, proposal, comparison)) is not None:
        weighing = f"{proposal.plan.bad:,} of {proposal.plan.runs:,} recent runs went wrong"
        weighing += f"; in those shares the difference is about {100 * weighted:+.1f} points."
        if decision == "better" and weighted <= 0:
            decision = "undecided"
            sentence = f"It does better on cases that went wrong, and breaks too many others. {weighing}"
        else:
            notes.append(weighing)
    return Validation(
        decision=decision,
        sentence=sentence,
        difference=comparison.difference,
        interval=comparison.interval,
        cases=comparison.shared_cases,
        fixed=comparison.fixed_count,
        broken=comparison.broken_count,
        scorer=label,
        notes=notes,
    )
