"""What both canaries do to a server."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from superwitness.plugin import SuperWitnessError
from superwitness.plugin.text import write_json
from superwitness.plugin.upstream import Upstream

CALL_TIMEOUT_S = 30


class Unmet(SuperWitnessError):
    """A check found something else than it should."""


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise Unmet(fault)


def attempt(check: Callable[[], str], deadline: float, interval_s: float) -> tuple[bool, str]:
    """Whether the check passed by a `time.monotonic` deadline, and what it last said."""
    while True:
        try:
            return True, check()
        except SuperWitnessError as error:
            fault = str(error)
        except (LookupError, TypeError, AttributeError, msgspec.DecodeError) as error:
            fault = f"an answer is not of the expected shape: {error!r}"
        if time.monotonic() + interval_s > deadline:
            return False, fault
        time.sleep(interval_s)


class Api:
    """An address, with a function that gives the bearer token for it, if any."""

    def __init__(
        self, http: Upstream, url: str, token: Callable[[], str | None], headers: dict[str, str] | None = None
    ) -> None:
        self._http = http
        self._url = url
        self._token = token
        self._headers = headers or {}

    def send(self, method: str, path: str, headers: dict[str, str] | None = None, **content: Any) -> bytes:
        token = self._token()
        headers = self._headers | (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        reply = self._http.request(method, self._url + path, headers=headers, max_bytes=2**27, **content)
        expect(
            reply.status // 100 == 2,
            f"{method} {path or 'OTLP'} answered {reply.status} {reply.code or ''}".strip(),
        )
        return reply.body

    def get(self, path: str, **params: Any) -> Any:
        return msgspec.json.decode(self.send("GET", path, params=params))

    def post(self, path: str, body: Any) -> Any:
        return msgspec.json.decode(self.send("POST", path, json=body))

    def every(self, run_path: str, records: str) -> list[dict[str, Any]]:
        """All of a run's `spans` or `logs`."""
        found, cursor = [], ""
        while cursor is not None:
            page = self.get(f"{run_path}/{records}", limit=500, cursor=cursor)
            found += page[records]
            cursor = page.get("next_cursor")
        return found


def judge_twice(server: Api, ref: str, run_path: str, standard: str, key: str) -> str:
    arguments = {
        "idempotency_key": key,
        "subject_kind": "run",
        "subject_ref": ref,
        "standard": standard,
        "value": {"score": 1},
    }
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "record_verdict", "arguments": arguments},
    }
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}
    ids = []
    for _ in range(2):
        body = server.send("POST", "/mcp", headers, json=call)
        # The answer is JSON, or one server-sent event.
        events = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
        result = msgspec.json.decode(events[-1] if events else body)["result"]
        expect(not result.get("isError"), f"record_verdict refused: {result['content'][0]['text']}")
        ids.append(result["structuredContent"]["id"])
    expect(ids[0] == ids[1], f"one key made two verdicts, {ids[0]} and {ids[1]}")
    shown = [verdict["id"] for verdict in server.get(run_path)["verdicts"]]
    expect(shown.count(ids[0]) == 1, f"the run document does not show {ids[0]} once")
    return f"{ids[0]} was recorded once"


def pairs(attributes: dict[str, str]) -> list[dict[str, Any]]:
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def export(receiver: Api, path: str, signal: str, record: dict[str, Any], resource: dict[str, str]) -> None:
    """Send one span or log record, in OTLP's JSON encoding."""
    outer, inner, records = {
        "traces": ("resourceSpans", "scopeSpans", "spans"),
        "logs": ("resourceLogs", "scopeLogs", "logRecords"),
    }[signal]
    described = {"attributes": pairs({"service.name": "superwitness-canary", **resource})}
    answer = receiver.post(path, {outer: [{"resource": described, inner: [{records: [record]}]}]})
    fault = answer.get("partialSuccess", {}).get("errorMessage")
    expect(not fault, f"the receiver said: {fault}")


def error_line(run_id: str, message: str) -> dict[str, Any]:
    level = {"severityNumber": 17, "severityText": "ERROR", "timeUnixNano": str(time.time_ns())}
    return level | {"body": {"stringValue": message}, "attributes": pairs({"run.id": run_id})}


def find_error_line(server: Api, run_path: str, message: str) -> str:
    lines = server.every(run_path, "logs")
    expect(any(line["message"] == message for line in lines), "the error line is not in the run's logs")
    errors = write_json(server.get(run_path)["errors"]).decode()
    expect(message in errors, "the error line is not in the run's errors")
    return "the error line is in the run's logs and errors"
