"""The checks that a gate makes."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Literal

from msgspec import Struct

from superwitness.plugin import Context, Host
from superwitness.plugin.quality import mean_of
from superwitness.plugin.text import plural
from superwitness_evals.datasets.versions import load_cases
from superwitness_evals.experiments.model import Plan
from superwitness_evals.experiments.results import compare
from superwitness_evals.experiments.tallies import Tally
from superwitness_evals.scorers.catalogue import find_scorer

Outcome = Literal["passed", "failed", "fault"]
"""`failed` is the agent's doing. A `fault` means that the gate cannot tell."""

_CASES_LISTED = 50
_ROUNDING = 1e-9


class Check(Struct):
    name: str
    outcome: Outcome
    detail: str
    cases: list[str] = []
    """The first fifty of the cases that it is about."""
    value: float | None = None
    limit: float | None = None
    """The floor, or the baseline's mean."""

    @property
    def is_below_limit(self) -> bool:
        return (self.value or 0) < (self.limit or 0) - _ROUNDING


def _listed(cases: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(cases))[:_CASES_LISTED]


def completeness(tally: Tally, labels: list[str]) -> Iterator[Check]:
    status = tally.plan.row.status
    skipped = [case for case, by in tally.unscored if by >= set(labels)]
    gaps = [f"The experiment is {status}."] if status != "finished" else []
    gaps += [f"{tally.missing} of {tally.cells} cells are missing."] if tally.missing else []
    gaps += [f"{count} could not be run: {why.rstrip('.')}." for why, count in tally.not_run.most_common(3)]
    gaps += [
        f"{label} gave {plural(len(errors), 'error')}." for label in labels if (errors := tally.errors[label])
    ]
    gaps += [f"No scorer had anything to score in {plural(len(skipped), 'cell')}."] if skipped else []
    cases = _listed([*(case for label in labels for case in tally.errors[label]), *skipped])
    yield Check("complete", "fault" if gaps else "passed", " ".join(gaps) or "Every cell is scored.", cases)
    if tally.failed:
        detail = f"The agent failed in {len(tally.failed)} of {tally.cells} cells."
        yield Check("no agent errors", "failed", detail, _listed(tally.failed))


def floor(tally: Tally, label: str, least: float) -> Check:
    name, scores = f"{label} at least {least:g}", tally.by_case(label)
    if not scores:
        return Check(name, "fault", f"{label} scored no case.", limit=least)
    mean, interval = fmean(scores.values()), mean_of(list(scores.values())).interval
    spread = " (95% interval {:.2f} to {:.2f})".format(*interval) if interval else ""
    low = _listed(case for case in sorted(scores, key=lambda id: (scores[id], id)) if scores[case] < least)
    outcome: Outcome = "passed" if mean >= least - _ROUNDING else "failed"
    return Check(
        name, outcome, f"{label} is {mean:.3f} over {plural(len(scores), 'case')}{spread}.", low, mean, least
    )


def _meanings(host: Host, plan: Plan) -> dict[str, str]:
    """What each case of its dataset's version asks and expects, whether or not it was run."""
    cases = load_cases(host, plan.row.dataset, plan.row.dataset_version)
    return {case.id: case.model_dump_json(exclude={"source"}) for case in cases}


def regressions(
    context: Context, before: Tally, tally: Tally, labels: list[str], tolerance: float
) -> Iterator[Check]:
    """Case by case, over the cases that have not been edited since the baseline ran."""
    host = context.host
    then, now = _meanings(host, before.plan), _meanings(host, tally.plan)
    same = {id for id, meaning in then.items() if now.get(id) == meaning}
    counts = {"edited": len(then.keys() & now.keys()) - len(same), "removed": len(then.keys() - now.keys())}
    counts["new"] = len(now.keys() - then.keys())
    apart = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    for label in labels:
        name = f"{label} no regression"
        if label not in (scorers := before.plan.row.scorers):
            detail = f"The baseline was scored by {', '.join(scorers)}, not {label}; pin a new one."
            yield Check(name, "fault", detail)
            continue
        old, new = (
            {id: score for id, score in before.by_case(label).items() if id in same},
            tally.by_case(label),
        )
        if not old or (lacking := old.keys() - new.keys()):
            detail = (
                f"{len(lacking)} of the baseline's cases have no score."
                if old
                else "No case is as it was in the baseline."
            )
            yield Check(name, "fault", detail, _listed(sorted(lacking)) if old else [])
            continue
        was, mean = fmean(old.values()), fmean(new[id] for id in old)
        broken = sorted(
            (id for id in old if new[id] < old[id] - _ROUNDING), key=lambda id: (new[id] - old[id], id)
        )
        detail = f"{label} is {mean:.3f} against the baseline's {was:.3f} "
        detail += f"on {plural(len(old), 'case')}; {len(broken)} fell."
        worse = mean < was - tolerance - _ROUNDING
        detail += f" That is more than the tolerance of {tolerance:g} lower." if worse else ""
        # The core pairs by id, so it would compare an edited case with its former self.
        if not counts["edited"]:
            comparison = compare(context, find_scorer(host, label), before, tally)
            worse, detail = worse or comparison.decision == "worse", f"{detail} {comparison.sentence}"
        detail += f" Cases not compared: {apart}." if apart else ""
        yield Check(name, "failed" if worse else "passed", detail, _listed(broken), mean, was)
