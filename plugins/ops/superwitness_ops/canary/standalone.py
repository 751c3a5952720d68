"""The canary that needs only this server: it sends a marked run, reads it back and judges it."""

import secrets
import time
from collections.abc import Callable, Iterator

from superwitness.plugin.reading import ORIGIN
from superwitness.plugin.text import write_json
from superwitness_ops.canary.probing import (
    Api,
    attempt,
    error_line,
    expect,
    export,
    find_error_line,
    judge_twice,
    pairs,
)


def check_server(server: Api, run_id: str, timeout_s: float) -> Iterator[tuple[str, bool, str]]:
    """Each check's name, whether it passed, and why. The first to fail is the last."""
    marker, path = f"canary {secrets.token_hex(8)}", f"/v1/runs/otlp/{run_id}"

    def healthy() -> str:
        failing = {
            name: status for name, status in server.get("/health")["sources"].items() if status != "ok"
        }
        expect(not failing, ", ".join(f"{name} is {status}" for name, status in failing.items()))
        return "every source answers"

    def send() -> str:
        asked = write_json([{"role": "user", "parts": [{"type": "text", "content": marker}]}]).decode()
        attributes = {
            "run.id": run_id,
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.input.messages": asked,
        }
        ids = {"traceId": secrets.token_hex(16), "spanId": secrets.token_hex(8), "name": "canary"}
        times = dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), str(time.time_ns()))
        # This origin keeps the run out of lists, totals and rules.
        resource = {ORIGIN: "playground"}
        export(server, "/v1/traces", "traces", ids | times | {"attributes": pairs(attributes)}, resource)
        export(server, "/v1/logs", "logs", error_line(run_id, marker), resource)
        return "a span and a log line were taken"

    def read() -> str:
        document = server.get(path)
        expect(document["input"] == marker, "the run does not have the input that was sent")
        expect(document["run"]["status"] == "succeeded", "the run has not been summarised")
        return "the run has its input and a summary"

    checks: list[tuple[str, Callable[[], str], float]] = [
        ("health", healthy, 0),
        ("send", send, 0),
        ("read", read, timeout_s),
        ("logs", lambda: find_error_line(server, path, marker), timeout_s),
        ("judge", lambda: judge_twice(server, f"otlp:{run_id}", path, "stage:canary", run_id), 0),
    ]
    for name, check, patience_s in checks:
        passed, detail = attempt(check, time.monotonic() + patience_s, 0.25)
        yield name, passed, detail
        if not passed:
            return
