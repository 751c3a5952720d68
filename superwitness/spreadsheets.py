"""CSV that is safe to open in a spreadsheet, which would run a cell that looks like a formula."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

# Text that has apostrophes before such a start gets one more, so that `unguarded` can tell the two apart.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@＝＋－＠])")


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    """A cell's text as it was given to `write_csv`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(rows: Iterable[Iterable[Any]], *, continued: bool = False) -> str:
    """A file's text, or with `continued` a later part of it. An apostrophe keeps a formula as text."""
    text = io.StringIO()
    # Unquoted, a semicolon would begin a new cell, and so perhaps a formula, where that is the separator.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_guarded, row) for row in rows)
    # Without the byte-order mark, Excel takes the file for a legacy encoding.
    return text.getvalue() if continued else "\ufeff" + text.getvalue()
