"""The playground: prompts and models by cases. And the replay of runs on other models."""

import json
from typing import Any

from starlette.responses import Response

from superwitness.plugin.text import as_text
from superwitness.plugin.web import View, Visit, page, panel
from superwitness_evals.datasets.operations import list_datasets
from superwitness_evals.experiments.model import Plan, find_plan
from superwitness_evals.experiments.replaying import replay_on_models
from superwitness_evals.experiments.results import get_experiment
from superwitness_evals.experiments.starting import start_experiment
from superwitness_evals.experiments.variants import libraries
from superwitness_evals.pages.experiments import results_of
from superwitness_evals.pages.forms import posted_json
from superwitness_evals.scorers.operations import list_scorer_kinds, list_scorers
from superwitness_providers.public import default_model

_RUNS_REPLAYED = 20


def _scorer_names(visit: Visit) -> list[str]:
    ready = [
        kind.name for kind in visit.call(list_scorer_kinds).kinds if kind.ready_made and not kind.calls_model
    ]
    return list(dict.fromkeys([*(scorer.name for scorer in visit.call(list_scorers).scorers), *ready]))


def _plan(visit: Visit, id: str) -> Plan:
    return find_plan(visit.host, visit.call(get_experiment, id=id).id)


def _typed(text: str) -> list[dict[str, str]]:
    lines = [line.partition("=>") for line in text.splitlines() if line.strip()]
    return [
        {"input": asked.strip()} | ({"expected": expected.strip()} if expected.strip() else {})
        for asked, _, expected in lines
    ]


def _form_of(visit: Visit, plan: Plan) -> dict[str, Any]:
    """The form that would run this experiment again. URLs are shown only to who gave them."""
    mine = plan.row.created_by == visit.caller.id
    on_models = [variant for variant in plan.variants.values() if variant.kind == "model"]
    hidden = set() if mine else {"url", "mcp_url"}
    tools = [
        tool.model_dump(exclude_defaults=True, exclude=hidden)
        for v in on_models[:1]
        for tool in v.tools or ()
    ]
    own = plan.cases(visit.host) if plan.row.dataset.startswith("~") else []
    lines = "\n".join(
        f"{as_text(case.input)} => {as_text(case.expected)}".removesuffix(" => ") for case in own
    )
    # Cases with more to them than a line can say, such as those of a replay, are run again as they are.
    was_typed = own and _typed(lines) == [
        case.model_dump(exclude={"id"}, exclude_defaults=True) for case in own
    ]
    return {
        "prompts": list(dict.fromkeys(variant.prompt or "" for variant in on_models)),
        "models": ", ".join(dict.fromkeys(variant.model or "" for variant in on_models)),
        "url": next((variant.url for variant in plan.variants.values() if variant.url and mine), ""),
        "tools": json.dumps(tools, indent=2, ensure_ascii=False) if tools else "",
        "temperature": next((v.temperature for v in on_models if v.temperature is not None), ""),
        "dataset": "" if was_typed else plan.row.dataset,
        "cases": lines if was_typed else "",
        "scorers": [label.partition("@")[0] for label in plan.row.scorers],
        "repetitions": plan.row.repetitions,
    }


@page("GET /playground")
def playground(visit: Visit) -> View:
    shown, source = visit.query.get("id"), visit.query.get("id") or visit.query.get("from")
    given: dict[str, Any] = {
        "models": default_model(visit.host) or "",
        "dataset": visit.query.get("dataset", ""),
    }
    return View(
        "evals/playground.html",
        given=given | (_form_of(visit, _plan(visit, source)) if source else {}),
        has_model=bool(given["models"]),
        datasets=visit.call(list_datasets).datasets,
        scorers=_scorer_names(visit),
        prompt_names=[name for library in libraries(visit.host) for name in library.prompts()],
        tool_names=[name for library in libraries(visit.host) for name in library.tools()],
        **results_of(visit, shown) if shown else {"results": None},
    )


def _texts(visit: Visit, name: str) -> list[str]:
    return [
        text.replace("\r\n", "\n")
        for text in visit.form.getlist(name)
        if isinstance(text, str) and text.strip()
    ]


def _models(visit: Visit) -> list[str]:
    return list(dict.fromkeys(visit.text("models").replace(",", " ").split()))


def _variants(visit: Visit) -> list[dict[str, Any]]:
    tools = posted_json(visit, "tools")
    shared = {
        "tools": [tools] if isinstance(tools, dict) else tools,
        "tool_names": _texts(visit, "tool_names"),
        "temperature": visit.text("temperature") or None,
    }
    prompts: dict[str, dict[str, str]] = {
        name: {"prompt_name": name} for name in _texts(visit, "prompt_names")
    }
    prompts |= {
        f"Prompt {number}": {"prompt": text} for number, text in enumerate(_texts(visit, "prompts"), 1)
    }
    models, url = _models(visit), visit.text("url").strip()
    variants: list[dict[str, Any]] = [
        shared
        | prompt
        | {"model": model or None, "name": " on ".join(filter(None, [label, model]))[:100].strip()}
        for label, prompt in (prompts or {"": {}}).items()
        for model in models or [""]
        if prompts or not url
    ]
    return [*variants, {"url": url}] if url else variants


def _cases(visit: Visit) -> dict[str, Any]:
    dataset = visit.text("dataset")
    if dataset.startswith("~"):
        return {"cases": [case.as_json() for case in _plan(visit, dataset[1:]).cases(visit.host)]}
    return {"dataset": dataset} if dataset else {"cases": _typed(visit.text("cases"))}


@page("POST /playground", grant="verdicts:write")
def run(visit: Visit) -> Response:
    started = visit.call(
        start_experiment,
        **_cases(visit),
        variants=_variants(visit),
        scorers=_texts(visit, "scorers"),
        repetitions=visit.text("repetitions") or None,
        origin=visit.text("origin") or "playground",
    )
    kept = started.origin == "experiment"
    return visit.redirect(visit.url(started.page) if kept else visit.url("/playground", id=started.id))


@page("POST /replays", grant="verdicts:write")
def replay(visit: Visit) -> Response:
    return visit.redirect(visit.url(visit.forward(replay_on_models, models=_models(visit)).page))


def _replay_panel(visit: Visit, refs: list[str]) -> View | None:
    if not (refs and (model := default_model(visit.host))):
        return None
    return View(
        "evals/replay.html",
        refs=refs,
        model=model,
        scorers=[s.name for s in visit.call(list_scorers).scorers],
    )


@panel("run.actions", order=60, grant="verdicts:write", applies=lambda run: bool(run.input))
def replay_run(visit: Visit, run: Any) -> View | None:
    return _replay_panel(visit, [run.run["ref"]])


@panel("runs.actions", grant="verdicts:write")
def replay_listed(visit: Visit, filters: dict[str, Any]) -> View | None:
    if not default_model(visit.host):
        return None
    listed = visit.call("list_runs", **filters | {"limit": _RUNS_REPLAYED}).runs
    return _replay_panel(visit, [run.ref for run in listed if run.input])
