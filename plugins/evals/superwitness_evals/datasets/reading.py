"""Cases from a file: CSV, xlsx, JSON Lines or JSON."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import ValidationError

from superwitness.plugin.limits import check_json_density
from superwitness.plugin.text import as_text
from superwitness_evals.datasets.cases import Case
from superwitness_evals.datasets.sheets import Record, bad_file, no_input, read_csv, read_workbook
from superwitness_evals.datasets.versions import MAX_CASES

# Each field's usual names, the surest first.
_NAMES = {field: [field] for field in Case.model_fields} | {
    "input": ["input", "inputs", "question", "questions", "query", "user_input", "prompt"],
    "expected": [
        *("expected", "expected_output", "expected_answer", "expected_result", "expected_results"),
        *("expected_response", "reference", "ground_truth", "ideal", "target", "answer", "output", "outputs"),
    ],
    "id": ["id", "case_id"],
    "guideline": ["guideline", "judge_guideline"],
    "context": ["context", "retrieval_context"],
}
STRUCTURED = ("expected_tools", "history", "follow_ups", "paraphrases", "metadata", "source", "recorded")
"""The fields that a spreadsheet's cell holds as JSON."""
JSON_COLUMNS = {f"{field}_json": field for field in ("input", "expected", "guideline", "context")}
"""Where an exported CSV file puts a value that is not plain text."""


@lru_cache(1024)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def _fields(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The field that each known column stands for."""
    by_plain = {_plain(name): name for name in reversed(names)}
    found = {by_plain[_plain(name)]: field for field, name in chosen.items() if _plain(name) in by_plain}
    for field in _NAMES.keys() - chosen.keys():
        if name := next((by_plain[usual] for usual in _NAMES[field] if usual in by_plain), None):
            found.setdefault(name, field)
    return found


def _json_records(text: str) -> Iterator[Record]:
    check_json_density(text.encode(errors="replace"))
    decoder, at, line = json.JSONDecoder(), 0, 1
    values: list[tuple[str, Any]] = []
    blank = re.compile(r"(?:[\s\ufeff]|(?:#|//).*)*+")
    try:
        while len(values) <= MAX_CASES and (start := blank.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            values.append((f"line {(line := line + text.count(chr(10), at, start))}", value))
            at, line = end, line + text.count("\n", start, end)
    except json.JSONDecodeError as error:
        raise bad_file(f"line {error.lineno} is not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise bad_file(f"line {line} is nested too deeply, or has a number that is too long") from None
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and "input" not in _fields(list(whole), {}).values():
        lists = [value for value in whole.values() if isinstance(value, list) and value]
        whole = lists[0] if len(lists) == 1 and isinstance(lists[0][0], dict) else None
    if isinstance(whole, list):
        values = [(f"item {number}", item) for number, item in enumerate(whole[: MAX_CASES + 1], 1)]
    for where, value in values:
        if not isinstance(value, dict | str):
            raise bad_file(f'{where} is not an object such as {{"input": "…", "expected": "…"}}')
        yield where, value if isinstance(value, dict) else {"input": value}


def _from_cell(field: str, text: str) -> Any:
    if field in STRUCTURED and text.lstrip()[:1] in ("[", "{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise ValueError(f"{field} starts as JSON does, but is not JSON") from None
    if field == "expected_tools":
        return [name.strip() for name in re.split(r"[,;\n]", text) if name.strip()]
    if field in ("follow_ups", "paraphrases"):
        return [line for line in text.splitlines() if line.strip()]
    return text


def _case(values: dict[str, Any], fields: Mapping[str, str], *, cells: bool) -> Case:
    known: dict[str, Any] = {}
    rest: dict[str, Any] = {}
    for name, value in values.items():
        field = fields.get(name)
        if value is None:
            continue
        if cells and name in JSON_COLUMNS:
            known[JSON_COLUMNS[name]] = json.loads(value)
            continue
        value = _from_cell(field, value) if cells and field else value
        # Other tools use these names for other things.
        foreign = field in ("source", "recorded", "metadata") and not isinstance(value, dict)
        if foreign or not field:
            rest[name] = value
        else:
            known[field] = as_text(value) if field in ("context", "guideline") else value
    if rest:
        known["metadata"] = known.get("metadata", {}) | rest
    return Case.model_validate(known)


def _text(data: bytes, encoding: str | None) -> str:
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except LookupError:
        raise bad_file(f"{encoding} is not the name of an encoding") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise bad_file(
            f"line {line} is not {encoding or 'UTF-8'}; save the file as UTF-8, or give its encoding, "
            "which for Excel's plain CSV in Western Europe and America is cp1252"
        ) from None


def _unfenced(text: str) -> str:
    """A chat assistant's answer, saved whole, has the file in a Markdown fence."""
    bare = text.strip()
    if bare.startswith("```") and bare.endswith("\n```"):
        return "\n" + bare.partition("\n")[2].removesuffix("```")
    return text


def read_cases(
    data: bytes, columns: Mapping[str, str], *, encoding: str | None = None, sheet: str | None = None
) -> tuple[list[Case], list[str]]:
    """The cases, and notes on how the file was read. `columns` gives a field's column where it is unusual."""

    def recognise(names: Sequence[str]) -> int:
        fields = _fields(names, columns)
        return len(fields) if "input" in fields.values() else 0

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise bad_file("this is an old .xls workbook, or one with a password; save it as plain .xlsx or CSV")
    if data.startswith(b"PK\x03\x04"):
        records, cells = read_workbook(data, recognise, sheet), True
    else:
        text = _unfenced(_text(data, encoding))
        cells = not re.match(r'(?:\s|(?:#|//).*+)*+(\{\s*["}\']|\[\s*[\[{"\]])', text)
        found = (
            read_csv(text.replace("\r\n", "\n"), recognise) if cells and text.strip() else _json_records(text)
        )
        records = list(islice(found, MAX_CASES + 1))
    if not records:
        raise bad_file("the file has no cases")
    if len(records) > MAX_CASES:
        raise bad_file(f"the file has more cases than the {MAX_CASES:,} that a dataset may have")
    names = list(dict.fromkeys(name for _, values in records for name in values))
    if missing := [name for name in columns.values() if _plain(name) not in map(_plain, names)]:
        raise bad_file(f"there is no column `{missing[0]}`; found {', '.join(names)}")
    fields = _fields(names, columns)
    cases = []
    places: dict[str, str] = {}
    for where, values in records:
        own = fields if cells else _fields(list(values), columns)
        if not cells and "input" not in own.values():
            raise no_input(values, where)
        try:
            cases.append(case := _case(values, own, cells=cells))
        except ValidationError as error:
            fault = error.errors()[0]
            words = "is empty" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
            raise bad_file(f"{where}: {'.'.join(map(str, fault['loc'][:4]))}: {words}") from None
        except (ValueError, RecursionError) as error:
            raise bad_file(f"{where}: {error}") from None
        if case.id and places.setdefault(case.id, where) != where:
            raise bad_file(f"{where} has the id {case.id!r}, as {places[case.id]} does")
    notes = [f"`{name}` was read as {field}." for name, field in fields.items() if _plain(name) != field]
    filled = {name for _, values in records for name, value in values.items() if value is not None}
    if others := [
        name for name in names if name in filled and name not in fields and name not in JSON_COLUMNS
    ]:
        notes.append(f"Kept as metadata: {', '.join(others[:20])}{', …' if others[20:] else ''}.")
    return cases, notes
