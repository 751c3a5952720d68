"""What people do about a signal."""

import secrets
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.judging import IS_CURRENT, record_verdict, verdicts
from superwitness.plugin.quality import scale_of, worth
from superwitness.plugin.upkeep import masked
from superwitness_evals.public import may_evaluate
from superwitness_monitor.signals.model import Severity, Signal, Status, find_signal, signal_of
from superwitness_monitor.signals.raising import note_event
from superwitness_monitor.signals.reading import NamedSignal
from superwitness_monitor.tables import MONITOR_LOCK, examples, signals


def _show(signal: dict[str, Any]) -> str:
    return f"{signal['id']} is {signal['status']} and {signal['severity']}, with a count of {signal['count']}"


class TriageSignal(NamedSignal):
    status: Status | None = Field(
        None, description="`resolved` reopens if it recurs. `acknowledged` and `muted` count on in silence."
    )
    severity: Severity | None = None
    note: str = Field("", max_length=2000, description="For its history.")


@operation(
    "POST /v1/signals/{id}",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="signal triage ID",
    show=_show,
)
def triage_signal(context: Context, args: TriageSignal) -> Signal:
    """Set a signal's status or severity, or add a note. Its history keeps who did what."""
    host = context.host
    with host.db.write(MONITOR_LOCK) as connection:
        row = find_signal(connection, args.id)
        context.caller.require_project(row.scope)
        changes = []
        this = signals.update().where(signals.c.id == row.id)
        if args.status not in (None, row.status):
            connection.execute(this.values(status=args.status, triaged_at=host.now()))
            changes.append("reopened" if args.status == "open" else str(args.status))
        if args.severity not in (None, row.severity):
            connection.execute(this.values(severity=args.severity))
            changes.append(f"made {args.severity}")
        if changes or args.note:
            note_event(
                host,
                connection,
                row.id,
                ", ".join(changes) or "noted",
                context.caller.id,
                masked(host, args.note),
            )
        return signal_of(find_signal(connection, row.id))


class ReviewExample(NamedSignal):
    ref: str = Field(max_length=300, description="The run or session, as the signal lists it.")
    score: float = Field(
        1, ge=0, le=1, description="What it deserved, from 0 to 1. From 0.5 up, it was a false positive."
    )
    note: str = Field("", max_length=2000, description="Why. It becomes your verdict's comment.")


def _value(scale: dict[str, Any], score: float) -> dict[str, Any]:
    """The value on a scale that is nearest to a score."""
    kind = scale.get("kind", "score")
    if kind == "score":
        return {kind: score}
    values = [{kind: option} for option in scale.get("options") or scale["labels"]]
    return min(
        values, key=lambda value: 2 if (number := worth(value, scale)) is None else abs(number - score)
    )


def _overrule(context: Context, args: ReviewExample, occasions: list[str]) -> None:
    """Record the caller's own verdict beside a judge's, which is what calibration compares."""
    with context.host.db.read() as connection:
        query = sa.select(verdicts).where(verdicts.c.id.in_(occasions), verdicts.c.basis == "review")
        if (judged := connection.execute(query).first()) is None:
            return
        subject = {name: judged._mapping[name] for name in ("subject_kind", "subject_ref", "standard")}
        mine = sa.select(verdicts.c.id).filter_by(**subject, judge=context.caller.id, basis="review")
        earlier = connection.scalar(mine.where(IS_CURRENT).limit(1))
        value = _value(scale_of(connection, judged.standard), args.score)
    record_verdict(
        Context(context.host, context.caller),
        **subject,
        idempotency_key=f"signal-{secrets.token_hex(12)}",
        value=value,
        comment=args.note,
        supersedes=earlier,
    )


@operation(
    "POST /v1/signals/{id}/reviews",
    grant="verdicts:write",
    authorize=may_evaluate,
    command="signal review ID REF",
    show=_show,
)
def review_example(context: Context, args: ReviewExample) -> Signal:
    """Score one of a signal's examples yourself. By default, this marks it a false positive.

    A false positive leaves the count. If a judge raised the example, your verdict joins its calibration.
    """
    host, wrong = context.host, args.score >= 0.5
    these = examples.c.signal_id == args.id, examples.c.ref == args.ref
    with host.db.read() as connection:
        context.caller.require_project(find_signal(connection, args.id).scope)
        occasions = list(connection.scalars(sa.select(examples.c.occasion).where(*these)))
    if not occasions:
        raise Refusal(404, "example_not_found", f"{args.ref} is not an example of {args.id}")
    _overrule(context, args, occasions)
    with host.db.write(MONITOR_LOCK) as connection:
        mark = examples.update().where(*these, examples.c.false_positive != wrong)
        changed = connection.execute(mark.values(false_positive=wrong)).rowcount
        count = signals.c.count + (-changed if wrong else changed)
        connection.execute(signals.update().where(signals.c.id == args.id).values(count=count))
        change = f"{'marked as a false positive' if wrong else 'confirmed'} {args.ref}"
        note_event(host, connection, args.id, change, context.caller.id, masked(host, args.note))
        return signal_of(find_signal(connection, args.id))
