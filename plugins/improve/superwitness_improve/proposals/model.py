"""A proposal as it is stored."""

from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from superwitness.plugin import Context, Host, Refusal, SuperWitnessError
from superwitness.plugin.access import Principal
from superwitness_evals.public import Subject, load_subject
from superwitness_improve.tables import examples, proposals

Target = Literal["prompt", "tool", "judge"]
Status = Literal["drafting", "validating", "pending", "worse", "failed", "published", "dismissed"]
WORKING: tuple[Status, ...] = ("drafting", "validating")
OPEN: tuple[Status, ...] = (*WORKING, "pending")
JOB = "improve.proposal"
LEAST_CASES = 6
"""With fewer, not even winning every case could be told from chance."""
SERVER = Principal("prn_improve", "service", frozenset({"admin"}), local=True)


def own_context(host: Host) -> Context:
    """Background work acts as a service, so no fault in it could publish."""
    return Context(host, SERVER)


class Unusable(SuperWitnessError):
    """The model answered, and its draft cannot be tested."""


class Example(Struct):
    """A run, or a dataset's case, and the part that it plays."""

    role: str
    """`evidence` is shown to the drafter. `held_out` went wrong or is a dataset's; `control` is any other."""
    ref: str
    subject_kind: str = "run"
    unit: str = ""
    """Its id in the experiment; for a judge, what it has in common with examples that are not independent."""
    why: str | None = None
    reference: str | None = None
    """For a judge: what people said, then what the current and the proposed version say."""
    before: str | None = None
    after: str | None = None
    is_quoted: bool = False
    """Whether the draft repeats some of its words."""
    number: int = 0

    def subject(self, host: Host) -> Subject:
        return load_subject(host, "session" if self.subject_kind == "session" else "run", self.ref)


class Plan(Struct, kw_only=True):
    """What was settled when the proposal was asked for, before any draft could be seen."""

    asked: dict[str, Any]
    """The options as they were given. The sweep uses them again."""
    model: str
    runs: int
    bad: int
    """Of those live runs, how many went wrong; for a judge, of the reviewed runs, how many are disputed."""
    standard: str
    basis: str = "review"
    agent_model: str | None = None
    scorers: list[str] = []
    dataset_version: int | None = None
    labels: list[str] = []
    notes: list[str] = []


class Change(Struct):
    kind: Literal["added", "tightened", "removed"]
    what: str


class Theme(Struct):
    name: str
    examples: list[int]
    """The `number` of each piece of evidence that shows it."""


class Draft(Struct):
    text: str
    reasoning: str
    themes: list[Theme]
    changes: list[Change]


class Validation(Struct, kw_only=True):
    decision: str
    """`better`, `worse`, `equivalent` or `undecided`; or `untested` for a draft that could not be used."""
    sentence: str
    difference: float | None = None
    interval: tuple[float, float] | None = None
    cases: int = 0
    fixed: int = 0
    broken: int = 0
    scorer: str | None = None
    kappa_before: float | None = None
    kappa_after: float | None = None
    notes: list[str] = []


class Stored:
    def __init__(self, row: sa.Row[Any]) -> None:
        self.row = row
        self.id: str = row.id
        self.plan = msgspec.convert(row.plan, Plan)
        self.draft: Draft | None = msgspec.convert(row.draft, Draft | None)
        self.validation: Validation | None = msgspec.convert(row.validation, Validation | None)

    def examples(self, host: Host, *roles: str) -> list[Example]:
        query = sa.select(examples).where(examples.c.proposal == self.id, examples.c.role.in_(roles))
        with host.db.read() as connection:
            rows = connection.execute(query.order_by(examples.c.number)).mappings()
            return [msgspec.convert(dict(row), Example) for row in rows]

    def update(self, connection: sa.Connection, **values: Any) -> bool:
        """It changes nothing, and says so, if the status is no longer the one that was read."""
        same = proposals.update().where(proposals.c.id == self.id, proposals.c.status == self.row.status)
        plain = {k: msgspec.to_builtins(v) if isinstance(v, Struct) else v for k, v in values.items()}
        return bool(connection.execute(same.values(plain)).rowcount)


def find_proposal(host: Host, id: str) -> Stored:
    with host.db.read() as connection:
        row = connection.execute(sa.select(proposals).where(proposals.c.id == id)).first()
    if row is None:
        raise Refusal(404, "proposal_not_found", f"there is no proposal {id}")
    return Stored(row)
