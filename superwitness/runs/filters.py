"""The filters that run lists and totals share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import sqlalchemy as sa
from pydantic import Field

from superwitness.configurations.selectors import Selector, selects
from superwitness.operations import Arguments, Time
from superwitness.runs.refs import current_ref
from superwitness.runs.tables import (
    FINISHED,
    STATUSES,
    Origin,
    RunStatus,
    run_aliases,
    run_findings,
    run_usage,
    runs,
)
from superwitness.search.index import holds_words
from superwitness.settings import SOURCE_NAME
from superwitness.verdicts.history import BY_SCORER, IS_CURRENT
from superwitness.verdicts.tables import verdicts

if TYPE_CHECKING:
    from superwitness.host import Host


def _has_status(statuses: Sequence[RunStatus]) -> sa.ColumnElement[bool]:
    # Most runs succeed. As `IN`, SQLite would fetch them all through the index of statuses, and sort them.
    if "succeeded" in statuses and len(statuses) > 1:
        return runs.c.status.not_in([status for status in STATUSES if status not in statuses])
    return runs.c.status.in_(statuses)


IS_FINISHED = _has_status(FINISHED)


def _opaque(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """The same condition, in a form that leads no database to an index. Postgres expects half to pass it."""
    return sa.func.coalesce(condition, sa.false(), type_=sa.Boolean)


def _is_judged(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Looks up the verdicts of one run after another."""
    on_run = sa.exists().where(verdicts.c.subject_kind == "run", *conditions)
    aliased = sa.exists().where(run_aliases.c.ref == runs.c.ref).correlate(runs)
    return sa.or_(
        on_run.where(verdicts.c.subject_ref == runs.c.ref),
        aliased.where(on_run.where(verdicts.c.subject_ref == run_aliases.c.alias).correlate(run_aliases)),
    )


def _has_verdict(word: str, *, many: bool) -> sa.ColumnElement[bool]:
    said = (verdicts.c.value[kind].as_string() == word for kind in ("decision", "label"))
    wanted = [IS_CURRENT] if word == "any" else [sa.or_(*said), IS_CURRENT]
    if many:
        return _is_judged(*wanted)
    given = sa.select(current_ref(verdicts.c.subject_ref)).where(verdicts.c.subject_kind == "run", *wanted)
    return runs.c.ref.in_(given)


def has_finding(kind: str) -> sa.ColumnElement[bool]:
    of_kind = sa.true() if kind == "any" else run_findings.c.kind == kind
    return runs.c.id.in_(sa.select(run_findings.c.run_id).where(of_kind))


class RunFilter(Arguments):
    codes: ClassVar[Mapping[str, str]] = {"since": "invalid_time", "until": "invalid_time"}

    q: str | None = Field(
        None,
        max_length=1000,
        description="Runs whose messages, tool calls or errors hold all these words; `word*` is a prefix.",
    )
    source: str | None = Field(None, pattern=f"^{SOURCE_NAME}$", description="Runs of this source.")
    scope: str | None = Field(None, description="Runs of this project.")
    status: list[RunStatus] = Field([], description="Runs in any of these states.")
    executor: str | None = Field(None, description="Runs that this principal did.")
    since: Time | None = Field(None, description="Runs that started at or after this RFC 3339 time.")
    until: Time | None = Field(None, description="Runs that started before this time.")
    needs_verdict: bool = Field(False, description="Only finished runs that nobody but a scorer has judged.")
    stage_key: str | None = Field(None, description="Runs reported with this stage.")
    config: Selector | None = Field(None, description="Runs with these facets: `version=2,model=gpt-5`.")
    session: str | None = Field(None, description="Runs of this session.")
    case: str | None = Field(None, description="Runs of this case.")
    user: str | None = Field(None, description="Runs for this end user.")
    finding: str | None = Field(None, description="Runs with a finding of this kind, or `any`.")
    model: str | None = Field(None, description="Runs that called this model at least once.")
    tool: str | None = Field(None, description="Runs that called this tool at least once.")
    verdict: str | None = Field(
        None, description="Runs with a current verdict of this decision or label, or `any`."
    )
    origin: list[Origin] = Field(["production", "import"], description="Where the runs came from.")

    def conditions(
        self, host: "Host", *, by_status: bool = True, many: bool = False
    ) -> list[sa.ColumnElement[bool]]:
        """The filter as conditions on `runs`. `many` says that a page is wanted out of many matches."""
        equal = {
            runs.c.source: self.source,
            runs.c.scope_id: self.scope,
            runs.c.executor: self.executor,
            runs.c.stage_key: self.stage_key,
            runs.c.session_id: self.session,
            runs.c.case_id: self.case,
            runs.c.user_id: self.user,
        }
        found = [column == value for column, value in equal.items() if value]
        # Nearly every run passes these. Until Postgres has statistics it would expect one in 20,000 to, and
        # sort the whole table for one page.
        shown = sa.and_(runs.c.merged_into.is_(None), runs.c.origin.in_(self.origin))
        found.append(_opaque(shown) if host.db.is_postgres else shown)
        if self.status and by_status:
            found.append(_has_status(self.status))
        if self.since:
            found.append(runs.c.sort_at >= self.since)
        if self.until:
            found.append(runs.c.sort_at < self.until)
        if self.needs_verdict:
            found += [IS_FINISHED, ~_is_judged(verdicts.c.basis != "vote", ~BY_SCORER)]
        if self.config:
            # For a page, reading back from the newest run beats sorting all of a configuration's.
            found.append(_opaque(selects(self.config)) if many else selects(self.config))
        if self.q and self.q.strip():
            found += holds_words(host.db, self.q, many=many)
        for used, name in (("model", self.model), ("tool", self.tool)):
            if name:
                lines = sa.exists().where(run_usage.c.kind == used, run_usage.c.name == name)
                found.append(lines.where(run_usage.c.run_id == runs.c.id).correlate(runs))
        if self.verdict:
            found.append(_has_verdict(self.verdict, many=many))
        if self.finding:
            found.append(has_finding(self.finding))
        return found
