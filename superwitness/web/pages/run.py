"""One run's page, and the parts of it that are fetched when they are opened."""

from collections.abc import Callable
from contextlib import suppress
from math import ceil
from typing import Any

from starlette.responses import Response

from superwitness.errors import Refusal, StoreUnavailable
from superwitness.paging import offset_cursor, read_offset
from superwitness.replay.entries import Writer
from superwitness.replay.prompts import get_run_prompt
from superwitness.replay.reading import get_run_step, replay_of, why_gone
from superwitness.replay.tree import tree_of
from superwitness.runs.details import get_run_span, list_run_logs
from superwitness.runs.document import RunDocument, join_run
from superwitness.runs.recording import Recording
from superwitness.runs.refs import RunArguments, RunRef, run_page
from superwitness.steps.model import Step
from superwitness.web.pages.judging import drawer, run_verdicts
from superwitness.web.parts import View, page
from superwitness.web.visits import Visit

RUN_PAGE = "/runs/{source}/{run_id}"
_ATTRIBUTE_CHARS = 20_000
_MAX_BARS = 100
_ERRORS_A_PAGE = 100


def ref_of(visit: Visit) -> str:
    parts = {name: visit.path[name] for name in ("source", "run_id")}
    return str(RunArguments.named(visit.host, parts)["ref"])


def _context_sizes(visit: Visit, recording: Recording) -> list[dict[str, Any]]:
    """Input tokens by turn. In a long run, each bar is the largest of several turns."""
    turns = list(enumerate((step for step in recording.steps if step.kind == "model"), 1))
    known = [(step.tokens.input, turn, step) for turn, step in turns if step.tokens and step.tokens.input]
    size = ceil(len(known) / _MAX_BARS) or 1
    bars = (max(known[start : start + size], key=lambda bar: bar[0]) for start in range(0, len(known), size))
    return [
        {
            "label": f"Turn {turn}",
            "value": tokens,
            "part": step.tokens and step.tokens.cached,
            "href": visit.here(step=step.id, show=None),
        }
        for tokens, turn, step in bars
    ]


def _replay(visit: Visit, run: RunDocument, recording: Recording) -> dict[str, Any]:
    show, at = visit.query.get("show", ""), visit.query.get("step") or None
    options: dict[str, Any] = {"cursor": visit.query.get("cursor"), "problems": show == "problems"}
    try:
        replay = replay_of(visit.host, run, recording, at=at, **options)
    except Refusal:
        replay = replay_of(visit.host, run, recording, **options)
    if show == "tools":
        replay.entries = [entry for entry in replay.entries if entry.calls]
    elif show == "messages":
        replay.entries = [e for e in replay.entries if e.input or any(b.type == "text" for b in e.output)]
    return {"replay": replay, "show": show, "sizes": _context_sizes(visit, recording)}


def _span_pane(visit: Visit, ref: str, span_id: str) -> dict[str, Any]:
    """A step that was read from logs has no span, and most spans are no step."""
    pane: dict[str, Any] = {"ref": ref, "span_id": span_id, "span": None, "entry": None}
    for name, operation, field in (("span", get_run_span, "span_id"), ("entry", get_run_step, "step")):
        with suppress(Refusal):
            pane[name] = visit.call(operation.name, ref=ref, **{field: span_id})
    return pane | {"blocks": Writer(visit.host, ref, _ATTRIBUTE_CHARS).text}


def _trace(visit: Visit, run: RunDocument, recording: Recording) -> dict[str, Any]:
    wanted = visit.query.get("span", "")
    is_known = wanted in recording.by_span or any(step.id == wanted for step in recording.steps)
    tree = tree_of(run, recording, cursor=visit.query.get("cursor"), at=wanted if is_known else None)
    chosen = wanted if is_known else tree.nodes[0].id if tree.nodes else None
    return {"tree": tree, "pane": chosen and _span_pane(visit, run.run["ref"], chosen)}


def _logs(visit: Visit, run: RunDocument, _recording: Recording) -> dict[str, Any]:
    if run.log_count == "unknown":
        return {"logs": None}
    fields = {name: visit.query.get(name) or None for name in ("level", "cursor")}
    return {"logs": visit.call(list_run_logs, ref=run.run["ref"], limit=200, **fields)}


def _failures(recording: Recording) -> list[Step]:
    known = recording.by_span | {step.id: step for step in recording.steps}
    return sorted((step for step in known.values() if step.error is not None), key=lambda step: step.end_ns)


def _errors(visit: Visit, _run: RunDocument, recording: Recording) -> dict[str, Any]:
    failures, start = _failures(recording), read_offset(visit.query.get("cursor"))
    end = start + _ERRORS_A_PAGE
    return {"failures": failures[start:end], "next_cursor": offset_cursor(end) if failures[end:] else None}


_TABS: dict[str, Callable[[Visit, RunDocument, Recording], dict[str, Any]]] = {
    "replay": _replay,
    "trace": _trace,
    "logs": _logs,
    "errors": _errors,
    "attempts": lambda *_: {},
    "verdicts": lambda *_: {},
}


@page(f"GET {RUN_PAGE}")
def run(visit: Visit) -> View | Response:
    """A run's page."""
    run, recording = join_run(visit.host, RunRef.of(ref_of(visit)))
    ref, step = run.run["ref"], visit.query.get("step", "")
    tab = visit.query.get("tab") or ("trace" if "span" in visit.query else "replay")
    numbers = {name: n for n, found in enumerate(recording.steps, 1) for name in (found.id, *found.copies)}
    if tab == "replay" and step in recording.by_span and step not in numbers:
        return visit.redirect(visit.here(tab="trace", span=step, step=None))
    if not (visit.query.get("tab") or recording.steps) and recording.by_span:
        tab = "trace"
    try:
        verdicts = run_verdicts(visit, run)
        judging = drawer(visit, "run", ref, verdicts, [attempt["id"] for attempt in run.attempts])
    except StoreUnavailable:
        verdicts, judging = [], None
    return View(
        "run/page.html",
        run=run,
        ref=ref,
        path=run_page(visit.host, ref),
        gone=why_gone(run),
        tab=tab,
        own_tabs=list(_TABS),
        numbers=numbers,
        failed=_failures(recording),
        verdicts=verdicts,
        drawer=judging,
        **_TABS[tab](visit, run, recording) if tab in _TABS else {},
    )


@page(f"GET {RUN_PAGE}/spans/{{span_id}}")
def span(visit: Visit) -> View:
    """The trace's detail pane."""
    return View("run/span.html", pane=_span_pane(visit, ref_of(visit), visit.path["span_id"]))


@page(f"GET {RUN_PAGE}/steps/{{step}}")
def whole_step(visit: Visit) -> View:
    """One step with nothing cut."""
    return View("run/step.html", ref=ref_of(visit), entry=visit.forward(get_run_step, ref=ref_of(visit)))


@page(f"GET {RUN_PAGE}/steps/{{step}}/prompt")
def prompt(visit: Visit) -> View:
    """A model call's exact prompt, and what changed in it."""
    return View("run/prompt.html", prompt=visit.forward(get_run_prompt, ref=ref_of(visit)))
