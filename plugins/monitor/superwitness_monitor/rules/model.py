"""What a rule is, and which runs it takes."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Arguments, Host
from superwitness.plugin.configurations import Selector
from superwitness.plugin.operations import RunFilter
from superwitness.plugin.reading import FINISHED, Origin, runs
from superwitness.plugin.text import parse_duration, short_hash
from superwitness_evals.public import SubjectKind
from superwitness_monitor.fields import Period
from superwitness_monitor.signals.model import WATCHED_ORIGINS, Severity
from superwitness_monitor.tables import exemptions

_USUAL_WAIT = {"run": "5s", "session": "2m"}


class Definition(Arguments):
    scorer: str = Field(max_length=100, description="`name` for its latest version, or `name@version`.")
    on: SubjectKind = Field("run", description="Score each run, or each session as a whole.")
    scope: str | None = Field(None, max_length=200, description="Only runs of this project.")
    config: Selector | None = Field(
        None, description="Only runs with these facets: `agent=support,version=2`."
    )
    origin: list[Origin] = Field(
        WATCHED_ORIGINS, min_length=1, max_length=4, description="Where the runs came from."
    )
    sample: float = Field(1, gt=0, le=1, description="The share to score, such as 0.1.")
    below: float = Field(0.5, ge=0, le=1, description="A score under this raises a signal; 0 is never.")
    severity: Severity | None = Field(
        None, description="Of its signals. By default the scorer's, else medium."
    )
    wait: Period | None = Field(
        None, description="How long all must be quiet first: 5s for a run, 2m for a session."
    )
    min_turns: int = Field(2, ge=1, le=1000, description="The fewest runs that a session must have.")

    @property
    def quiet_for(self) -> timedelta:
        return parse_duration(self.wait or _USUAL_WAIT[self.on])

    @property
    def subject(self) -> sa.Column[Any]:
        return runs.c.session_id if self.on == "session" else runs.c.ref

    def conditions(
        self, host: Host, since: datetime | None = None, until: datetime | None = None
    ) -> list[sa.ColumnElement[bool]]:
        given = self.model_dump(include={"scope", "config", "origin"}) | {"since": since, "until": until}
        return [
            *RunFilter.model_validate(given).conditions(host),
            runs.c.status.in_(FINISHED),
            runs.c.erased.is_(None),
            self.subject.is_not(None),
            ~sa.exists().where(exemptions.c.run_id == runs.c.id),
        ]

    def takes(self, ref: str) -> bool:
        """The draw depends on the name alone, so it never changes and a small sample lies in a larger."""
        return self.sample == 1 or int(short_hash(f"sample {ref}", 12), 16) < self.sample * 16**12

    def past(self, host: Host, since: datetime | None, until: datetime | None) -> list[str]:
        """The stored runs or sessions that it matches, the newest first, before any sample is drawn."""
        query = sa.select(self.subject).where(*self.conditions(host, since, until))
        if self.on == "session":
            turn = runs.alias("turn")
            turns = sa.select(sa.func.count()).where(
                turn.c.session_id == runs.c.session_id, turn.c.merged_into.is_(None)
            )
            query = query.group_by(self.subject).having(turns.scalar_subquery() >= self.min_turns)
        newest = sa.func.max(runs.c.sort_at) if self.on == "session" else runs.c.sort_at
        with host.db.read() as connection:
            return list(connection.scalars(query.order_by(newest.desc())))
