"""The current verdicts on a sample's runs, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import sqlalchemy as sa

from superwitness.quality.analysis.sample import Sample, numbered
from superwitness.quality.selection import JUDGED_REF, ON_RUN_OR_SESSION, REVIEWS, Evidence
from superwitness.quality.values import Scale, scale_of, unscorable, worth
from superwitness.runs.tables import run_aliases, runs
from superwitness.statistics.means import Floats, Integers, Mask, cluster_means
from superwitness.store.bulk import columns_of
from superwitness.store.columns import microseconds
from superwitness.verdicts.history import IS_CURRENT
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

_LOOKUP_COST = 4
"""About how many verdicts can be read in passing in the time that it takes to look one up."""


def _subjects(samples: Sequence[Sample]) -> sa.CompoundSelect[Any]:
    """Every name under which these runs may have been judged."""
    aliased = sa.select(run_aliases.c.alias).join(runs, runs.c.ref == run_aliases.c.ref)
    names = sa.select(runs.c.ref), sa.select(runs.c.session_id), aliased
    return sa.union_all(*(query.where(*sample.conditions) for query in names for sample in samples))


def _current(
    connection: sa.Connection, samples: Sequence[Sample], standard: str, basis: Evidence
) -> list[sa.ColumnElement[bool]]:
    """Conditions for the samples' current verdicts. They let others through where that is quicker."""
    of_basis = verdicts.c.basis.in_(REVIEWS if basis == "review" else [basis])
    of_standard = verdicts.c.standard == standard
    affordable = _LOOKUP_COST * sum(map(len, samples))
    if connection.scalar(
        sa.select(verdicts.c.standard).where(of_standard, of_basis).offset(affordable).limit(1)
    ):
        # SQLite cannot know how few these runs are. Adding "" keeps it off the indexes of standards.
        of_standard = verdicts.c.subject_ref.in_(_subjects(samples)) & (verdicts.c.standard + "" == standard)
    return [of_standard, of_basis, ON_RUN_OR_SESSION, IS_CURRENT]


def read_judgements(
    host: "Host", connection: sa.Connection, samples: Sequence[Sample], standard: str, basis: Evidence
) -> list["Judgements"]:
    """The judgements of each sample, from one query."""
    scale = scale_of(connection, standard)
    query = sa.select(
        JUDGED_REF,
        verdicts.c.judge_kind + " " + verdicts.c.judge,
        sa.cast(verdicts.c.value, sa.Text),
        microseconds(verdicts.c.created_at, postgres=host.db.is_postgres),
    ).where(*_current(connection, samples, standard, basis))
    if basis == "vote":
        # One end user has one vote, whichever key relayed it.
        query = query.add_columns(sa.func.coalesce(verdicts.c.end_user, verdicts.c.judge))
    refs, signatures, texts, times, *voters = columns_of(connection, query)
    (signature, signatures), (value, texts) = numbered(signatures), numbered(texts)
    kinds_and_names = [each.split(" ", 1) for each in signatures]
    judge = numbered([name for _, name in kinds_and_names])[0][signature]
    kind_of = {name: kind for kind, name in kinds_and_names}
    author = numbered(voters[0])[0] if voters else judge
    newest_first = np.argsort(np.array(times, np.int64), kind="stable")[::-1]
    decoded = msgspec.json.decode(f"[{','.join(texts)}]")
    found = []
    for sample in samples:
        run = sample.positions(refs)
        own = newest_first[run[newest_first] >= 0]
        latest = own[np.unique((author * len(sample) + run)[own], return_index=True)[1]]
        columns = run[latest], judge[latest], value[latest]
        found.append(Judgements(standard, scale, len(sample), kind_of, decoded, *columns))
    return found


@dataclass
class Judgements:
    """Arrays with one entry for each judge of each run: that judge's latest verdict.

    `run` is a position in the sample; `judge` and `value` are positions in `judges` and `values`.
    """

    standard: str
    scale: Scale
    runs: int
    kinds: dict[str, str]
    values: list[dict[str, Any]]
    run: Integers
    judge: Integers
    value: Integers

    def __post_init__(self) -> None:
        self.judges = list(self.kinds)
        people = np.array([kind == "human" for kind in self.kinds.values()], dtype=np.bool_)
        self.by_people: Mask = people[self.judge]

    def by(self, judge: str | None) -> Mask:
        return np.equal(self.judge, self.judges.index(judge) if judge in self.judges else -1)

    def counts(self, chosen: Mask | slice = slice(None)) -> dict[str, int]:
        """How many of the chosen verdicts each judge gave."""
        counts = np.bincount(self.judge[chosen]).tolist()
        return {judge: count for judge, count in zip(self.judges, counts, strict=False) if count}

    def scores(self, chosen: Mask) -> Floats:
        """For each run, the mean of its chosen verdicts, or NaN."""
        numbers = np.array([worth(value, self.scale) for value in self.values], dtype=np.float64)
        used = self.value[chosen]
        if len(unknown := np.unique(used[np.isnan(numbers[used])])):
            raise unscorable(self.standard, [self.values[at] for at in unknown])
        return cluster_means(numbers[used], self.run[chosen], self.runs)
