"""The attributes and ids that are written as the SDK's spans arrive, and read as they become runs."""

import re
from typing import Any

from superwitness.plugin.telemetry import Attributes
from superwitness.plugin.text import as_text, short_hash

SCOPE = "agentx-python"
SESSION_PREFIX = "agentx-"
KIND = "agentx.span_kind"
LISTED_CALLS = "agentx.tool_calls"
RETRIEVALS = "agentx.retrieval_steps"
# These four are named so that they stay when the server drops content.
BARE_CALLS = "superwitness.agentx.tool_calls"
RECEIVED_NS = "superwitness.agentx.received_ns"
UNTIMED = "superwitness.agentx.untimed"
"""On a span that was sent with no start. It then has `LATENCY_MS`, if that is known."""
LATENCY_MS = "superwitness.agentx.latency_ms"
CALL_LISTS = LISTED_CALLS, BARE_CALLS
INPUT, OUTPUT = "input.value", "output.value"
PROMPT = "superwitness.prompt"


def run_id_of_root(span_id: str) -> str:
    return short_hash(f"agentx {span_id}", 32)


def prompt_of(name: Any, version: Any) -> str:
    """`support@3`, from a version that is written as `3`, `v3` or `support@v3`."""
    number = re.fullmatch(r"(?:.*@)?v?([0-9]+)", as_text(version))
    return f"{as_text(name)}@{number[1]}" if name and number else as_text(name)


def given(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None and value != ""}
