"""What `superwitness doctor` says about retention."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from superwitness.inspection.checks import Problem
from superwitness.runs.tables import runs
from superwitness.upkeep.expiry import EXPIRABLE, stored_bytes
from superwitness.upkeep.records import outside_engines
from superwitness.upkeep.settings import UpkeepSettings

if TYPE_CHECKING:
    from superwitness.host import Host


def retention_problems(host: "Host") -> list[Problem]:
    problems = [
        Problem(
            f"telemetry is kept by {name}, whose own retention holds, also for imports and judged runs. "
            "SW_RETENTION only takes runs out of the search index, and `forget` cannot erase there",
            f"Set the retention in {name} itself, and SW_RETENTION to the same.",
            warning=True,
        )
        for name in outside_engines(host)
    ]
    cap = host.plugin_settings(UpkeepSettings).retention_size
    if cap and host.db.ready and (size := stored_bytes(host)) > cap:
        with host.db.read() as connection:
            if connection.scalar(sa.select(runs.c.id).where(EXPIRABLE).limit(1)) is None:
                message = (
                    f"imports, experiments and judged runs take {size // 10**6} MB, more than "
                    "SW_RETENTION_SIZE, so every other run expires as soon as it ends"
                )
                problems.append(Problem(message, "Raise SW_RETENTION_SIZE."))
    return problems
