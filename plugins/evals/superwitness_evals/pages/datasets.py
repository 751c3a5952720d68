"""Datasets, their cases, and the way from a run to a case."""

import base64
import json
from typing import Any

import msgspec
from starlette.responses import Response

from superwitness.plugin import Refusal
from superwitness.plugin.text import as_text
from superwitness.plugin.web import View, Visit, page, panel
from superwitness_evals.datasets.capture import capture_case, draft_case
from superwitness_evals.datasets.files import MAX_FILE_BYTES, export_dataset, import_dataset
from superwitness_evals.datasets.operations import get_dataset, list_datasets, save_dataset, show_saved
from superwitness_evals.datasets.versions import Saved
from superwitness_evals.experiments.results import list_experiments
from superwitness_evals.pages.forms import download, posted_json
from superwitness_providers.public import default_model

_TEXT_FIELDS = ("input", "expected", "guideline", "context")


@page("GET /datasets")
def datasets(visit: Visit) -> View:
    return View("evals/datasets.html", datasets=visit.call(list_datasets).datasets)


@page("GET /datasets/{name}")
def dataset(visit: Visit) -> View:
    shown = visit.forward(get_dataset, limit=50)
    recent = visit.call(list_experiments, dataset=shown.dataset.name, limit=5).experiments
    return View("evals/dataset.html", shown=shown, dataset=shown.dataset, experiments=recent)


def _saved(visit: Visit, saved: Saved) -> Response:
    lines = show_saved(msgspec.to_builtins(saved)).splitlines()
    twins = (
        [f"{saved.duplicate_count} of them ask the same as another case."] if saved.duplicate_count else []
    )
    return visit.redirect(
        visit.url("/datasets", saved.dataset.name), " ".join([f"{lines[0]}.", *twins, *saved.notes])
    )


@page("POST /datasets", grant="verdicts:write", max_body_bytes=MAX_FILE_BYTES + 2**20)
def import_file(visit: Visit) -> Response:
    content = base64.b64encode(visit.upload("file").content).decode()
    return _saved(visit, visit.forward(import_dataset, base64=content))


@page("GET /datasets/{name}/export")
def export(visit: Visit) -> Response:
    return download(visit.forward(export_dataset))


def _case_page(visit: Visit, case: dict[str, Any], version: int | str) -> View:
    """Text goes in fields of its own. All else is edited as JSON, so that saving loses nothing."""
    texts = {
        name: case[name] for name in _TEXT_FIELDS if isinstance(case.get(name), str) and case[name].strip()
    }
    rest = {name: value for name, value in case.items() if name not in (*texts, "id") and value is not None}
    more = json.dumps(rest, indent=2, ensure_ascii=False) if rest else ""
    values = {"texts": texts, "more": more, "version": version, "has_model": bool(default_model(visit.host))}
    return View("evals/case.html", name=visit.path["name"], case=case, **values)


@page("GET /datasets/{name}/case")
def case(visit: Visit) -> View:
    shown = visit.forward(get_dataset, limit=1)
    if (wanted := visit.query.get("case")) and not shown.cases:
        raise Refusal(404, "case_not_found", f"this version has no case {wanted!r}")
    return _case_page(visit, shown.cases[0] if wanted else {}, shown.dataset.version)


def _posted_case(visit: Visit) -> dict[str, Any]:
    if not isinstance(more := posted_json(visit, "more") or {}, dict):
        raise Refusal(400, "invalid_more", "the other fields must be a JSON object")
    return more | {name: text for name in ("id", *_TEXT_FIELDS) if (text := visit.text(name))}


@page("POST /datasets/{name}/case", grant="verdicts:write", max_body_bytes=8 * 2**20)
def save_case(visit: Visit) -> Response:
    return _saved(visit, visit.forward(save_dataset, cases=[_posted_case(visit)]))


@page("POST /datasets/{name}/draft", grant="verdicts:write", max_body_bytes=8 * 2**20)
def draft_expected(visit: Visit) -> View:
    posted = _posted_case(visit)
    drafted = visit.call(draft_case, case=posted).expected
    if later := posted.get("follow_ups"):
        last = later[-1] if isinstance(later[-1], dict) else {"input": as_text(later[-1])}
        later[-1] = last | {"expected": drafted}
    else:
        posted["expected"] = drafted
    return _case_page(visit, posted, visit.text("base_version"))


@page("POST /captures", grant="verdicts:write")
def capture(visit: Visit) -> Response:
    return _saved(visit, visit.forward(capture_case))


def _capture(visit: Visit, kind: str, ref: str, asked: str | None) -> View:
    known = sorted(visit.call(list_datasets).datasets, key=lambda one: one.created_at, reverse=True)
    return View("evals/capture.html", kind=kind, ref=ref, asked=asked, names=[one.name for one in known])


@panel("run.actions", grant="verdicts:write", applies=lambda run: bool(run.input))
def capture_run(visit: Visit, run: Any) -> View:
    return _capture(visit, "run", run.run["ref"], run.input)


@panel("session.actions", grant="verdicts:write")
def capture_session(visit: Visit, session: str) -> View:
    return _capture(visit, "session", session, None)
