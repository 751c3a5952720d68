"""Appends verdicts. Every way of recording one ends here."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import Struct, structs

from superwitness.access.principals import Principal
from superwitness.errors import Refusal
from superwitness.runs.erased import FORGOTTEN, is_forgotten
from superwitness.store.lists import among
from superwitness.telemetry.ingest import masked
from superwitness.text import clip
from superwitness.times import MICROSECOND
from superwitness.verdicts.history import WITH_REASONS, Verdict, subject_names, verdict_fields
from superwitness.verdicts.rubrics import Rubric, rubric_of
from superwitness.verdicts.scales import check_value, off_scale
from superwitness.verdicts.sinks import DELIVER
from superwitness.verdicts.tables import (
    Basis,
    JudgeKind,
    SubjectKind,
    VerdictKind,
    scorer_errors,
    verdict_comments,
    verdict_outbox,
    verdict_reasons,
    verdicts,
)

if TYPE_CHECKING:
    from superwitness.host import Host

MAX_REASON_CHARS = 10_000
_IS_FORGOTTEN = sa.select(is_forgotten(sa.bindparam("name", type_=sa.Text)))
_ERROR_KEY = ("subject_kind", "subject_ref", "standard", "judge")
_CLEAR_ERROR = scorer_errors.delete().where(
    *(scorer_errors.c[name] == sa.bindparam(name) for name in _ERROR_KEY)
)
_BY_KEY = WITH_REASONS.where(
    verdicts.c.judge == sa.bindparam("judge"), verdicts.c.idempotency_key == sa.bindparam("key")
)


def judge_kind_of(principal: Principal) -> JudgeKind:
    return "grader" if principal.kind == "service" else principal.kind


class NewVerdict(Struct, kw_only=True):
    idempotency_key: str
    subject_kind: SubjectKind = "run"
    subject_ref: str
    standard: str
    value: dict[str, Any]
    judge: str
    judge_kind: JudgeKind
    kind: VerdictKind = "grader"
    comment: str = ""
    evidence_refs: list[Any] = []
    supersedes: str | None = None
    basis: Basis = "review"
    end_user: str | None = None
    reason: str | None = None
    """A machine judge's explanation. Like `comment`, it is erased with the run that it quotes."""


def without_secrets(host: "Host", new: NewVerdict) -> NewVerdict:
    if not (new.comment or new.reason or "text" in new.value):
        return new
    comment, reason, text = masked(host, [new.comment, new.reason, new.value.get("text")])
    value = new.value | {"text": text} if "text" in new.value else new.value
    return structs.replace(new, comment=comment, reason=reason, value=value)


def replay(connection: sa.Connection, new: NewVerdict) -> Verdict | None:
    """The verdict that this judge already stored under this key. Refuses if it was a different one."""
    row = connection.execute(_BY_KEY, {"judge": new.judge, "key": new.idempotency_key}).mappings().first()
    ignored = ("reason", "comment") if row and row["comment"] == FORGOTTEN else ("reason",)
    if row and any(row[name] != value for name, value in structs.asdict(new).items() if name not in ignored):
        raise Refusal(409, "idempotency_conflict", f"this key was used for another verdict, {row['id']}")
    return Verdict(**verdict_fields(row)) if row else None


class Ledger:
    """An open transaction on the verdicts. It does not ask whether the subject exists or who may judge it."""

    def __init__(self, host: "Host", connection: sa.Connection) -> None:
        self._host = host
        self.connection = connection
        self.appended = 0
        self._rubrics: dict[str, Rubric | None] = {}

    def append(self, new: NewVerdict) -> Verdict:
        """Store a verdict, or give back its earlier copy. A `Refusal` leaves the transaction good."""
        given, new = new, without_secrets(self._host, new)
        if stored := replay(self.connection, new):
            return stored
        self._check_value(given)
        if new.supersedes:
            self._check_supersedes(new)
        return self._insert([new])[0]

    def append_all(self, some: Sequence[NewVerdict]) -> list[Verdict]:
        """As `append` for each in turn, in a few statements. After a `Refusal`, some may have been stored."""
        keys = {(new.judge, new.idempotency_key) for new in some}
        known = sa.exists().where(
            verdicts.c.judge.in_({judge for judge, _ in keys}),
            among(verdicts.c.idempotency_key, {key for _, key in keys}),
        )
        repeats = len(keys) < len(some) or self.connection.scalar(sa.select(known))
        if repeats or not some or any(new.supersedes for new in some):
            return [self.append(new) for new in some]
        for new in some:
            self._check_value(new)
        return self._insert([without_secrets(self._host, new) for new in some])

    def _insert(self, some: Sequence[NewVerdict]) -> list[Verdict]:
        rows = []
        for new in some:
            now = self._host.now()
            kept = new.reason and not self._is_forgotten(new.subject_ref)
            made = {
                "id": f"vrd_{secrets.token_hex(10)}",
                # Trailing zeros are dropped on the wire, and some clients compare these times as text.
                "created_at": now if now.microsecond % 10 else now + MICROSECOND,
                "reason": clip(new.reason or "", MAX_REASON_CHARS) if kept else None,
            }
            rows.append(structs.asdict(new) | made)
        execute = self.connection.execute
        stored = [{name: value for name, value in row.items() if name != "reason"} for row in rows]
        execute(verdicts.insert(), [row | {"comment": ""} for row in stored])
        execute(verdict_outbox.insert(), [{"verdict_id": row["id"]} for row in rows])
        for table, name in ((verdict_comments, "comment"), (verdict_reasons, "reason")):
            if texts := [{"verdict_id": row["id"], name: row[name]} for row in rows if row[name]]:
                execute(table.insert(), texts)
        if mended := [
            {name: row[name] for name in _ERROR_KEY} for row in rows if row["judge_kind"] != "human"
        ]:
            execute(_CLEAR_ERROR, mended)
        self.appended += len(rows)
        return [Verdict(**verdict_fields(row)) for row in rows]

    def note_error(
        self, subject_kind: SubjectKind, subject_ref: str, standard: str, judge: str, message: str
    ) -> None:
        """Record that a scorer failed. Its next verdict on the same subject and standard clears that."""
        key = {"subject_kind": subject_kind, "subject_ref": subject_ref, "standard": standard, "judge": judge}
        message = FORGOTTEN if self._is_forgotten(subject_ref) else masked(self._host, message)
        failure = {"message": clip(message, 1000), "created_at": self._host.now()}
        insert = self._host.db.insert(scorer_errors).values(key | failure)
        self.connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=failure))

    def _is_forgotten(self, subject_ref: str) -> bool:
        """A judge may still have been at work when the run was forgotten."""
        return bool(self.connection.scalar(_IS_FORGOTTEN, {"name": subject_ref}))

    def _check_value(self, new: NewVerdict) -> None:
        try:
            check_value(new.value)
        except ValueError as error:
            raise Refusal(400, "invalid_value", f"value: {error}") from None
        if new.standard.startswith("rubric:"):
            rubric = self._rubrics.get(new.standard) or rubric_of(self.connection, new.standard)
            self._rubrics[new.standard] = rubric
            if rubric is None:
                raise Refusal(422, "unknown_rubric", f"there is no {new.standard}; see GET /v1/rubrics")
            if why := off_scale(new.value, rubric.scale):
                raise Refusal(400, "invalid_value", f"value: {new.standard} {why}")

    def _check_supersedes(self, new: NewVerdict) -> None:
        old = self.connection.execute(sa.select(verdicts).where(verdicts.c.id == new.supersedes)).first()
        if old is None:
            raise Refusal(422, "supersedes_not_found", f"there is no verdict {new.supersedes}")
        same_subject = old.subject_ref in subject_names(self.connection, new.subject_kind, new.subject_ref)
        if not (same_subject and (old.subject_kind, old.standard) == (new.subject_kind, new.standard)):
            raise Refusal(422, "supersedes_mismatch", f"{old.id} is on another subject or standard")
        if old.judge != new.judge:
            raise Refusal(403, "not_original_judge", f"only {old.judge} may supersede {old.id}")
        if later := self.connection.scalar(sa.select(verdicts.c.id).where(verdicts.c.supersedes == old.id)):
            raise Refusal(409, "already_superseded", f"{later} already supersedes {old.id}")


@contextmanager
def open_ledger(host: "Host") -> Iterator[Ledger]:
    """Ledgers take turns, so keys and supersedes cannot race and the outbox is in order of commit."""
    with host.db.write("verdicts") as connection:
        ledger = Ledger(host, connection)
        yield ledger
        for sink in host.verdict_sinks if ledger.appended else ():
            host.jobs.enqueue(connection, DELIVER.kind, sink.name, key=sink.name)
    if host.verdict_sinks:
        host.jobs.wake()
