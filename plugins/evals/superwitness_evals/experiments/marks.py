"""A person's quick mark on a cell: a review on the built-in rubric, which a later mark supersedes."""

import secrets
from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Arguments, Context, operation
from superwitness.plugin.judging import IS_CURRENT, SUCCESS, Verdict, verdicts
from superwitness.plugin.store import among


def marks_of(context: Context, refs: Sequence[str]) -> dict[str, sa.Row[Any]]:
    """The caller's latest verdict on each of these runs."""
    mine = verdicts.c.judge == context.caller.id, verdicts.c.standard == SUCCESS, verdicts.c.basis == "review"
    query = (
        sa.select(verdicts)
        .where(*mine, verdicts.c.subject_kind == "run", among(verdicts.c.subject_ref, refs), IS_CURRENT)
        .order_by(verdicts.c.created_at)
    )
    with context.host.db.read() as connection:
        return {row.subject_ref: row for row in connection.execute(query)}


class MarkCell(Arguments):
    ref: str = Field(max_length=300, description="The cell's run.")
    mark: Literal["pass", "fail"]


@operation("POST /v1/marks", grant="verdicts:write", mcp=False)
def mark_cell(context: Context, args: MarkCell) -> Verdict:
    """Mark a cell's answer good or bad on `rubric:success@1`, replacing your earlier mark."""
    earlier = marks_of(context, [args.ref]).get(args.ref)
    verdict: Verdict = context.host.operations["record_verdict"](
        context,
        idempotency_key=secrets.token_hex(16),
        subject_kind="run",
        subject_ref=args.ref,
        standard=SUCCESS,
        value={"decision": args.mark},
        supersedes=earlier and earlier.id,
    )
    return verdict
