"""What the monitor's operations have in common."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

from msgspec import Struct
from pydantic import AfterValidator

from superwitness.plugin.commands import more, table
from superwitness.plugin.text import parse_duration


def check_period(text: str) -> str:
    if len(text) > 32 or parse_duration(text) > timedelta(days=366):
        raise ValueError("must be at most 366d")
    return text


Period = Annotated[str, AfterValidator(check_period)]
"""A duration such as `90s` or `7d`, kept as it was written."""


class Deleted(Struct):
    deleted: str

    @staticmethod
    def show(answer: dict[str, Any]) -> str:
        return f"{answer['deleted']} is deleted"


def _cell(value: Any) -> Any:
    return "; ".join(value) if isinstance(value, list) else value


def show_list(name: str, fields: str, empty: str) -> Callable[[dict[str, Any]], Any]:
    """Shows these fields of the answer's list of that name as a table, and says if there is more."""

    def show(answer: dict[str, Any]) -> Any:
        from rich.console import Group

        if not answer[name]:
            return empty
        headers = [field.replace("_", " ").capitalize() for field in fields.split()]
        rows = [[_cell(item[field]) for field in fields.split()] for item in answer[name]]
        paging = more(answer) if "next_cursor" in answer else []
        return Group(table(headers, rows, whole=["Id", "Ref"]), *paging)

    return show
