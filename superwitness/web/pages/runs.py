"""The lists of runs and of findings."""

from collections import defaultdict
from typing import Any

from superwitness.configurations.listing import list_configurations
from superwitness.configurations.selectors import format_selector
from superwitness.runs.breakdown import get_breakdown
from superwitness.runs.finding_lists import list_findings
from superwitness.runs.listing import list_runs
from superwitness.runs.projects import list_scopes, project_names
from superwitness.runs.tables import ORIGINS, STATUSES
from superwitness.web.parts import View, page
from superwitness.web.periods import RANGES, given_filter, run_filter
from superwitness.web.visits import Visit


def toolbar(visit: Visit) -> dict[str, Any]:
    """What a list's controls need."""
    return {"given": given_filter(visit), "ranges": RANGES, "projects": project_names(visit.host)}


@page("GET /runs")
def runs(visit: Visit) -> View:
    """The run list."""
    chosen = run_filter(visit)
    found = visit.call(list_runs, **chosen, cursor=visit.query.get("cursor"))
    total = sum(count for status, count in found.counts.items() if status in chosen.get("status", STATUSES))
    return View("runs/list.html", chosen=chosen, found=found, total=total, **toolbar(visit))


@page("GET /runs/filters")
def filters(visit: Visit) -> View:
    """The form of all filters. Finding its suggestions takes a while, so it is fetched when it is opened."""
    within = {name: value for name, value in run_filter(visit).items() if name in ("scope", "since", "until")}
    terms: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for configuration in visit.call(list_configurations, **within, limit=200).configurations:
        for name, value in configuration.facets.items():
            terms[name][format_selector({name: value})] = None
    used = {
        by: [group.name for group in visit.call(get_breakdown, **within, by=by).groups if group.name]
        for by in ("model", "tool")
    }
    return View(
        "runs/filters.html",
        terms=[term for name in terms for term in terms[name]],
        used=used,
        kinds=visit.call(list_findings, **within, limit=1).counts,
        sources=sorted({scope.source for scope in visit.call(list_scopes).scopes}),
        statuses=STATUSES,
        origins=ORIGINS,
        **toolbar(visit),
    )


@page("GET /findings")
def findings(visit: Visit) -> View:
    """The findings of the runs that pass a filter."""
    found = visit.call(list_findings, **visit.fields(list_findings) | run_filter(visit))
    return View("runs/findings.html", found=found, **toolbar(visit))
