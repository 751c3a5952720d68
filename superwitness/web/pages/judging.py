"""Recording a verdict: what the drawer needs, and the form's post."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from starlette.responses import Response

from superwitness.access.sessions import local_path
from superwitness.errors import Refusal
from superwitness.runs.document import RunDocument
from superwitness.verdicts.history import HistoricVerdict, list_verdicts
from superwitness.verdicts.recording import record_verdict
from superwitness.verdicts.rubrics import SUCCESS, RubricHead, list_rubrics
from superwitness.web.parts import page
from superwitness.web.visits import Visit


class Drawer(NamedTuple):
    subject_kind: str
    subject_ref: str
    attempts: Sequence[str]
    rubrics: list[RubricHead]
    revising: HistoricVerdict | None


def latest_rubrics(visit: Visit) -> list[RubricHead]:
    """The newest version of each, with the built-in one first."""
    newest = {rubric.id: rubric for rubric in reversed(visit.call(list_rubrics).rubrics)}
    return sorted(newest.values(), key=lambda rubric: (rubric.standard != SUCCESS, rubric.name.lower()))


def rubric_named(visit: Visit, standard: str) -> RubricHead:
    for rubric in visit.call(list_rubrics).rubrics:
        if rubric.standard == standard:
            return rubric
    raise Refusal(404, "rubric_not_found", f"there is no rubric {standard}")


def _verdicts_on(visit: Visit, kind: str, ref: str) -> Iterator[HistoricVerdict]:
    cursor = None
    while True:
        found = visit.call(list_verdicts, subject_kind=kind, subject_ref=ref, cursor=cursor)
        yield from found.verdicts
        if not (cursor := found.next_cursor):
            return


def run_verdicts(visit: Visit, run: RunDocument) -> list[HistoricVerdict]:
    """Every stored verdict on the run and on its attempts, newest first."""
    judged = {shown["subject"] for shown in run.verdicts}
    subjects = [("run", run.run["ref"]), *(("attempt", a["id"]) for a in run.attempts if a["id"] in judged)]
    found = {verdict.id: verdict for kind, ref in subjects for verdict in _verdicts_on(visit, kind, ref)}
    return sorted(found.values(), key=lambda verdict: (verdict.created_at, verdict.id), reverse=True)


def drawer(
    visit: Visit, kind: str, ref: str, verdicts: Sequence[HistoricVerdict], attempts: Sequence[str] = ()
) -> Drawer | None:
    if not visit.can("verdicts:write"):
        return None
    for old in verdicts:
        if old.id == visit.query.get("revise") and not old.superseded_by:
            return Drawer(old.subject_kind, old.subject_ref, (), [rubric_named(visit, old.standard)], old)
    return Drawer(
        kind, ref, [id for id in attempts if id.startswith("attempt_")], latest_rubrics(visit), None
    )


def _score(visit: Visit) -> dict[str, Any]:
    """A rating on the rubric's own range, as the score from 0 to 1 that is stored."""
    scale = rubric_named(visit, visit.text("standard")).recognised_scale or {}
    low, high = scale.get("min", 0), scale.get("max", 1)
    try:
        if low <= (rating := float(visit.text("rating"))) <= high:
            return {"score": (rating - low) / (high - low)}
    except ValueError:
        pass
    raise Refusal(400, "invalid_rating", f"the score must be a number from {low} to {high}")


@page("POST /verdicts", grant="verdicts:write")
def judge(visit: Visit) -> Response:
    """Record a verdict from the drawer or from review mode."""
    given: dict[str, Any] = {"value": _score(visit)} if visit.text("rating") else {}
    if attempt := visit.text("attempt"):
        given |= {"subject_kind": "attempt", "subject_ref": attempt}
    verdict = visit.forward(record_verdict, **given)
    said = visit.text("rating") or verdict.value.get("decision") or verdict.value.get("label")
    message = f"Verdict recorded: {said}." if said else "Verdict recorded."
    return visit.redirect(local_path(visit.text("next") or visit.url("/")), message)
