"""All that the monitor does on the way in: one row for each batch of summaries."""

from collections.abc import Sequence

import sqlalchemy as sa

from superwitness.plugin import Host
from superwitness.plugin.detecting import RunObserver, Summary
from superwitness.plugin.reading import FINISHED
from superwitness_monitor.tables import arrivals, exemptions

MONITORED = "superwitness.monitor"
"""A run whose attributes set this to false is scored by no rule."""
_INSERT = arrivals.insert()


class Arrivals(RunObserver):
    name = "monitor"

    def store(self, host: Host, connection: sa.Connection, summaries: Sequence[Summary]) -> None:
        if finished := [summary.id for summary in summaries if summary.row["status"] in FINISHED]:
            connection.execute(_INSERT, {"run_ids": finished})
        if exempt := [
            {"run_id": each.id}
            for each in summaries
            if each.recording.attributes.get(MONITORED) in (False, "false")
        ]:
            connection.execute(host.db.insert(exemptions).on_conflict_do_nothing(), exempt)
