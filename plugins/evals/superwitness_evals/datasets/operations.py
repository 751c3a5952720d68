"""Listing, reading and editing datasets."""

import json
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Refusal, operation
from superwitness.plugin.operations import Cursor, Limit, offset_cursor, read_offset
from superwitness.plugin.text import plural
from superwitness_evals.access import Name, Version, may_evaluate
from superwitness_evals.datasets.cases import Case
from superwitness_evals.datasets.versions import (
    MAX_CASES,
    Dataset,
    Saved,
    case_rows,
    dataset_of,
    in_version,
    require_dataset,
    save_cases,
)
from superwitness_evals.tables import dataset_cases, datasets, experiments

MAX_BODY_BYTES = 48 * 2**20
_PAGE_CHARS = 8 * 2**20
_VERSIONS_LISTED = 100


class Datasets(Struct):
    datasets: list[Dataset]


@operation("GET /v1/datasets", grant="read", command="dataset list")
def list_datasets(context: Context) -> Datasets:
    """List the datasets, each at its latest version."""
    later = datasets.alias("later")
    is_latest = ~sa.exists().where(later.c.name == datasets.c.name, later.c.version > datasets.c.version)
    query = sa.select(datasets).where(is_latest, ~datasets.c.name.startswith("~")).order_by(datasets.c.name)
    with context.host.db.read() as connection:
        return Datasets([dataset_of(row) for row in connection.execute(query)])


class NamedDataset(Arguments):
    name: Name


class DatasetVersion(NamedDataset):
    version: Version | None = Field(None, description="By default, the latest.")


class GetDataset(DatasetVersion):
    case: str | None = Field(None, description="Only the case with this id.")
    cursor: Cursor = None
    limit: Limit = 100


class DatasetPage(Struct):
    dataset: Dataset
    erased_cases: int
    """How many of its cases went with a run that was forgotten."""
    versions: list[Dataset]
    """The latest hundred."""
    cases: list[dict[str, Any]]
    next_cursor: str | None


@operation("GET /v1/datasets/{name}", grant="read", command="dataset show NAME")
def get_dataset(context: Context, args: GetDataset) -> DatasetPage:
    """Read a dataset's cases at one version, and its history."""
    dataset = require_dataset(context.host, args.name, args.version)
    offset, limit = read_offset(args.cursor), min(args.limit, 1000)
    query = case_rows(dataset.name, dataset.version).offset(offset).limit(limit + 1)
    query = query.where(dataset_cases.c.case_id == args.case) if args.case else query
    history = sa.select(datasets).where(datasets.c.name == args.name).order_by(datasets.c.version.desc())
    erased = sa.select(sa.func.count()).where(
        in_version(dataset.name, dataset.version), dataset_cases.c.body.is_(None)
    )
    page: list[dict[str, Any]] = []
    weight, next_cursor = 0, None
    with context.host.db.read() as connection:
        with connection.execute(query.execution_options(yield_per=50)) as rows:
            for row in rows:
                if len(page) == limit or weight > _PAGE_CHARS:
                    next_cursor = offset_cursor(offset + len(page))
                    break
                page.append(json.loads(row.body))
                weight += len(row.body)
        versions = [dataset_of(row) for row in connection.execute(history.limit(_VERSIONS_LISTED))]
        return DatasetPage(dataset, connection.scalars(erased).one(), versions, page, next_cursor)


def show_saved(answer: dict[str, Any]) -> str:
    dataset = answer["dataset"]
    counts = ", ".join(
        f"{answer[what]} {what}" for what in ("added", "changed", "removed", "unchanged") if answer[what]
    )
    lines = [
        f"{dataset['name']} version {dataset['version']}: "
        f"{plural(dataset['cases'], 'case')} ({counts or 'no change'})"
    ]
    lines += [f"{twin['id']} duplicates {twin['of']}: {twin['why']}" for twin in answer["duplicates"]]
    if more := answer["duplicate_count"] - len(answer["duplicates"]):
        lines.append(f"and {more} more duplicates")
    return "\n".join([*lines, *answer["notes"]])


class SaveDataset(NamedDataset):
    cases: list[Case] = Field([], max_length=MAX_CASES, description="Each replaces the case with its id.")
    remove: list[str] = Field([], description="The ids of cases to leave out from now on.")
    replace: bool = Field(False, description="Leave out every case that is not given.")
    description: str | None = Field(None, max_length=2000)
    base_version: int | None = Field(
        None, ge=0, description="Refuse if this is no longer the latest version."
    )


@operation(
    "POST /v1/datasets/{name}",
    grant="verdicts:write",
    authorize=may_evaluate,
    max_body_bytes=MAX_BODY_BYTES,
    command="dataset save NAME",
    show=show_saved,
)
def save_dataset(context: Context, args: SaveDataset) -> Saved:
    """Make a dataset, or its next version, by adding, changing and removing cases.

    A case is at least {"input": "…"}, and usually has `expected`. Earlier versions stay as they were.
    """
    return save_cases(context, args.name, args.cases, **args.model_dump(exclude={"name", "cases"}))


@operation("DELETE /v1/datasets/{name}", grant="admin", mcp=False, command="dataset delete NAME")
def delete_dataset(context: Context, args: NamedDataset) -> Datasets:
    """Delete every version of a dataset that no experiment has used."""
    context.caller.require_project(require_dataset(context.host, args.name).project)
    with context.host.db.write(f"dataset {args.name}") as connection:
        if connection.scalar(sa.select(sa.exists().where(experiments.c.dataset == args.name))):
            raise Refusal(409, "dataset_in_use", f"experiments are pinned to {args.name}, so it stays")
        connection.execute(dataset_cases.delete().where(dataset_cases.c.dataset == args.name))
        connection.execute(datasets.delete().where(datasets.c.name == args.name))
    return list_datasets.function(context)
