"""Scorers, with a form made from each kind's config."""

import json
from typing import Any

from starlette.responses import Response

from superwitness.plugin import Refusal
from superwitness.plugin.web import View, Visit, page
from superwitness_evals.pages.forms import posted_json
from superwitness_evals.scorers.operations import (
    KindShown,
    get_scorer,
    list_scorer_kinds,
    list_scorers,
    save_scorer,
    try_scorer,
)


@page("GET /scorers")
def scorers(visit: Visit) -> View:
    return View(
        "evals/scorers.html",
        scorers=visit.call(list_scorers).scorers,
        kinds=visit.call(list_scorer_kinds).kinds,
    )


def _kind(visit: Visit, name: str) -> KindShown:
    for kind in visit.call(list_scorer_kinds).kinds:
        if kind.name == name:
            return kind
    raise Refusal(404, "invalid_kind", f"no plugin that is running has the kind of scorer {name}")


def _widget(schema: dict[str, Any]) -> str:
    plain = schema.get("anyOf", [schema])[0]
    if "enum" in plain:
        return "select"
    if plain.get("type") == "array" and plain.get("items", {}).get("type") == "string":
        return "lines"
    if plain.get("type") == "string":
        return "long" if plain.get("maxLength", 0) > 2000 else "text"
    return {"boolean": "check", "integer": "number", "number": "number"}.get(plain.get("type", ""), "json")


def _fields(kind: KindShown, config: dict[str, Any]) -> list[dict[str, Any]]:
    fields = []
    for name, schema in kind.config_schema["properties"].items():
        widget, value = _widget(schema), config.get(name, schema.get("default"))
        if widget in ("lines", "json"):
            value = ("\n".join(value) if widget == "lines" else json.dumps(value, indent=2)) if value else ""
        options = schema.get("anyOf", [schema])[0].get("enum", [])
        help = schema.get("description", "").replace("`", "")
        fields.append(
            {
                "name": name,
                "widget": widget,
                "value": "" if value is None else value,
                "options": options,
                "help": help,
            }
        )
    return fields


def _posted_config(visit: Visit, kind: KindShown) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for name, schema in kind.config_schema["properties"].items():
        widget, text = _widget(schema), visit.text(f"config-{name}")
        if widget == "check":
            config[name] = bool(text)
        elif widget == "lines":
            config[name] = [line for line in text.splitlines() if line.strip()]
        elif widget == "json" and text:
            config[name] = posted_json(visit, f"config-{name}")
        elif text or name in kind.config_schema.get("required", ()):
            config[name] = text
    return config


def _editor(
    visit: Visit, kind: KindShown, config: dict[str, Any], given: dict[str, Any], **more: Any
) -> View:
    versions = visit.call(get_scorer, name=given["name"]).scorers if given.get("base_version") else []
    values = {"tried": None} | more
    return View(
        "evals/scorer.html", kind=kind, fields=_fields(kind, config), given=given, versions=versions, **values
    )


@page("GET /scorer-kinds/{kind}")
def new_scorer(visit: Visit) -> View:
    return _editor(visit, _kind(visit, visit.path["kind"]), {}, {})


@page("GET /scorers/{name}")
def scorer(visit: Visit) -> View:
    shown, latest = visit.forward(get_scorer).scorers[0], visit.forward(get_scorer, version=None).scorers[0]
    own = shown.standard.startswith(f"rubric:{shown.name}@")
    given = {"name": shown.name, "description": shown.description, "standard": "" if own else shown.standard}
    return _editor(visit, _kind(visit, shown.kind), shown.config, given | {"base_version": latest.version})


@page("POST /scorers", grant="admin")
def save(visit: Visit) -> Response:
    config = _posted_config(visit, _kind(visit, visit.text("kind")))
    saved = visit.forward(save_scorer, config=config, base_version=visit.text("base_version") or 0)
    return visit.redirect(visit.url("/scorers", saved.name), f"{saved.label} is saved.")


@page("POST /scorer-trials", grant="admin")
def trial(visit: Visit) -> View:
    kind = _kind(visit, visit.text("kind"))
    config, given = _posted_config(visit, kind), {name: visit.text(name) for name in visit.form}
    case = {name: given[name] for name in ("input", "expected") if given.get(name)}
    tried = visit.forward(try_scorer, config=config, case={"input": "(none)"} | case)
    return _editor(visit, kind, config, given, tried=tried)
