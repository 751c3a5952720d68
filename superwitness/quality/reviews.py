"""The review queue."""

import math
from datetime import timedelta
from typing import Any, get_args

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.access.principals import Principal
from superwitness.configurations.differences import SelectorOrId
from superwitness.errors import Refusal
from superwitness.operations import Context, operation
from superwitness.quality.choosing import LOTS, Chosen, lot, lot_up_to, reviewed, worth_reading
from superwitness.quality.selection import OnStandard
from superwitness.quality.terminal import show_queue, show_review, show_skipped
from superwitness.quality.values import scale_of
from superwitness.runs.filters import IS_FINISHED, RunFilter
from superwitness.runs.listing import ListedRun, listed_run
from superwitness.runs.refs import RunArguments, names_of_run
from superwitness.runs.tables import runs
from superwitness.times import format_time
from superwitness.verdicts.queued import review_draws, review_holds
from superwitness.verdicts.recording import Standard
from superwitness.verdicts.rubrics import SUCCESS

HOLD = timedelta(minutes=30)
_SPARE_LOTS = 500
_hold = review_holds.c


def _is_person(caller: Principal) -> None:
    if caller.kind != "human":
        raise Refusal(403, "not_a_person", "the review queue is for people; use a key of kind human")
    caller.require("read")  # The queue shows runs.


class Queue(OnStandard):
    config: SelectorOrId | None = Field(None, description="Runs with these facets: `version=2,model=gpt-5`.")

    def frame(self, caller: Principal) -> RunFilter:
        if self.scope:
            caller.require_project(self.scope)
        return self.runs_of(self.config, scope=caller.project)

    def waiting(self, context: Context) -> list[sa.ColumnElement[bool]]:
        """The finished runs that no person has judged, and that the caller has not skipped."""
        skipped = _hold.standard == self.standard, _hold.reviewer == context.caller.id
        done = reviewed(self.standard).union_all(
            sa.select(_hold.run_ref).where(*skipped, _hold.held_until.is_(None))
        )
        other = runs.alias("other").c
        return [
            *self.frame(context.caller).conditions(context.host),
            IS_FINISHED,
            runs.c.erased.is_(None),
            runs.c.id.not_in(sa.select(other.id).where(other.ref.in_(done))),
        ]


def _count(connection: sa.Connection, rows: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(rows).where(*conditions)) or 0


class NextReview(Queue):
    audit_share: float = Field(0.5, ge=0, le=1, description="The least share of runs to draw at random.")


class Review(Struct):
    run: ListedRun | None
    """It has no `latest_verdict`, which would sway the reviewer."""
    standard: str
    chosen: Chosen | None
    held_until: str | None
    waiting: int


def _choose(
    context: Context, connection: sa.Connection, args: NextReview, count: int
) -> tuple[sa.Row[Any] | None, Chosen]:
    """The next of the `count` runs that wait, and how it was chosen."""
    of_standard = _hold.standard == args.standard
    holds = sa.select(_hold.run_ref).where(of_standard, _hold.held_until > context.host.now())
    waiting = sa.select(runs).where(*args.waiting(context)).limit(1)
    mine = holds.where(_hold.reviewer == context.caller.id).add_columns(_hold.chosen).subquery()
    resumed = waiting.join(mine, mine.c.run_ref == runs.c.ref).add_columns(mine.c.chosen)
    if run := connection.execute(resumed).first():
        return run, run.chosen
    free = waiting.where(runs.c.ref.not_in(holds))
    handed = _count(connection, review_holds, of_standard)
    if math.ceil((handed + 1) * args.audit_share) == math.ceil(handed * args.audit_share):
        for chosen, condition in worth_reading(connection, args.standard).items():
            if run := connection.execute(free.where(condition).order_by(runs.c.sort_at.desc())).first():
                return run, chosen
    # The lowest number that is left is nearly always among the few that the runs handed out have reached.
    lowest = free.with_only_columns(runs.c.id).order_by(lot(args.standard))
    likely = lot_up_to(args.standard, LOTS * (handed + _SPARE_LOTS) // (handed + _SPARE_LOTS + count))
    run_id = connection.scalar(lowest.where(likely)) or connection.scalar(lowest)
    return connection.execute(sa.select(runs).where(runs.c.id == run_id)).first(), "audit"


def _draw(context: Context, connection: sa.Connection, args: Queue, run_id: int) -> None:
    """Put a run in the random sample, with those passed over because they were reviewed, held or skipped.

    Leaving those out would take every run that somebody had found worth reading out of the sample.
    """
    frame = args.frame(context.caller)
    highest = connection.scalars(sa.select(lot(args.standard)).where(runs.c.id == run_id)).one()
    name = frame.model_dump_json(exclude_defaults=True)
    drawn = sa.select(sa.literal(args.standard), runs.c.ref, sa.literal(name)).where(
        lot_up_to(args.standard, highest), IS_FINISHED, *frame.conditions(context.host)
    )
    insert = context.host.db.insert(review_draws).from_select(["standard", "run_ref", "frame"], drawn)
    connection.execute(insert.on_conflict_do_nothing())


@operation(
    "POST /v1/reviews/next",
    grant="verdicts:write",
    authorize=_is_person,
    command="review next",
    show=show_review,
)
def next_review(context: Context, args: NextReview) -> Review:
    """Take the next run to review: a random one, or one with a finding, a downvote or judges at odds.

    It is yours for 30 minutes, and asking again gives the same run until you record a verdict or skip it.
    """
    host, caller = context.host, context.caller
    # The search holds no lock. If another reviewer claims the same run first, it is made again.
    while True:
        with host.db.read() as connection:
            scale_of(connection, args.standard)
            waiting = _count(connection, runs, *args.waiting(context))
            run, chosen = _choose(context, connection, args, waiting)
        if run is None:
            return Review(None, args.standard, None, None, waiting)
        key = {"standard": args.standard, "run_ref": run.ref, "reviewer": caller.id}
        hold = {"chosen": chosen, "held_until": host.now() + HOLD}
        with host.db.write("reviews") as connection:
            live = _hold.standard == args.standard, _hold.run_ref == run.ref, _hold.held_until > host.now()
            holder = connection.scalar(sa.select(_hold.reviewer).where(*live))
            if holder not in (None, caller.id):
                continue
            claim = host.db.insert(review_holds).values(key | hold)
            connection.execute(claim.on_conflict_do_update(index_elements=list(key), set_=hold))
            if chosen == "audit" and holder is None:
                _draw(context, connection, args, run.id)
        return Review(listed_run(host, run), args.standard, chosen, format_time(host.now() + HOLD), waiting)


class SkipReview(RunArguments):
    standard: Standard = SUCCESS


class Skipped(Struct):
    skipped: str


@operation(
    "POST /v1/reviews/skip",
    grant="verdicts:write",
    authorize=_is_person,
    command="review skip REF",
    show=show_skipped,
)
def skip_review(context: Context, args: SkipReview) -> Skipped:
    """Give back a run that the queue handed you. Others may get it; you will not again."""
    with context.host.db.write("reviews") as connection:
        mine = _hold.standard == args.standard, _hold.reviewer == context.caller.id
        release = review_holds.update().where(*mine, _hold.run_ref.in_(names_of_run(connection, args.ref)))
        if not connection.execute(release.values(held_until=None)).rowcount:
            raise Refusal(
                404, "review_not_found", f"the queue for {args.standard} did not hand you {args.ref}"
            )
    return Skipped(args.ref)


class QueueState(Struct):
    waiting: int
    reviewed: dict[Chosen, int]
    """The runs that the queue handed out and a person then judged, by how they were chosen."""
    skipped: int


@operation("GET /v1/reviews", grant="read", command="review status", show=show_queue)
def get_review_queue(context: Context, args: Queue) -> QueueState:
    """Count the runs that wait for a person, and the reviews done by how their runs were chosen."""
    handed = (
        sa.select(_hold.chosen, sa.func.count(_hold.run_ref.distinct()))
        .join(runs, runs.c.ref == _hold.run_ref)
        .where(_hold.standard == args.standard, *args.frame(context.caller).conditions(context.host))
        .group_by(_hold.chosen)
    )
    judged, kept = _hold.run_ref.in_(reviewed(args.standard)), _hold.held_until.is_not(None)
    with context.host.db.read() as connection:
        scale_of(connection, args.standard)
        done = dict(connection.execute(handed.where(judged, kept)).all())
        skipped = sum(count for _, count in connection.execute(handed.where(~judged, ~kept)))
        waiting = _count(connection, runs, *args.waiting(context))
    return QueueState(waiting, {chosen: done.get(chosen, 0) for chosen in get_args(Chosen)}, skipped)
