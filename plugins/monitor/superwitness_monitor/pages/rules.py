"""Rules, and the form in which one is estimated, tried and saved."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from msgspec import structs

from superwitness.plugin import Refusal
from superwitness.plugin.text import format_time
from superwitness.plugin.web import View, Visit, page
from superwitness_evals.public import list_scorers
from superwitness_monitor.rules.catalogue import Rule, get_rule, list_rules, save_rule
from superwitness_monitor.rules.trials import estimate_rule, try_rule
from superwitness_monitor.scorers import checks, judges
from superwitness_monitor.signals.model import SEVERITIES
from superwitness_monitor.signals.reading import list_signals

if TYPE_CHECKING:
    from starlette.responses import Response

_PERIODS = (1, "The last day"), (7, "The last 7 days"), (30, "The last 30 days")
_READY_MADE = {kind.name: kind.__doc__ for kind in (*checks.KINDS, *judges.KINDS)}


@page("GET /rules")
def rules(visit: Visit) -> View:
    """Rules with their backlogs, and the ready-made ones."""
    found = visit.call(list_rules).rules
    used = {rule.scorer.partition("@")[0] for rule in found}
    return View(
        "monitor/rules.html",
        rules=found,
        offers={name: text for name, text in _READY_MADE.items() if name not in used},
    )


def _editor(visit: Visit, rule: Rule | None, draft: dict[str, Any], **answers: Any) -> View:
    scorers = [scorer.name for scorer in visit.call(list_scorers).scorers]
    return View(
        "monitor/rule.html",
        rule=rule,
        draft=draft,
        scorers=sorted({*scorers, *_READY_MADE}),
        severities=SEVERITIES,
        periods=[
            *((format_time(visit.host.now() - timedelta(days)), label) for days, label in _PERIODS),
            ("", "All time"),
        ],
        signals=visit.call(list_signals, rule=rule.name, limit=10).signals if rule else [],
        **{"estimate": None, "results": None} | answers,
    )


@page("GET /new-rule", grant="admin")
def new_rule(visit: Visit) -> View:
    """The form for a new rule."""
    return _editor(visit, None, visit.fields(save_rule))


@page("GET /rules/{name}")
def rule(visit: Visit) -> View:
    """A rule, with its backlog and its signals."""
    found = visit.forward(get_rule)
    return _editor(visit, found, structs.asdict(found))


@page("POST /rules", grant="admin")
def submit_rule(visit: Visit) -> "View | Response":
    """Estimates, tries or saves the rule in the form."""
    draft, is_new = visit.fields(save_rule), not visit.text("editing")
    stored = next((each for each in visit.call(list_rules).rules if each.name == draft.get("name")), None)
    if visit.text("do") == "estimate":
        return _editor(visit, None if is_new else stored, draft, estimate=visit.forward(estimate_rule))
    if visit.text("do") == "try":
        return _editor(visit, None if is_new else stored, draft, **structs.asdict(visit.forward(try_rule)))
    if stored and is_new:
        raise Refusal(409, "invalid_name", f"name: there is a rule {stored.name} already")
    return visit.redirect(visit.url("/rules", visit.forward(save_rule).name), "The rule is saved.")
