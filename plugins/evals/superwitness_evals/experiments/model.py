"""An experiment as it is stored, and the names of its cells."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from superwitness.plugin import Host, Refusal
from superwitness.plugin.configurations import format_selector
from superwitness.plugin.text import format_optional, format_time, short_hash
from superwitness_evals.datasets.cases import Case
from superwitness_evals.datasets.versions import case_rows, in_version, load_cases
from superwitness_evals.experiments.variants import Variant
from superwitness_evals.scorers.catalogue import bare_url
from superwitness_evals.tables import cells, dataset_cases, experiments


class CellKey(NamedTuple):
    variant: str
    case_id: str
    repetition: int


def trace_id_of(experiment: str, key: CellKey, attempt: str) -> str:
    """A client names its try and not its trace, so that it cannot pass off another run as a cell."""
    return short_hash(json.dumps([experiment, *key, attempt]), 32)


def root_id_of(trace_id: str) -> str:
    return short_hash(trace_id, 16)


def selector_of(experiment: str, variant: str) -> str:
    """Picks one variant's runs, for scores and comparisons."""
    return format_selector({"config.experiment": experiment, "config.variant": variant})


class Plan:
    """What an experiment is to do. None of it changes."""

    def __init__(self, row: sa.Row[Any]) -> None:
        self.row = row
        self.id: str = row.id
        self.variants = {one["name"]: Variant.model_validate(one) for one in json.loads(row.variants)}

    def cases(self, host: Host, ids: Sequence[str] | None = None) -> list[Case]:
        """Its cases, or those of them that have these ids."""
        chosen = self.row.case_ids
        wanted = chosen if ids is None else list(set(ids) if chosen is None else set(ids) & set(chosen))
        return load_cases(host, self.row.dataset, self.row.dataset_version, wanted)

    def case_ids(self, host: Host) -> list[str]:
        query = case_rows(self.row.dataset, self.row.dataset_version).with_only_columns(
            dataset_cases.c.case_id
        )
        with host.db.read() as connection:
            ids = connection.scalars(query).all()
        chosen = set(ids if self.row.case_ids is None else self.row.case_ids)
        return [id for id in ids if id in chosen]

    def erased_cases(self, connection: sa.Connection, ids: Collection[str]) -> set[str]:
        """Those of these that went with a forgotten run. In a write, the rest stay until it commits."""
        query = sa.select(dataset_cases.c.case_id, dataset_cases.c.body.is_(None)).where(
            in_version(self.row.dataset, self.row.dataset_version), dataset_cases.c.case_id.in_(ids)
        )
        return {id for id, is_erased in connection.execute(query.with_for_update(read=True)) if is_erased}

    def repetitions(self, case: Case) -> range:
        return range(1, self.row.repetitions * (1 + len(case.paraphrases)) + 1)

    def keys(self, cases: Sequence[Case]) -> Iterator[CellKey]:
        """Variants take turns, so that a slow hour at a provider falls on all alike."""
        for case in cases:
            for repetition in self.repetitions(case):
                yield from (CellKey(name, case.id, repetition) for name in self.variants)

    def variant(self, name: str | None) -> str:
        """The variant of that name, or the only one."""
        if name in self.variants or (name is None and len(self.variants) == 1):
            return name or next(iter(self.variants))
        raise Refusal(400, "invalid_variant", f"variant: must be one of {', '.join(self.variants)}")


def find_plan(host: Host, name: str) -> Plan:
    """By id, or the latest of that name. A try in the playground must not stand in for a build's."""
    named = sa.select(experiments).filter_by(name=name, origin="experiment")
    latest = named.order_by(experiments.c.created_at.desc())
    with host.db.read() as connection:
        row = connection.execute(sa.select(experiments).where(experiments.c.id == name)).first()
        row = row or connection.execute(latest.limit(1)).first()
    if row is None:
        raise Refusal(404, "experiment_not_found", f"there is no experiment {name}")
    return Plan(row)


_STATUS = sa.select(experiments.c.status).where(experiments.c.id == sa.bindparam("id"))


def status_of(host: Host, id: str) -> str | None:
    with host.db.read() as connection:
        status: str | None = connection.scalar(_STATUS, {"id": id})
    return status


class Experiment(Struct):
    id: str
    name: str
    origin: str
    status: str
    """`running`, `finished` or `cancelled`."""
    dataset: str | None
    """Null if it brought its own cases."""
    dataset_version: int
    scorers: list[str]
    variants: list[dict[str, Any]]
    repetitions: int
    cells: int
    done_cells: int
    labels: dict[str, str]
    created_by: str
    created_at: str
    finished_at: str | None
    page: str


def _without_secrets(value: dict[str, Any]) -> dict[str, Any]:
    hidden = {name: bare_url(value[name]) for name in ("url", "mcp_url") if value.get(name)}
    return (
        value
        | hidden
        | ({"tools": list(map(_without_secrets, value["tools"]))} if value.get("tools") else {})
    )


def shown(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Experiment]:
    counts = sa.select(cells.c.experiment, sa.func.count()).group_by(cells.c.experiment)
    counts = counts.where(cells.c.experiment.in_([row.id for row in rows]), cells.c.is_scored)
    done = dict(connection.execute(counts).all())
    return [
        Experiment(
            id=row.id,
            name=row.name,
            origin=row.origin,
            status=row.status,
            dataset=None if row.dataset.startswith("~") else row.dataset,
            dataset_version=row.dataset_version,
            scorers=row.scorers,
            variants=[_without_secrets(variant) for variant in json.loads(row.variants)],
            repetitions=row.repetitions,
            cells=row.cells,
            done_cells=done.get(row.id, 0),
            labels=row.labels,
            created_by=row.created_by,
            created_at=format_time(row.created_at),
            finished_at=format_optional(row.finished_at),
            page=f"/experiments/{row.id}",
        )
        for row in rows
    ]


def experiment_named(host: Host, name: str) -> Experiment:
    row = find_plan(host, name).row
    with host.db.read() as connection:
        return shown(connection, [row])[0]
