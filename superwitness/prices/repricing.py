"""Brings stored runs in line with a price that has changed."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

import sqlalchemy as sa

from superwitness.jobs import Job
from superwitness.prices.book import Prices
from superwitness.prices.rates import names_of
from superwitness.runs.tables import RUNS_LOCK, run_usage, runs
from superwitness.steps.model import Tokens
from superwitness.steps.usage import Line, add_up
from superwitness.store.database import batched
from superwitness.summaries.rounds import SUMMARIES_LOCK

if TYPE_CHECKING:
    from superwitness.host import Host

_LINES = sa.select(run_usage.c.run_id, *(run_usage.c[name] for name in Line.__struct_fields__))
_SET_LINE = run_usage.update().where(
    run_usage.c.run_id == sa.bindparam("run"),
    run_usage.c.kind == "model",
    run_usage.c.name == sa.bindparam("model"),
    ~run_usage.c.reported,
)
_SET_RUN = runs.update().where(runs.c.id == sa.bindparam("run"), runs.c.source_usd.is_(None))


def _reprice(host: "Host", model: str) -> timedelta | None:
    # A summary that was priced before the change must be stored before its run is looked for here.
    with host.db.exclusive(SUMMARIES_LOCK, wait_s=5) as alone:
        if not alone:
            return timedelta(0)
    with host.db.read() as connection:
        used = connection.scalars(sa.select(run_usage.c.name).where(run_usage.c.kind == "model").distinct())
        names = [name for name in used if model in names_of(name.lower())]
        run_ids = connection.scalars(sa.select(run_usage.c.run_id).where(run_usage.c.name.in_(names))).all()
    for some in batched(run_ids, 500):
        prices = Prices.load(host.db)
        with host.db.write(RUNS_LOCK) as connection:
            _reprice_runs(connection, prices, some)
    return None


def _reprice_runs(connection: sa.Connection, prices: Prices, run_ids: Sequence[int]) -> None:
    by_run: defaultdict[int, list[Line]] = defaultdict(list)
    changed = []
    for run_id, *fields in connection.execute(_LINES.where(run_usage.c.run_id.in_(run_ids))).all():
        line = Line(*fields)
        by_run[run_id].append(line)
        if line.kind == "model" and line.metered_calls and not line.reported:
            own = prices.own_rates(line.name)
            tokens = Tokens(
                line.input_tokens, line.output_tokens, line.cached_tokens, line.cache_write_tokens
            )
            line.usd = own.cost(tokens) if own else line.list_usd
            changed.append({"run": run_id, "model": line.name, "usd": line.usd})
    if changed:
        connection.execute(_SET_LINE, changed)
        totals = {run_id: add_up(lines, 0) for run_id, lines in by_run.items()}
        connection.execute(
            _SET_RUN,
            [
                {
                    "run": run_id,
                    "usd": total.usd,
                    "usd_basis": total.usd_basis,
                    "unpriced_calls": total.unpriced_calls,
                }
                for run_id, total in totals.items()
            ],
        )


REPRICE = Job("reprice", _reprice)
