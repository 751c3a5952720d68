"""Ties the runs that the original server listed to their telemetry, which its table did not record."""

from datetime import timedelta
from typing import TYPE_CHECKING

import sqlalchemy as sa

from superwitness.jobs import Job
from superwitness.runs.gathering import telemetry_id_of
from superwitness.runs.refs import RunRef
from superwitness.runs.tables import RUNS_LOCK, runs
from superwitness.summaries.rounds import SUMMARIES_LOCK

if TYPE_CHECKING:
    from superwitness.host import Host

_UNTIED = sa.select(runs.c.ref).where(runs.c.telemetry_id.is_(None), runs.c.reported)
_TIE = (
    runs.update()
    .where(runs.c.ref == sa.bindparam("run"))
    .values(telemetry_id=sa.bindparam("named"), revision=runs.c.revision + 1)
)


def _any_untied(host: "Host") -> bool:
    with host.db.read() as connection:
        return connection.scalar(_UNTIED.limit(1)) is not None


def _tie(host: "Host", _payload: None) -> timedelta | None:
    # A round of summaries that had read these rows untied would go on to make second rows for them.
    with host.db.exclusive(SUMMARIES_LOCK, wait_s=5) as alone:
        return timedelta(0) if not alone or _tie_some(host) else None


def _tie_some(host: "Host") -> bool:
    with host.db.write(RUNS_LOCK) as connection:
        names = {
            ref: telemetry_id_of(host, RunRef.of(ref)) for ref in connection.scalars(_UNTIED.limit(1000))
        }
        if names:
            connection.execute(_TIE, [{"run": ref, "named": name} for ref, name in names.items()])
            # Telemetry that came first made a run of its own, which the summariser now joins to ours.
            heard = sa.select(runs.c.telemetry_id).where(
                runs.c.telemetry_id.in_(names.values()), ~runs.c.reported
            )
            connection.execute(
                runs.update().where(runs.c.telemetry_id.in_(heard)).values(settle_at=host.now())
            )
    return bool(names)


ADOPT = Job("adopt-runs", _tie, every=timedelta(hours=1), when=_any_untied)
