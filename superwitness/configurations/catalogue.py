"""Every configuration seen, kept after its telemetry has expired."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.prices.rates import names_of
from superwitness.store.columns import Json, table_of
from superwitness.summaries.observers import RunObserver, Summary
from superwitness.text import clip

if TYPE_CHECKING:
    from superwitness.host import Host


class ConfigurationRow(SQLModel, table=True):
    __tablename__ = "configurations"
    id: str = Field(primary_key=True)
    facets: dict[str, str] = Field(sa_type=Json)


class FacetRow(SQLModel, table=True):
    """What selectors match: each facet, the configuration's `id`, and a model's shorter names."""

    __tablename__ = "configuration_facets"
    name: str = Field(primary_key=True)
    value: str = Field(primary_key=True)
    config_id: str = Field(primary_key=True)


class TextRow(SQLModel, table=True):
    """The text behind a `prompt` or `tools` facet."""

    __tablename__ = "configuration_texts"
    hash: str = Field(primary_key=True)
    text: str


configurations = table_of(ConfigurationRow)
configuration_facets = table_of(FacetRow)
configuration_texts = table_of(TextRow)


class ConfigurationKeeper(RunObserver):
    name = "configurations"

    def store(self, host: "Host", connection: sa.Connection, summaries: Sequence[Summary]) -> None:
        seen = {summary.row["config_id"]: summary for summary in summaries if summary.row["config_id"]}
        known = connection.scalars(sa.select(configurations.c.id).where(configurations.c.id.in_(list(seen))))
        for config_id in seen.keys() - set(known):
            facets = seen[config_id].row["config"]
            names = names_of(facets["model"]) if "model" in facets else []
            matched = {*facets.items(), ("id", config_id), *(("model", name) for name in names)}
            connection.execute(configurations.insert(), {"id": config_id, "facets": facets})
            connection.execute(
                configuration_facets.insert(),
                [{"name": name, "value": value, "config_id": config_id} for name, value in matched],
            )
        # A known configuration lacks its texts if all of its earlier runs were forgotten.
        texts = {key: text for summary in seen.values() for key, text in summary.recording.texts.items()}
        kept = sa.select(configuration_texts.c.hash).where(configuration_texts.c.hash.in_(list(texts)))
        if texts and (new := texts.keys() - set(connection.scalars(kept))):
            rows = [{"hash": key, "text": clip(texts[key], len(texts[key]))} for key in new]
            connection.execute(host.db.insert(configuration_texts).on_conflict_do_nothing(), rows)
