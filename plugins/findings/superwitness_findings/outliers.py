"""Runs that cost or took far more than others of their configuration."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import quantiles
from typing import Any, NamedTuple

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.detecting import Detector, Finding, Summary
from superwitness.plugin.reading import FINISHED, runs
from superwitness.plugin.steps import Step

WINDOW = 200
ENOUGH = 20
FACTOR = 5
_CONFIGURATIONS_KEPT = 256
# Another server may have been the summariser meanwhile.
_REREAD_S = 60
_LATEST = (
    sa.select(runs.c.ref, runs.c.status, runs.c.usd, runs.c.started_at, runs.c.ended_at)
    .where(runs.c.config_id == sa.bindparam("config"), runs.c.merged_into.is_(None))
    .order_by(runs.c.sort_at.desc())
    .limit(WINDOW)
)


class _Measure(NamedTuple):
    kind: str
    margin: float
    """An excess below this is not worth a reader's time, whatever the ratio."""
    words: str
    of_step: Callable[[Step], float]


_MEASURES = (
    _Measure("cost_outlier", 0.01, "cost ${:,.2f}", lambda step: step.usd or 0),
    _Measure("duration_outlier", 10, "took {:,.0f} s", lambda step: step.duration_ms or 0),
)


def _measured(row: Mapping[Any, Any]) -> tuple[float | None, float | None]:
    started, ended = row["started_at"], row["ended_at"]
    return row["usd"], (ended - started).total_seconds() if started and ended else None


class _Norm(NamedTuple):
    median: float
    limit: float


def _norm(values: Sequence[float | None], margin: float) -> _Norm | None:
    """Tukey's outer fence, on logarithms because costs and durations have long tails."""
    known = [value for value in values if value and value > 0]
    if len(known) < ENOUGH:
        return None
    low, median, high = quantiles(known, n=4)
    fence = high * math.exp(min(3 * math.log(high / low), 100))
    return _Norm(median, max(fence, FACTOR * median, median + margin))


@dataclass
class _History:
    read_at: float
    latest: dict[str, tuple[float | None, float | None]]
    norms: list[_Norm | None] = field(default_factory=list)


class Outliers(Detector):
    name = "outliers"

    def __init__(self, host: Host) -> None:
        self._host = host
        self._histories: dict[str, _History] = {}

    def begin(self, summaries: Sequence[Summary]) -> None:
        """The batch counts towards the norm, so that runs which are imported together are compared."""
        arrived: defaultdict[str, list[Summary]] = defaultdict(list)
        for summary in summaries:
            if summary.row["config_id"] and any(_measured(summary.row)):
                arrived[summary.row["config_id"]].append(summary)
        self._load(list(arrived))
        for config, mine in arrived.items():
            history = self._histories[config]
            history.latest |= {s.ref: _measured(s.row) for s in mine if s.row["status"] in FINISHED}
            if len(history.latest) >= ENOUGH:
                history.latest = dict(list(history.latest.items())[-WINDOW:])
                columns = zip(*history.latest.values(), strict=True)
                history.norms = [_norm(c, m.margin) for c, m in zip(columns, _MEASURES, strict=True)]

    def _load(self, configs: list[str]) -> None:
        now = time.monotonic()
        fresh = [item for item in self._histories.items() if now - item[1].read_at < _REREAD_S]
        self._histories = dict(fresh[-_CONFIGURATIONS_KEPT:])
        if missing := [config for config in configs if config not in self._histories]:
            with self._host.db.read() as connection:
                for config in missing:
                    rows = connection.execute(_LATEST, {"config": config}).mappings().all()
                    latest = {r["ref"]: _measured(r) for r in reversed(rows) if r["status"] in FINISHED}
                    self._histories[config] = _History(now, latest)

    def detect(self, summary: Summary) -> Iterator[Finding]:
        history = self._histories.get(summary.row["config_id"])
        if history is None:
            return
        for measure, norm, value in zip(_MEASURES, history.norms, _measured(summary.row), strict=False):
            if norm and value and value > norm.limit:
                times = f"{value / norm.median:,.0f} times the median of its configuration"
                message = f"The run {measure.words.format(value)}, {times}."
                most = max(summary.recording.steps, key=measure.of_step, default=None)
                yield Finding(measure.kind, "warning", message, [most.id] if most else [])
