"""Signed calls to users' own endpoints: scorers, tools and agents."""

import json
from collections.abc import Mapping
from typing import Any

from superwitness.plugin import Host
from superwitness.plugin.outbound import Answer, CallFailed, Outbound
from superwitness.plugin.text import write_json
from superwitness_providers.public import signature_headers


def post_signed(
    host: Host, url: str, value: Any, timeout_s: float, headers: Mapping[str, str] = {}
) -> Answer:
    """Raises `CallFailed`, or `Refusal` if the policy forbids the URL."""
    body = write_json(value)
    signed = {**headers, **signature_headers(host, url, body)}
    return host.shared(Outbound).post(url, body, signed, timeout_s=timeout_s)


def json_of(answer: Answer, who: str) -> Any:
    """The JSON of a successful answer. Raises `CallFailed`."""
    if not 200 <= answer.status < 300:
        raise CallFailed(f"{who} answered {answer.status}")
    try:
        value = json.loads(answer.body)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise CallFailed(f"{who} did not answer in JSON") from None
    return value
