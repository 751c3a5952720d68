"""Reads what users' own endpoints answer."""

from typing import Any

from superwitness.plugin.outbound import Answer, CallFailed
from superwitness_evals.scorers.subjects import plain_json


def json_of(answer: Answer, who: str) -> Any:
    """The JSON of a successful answer. Raises `CallFailed`."""
    if not 200 <= answer.status < 300:
        raise CallFailed(f"{who} answered {answer.status}")
    text = answer.body.decode("utf-8-sig", errors="replace")
    if (value := plain_json(text)) == text:
        raise CallFailed(f"{who} did not answer in JSON")
    return value
