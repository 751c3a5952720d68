"""Import and export."""

import base64
import json
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Context, Refusal, operation
from superwitness.plugin.text import as_text, write_csv
from superwitness_evals.access import may_evaluate
from superwitness_evals.datasets.operations import MAX_BODY_BYTES, DatasetVersion, NamedDataset
from superwitness_evals.datasets.reading import JSON_COLUMNS, read_cases
from superwitness_evals.datasets.sheets import bad_file
from superwitness_evals.datasets.versions import Saved, load_cases, require_dataset, save_cases

MAX_FILE_BYTES = 32 * 2**20
Format = Literal["jsonl", "json", "csv"]


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refusal(413, "body_too_large", f"a dataset's file may be at most {MAX_FILE_BYTES // 2**20} MB")


class ImportDataset(NamedDataset):
    text: str | None = Field(None, description="The text of a CSV, JSON Lines or JSON file.")
    base64: str | None = Field(
        None, description="In place of `text`, the bytes of one of those or of an xlsx."
    )
    replace: bool = Field(False, description="Leave out the cases that the file does not have.")
    input_column: str | None = None
    expected_column: str | None = None
    sheet: str | None = Field(None, description="Which sheet, if several have cases.")
    encoding: str | None = Field(None, description="Such as `cp1252`, if it is not UTF-8 or UTF-16.")


@operation(
    "POST /v1/datasets/{name}/import",
    grant="verdicts:write",
    authorize=may_evaluate,
    max_body_bytes=MAX_BODY_BYTES,
)
def import_dataset(context: Context, args: ImportDataset) -> Saved:
    """Add a file's cases to a dataset, which is made if it is new. If one row is wrong, none is added."""
    if (args.text is None) == (args.base64 is None):
        raise bad_file("give the file as either text or base64")
    try:
        data = base64.b64decode(args.base64 or "") if args.text is None else args.text.encode()
    except ValueError as error:
        raise bad_file(f"base64: {error}") from None
    check_size(len(data))
    named = {"input": args.input_column, "expected": args.expected_column}
    columns = {field: name for field, name in named.items() if name}
    cases, notes = read_cases(
        data, columns, encoding=args.encoding if args.base64 else None, sheet=args.sheet
    )
    saved = save_cases(context, args.name, cases, replace=args.replace)
    saved.notes += notes
    return saved


def csv_text(rows: Sequence[dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return write_csv([columns, *([as_text(row.get(name)) for name in columns] for row in rows)])


def flat(row: dict[str, Any]) -> dict[str, Any]:
    """A case's JSON, changed so that it comes back the same from CSV."""
    for column, field in JSON_COLUMNS.items():
        value = row.get(field)
        # A plain cell would come back as text, with no blanks around nothing and no carriage returns.
        if value is not None and (not isinstance(value, str) or not value.strip() or "\r" in value):
            row[column], row[field] = json.dumps(value, ensure_ascii=False), None
    return row


class ExportDataset(DatasetVersion):
    format: Format = "jsonl"


class Exported(Struct):
    filename: str
    cases: int
    text: str


@operation("GET /v1/datasets/{name}/export", grant="read")
def export_dataset(context: Context, args: ExportDataset) -> Exported:
    """Give a whole version as the text of a file, which imports back unchanged."""
    dataset = require_dataset(context.host, args.name, args.version)
    cases = load_cases(context.host, dataset.name, dataset.version)
    if args.format == "csv":
        text = csv_text([flat(case.as_json()) for case in cases])
    elif args.format == "json":
        text = json.dumps([case.as_json() for case in cases], ensure_ascii=False, indent=2) + "\n"
    else:
        text = "".join(f"{case.as_text()}\n" for case in cases)
    return Exported(f"{dataset.name}-v{dataset.version}.{args.format}", len(cases), text)
