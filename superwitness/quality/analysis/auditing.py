"""Corrects a judge's score with the reviews that were drawn at random."""

from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from superwitness.quality.analysis.judgements import Judgements
from superwitness.quality.analysis.sample import Sample
from superwitness.quality.scores import Corrected
from superwitness.quality.selection import JUDGED_REF, Caveat
from superwitness.runs.filters import RunFilter
from superwitness.runs.refs import current_ref
from superwitness.runs.tables import runs
from superwitness.statistics.correction import corrected_mean
from superwitness.statistics.means import Integers, Mask, cluster_means
from superwitness.text import plural
from superwitness.verdicts.queued import review_draws
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

FEWEST_AUDITS = 10
_GAP = 0.2
"""The share of runs that a sample may miss before that is pointed out."""


def _drawn(host: "Host", connection: sa.Connection, sample: Sample, standard: str, judged: Mask) -> Mask:
    """The runs drawn from a frame with every judged run in it. A narrower draw is not random here."""
    draw = review_draws.c
    of_standard = draw.standard == standard
    frames = [
        frame
        for frame in connection.scalars(sa.select(draw.frame).where(of_standard).distinct()).all()
        if _covers(host, RunFilter.model_validate_json(frame), sample, judged)
    ]
    refs = sa.select(current_ref(draw.run_ref)).where(of_standard)
    # A plugin that draws its own sample records verdicts with this basis, and no frame.
    vouched = sa.select(JUDGED_REF).where(
        verdicts.c.standard == standard, verdicts.c.basis == "audit", JUDGED_REF.not_in(refs)
    )
    drawn = sa.union(refs.where(draw.frame.in_(frames)), vouched)
    return sample.includes(sa.select(runs.c.id).where(runs.c.ref.in_(drawn)))


def _covers(host: "Host", frame: RunFilter, sample: Sample, judged: Mask) -> bool:
    narrowed = frame.model_dump(exclude_defaults=True, exclude={"origin"})
    is_no_narrower = all(getattr(sample.selection, name) == value for name, value in narrowed.items())
    if is_no_narrower and set(frame.origin) >= set(sample.selection.origin):
        return True
    return bool(sample.includes(sa.select(runs.c.id).where(*frame.conditions(host)))[judged].all())


def correct(
    host: "Host",
    connection: sa.Connection,
    sample: Sample,
    given: Judgements,
    judge: str | None,
    units: Integers,
) -> tuple[Corrected | None, list[Caveat]]:
    by_judge = given.by(judge) & ~given.by_people
    if not (by_judge.any() and given.by_people.any()):
        return None, []
    guesses = given.scores(by_judge)
    judged = ~np.isnan(guesses)
    drawn = _drawn(host, connection, sample, given.standard, judged) & judged
    labels = given.scores(given.by_people & drawn[given.run])
    audited = ~np.isnan(labels)
    if (count := int(audited.sum())) < FEWEST_AUDITS:
        message = (
            f"A corrected score needs {FEWEST_AUDITS} reviews that the queue drew at random from all of "
            f"these runs, and there are {count}."
        )
        return None, [Caveat("few_audits", message)]

    caveats = []
    if (missing := int(drawn.sum()) - count) > _GAP * drawn.sum():
        message = f"Nobody reviewed {plural(missing, 'randomly drawn run')}, which may bias the correction."
        caveats.append(Caveat("audits_skipped", message))
    # By chance alone, a share s of the runs comes after the last audited one with probability (1 - s)^count.
    newer = float((sample.at_us[judged] > sample.at_us[audited].max()).mean())
    if newer > _GAP and (1 - newer) ** count < 0.01:
        message = f"{newer:.0%} of these runs are newer than any in the random sample; review some more."
        caveats.append(Caveat("audits_stale", message))
    found = corrected_mean(guesses[judged], labels[judged], units[judged])
    raw = float(np.nanmean(cluster_means(guesses, units)))
    return Corrected(**found._asdict(), judge_mean=raw, audited=count, judged=int(judged.sum())), caveats
