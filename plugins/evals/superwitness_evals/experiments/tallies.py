"""Counts what came of one variant's cells."""

from collections import Counter, defaultdict
from statistics import fmean

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness_evals.experiments.model import Plan, selector_of
from superwitness_evals.tables import cells


class Tally:
    def __init__(self, host: Host, plan: Plan, variant: str) -> None:
        self.plan, self.variant, self.selector = plan, variant, selector_of(plan.id, variant)
        self.failed: list[str] = []
        """The case of each cell in which the agent failed."""
        self.not_run: Counter[str] = Counter()
        """Why cells could not be run."""
        self.errors: defaultdict[str, list[str]] = defaultdict(list)
        """By scorer, the case of each cell that it gave an error, or a value with no number."""
        self.skipped: Counter[str] = Counter()
        self.unscored: list[tuple[str, set[str]]] = []
        """For each cell that some scorer skipped, its case and those scorers."""
        self._scores: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        query = sa.select(cells.c.case_id, cells.c.run_ref, cells.c.error, cells.c.scores)
        with host.db.read() as connection:
            rows = connection.execute(
                query.where(cells.c.experiment == plan.id, cells.c.variant == variant, cells.c.is_scored)
            ).all()
        self.cells: int = plan.row.cells // len(plan.variants)
        self.missing = self.cells - len(rows)
        for row in rows:
            if row.run_ref is None:
                self.not_run[row.error] += 1
            elif row.error:
                self.failed.append(row.case_id)
            for label, scored in (row.scores or {}).items():
                if "score" in scored:
                    self._scores[label][row.case_id].append(scored["score"])
                elif scored:
                    self.errors[label].append(row.case_id)
            if skipped := {label for label, scored in (row.scores or {}).items() if not scored}:
                self.skipped.update(skipped)
                self.unscored.append((row.case_id, skipped))

    def by_case(self, label: str) -> dict[str, float]:
        """A scorer's mean for each case, so that repetitions and paraphrases do not count as cases."""
        return {case: fmean(scores) for case, scores in self._scores[label].items()}
