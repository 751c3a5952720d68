"""The fleet's canary: it has a real agent do a small card, and follows the evidence to this server."""

import secrets
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from superwitness.plugin.text import format_time, write_json
from superwitness_ops.canary.access import Access
from superwitness_ops.canary.probing import attempt, error_line, expect, export, find_error_line, judge_twice
from superwitness_ops.canary.tracker import ERROR_LINE, FLOWS, Check, GateResolution, Result

LIMIT = timedelta(minutes=70)
_LOOK_BACK = 7


class FleetCanary:
    """Fills in `result`. It raises if there comes to be no run to check."""

    def __init__(self, access: Access, result: Result) -> None:
        self._access = access
        self._settings = access.settings
        self._result = result
        self._end = time.monotonic() + LIMIT.total_seconds()
        self._markers = [f"swc{kind}{secrets.token_hex(12)}" for kind in ("prompt", "answer")]
        self._line = f"superwitness canary error {secrets.token_hex(8)}"

    def run(self, earlier: Sequence[Result]) -> None:
        result, settings = self._result, self._settings
        self._look_at_gates(earlier)
        self._need(self._make_card, None)
        self._need(self._find_claim, settings.claim_timeout)
        self._need(self._find_end, settings.run_timeout)
        sent, fault = self._try(self._send_line, self._after(None))
        time.sleep(max(0, self._after(settings.settle_delay) - time.monotonic()))
        deadline, path = self._after(settings.doc_timeout), self._path
        flows: list[tuple[Callable[[], str], str]] = [
            (self._run_and_card, f"GET {path}"),
            (self._attempts, f"GET {path}"),
            (self._hub_spans, f"GET {path}/spans"),
            (self._node_span, f"GET {path}/spans"),
            (self._board_span, f"GET {path}/spans"),
            (self._gate, f"GET {path}"),
            (self._verdict, "MCP record_verdict, twice"),
            (lambda: find_error_line(self._access.server, path, self._line), f"GET {path}/logs"),
            (self._no_content, "a search for each marker and control string"),
        ]
        result.checks = []
        for number, (flow, query) in enumerate(flows, 1):
            hopeless = number == ERROR_LINE and not sent
            passed, detail = (False, fault) if hopeless else self._try(flow, deadline)
            result.checks.append(Check(number, FLOWS[number], passed, detail, query))
        result.passed = all(check.passed for check in result.checks)

    def _after(self, wait: timedelta | None) -> float:
        return min(self._end, time.monotonic() + (wait.total_seconds() if wait else 0))

    def _try(self, step: Callable[[], str], deadline: float) -> tuple[bool, str]:
        passed, detail = attempt(step, deadline, self._settings.poll_interval.total_seconds())
        # The results are alerted on and logged, which must not be how a marker reaches an engine.
        for marker in self._markers:
            detail = detail.replace(marker, "[marker]")
        return passed, detail

    def _need(self, step: Callable[[], str], wait: timedelta | None) -> None:
        expect(*self._try(step, self._after(wait)))

    def _make_card(self) -> str:
        task = "This is an automatic check, number {}. Change nothing, and answer with only this word: {}"
        spec = {"kind": "superwitness-canary", "task": task.format(*self._markers)}
        card = {"title": f"SuperWitness canary {self._result.started_at:%Y-%m-%d %H:%M}", "spec": spec}
        self._result.card_id = self._access.board.post("/cards", card)["card"]["id"]
        return "made"

    def _work(self) -> dict[str, Any]:
        attempts = self._access.board.get(f"/cards/{self._result.card_id}/attempts")["attempts"]
        runs: list[dict[str, Any]] = [run for run in attempts if run["stageKey"] == self._settings.work_stage]
        expect(runs, f"no agent claimed the card on the stage {self._settings.work_stage}")
        work = next((run for run in runs if run["outcome"] == "completed"), runs[-1])
        self._result.run_id, self._result.run_outcome = work["runId"], work["outcome"] or ""
        return work

    def _find_claim(self) -> str:
        return str(self._work()["runId"])

    def _find_end(self) -> str:
        # A run that ends another way returns the card to the queue, for the next run.
        work = self._work()
        expect(
            (work["status"], work["outcome"]) == ("ended", "completed"),
            f"the run is {work['outcome'] or work['status']}",
        )
        return "completed"

    @property
    def _path(self) -> str:
        return f"/v1/runs/superpipeline/{self._settings.board_id}/{self._result.run_id}"

    def _gates(self, document: dict[str, Any]) -> list[dict[str, Any]]:
        standard = f"stage:{self._settings.gate_stage}"
        return [v for v in document["verdicts"] if v["kind"] == "gate" and v["standard"] == standard]

    def _run_and_card(self) -> str:
        document = self._access.server.get(self._path)
        run, status = document["run"], document["sources"].get("superpipeline")
        expect(status == "ok", f"superpipeline is {status}")
        expect(run["card"]["id"] == self._result.card_id, f"the card is {run['card']['id']}")
        expect(run["stage"] == self._settings.work_stage, f"the stage is {run['stage']}")
        expect(self._gates(document), f"the run has no gate on the stage {self._settings.gate_stage}")
        return f"{run['ref']} is {run['state']}, on {run['card']['id']}"

    def _attempts(self) -> str:
        harnesses = [one["fingerprint"]["harness"] for one in self._access.server.get(self._path)["attempts"]]
        expect(harnesses, "the run has no attempts")
        expect(set(harnesses) == {self._settings.expect_harness}, f"the harness is {', '.join(harnesses)}")
        return f"{len(harnesses)} attempts by {harnesses[0]}"

    def _spans_of(self, service: str) -> list[dict[str, Any]]:
        return [span for span in self._access.server.every(self._path, "spans") if span["service"] == service]

    def _hub_trace(self) -> str:
        spans = self._spans_of("agentpod-hub")
        trace_id: str = next((span["trace_id"] for span in spans if span["name"] == "dispatch"), "")
        missing = {"dispatch", "attempt", "turn"} - {s["name"] for s in spans if s["trace_id"] == trace_id}
        expect(not missing, f"the hub's trace has no span named {', '.join(sorted(missing))}")
        return trace_id

    def _hub_spans(self) -> str:
        return f"dispatch, attempt and turn are in the trace {self._hub_trace()}"

    def _node_span(self) -> str:
        trace_id = self._hub_trace()
        found = [span for span in self._spans_of("agentpod-node-agent") if span["trace_id"] == trace_id]
        expect(found, f"the trace {trace_id} has no span of agentpod-node-agent")
        return f"{len(found)} spans in the trace {trace_id}"

    def _board_span(self) -> str:
        spans = self._spans_of("superpipeline-api")
        found = [span for span in spans if span["attributes"].get("run.id") == self._result.run_id]
        expect(found, "no span of superpipeline-api has the run.id")
        return f"{len(found)} spans have the run.id"

    def _gate(self) -> str:
        document = self._access.server.get(self._path)
        gates = self._gates(document)
        expect(gates, "the run has no gate")
        self._result.gate_pending = gates[-1]["status"] == "pending"
        if self._result.gate_pending:
            return f"{gates[-1]['id']} waits for a person"
        resolution = _resolution(self._result.run_id, document, gates[-1])
        expect(resolution.passed, resolution.detail)
        self._result.gate_resolutions.append(resolution)
        return resolution.detail

    def _look_at_gates(self, earlier: Sequence[Result]) -> None:
        seen = {gate.run_id for result in earlier for gate in result.gate_resolutions}
        for result in [result for result in earlier if result.gate_pending][-_LOOK_BACK:]:
            if result.run_id not in seen:
                self._try(partial(self._look_at_gate, result), 0)

    def _look_at_gate(self, earlier: Result) -> str:
        document = self._access.server.get(f"/v1/runs/superpipeline/{earlier.board_id}/{earlier.run_id}")
        gate = self._gates(document)[-1]
        # A judge whom the hub could not name just now is asked about again by the next canary.
        if gate["status"] == "cancelled" or (
            gate["status"] == "resolved" and gate["judge_kind"] != "unknown"
        ):
            self._result.gate_resolutions.append(_resolution(earlier.run_id, document, gate))
        return str(gate["status"])

    def _verdict(self) -> str:
        result = self._result
        ref, key = result.ref_of(result.run_id), f"superwitness-canary:{result.run_id}"
        return judge_twice(self._access.server, ref, self._path, self._settings.standard, key)

    def _send_line(self) -> str:
        export(self._access.receiver, "", "logs", error_line(self._result.run_id, self._line), {})
        return "sent"

    def _no_content(self) -> str:
        for signal, control in {"traces": self._result.run_id, "logs": self._line}.items():
            expect(
                not any(self._holds(signal, marker) for marker in self._markers),
                f"the prompt's text is in {signal}",
            )
            expect(self._holds(signal, control), f"the search finds nothing in {signal}, not even {control}")
        return "neither marker is in traces or logs, and both control strings are"

    def _holds(self, signal: str, text: str) -> bool:
        """Victoria is searched whole. The built-in engine has only runs, so this run is read instead."""
        if engine := self._access.engines.get(signal):
            since = format_time(self._result.started_at - timedelta(minutes=5))
            query = f"_time:>={since} | pack_json as row | filter row:{write_json(text).decode()} | limit 1"
            form = {"query": query, "disable_latency_offset": "true"}
            return bool(engine.send("POST", "/select/logsql/query", data=form).strip())
        records = self._access.server.every(self._path, "spans" if signal == "traces" else "logs")
        return text.encode() in write_json(records)


def _resolution(run_id: str, document: dict[str, Any], gate: dict[str, Any]) -> GateResolution:
    decision, kind = gate["value"]["decision"], gate["judge_kind"]
    passed = gate["status"] == "resolved" and kind == "human" and gate["judge"] != document["run"]["agent"]
    detail = f"{gate['id']} is {decision or gate['status']}, by {gate['judge']} ({kind})"
    return GateResolution(run_id, gate["id"], decision, kind, passed, detail, datetime.now(UTC))
