"""What the monitor's operations have in common."""

from datetime import timedelta
from typing import Annotated, Any

from msgspec import Struct
from pydantic import AfterValidator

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
