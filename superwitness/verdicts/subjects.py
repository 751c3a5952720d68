"""What may be judged, and by whom."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from pydantic import ValidationInfo

from superwitness.access.principals import Principal
from superwitness.errors import Refusal
from superwitness.runs.inquiry import Inquiry, locate_attempt
from superwitness.runs.refs import ATTEMPT_ID, RunRef, find_run, parse_ref
from superwitness.runs.tables import runs

if TYPE_CHECKING:
    from superwitness.host import Host

_SHAPES = {
    "attempt": (ATTEMPT_ID, "an attempt id such as attempt_01"),
    "eval_case_run": (
        re.compile(r"case:[A-Za-z0-9_.-]{1,128}@sha256:[0-9a-f]{64}"),
        "case:<id>@sha256:<64 hex>",
    ),
    "session": (re.compile(r".{1,200}", re.DOTALL), "a session id"),
}


def check_subject_ref(ref: str, info: ValidationInfo) -> str:
    """For the validator of a `subject_ref` that follows a `subject_kind`."""
    kind = info.data.get("subject_kind")
    if kind == "run" and parse_ref(info.context.host, ref) is None:  # type: ignore[union-attr]
        raise ValueError("must be a run's ref, <source>:<id>, as run lists give it")
    if kind in _SHAPES and not _SHAPES[kind][0].fullmatch(ref):
        raise ValueError(f"must be {_SHAPES[kind][1]}")
    return ref


@dataclass
class Subject:
    projects: set[str | None]
    executors: set[str | None]
    """`None` among them stands for someone whom the sources could not name."""


def _not_found(ref: object) -> Refusal:
    return Refusal(404, "subject_not_found", f"no source knows {ref}")


def _unresolved(why: str) -> Refusal:
    return Refusal(503, "subject_unresolved", why)


def _registered_executors(row: sa.Row[*tuple[Any, ...]]) -> set[str | None]:
    return {row.executor, *(row.agents or ())} - {None}


def _run(host: "Host", run: RunRef, attempt_id: str | None = None) -> Subject:
    row = find_run(host, str(run))
    answers = Inquiry(host, RunRef.of(row.ref) if row else run).wait()
    if not (row or answers.found):
        raise (
            _unresolved(f"{', '.join(answers.failed)} did not answer") if answers.failed else _not_found(run)
        )
    facts = answers.facts
    subject = Subject(
        {row.scope_id if row else facts.project if facts else None}, {None} if answers.failed else set()
    )
    if attempts := [attempt for attempt in answers.attempts if attempt.id == attempt_id]:
        return Subject(subject.projects, {attempts[0].agent})
    subject.executors |= {attempt.agent for attempt in answers.attempts}
    if row:
        subject.executors |= _registered_executors(row)
    if facts:
        subject.executors |= ({facts.agent} - {None}) | (set() if facts.executors_known else {None})
    return subject


def _attempt(host: "Host", attempt_id: str) -> Subject:
    placement, failures = locate_attempt(host, attempt_id)
    if placement is None:
        raise _unresolved(f"{', '.join(failures)} did not answer") if failures else _not_found(attempt_id)
    return _run(host, placement.run, attempt_id) if placement.run else Subject({None}, {None})


def _session(host: "Host", session_id: str) -> Subject:
    host.summaries.catch_up()
    with host.db.read() as connection:
        query = sa.select(runs.c.scope_id, runs.c.executor, runs.c.agents).where(
            runs.c.session_id == session_id
        )
        rows = connection.execute(query).all()
    if not rows:
        raise _not_found(f"the session {session_id}")
    return Subject({row.scope_id for row in rows}, set().union(*map(_registered_executors, rows)))


def check_may_judge(host: "Host", caller: Principal, kind: str, ref: str, *, relayed: bool = False) -> None:
    """Refuse a subject that is unknown, outside the caller's project, or the caller's own work.

    A vote or an outcome is `relayed`: it is someone else's judgement, so its own agent may pass it on.
    """
    if kind == "run":
        subject = _run(host, RunRef.of(ref))
    elif kind == "attempt":
        subject = _attempt(host, ref)
    elif kind == "session":
        subject = _session(host, ref)
    else:
        subject = Subject({None}, set())
    for project in subject.projects:
        caller.require_project(project)
    if caller.kind != "human" and not relayed:
        if caller.id in subject.executors:
            raise Refusal(403, "self_judgement", f"{caller.id} did this work, and may not judge it")
        if None in subject.executors:
            raise _unresolved("it is not known who did this work, so for now only a person may judge it")
