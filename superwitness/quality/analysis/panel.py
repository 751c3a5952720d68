"""Whose verdicts count, and the score that they give each run."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from superwitness.quality.analysis.judgements import Judgements, read_judgements
from superwitness.quality.analysis.sample import Sample
from superwitness.quality.selection import PEOPLE, Caveat, Judge, Judging, run_judged
from superwitness.statistics.means import Mask
from superwitness.store.bulk import columns_of
from superwitness.verdicts.tables import scorer_errors

if TYPE_CHECKING:
    from superwitness.host import Host


def busiest_machine(sides: Sequence[Judgements]) -> str | None:
    """The judge, other than a person, that covers the sides best: first its weaker side, then both."""
    counts = [side.counts(~side.by_people) for side in sides]

    def coverage(judge: str) -> tuple[int, int]:
        covered = [each.get(judge, 0) for each in counts]
        return min(covered), sum(covered)

    return max(sorted(set().union(*counts)), key=coverage, default=None)


def list_judges(sides: Sequence[Judgements], used: Sequence[Mask]) -> list[Judge]:
    gave: Counter[str] = Counter()
    counted: Counter[str] = Counter()
    kinds: dict[str, str] = {}
    for side, chosen in zip(sides, used, strict=True):
        gave.update(side.counts())
        counted.update(side.counts(chosen))
        kinds |= side.kinds
    return [Judge(name, kinds[name], count, counted[name]) for name, count in sorted(gave.items())]


def judge_caveats(judges: list[Judge], judge: str | None, *, named: bool) -> list[Caveat]:
    if named and judge != PEOPLE and all(each.judge != judge for each in judges):
        known = ", ".join(each.judge for each in judges[:10]) or "nobody"
        return [Caveat("judges", f"{judge} has judged none of these runs; they were judged by {known}.")]
    others = [each.judge for each in judges if each.judge_kind != "human" and each.judge != judge]
    if others and not named:
        left_out = ", ".join(others[:10]) + (f" and {len(others) - 10} more" if others[10:] else "")
        return [Caveat("judges", f"This uses {judge} and leaves out {left_out}; name a judge to choose.")]
    return []


class Panel:
    """One choice of judges for all the samples, so that two sides are never measured by different ones."""

    def __init__(
        self, host: "Host", connection: sa.Connection, samples: Sequence[Sample], args: Judging
    ) -> None:
        self._args = args
        self.verdicts = read_judgements(host, connection, samples, args.standard, args.basis)
        reviews = args.basis == "review"
        self.judge = args.judge or (busiest_machine(self.verdicts) if reviews else None)
        self.used = [self._used(each) for each in self.verdicts]
        self.scores = [each.scores(used) for each, used in zip(self.verdicts, self.used, strict=True)]
        failures = self._failures(connection) if reviews else []
        self.failed: list[Mask] = [
            np.isnan(scores) & np.isin(np.arange(len(scores)), sample.positions(failures))
            for sample, scores in zip(samples, self.scores, strict=True)
        ]
        self.errors = [int(failed.sum()) for failed in self.failed]
        self.judges = list_judges(self.verdicts, self.used)
        self.caveats = judge_caveats(self.judges, self.judge, named=bool(args.judge)) if reviews else []
        by_people = sum(each.used for each in self.judges if each.judge_kind == "human")
        if reviews and 0 < by_people < sum(each.used for each in self.judges):
            message = f"People gave {by_people:,} of the verdicts that count, and {self.judge} the rest."
            self.caveats.append(Caveat("mixed_judges", message))

    def _used(self, verdicts: Judgements) -> Mask:
        args, people = self._args, verdicts.by_people
        if args.judge == PEOPLE:
            return people
        if args.basis != "review" and not args.judge:
            return np.ones_like(people)
        if args.judge and not args.people:
            return verdicts.by(args.judge)
        return people | (verdicts.by(self.judge) & ~np.isin(verdicts.run, verdicts.run[people]))

    def _failures(self, connection: sa.Connection) -> list[str]:
        """The refs of the runs that the judge failed on."""
        error = scorer_errors.c
        query = sa.select(run_judged(scorer_errors))
        query = query.where(error.subject_kind.in_(["run", "session"]), error.standard == self._args.standard)
        return columns_of(connection, query.where(error.judge == self.judge) if self.judge else query)[0]
