"""A comparison in plain words, with what else could explain it."""

from collections.abc import Iterator, Sequence

import numpy as np

from superwitness.quality.analysis.panel import Panel
from superwitness.quality.analysis.sample import MeasuredSample
from superwitness.quality.comparison import Comparison, Side
from superwitness.quality.selection import Caveat
from superwitness.text import plural

_SHARE_GAP = 0.1
_HOUR_US = 3600 * 10**6


def sentence(answer: Comparison) -> str:
    quality = answer.quality
    if quality.interval is None:
        sides = {"baseline": answer.baseline, "candidate": answer.candidate}
        empty = " or the ".join(name for name, side in sides.items() if not side.runs)
        source = f" from {answer.judge}" if answer.judge else ""
        return f"Undecided: no run of the {empty} has a score{source} on {answer.standard}."
    low, high = quality.interval
    digits = 3 if min(abs(low), abs(high)) < 0.01 else 2
    shared = f" on {plural(answer.shared_cases, 'shared case')}" if answer.paired else ""
    evidence = (
        f"{quality.candidate:.{digits}f} against {quality.baseline:.{digits}f}{shared}, "
        f"and the true difference is likely between {low:+.{digits}f} and {high:+.{digits}f}"
    )
    if answer.decision == "equivalent":
        return f"The two are equivalent to within {answer.margin:g}: the candidate scores {evidence}."
    if answer.decision != "undecided":
        return f"The candidate is {answer.decision}: it scores {evidence}."
    outlook = "no practical number of runs would settle it"
    if answer.runs_needed:
        outlook = (
            f"about {plural(answer.runs_needed, 'more judged run')} a side, on new cases, should settle it"
        )
    return f"Undecided: the candidate scores {evidence}; {outlook}."


def _apart_in_time(samples: Sequence[MeasuredSample]) -> bool:
    """Whether the middle halves of the two periods are over an hour apart."""
    starts, ends = zip(*(np.quantile(sample.at_us, [0.25, 0.75]) for sample in samples), strict=True)
    return bool(max(starts) - min(ends) > _HOUR_US)


def _period(side: Side) -> str:
    return " to ".join(str(time)[:16].replace("T", " ") for time in (side.first_at, side.last_at))


def _projects(side: Side) -> str:
    return ", ".join(project or "no project" for project in side.projects[:5]) + ", …" * (
        len(side.projects) > 5
    )


def _differ(kind: str, what: str, baseline: str, candidate: str) -> Caveat:
    sides = f"{baseline} for the baseline, {candidate} for the candidate"
    return Caveat(kind, f"The sides differ in {what} ({sides}), which may explain a difference.")


def confounders(answer: Comparison, samples: Sequence[MeasuredSample], panel: Panel) -> Iterator[Caveat]:
    if not all(map(len, samples)):
        return
    sides = answer.baseline, answer.candidate
    if _apart_in_time(samples):
        yield _differ("period", "period", *map(_period, sides))
    if sides[0].projects != sides[1].projects:
        yield _differ("project", "project", *map(_projects, sides))
    judged = [side.runs / len(sample) for side, sample in zip(sides, samples, strict=True)]
    # Judging 2% of one side and 8% of the other is as lopsided as 20% and 80%.
    if abs(judged[0] - judged[1]) > _SHARE_GAP or max(judged) > 2 * min(judged):
        yield _differ("share_judged", "the share of runs judged", *(f"{share:.0%}" for share in judged))
    if all(side.runs for side in sides):
        people = [
            given.by_people[used].mean() for given, used in zip(panel.verdicts, panel.used, strict=True)
        ]
        if abs(people[0] - people[1]) > _SHARE_GAP:
            yield _differ(
                "share_by_people", "the share judged by people", *(f"{each:.0%}" for each in people)
            )
    if both := int(np.isin(samples[0].ids, samples[1].ids).sum()):
        yield Caveat(
            "overlap", f"The sides have {plural(both, 'run')} in common, which blurs any difference."
        )
    if answer.paired and (alone := sum(side.cases - answer.shared_cases for side in sides)):
        yield Caveat(
            "unshared_cases", f"This leaves out {plural(alone, 'case')} with a score on one side only."
        )
    unknown = sum(int(np.isnan(sample.usd).sum()) for sample in samples)
    if unknown and answer.cost_usd.difference is not None:
        yield Caveat("unknown_cost", f"Cost leaves out {plural(unknown, 'run')} whose cost is unknown.")
