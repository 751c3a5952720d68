"""Topics, KPIs and models."""

from datetime import date
from statistics import median
from typing import Any

from superwitness.plugin import Refusal
from superwitness.plugin.judging import SUCCESS
from superwitness.plugin.web import View, Visit, page, panel
from superwitness_monitor.kpis import Window, get_kpis, headline
from superwitness_monitor.models import compare_models
from superwitness_monitor.topics.listing import get_topic_map, list_topics

_ON_THE_MAP = 600
_ON_A_CARD = 6
_DAYS = 90


def _standards(visit: Visit) -> dict[str, Any]:
    used = [each.standard for each in visit.call("list_standards").standards]
    standard = visit.query.get("standard") or (SUCCESS if SUCCESS in used or not used else used[0])
    return {"standard": standard, "standards": list(dict.fromkeys([standard, *used]))}


def _window(visit: Visit) -> str:
    """Imported runs may all be old."""
    asked = visit.query.get("window")
    since = Window().chosen(visit.host)["since"]
    return asked or ("7d" if visit.call("get_stats", since=since).runs else "all")


@page("GET /topics")
def topics(visit: Visit) -> View:
    """What agents are asked: a map, and each topic's volume, quality and cost."""
    judging, window = _standards(visit), _window(visit)
    found = visit.forward(list_topics, standard=judging["standard"], window=window)
    places = visit.forward(get_topic_map, window=window, limit=_ON_THE_MAP)
    islands = [
        {
            "topic": topic,
            "number": number,
            "runs": own,
            "x": median(run.x for run in own),
            "y": min(run.y for run in own),
        }
        for number, topic in enumerate(found.topics, 1)
        if (own := [run for run in places.runs if run.topic == topic.id])
    ]
    return View("monitor/topics.html", found=found, islands=islands, places=places, window=window, **judging)


@page("GET /topics/{topic}")
def topic(visit: Visit) -> View:
    """A topic and its runs."""
    standard, window = _standards(visit)["standard"], _window(visit)
    found = visit.forward(list_topics, standard=standard, window=window).topics
    if not (this := next((each for each in found if each.id == visit.path["topic"]), None)):
        raise Refusal(404, "topic_not_found", "this topic has no runs in this period, or no longer exists")
    first, last = (date.fromisoformat(end(this.trend)).toordinal() for end in (min, max))
    span = (date.fromordinal(day).isoformat() for day in range(max(first, last - _DAYS + 1), last + 1))
    days = [{"label": day, "value": this.trend.get(day, 0)} for day in span]
    return View(
        "monitor/topic.html",
        topic=this,
        days=days,
        found=visit.forward(get_topic_map, window=window, limit=50),
    )


@page("GET /kpis")
def kpis(visit: Visit) -> View:
    """Health against the period before, what fails most, and the models side by side."""
    judging, window = _standards(visit), _window(visit)
    models = visit.forward(compare_models, standard=judging["standard"], window=window)
    found = visit.forward(get_kpis, window=window)
    by_day = all(point.at.endswith("T00:00:00Z") for point in found.trend)
    points = [
        {"label": point.at[:10] if by_day else point.at[5:16].replace("T", " "), "value": point.health_rate}
        for point in found.trend
    ]
    return View("monitor/kpis.html", kpis=found, health=points, models=models, window=window, **judging)


def _linked(visit: Visit, chosen: dict[str, Any]) -> dict[str, Any]:
    moving = {"since": None, "window": visit.query.get("range") or ("7d" if "since" in chosen else "all")}
    return chosen if "since" in visit.query else chosen | moving


@panel("overview", "Health", order=10)
def health(visit: Visit, chosen: dict[str, Any]) -> View:
    figures = headline(visit.context, Window.model_validate(chosen | {"window": "all"}), timed=False)
    return View("monitor/health_card.html", kpis=figures, linked=_linked(visit, chosen))


@panel("overview", "Models", order=12)
def models(visit: Visit, chosen: dict[str, Any]) -> View | None:
    found = visit.call(compare_models, **chosen, window="all", standard=_standards(visit)["standard"])
    named = [each for each in found.models if each.model][:_ON_A_CARD]
    return (
        View("monitor/models_card.html", models=named, standard=found.standard, linked=_linked(visit, chosen))
        if named
        else None
    )
