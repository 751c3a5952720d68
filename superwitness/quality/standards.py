"""The standards and judges that there are to ask about."""

from collections import defaultdict

import sqlalchemy as sa
from msgspec import Struct

from superwitness.operations import Context, operation
from superwitness.quality.selection import REVIEWS
from superwitness.quality.terminal import show_standards
from superwitness.verdicts.history import IS_CURRENT
from superwitness.verdicts.tables import verdicts


class StandardJudge(Struct):
    judge: str
    judge_kind: str
    verdicts: int


class UsedStandard(Struct):
    standard: str
    verdicts: int
    judges: list[StandardJudge]


class StandardList(Struct):
    standards: list[UsedStandard]


@operation("GET /v1/standards", grant="read", command="standards", show=show_standards)
def list_standards(context: Context) -> StandardList:
    """List the standards that have current reviews, the most used first, each with its judges."""
    group = verdicts.c.standard, verdicts.c.judge, verdicts.c.judge_kind
    query = sa.select(*group, sa.func.count()).where(IS_CURRENT, verdicts.c.basis.in_(REVIEWS))
    judges = defaultdict(list)
    with context.host.db.read() as connection:
        for standard, judge, kind, count in connection.execute(
            query.group_by(*group).order_by(sa.func.count().desc())
        ):
            judges[standard].append(StandardJudge(judge, kind, count))
    used = [UsedStandard(name, sum(judge.verdicts for judge in each), each) for name, each in judges.items()]
    return StandardList(sorted(used, key=lambda standard: (-standard.verdicts, standard.standard)))
