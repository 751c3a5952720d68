"""End users' votes, and what really came of a run."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal

from pydantic import Field, StrictBool, ValidationInfo, field_validator

from superwitness.operations import Arguments, Context, operation
from superwitness.quality.values import Scale, scale_of, worth
from superwitness.runs.erased import FORGOTTEN
from superwitness.runs.unclaimed import with_source
from superwitness.telemetry.ingest import masked
from superwitness.verdicts.history import (
    IS_CURRENT,
    OLDEST_FIRST,
    WITH_REASONS,
    Verdict,
    subject_names,
    verdict_fields,
)
from superwitness.verdicts.ledger import NewVerdict, judge_kind_of, open_ledger
from superwitness.verdicts.recording import Comment, Standard
from superwitness.verdicts.rubrics import SUCCESS
from superwitness.verdicts.subjects import check_may_judge, check_subject_ref
from superwitness.verdicts.tables import Basis, verdicts
from superwitness.verdicts.terminal import show_recorded


class Feedback(Arguments):
    codes: ClassVar[Mapping[str, str]] = {"subject_ref": "invalid_subject"}

    subject_kind: Literal["run", "session"] = "run"
    subject_ref: str = Field(description="A run's ref, `run.id` or trace id, or a session's id.")
    standard: Standard = SUCCESS
    comment: Comment = ""

    @field_validator("subject_ref")
    @classmethod
    def _subject(cls, ref: str, info: ValidationInfo) -> str:
        is_run = info.data.get("subject_kind") == "run"
        return check_subject_ref(with_source(ref) if is_run else ref, info)


def _on_scale(given: str | float, scale: Scale) -> dict[str, Any]:
    """The value that means `given` on this scale. If none does, the ledger's refusal lists the choices."""
    kind = scale.get("kind", "decision")
    choices = scale.get("options") or scale.get("labels") or []
    if given in choices:
        return {kind: given}
    with suppress(ValueError):
        given = float(given)
    value = (
        {"label" if kind == "label" else "decision": given} if isinstance(given, str) else {"score": given}
    )
    if (number := worth(value, scale)) is None:
        return value
    if kind == "score":
        return {"score": number}
    return next(({kind: choice} for choice in choices if worth({kind: choice}, scale) == number), value)


def _replace(
    context: Context, args: Feedback, basis: Basis, given: str | float, end_user: str | None = None
) -> Verdict:
    host, caller = context.host, context.caller
    check_may_judge(host, caller, args.subject_kind, args.subject_ref, relayed=True)
    with open_ledger(host) as ledger:
        connection = ledger.connection
        value = _on_scale(given, scale_of(connection, args.standard))
        alike = WITH_REASONS.where(
            verdicts.c.subject_kind == args.subject_kind,
            verdicts.c.subject_ref.in_(subject_names(connection, args.subject_kind, args.subject_ref)),
            IS_CURRENT,
        )
        # Sifted here, because a database that is given the judge may read all of that judge's verdicts.
        mine = args.standard, caller.id, basis, end_user
        rows = connection.execute(alike.order_by(*OLDEST_FIRST)).all()
        earlier = next(
            (r for r in reversed(rows) if (r.standard, r.judge, r.basis, r.end_user) == mine), None
        )
        if earlier and earlier.value == value and earlier.comment in (masked(host, args.comment), FORGOTTEN):
            return Verdict(**verdict_fields(earlier._mapping))
        context.status = 201
        return ledger.append(
            NewVerdict(
                **args.model_dump(include=set(Feedback.model_fields)),
                idempotency_key=f"{basis}-{secrets.token_hex(16)}",
                value=value,
                judge=caller.id,
                judge_kind=judge_kind_of(caller),
                kind="review" if caller.kind == "human" else "grader",
                supersedes=earlier.id if earlier else None,
                basis=basis,
                end_user=end_user,
            )
        )


class RecordVote(Feedback):
    vote: Literal["up", "down"]
    end_user: str | None = Field(None, min_length=1, max_length=200, description="Who voted, if not you.")


@operation("POST /v1/votes", grant="verdicts:write", command="vote SUBJECT_REF VOTE", show=show_recorded)
def record_vote(context: Context, args: RecordVote) -> Verdict:
    """Record a user's thumbs up or down on a run or session. It replaces that user's earlier vote."""
    return _replace(context, args, "vote", "pass" if args.vote == "up" else "fail", args.end_user)


class RecordOutcome(Feedback):
    outcome: StrictBool | str | float = Field(
        description="`pass` or `fail`, or on another standard its own word or a score from 0 to 1."
    )


@operation(
    "POST /v1/outcomes", grant="verdicts:write", command="outcome SUBJECT_REF OUTCOME", show=show_recorded
)
def record_outcome(context: Context, args: RecordOutcome) -> Verdict:
    """Record what really came of a run or session, such as a merged change. It replaces your earlier one."""
    outcome = ("pass" if args.outcome else "fail") if isinstance(args.outcome, bool) else args.outcome
    return _replace(context, args, "outcome", outcome)
