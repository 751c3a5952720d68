"""Works out how well a judge agrees with people, outcomes and votes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa
from msgspec import structs

from superwitness.errors import Refusal
from superwitness.quality.analysis.judgements import Judgements, read_judgements
from superwitness.quality.analysis.panel import busiest_machine, judge_caveats, list_judges
from superwitness.quality.analysis.sample import Sample, numbered
from superwitness.quality.calibration import (
    MAX_DISAGREEMENTS,
    Agreement,
    Calibration,
    Disagreement,
    GetCalibration,
)
from superwitness.quality.selection import Caveat, Evidence
from superwitness.quality.values import unscorable, word_of, worth
from superwitness.runs.refs import run_page
from superwitness.statistics.agreement import cohen_kappa, kappa_interval
from superwitness.statistics.means import Integers, Mask, design_effect, rate_of
from superwitness.verdicts.history import OLDEST_FIRST, ON_NAMED_RUNS, WITH_REASONS, names_of_runs
from superwitness.verdicts.rubrics import SUCCESS

if TYPE_CHECKING:
    from superwitness.host import Host

MAX_LABELS = 100
_NONE, _TIE = -1, -2
Source = tuple[Judgements, Mask]


def _labelled(sources: list[Source], threshold: float) -> tuple[list[str], list[Integers]]:
    """The labels, and each verdict's. Words that stand for 0 or 1, and scores, become `pass` and `fail`.

    On one graded scale, such as good, fair and poor, the words are kept.
    """
    used = [{at: given.values[at] for at in np.unique(given.value[mask]).tolist()} for given, mask in sources]
    numbers = [
        {at: worth(value, given.scale) for at, value in values.items()}
        for (given, _), values in zip(sources, used, strict=True)
    ]
    every = [
        (value, worths[at])
        for values, worths in zip(used, numbers, strict=True)
        for at, value in values.items()
    ]
    standards = {given.standard for (given, _), values in zip(sources, used, strict=True) if values}
    graded = any(number not in (0, 1) for _, number in every)
    as_words = graded and len(standards) == 1 and all(word_of(value) for value, _ in every)
    if not as_words and (unknown := [value for value, number in every if number is None]):
        raise unscorable(sources[0][0].standard, unknown)

    def label(value: dict[str, Any], number: float | None) -> str:
        return str(word_of(value)) if as_words else "pass" if (number or 0) >= threshold else "fail"

    scale = sources[0][0].scale
    names = (scale.get("options") or scale.get("labels") or []) if as_words else ["pass", "fail"]
    labels = list(dict.fromkeys([*names, *sorted({label(*each) for each in every})]))
    if len(labels) > MAX_LABELS:
        raise Refusal(
            422, "too_many_labels", f"calibration takes up to {MAX_LABELS} labels, not {len(labels)}"
        )
    coded = []
    for (given, mask), values, worths in zip(sources, used, numbers, strict=True):
        codes = np.zeros(len(given.values), dtype=np.int64)
        codes[list(values)] = [labels.index(label(value, worths[at])) for at, value in values.items()]
        coded.append(codes[given.value[mask]])
    return labels, coded


def _majority(run: Integers, label: Integers, runs: int) -> Integers:
    """Each run's most given label, `_TIE` or `_NONE`."""
    pairs, votes = np.unique(run * MAX_LABELS + label, return_counts=True)
    most = np.zeros(runs, dtype=np.int64)
    np.maximum.at(most, pairs // MAX_LABELS, votes)
    winners, labels = np.divmod(pairs[votes == most[pairs // MAX_LABELS]], MAX_LABELS)
    found = np.full(runs, _NONE)
    found[winners] = labels
    found[np.bincount(winners, minlength=runs) > 1] = _TIE
    return found


@dataclass
class _Check:
    host: "Host"
    connection: sa.Connection
    args: GetCalibration
    sample: Sample
    units: Integers
    reviews: Judgements
    judge: str | None

    def relayed(self, basis: Evidence) -> list[Source]:
        """Votes or outcomes on the judge's standard, and on `success`, where they go by default."""
        standards = dict.fromkeys([self.args.standard, SUCCESS])
        found = (
            read_judgements(self.host, self.connection, [self.sample], each, basis)[0] for each in standards
        )
        return [(given, np.ones(len(given.run), dtype=np.bool_)) for given in found]

    def against(self, references: list[Source]) -> Agreement:
        """The first reference that has a verdict on a run speaks for it."""
        by_judge = self.reviews.by(self.judge)
        open_runs = self.reviews.run[by_judge]
        paired = []
        for given, mask in references:
            paired.append((given, mask & np.isin(given.run, open_runs)))
            open_runs = open_runs[~np.isin(open_runs, given.run[mask])]
        sources = [(self.reviews, by_judge & ~np.isin(self.reviews.run, open_runs)), *paired]
        labels, (own, *others) = _labelled(sources, self.args.threshold)
        judged, *referenced = (given.run[mask] for given, mask in sources)
        said = _majority(judged, own, len(self.sample))
        truth = _majority(np.concatenate(referenced), np.concatenate(others), len(self.sample))
        return self._agreement(labels, said, truth)

    def _agreement(self, labels: list[str], by_judge: Integers, by_reference: Integers) -> Agreement:
        paired = np.flatnonzero(by_reference >= 0)
        said, truth, units = by_judge[paired], by_reference[paired], self.units[paired]
        size, agrees = len(labels), said == truth
        table = np.bincount(truth * size + said, minlength=size**2).reshape(size, size)
        rates = {
            "agreement": rate_of(agrees, units),
            "sensitivity": (None, None),
            "specificity": (None, None),
        }
        if (positive := self.args.positive if self.args.positive in labels else "pass") in labels:
            is_so, said_so = truth == labels.index(positive), said == labels.index(positive)
            rates["sensitivity"] = rate_of(said_so[is_so], units[is_so])
            rates["specificity"] = rate_of(~said_so[~is_so], units[~is_so])
        figures: dict[str, Any] = {name: rate for name, (rate, _) in rates.items()}
        figures |= {f"{name}_interval": interval for name, (_, interval) in rates.items()}
        wrong = paired[~agrees]

        def newest(positions: Integers, limit: int) -> list[Disagreement]:
            if not (listed := positions[np.argsort(-self.sample.at_us[positions])][:limit].tolist()):
                return []
            described = self.sample.describe(listed)
            reasons = self._reasons([run.ref for run in described.values()])
            return [
                Disagreement(
                    ref=run.ref,
                    title=run.title,
                    page=run_page(self.host, run.ref),
                    judge=labels[by_judge[at]],
                    reference=labels[by_reference[at]],
                    reason=reasons.get(run.ref),
                )
                for at, run in described.items()
            ]

        return Agreement(
            **figures,
            pairs=len(paired),
            kappa=cohen_kappa(table),
            kappa_interval=kappa_interval(table / design_effect(agrees, units)) if len(paired) else None,
            labels=labels,
            confusion=table.tolist(),
            ties=int((by_reference == _TIE).sum()),
            disagreement_count=len(wrong),
            disagreements=newest(wrong, min(self.args.limit, MAX_DISAGREEMENTS)),
            agreements=newest(paired[agrees], self.args.agreements),
        )

    def _reasons(self, refs: list[str]) -> dict[str, str | None]:
        """What the judge last said of each of these runs."""
        names = names_of_runs(self.connection, refs)
        query = WITH_REASONS.where(*ON_NAMED_RUNS).order_by(*OLDEST_FIRST)
        # Sifted here, because a database that is given the judge may read all of that judge's verdicts.
        return {
            names[row.subject_ref]: row.reason or row.comment or None
            for row in self.connection.execute(query, {"names": names})
            if (row.judge, row.standard) == (self.judge, self.args.standard)
        }


def calibrate(host: "Host", args: GetCalibration) -> Calibration:
    with host.db.read() as connection:
        sample = Sample(host, connection, args.runs_of(args.config))
        [reviews] = read_judgements(host, connection, [sample], args.standard, "review")
        judge = args.judge or busiest_machine([reviews])
        check = _Check(host, connection, args, sample, numbered(sample.units)[0], reviews, judge)
        people = check.against([(reviews, reviews.by_people & ~reviews.by(judge))])
        if args.positive and people.pairs and args.positive not in people.labels:
            raise Refusal(400, "invalid_positive", f"positive: must be one of {', '.join(people.labels)}")
        judges = list_judges([reviews], [reviews.by_people | reviews.by(judge)])
        caveats = judge_caveats(judges, judge, named=bool(args.judge))
        relayed = {}
        bases: dict[str, Evidence] = {"outcomes": "outcome", "votes": "vote"}
        for name, basis in bases.items():
            try:
                relayed[name] = check.against(check.relayed(basis))
            except Refusal as refusal:
                # Labels that mean neither pass nor fail can still be checked against people.
                relayed[name] = check.against([(reviews, np.zeros_like(reviews.by_people))])
                caveats.append(Caveat(name, f"The {name} are left out: {refusal.message}."))
    if judge is None:
        caveats.append(
            Caveat("judges", f"No judge other than people has used {args.standard} on these runs.")
        )
    return Calibration(
        **structs.asdict(people),
        outcomes=relayed["outcomes"],
        votes=relayed["votes"],
        standard=args.standard,
        judge=judge,
        judges=judges,
        caveats=caveats,
    )
