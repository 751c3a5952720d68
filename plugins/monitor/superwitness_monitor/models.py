"""How the fleet's models compare."""

from typing import Any

import sqlalchemy as sa
from msgspec import Struct, structs
from pydantic import Field

from superwitness.plugin import Context, Host, operation
from superwitness.plugin.commands import dollars, table
from superwitness.plugin.judging import SUCCESS, Standard
from superwitness.plugin.quality import GetScores, Group, score_groups
from superwitness.plugin.reading import runs
from superwitness_monitor.kpis import TROUBLE, Window, finished, percent
from superwitness_monitor.tables import examples


class JudgedWindow(Window):
    standard: Standard = Field(SUCCESS, description="What quality is measured against.")

    def groups(self, host: Host, label: sa.ColumnElement[Any]) -> tuple[str | None, dict[Any, Group]]:
        return score_groups(
            host, GetScores.model_validate(self.chosen(host) | {"standard": self.standard}), label
        )


class Model(Group):
    model: str | None
    health_rate: float | None


class Models(Struct):
    standard: str
    judge: str | None
    models: list[Model]


def quality_words(quality: dict[str, Any]) -> str | None:
    if quality["mean"] is None:
        return None
    return f"{quality['mean']:.0%} ({quality['interval'][0]:.0%} to {quality['interval'][1]:.0%})"


def _show_models(answer: dict[str, Any]) -> Any:
    rows = [
        (
            m["model"],
            m["runs"],
            percent(m["health_rate"]),
            quality_words(m["quality"]),
            m["p95_ms"],
            dollars(m["mean_usd"]),
        )
        for m in answer["models"]
    ]
    return (
        table(("Model", "Runs", "Health", "Quality", "p95 ms", "A run"), rows)
        if rows
        else "No runs in this window."
    )


@operation("GET /v1/models", grant="read", command="models", show=_show_models)
def compare_models(context: Context, args: JudgedWindow) -> Models:
    """Set runs side by side by the model that they used most: health, judged quality, latency and cost.

    Models may have been given different work, so use `compare_configurations` to decide between two.
    """
    host, label = context.host, runs.c.config["model"].as_string().label("model")
    judge, groups = args.groups(host, label)
    healthy = sa.func.count().filter(
        runs.c.status != "failed", ~runs.c.id.in_(TROUBLE.where(examples.c.run_id.is_not(None)))
    )
    query = (
        sa.select(label, healthy, sa.func.count()).where(*finished(host, args.chosen(host))).group_by("model")
    )
    with host.db.read() as connection:
        health = {model: part / whole for model, part, whole in connection.execute(query)}
    models = [
        Model(**structs.asdict(group), model=model, health_rate=health.get(model))
        for model, group in groups.items()
    ]
    return Models(args.standard, judge, sorted(models, key=lambda each: -each.runs))
