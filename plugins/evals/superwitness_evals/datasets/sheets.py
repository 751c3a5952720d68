"""The rows of a CSV file or a workbook, under whichever row is the header."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, time
from itertools import islice
from typing import Any

from superwitness.plugin import Refusal
from superwitness.plugin.text import clip, unguarded
from superwitness_evals.datasets.cases import MAX_CASE_BYTES

Record = tuple[str, dict[str, Any]]
"""Where in the file, such as `row 14`, and the values there by column."""
Row = tuple[int, Sequence[Any]]
Recognise = Callable[[Sequence[str]], int]
"""How many of these column names a case knows, or 0 if none is the input."""

_ROWS_BEFORE_HEADER = 30
_MAX_UNPACKED_BYTES = 256 * 2**20
_MAX_CELLS = 5_000_000


def bad_file(message: str) -> Refusal:
    return Refusal(400, "invalid_file", message)


def _names(row: Sequence[Any]) -> list[str]:
    return [str(cell or "").strip() for cell in row]


def _header(rows: Iterable[Row], recognise: Recognise) -> tuple[int, int, int]:
    """The known names, the width and the negated number of the best header; a better one is greater."""
    best = 0, 0, 0
    try:
        for number, row in islice(rows, _ROWS_BEFORE_HEADER):
            known, width = recognise(_names(row)), sum(map(bool, _names(row)))
            # A title such as "Questions" is one cell wide, and yields to a real header below it.
            if known and (not best[0] or (best[1] == 1 < width and known > 1)):
                best = known, width, -number
    except csv.Error:
        pass
    return best


def no_input(found: Iterable[str], where: str = "the file") -> Refusal:
    names = ", ".join(f"`{clip(name, 40)}`" for name in islice(filter(None, found), 12)) or "nothing"
    return bad_file(f"{where} has no `input` column; found {names}. Rename one, or give it as input_column")


def _records(rows: Iterable[Row], header_row: int, recognise: Recognise) -> Iterator[Record]:
    header: list[str] = []
    above = 0
    for number, row in rows:
        if number < header_row:
            above = sum(map(bool, _names(row)))
        elif number == header_row:
            header = _names(row)
            # A cell of data may say "question" too, and the rows before it must not pass for a title.
            if 1 < sum(map(bool, header)) <= above and recognise(header) == 1:
                raise bad_file(
                    f"row {number} looks like the header, and so does the row above it. Name the column "
                    "of inputs as input_column, or take out what is above the header"
                )
            if twice := [name for name, count in Counter(header).items() if name and count > 1]:
                raise bad_file(f"row {number} has the column `{twice[0]}` twice")
        elif any(names := _names(row)) and names != header:
            if any(names[len(header) :]):
                raise bad_file(
                    f"row {number} has more cells than the header; quote text that has the separator"
                )
            values = {
                name or f"column {n}": cell
                for n, (name, cell) in enumerate(zip(header, row, strict=False), 1)
            }
            yield f"row {number}", {name: cell if cell.strip() else None for name, cell in values.items()}


def _csv_rows(text: str, delimiter: str, *, strict: bool = False, spaced: bool = False) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, strict=strict, skipinitialspace=spaced
    )
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            yield number, [unguarded(cell) for cell in row]
    except csv.Error as error:
        if strict:
            raise bad_file(
                f"row {number + 1} has a quote that is not closed or not doubled: {error}"
            ) from None


def read_csv(text: str, recognise: Recognise) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CASE_BYTES))
    found = {delimiter: _header(_csv_rows(text, delimiter), recognise) for delimiter in ",;\t|"}
    delimiter = max(found, key=lambda each: found[each])
    known, _, row = found[delimiter]
    if not known:
        top = [row for each in found for _, row in islice(_csv_rows(text, each), 5)]
        raise no_input(_names(max(top, key=len, default=[])))
    # A file of one column has no separator, whatever its sentences hold.
    [(_, names)] = islice(_csv_rows(text, delimiter), -row - 1, -row)
    if len(names) == 1:
        delimiter = "\x1f"
    # Typed by hand, "a, b" has a space after each separator that is no part of the value.
    spaced = any(name.startswith(" ") for name in names[1:])
    return _records(_csv_rows(text, delimiter, strict=True, spaced=spaced), -row, recognise)


def _shown(cell: Any) -> str:
    """A cell's text, near enough to what its author sees."""
    value, style = cell.value, cell.number_format or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, int | float):
        if plain := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", style):
            decimals = len(plain[2] or "")
            width = len(plain[1]) + (decimals and decimals + 1)
            return f"{value * (100 if plain[3] else 1):0{width}.{decimals}f}{plain[3]}"
        return f"{value:.15g}"
    return "" if value is None else str(value).replace("_x000D_", "")


def _sheet_rows(values: Any, formulas: Any) -> Iterator[Row]:
    cells = 0
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs write a size that leaves rows out.
    for number, (row, written) in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
        if (cells := cells + len(row) + 1) > _MAX_CELLS:
            raise bad_file(f"the sheet has more than {_MAX_CELLS:,} cells")
        for cell, source in zip(row, written, strict=True):
            unsaved = source.data_type == "f" and cell.value is None and cell.data_type != "str"
            if unsaved or cell.data_type == "e":
                raise bad_file(
                    f"cell {source.coordinate} has a formula with no value; mend it and save again"
                )
        yield number, [_shown(cell) for cell in row]


def read_workbook(data: bytes, recognise: Recognise, sheet: str | None) -> list[Record]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _MAX_UNPACKED_BYTES:
            raise bad_file(f"the workbook unpacks to more than {_MAX_UNPACKED_BYTES // 2**20} MB")
        values, formulas = (
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False)
        )
        titles = [
            each.title
            for each in values.worksheets
            if each.title == sheet or (not sheet and each.sheet_state == "visible")
        ]
        if not titles:
            raise bad_file(f"there is no sheet {sheet}; found {', '.join(values.sheetnames)}")
        tops = {
            title: list(enumerate(values[title].iter_rows(max_row=_ROWS_BEFORE_HEADER, values_only=True), 1))
            for title in titles
        }
        headers = {title: -best[2] for title in titles if (best := _header(tops[title], recognise))[0]}
        if not headers:
            raise no_input(
                max(
                    (_names(row) for _, row in tops[titles[0]]),
                    key=lambda names: sum(map(bool, names)),
                    default=[],
                )
            )
        if len(headers) > 1:
            raise bad_file(f"several sheets have cases ({', '.join(headers)}); name one as sheet")
        [(title, header_row)] = headers.items()
        rows = list(_sheet_rows(values[title], formulas[title]))
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise bad_file(f"the file is not an xlsx workbook that can be read: {error}") from None
    width = max(len(row) for _, row in rows)
    padded = ((n, [*row, *[""] * (width - len(row))] if n == header_row else row) for n, row in rows)
    return list(_records(padded, header_row, recognise))
