"""The projects that runs belong to."""

from typing import TYPE_CHECKING

import sqlalchemy as sa
from msgspec import Struct

from superwitness.operations import Context, operation
from superwitness.runs.filters import RunFilter
from superwitness.runs.rollups import totals
from superwitness.runs.tables import runs

if TYPE_CHECKING:
    from superwitness.host import Host


def project_names(host: "Host") -> dict[str, str]:
    """Each project's id, with the name that its newest run gives it. It does not scan the runs."""
    listed = totals.c.scope_id != "", totals.c.origin.in_(RunFilter().origin)
    used = sa.select(totals.c.scope_id).where(*listed).group_by(totals.c.scope_id)
    ids = used.having(sa.func.sum(totals.c.runs) > 0).subquery()
    name = (
        sa.select(runs.c.scope_name).where(runs.c.scope_id == ids.c.scope_id).order_by(runs.c.sort_at.desc())
    )
    with host.db.read() as connection:
        rows = connection.execute(sa.select(ids.c.scope_id, name.limit(1).scalar_subquery()))
        return {id: name or id for id, name in sorted(rows)}


class ListedScope(Struct):
    source: str
    id: str
    name: str | None
    runs: int


class ScopeList(Struct):
    scopes: list[ListedScope]


@operation("GET /v1/scopes", grant="read", command="projects")
def list_scopes(context: Context) -> ScopeList:
    """List the projects of each source, with their numbers of runs."""
    shown = [runs.c.scope_id.is_not(None), *RunFilter().conditions(context.host)]
    # To spare itself a sort, SQLite would read the runs out of order, through the index of sources.
    group = runs.c.source + sa.literal_column("''", sa.Text), runs.c.scope_id, runs.c.scope_name
    named = sa.select(*group, sa.func.count()).where(*shown).group_by(*group)
    scopes: dict[tuple[str, str], ListedScope] = {}
    with context.host.db.read() as connection:
        for source, id, name, count in connection.execute(named.order_by(sa.func.max(runs.c.updated_at))):
            scope = scopes.setdefault((source, id), ListedScope(source, id, name, 0))
            scope.name, scope.runs = name, scope.runs + count
    return ScopeList([scopes[key] for key in sorted(scopes)])
