"""Works out the scores of groups of runs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sa

from superwitness.quality.analysis.panel import Panel
from superwitness.quality.analysis.sample import MeasuredSample, numbered
from superwitness.quality.analysis.scoring import score_fields
from superwitness.quality.groups import Group
from superwitness.quality.scores import GetScores, Score
from superwitness.statistics.means import cluster_means

if TYPE_CHECKING:
    from superwitness.host import Host


def grouped(
    host: "Host", args: GetScores, label: sa.ColumnElement[Any]
) -> tuple[str | None, dict[Any, Group]]:
    with host.db.read() as connection:
        sample = MeasuredSample(host, connection, args.runs_of(args.config), label)
        panel = Panel(host, connection, [sample], args)
    (numbers, names), (units, _) = numbered(sample.extra[0]), numbered(sample.units)
    groups = {}
    for number, name in enumerate(names):
        own = numbers == number
        failed, usd, ms = (
            each[own & ~np.isnan(each)] for each in (sample.failed, sample.usd, sample.duration_ms)
        )
        by_run, errors = panel.scores[0][own], int((own & panel.failed[0]).sum())
        groups[name] = Group(
            runs=len(by_run),
            failure_rate=float(failed.mean()) if len(failed) else None,
            usd=float(usd.sum()) if len(usd) else None,
            mean_usd=float(usd.mean()) if len(usd) else None,
            p95_ms=round(float(np.quantile(ms, 0.95, method="inverted_cdf")), 3) if len(ms) else None,
            quality=Score(**score_fields(by_run, cluster_means(by_run, units[own]), errors)),
        )
    return panel.judge, groups
