"""The review queue."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, get_args

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.access.principals import Principal
from superwitness.configurations.differences import SelectorOrId
from superwitness.errors import Refusal
from superwitness.operations import Context, operation
from superwitness.quality.choosing import Chosen, lot, reviewed, worth_reading
from superwitness.quality.selection import OnStandard
from superwitness.quality.terminal import show_queue, show_review, show_skipped
from superwitness.quality.values import scale_of
from superwitness.runs.filters import IS_FINISHED, RunFilter
from superwitness.runs.listing import ListedRun, listed_run
from superwitness.runs.refs import RunArguments, names_of_run
from superwitness.runs.tables import runs
from superwitness.store.lists import among
from superwitness.times import format_time
from superwitness.verdicts.queued import review_draws, review_holds
from superwitness.verdicts.recording import Standard
from superwitness.verdicts.rubrics import SUCCESS

HOLD = timedelta(minutes=30)
_hold = review_holds.c


def _is_person(caller: Principal) -> None:
    if caller.kind != "human":
        raise Refusal(403, "not_a_person", "the review queue is for people; use a key of kind human")
    caller.require("read")  # The queue shows runs.


def _ids_of(refs: sa.SelectBase) -> sa.Select[Any]:
    """Every run is tested against these, which is quicker by id than by ref."""
    named = runs.alias("named").c
    return sa.select(named.id).where(named.ref.in_(refs))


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
        return [
            *self.frame(context.caller).conditions(context.host),
            IS_FINISHED,
            runs.c.erased.is_(None),
            runs.c.id.not_in(_ids_of(done)),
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


class _Choice(NamedTuple):
    run: sa.Row[Any] | None
    """`None` if it was taken while it was being chosen."""
    chosen: Chosen
    drawn: Sequence[str] = ()
    """The runs that this choice puts in the random sample."""


def _choose(context: Context, connection: sa.Connection, args: NextReview) -> tuple[int, _Choice | None]:
    """How many runs wait, and the next, unless none is free."""
    of_standard, waiting = _hold.standard == args.standard, args.waiting(context)
    holds = sa.select(_hold.run_ref).where(of_standard, _hold.held_until > context.host.now())
    is_free, number = runs.c.id.not_in(_ids_of(holds)), lot(args.standard)
    count, lowest = connection.execute(
        sa.select(sa.func.count(), sa.func.min(number).filter(is_free)).where(*waiting)
    ).one()
    first = sa.select(runs).where(*waiting).limit(1)
    own = holds.add_columns(_hold.chosen).where(_hold.reviewer == context.caller.id)
    mine: dict[str, Chosen] = dict(connection.execute(own).all())
    if run := connection.execute(first.where(among(runs.c.ref, mine))).first():
        return count, _Choice(run, mine[run.ref])
    if lowest is None:
        return count, None
    handed = _count(connection, review_holds, of_standard)
    if math.ceil((handed + 1) * args.audit_share) == math.ceil(handed * args.audit_share):
        for chosen, condition in worth_reading(connection, args.standard).items():
            if run := connection.execute(
                first.where(is_free, condition).order_by(runs.c.sort_at.desc())
            ).first():
                return count, _Choice(run, chosen)
    # Those passed over because they were reviewed, held or skipped are drawn too. Leaving them out would take
    # every run that somebody had found worth reading out of the sample.
    frame = args.frame(context.caller).conditions(context.host)
    drawn = connection.scalars(sa.select(runs.c.ref).where(number <= lowest, IS_FINISHED, *frame)).all()
    run = connection.execute(first.where(is_free, among(runs.c.ref, drawn), number == lowest)).first()
    return count, _Choice(run, "audit", drawn)


def _claim(context: Context, args: Queue, ref: str, choice: _Choice) -> bool:
    """Hold the run for the caller, unless somebody else has just taken it."""
    host, reviewer = context.host, context.caller.id
    key = {"standard": args.standard, "run_ref": ref, "reviewer": reviewer}
    hold = {"chosen": choice.chosen, "held_until": host.now() + HOLD}
    frame = args.frame(context.caller).model_dump_json(exclude_defaults=True)
    draws = sa.select(sa.literal(args.standard), runs.c.ref, sa.literal(frame)).where(
        among(runs.c.ref, choice.drawn)
    )
    with host.db.write("reviews") as connection:
        live = _hold.standard == args.standard, _hold.run_ref == ref, _hold.held_until > host.now()
        if _count(connection, review_holds, *live, _hold.reviewer != reviewer):
            return False
        claim = host.db.insert(review_holds).values(key | hold)
        connection.execute(claim.on_conflict_do_update(index_elements=list(key), set_=hold))
        insert = host.db.insert(review_draws).from_select(["standard", "run_ref", "frame"], draws)
        connection.execute(insert.on_conflict_do_nothing())
    return True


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
    host = context.host
    # The search holds no lock. If another reviewer takes the same run first, it is made again.
    while True:
        with host.db.read() as connection:
            scale_of(connection, args.standard)
            waiting, choice = _choose(context, connection, args)
        if choice is None:
            return Review(None, args.standard, None, None, waiting)
        if choice.run and _claim(context, args, choice.run.ref, choice):
            run, until = listed_run(host, choice.run), format_time(host.now() + HOLD)
            return Review(run, args.standard, choice.chosen, until, waiting)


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
