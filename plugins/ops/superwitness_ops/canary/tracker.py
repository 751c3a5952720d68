"""The results file, in JSON Lines, and what it proves."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from superwitness.plugin import SettingsError
from superwitness_ops.files import replace_file

FLOWS = {
    1: "run, card, stage and gates",
    2: "attempts and their harness",
    3: "hub spans",
    4: "node agent span",
    5: "SuperPipeline span",
    6: "gate decided by a person",
    7: "verdict over MCP",
    8: "error line",
    9: "no content in telemetry",
    10: "failure alerted",
}
GATE, ERROR_LINE, ALERT = 6, 8, 10


class CorruptTracker(SettingsError):
    """A line of the results file cannot be read. As for a wrong setting, the command exits 2."""


class Check(Struct):
    id: int
    name: str
    passed: bool = field(name="pass")
    detail: str = ""
    query: str = ""


class GateResolution(Struct):
    run_id: str
    gate_id: str
    decision: str | None
    judge_kind: str
    passed: bool = field(name="pass")
    detail: str
    observed_at: datetime


class Proof(Struct):
    flow: int
    at: datetime
    run_ref: str = ""
    output: str = ""
    query: str = ""


class Result(Struct, kw_only=True, omit_defaults=True):
    v: Literal[1]
    trigger: str
    started_at: datetime
    ended_at: datetime
    board_id: str
    passed: bool = field(name="pass")
    checks: list[Check] | None
    forced: bool = False
    card_id: str = ""
    run_id: str = ""
    run_outcome: str = ""
    gate_pending: bool = False
    error: str = ""
    gate_resolutions: list[GateResolution] = []
    proofs: list[Proof] = []

    def ref_of(self, run_id: str) -> str:
        return f"superpipeline:{self.board_id}/{run_id}"

    def proved(self) -> Iterator[Proof]:
        """A pending gate passes its check, and proves nothing until a person has decided it."""
        yield from self.proofs
        for check in self.checks or ():
            if check.passed and check.id != GATE:
                yield Proof(check.id, self.ended_at, self.ref_of(self.run_id), check.detail, check.query)
        for gate in self.gate_resolutions:
            if gate.passed:
                yield Proof(GATE, gate.observed_at, self.ref_of(gate.run_id), gate.detail)


def _lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().splitlines() if path.exists() else []
    except OSError as error:
        raise CorruptTracker(f"cannot read {path}: {error.strerror}") from error


def read_results(path: Path) -> list[Result]:
    results = []
    for number, line in enumerate(_lines(path), 1):
        try:
            results += [msgspec.json.decode(line, type=Result)] if line.strip() else []
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise CorruptTracker(f"line {number} of {path} is not a canary result: {error}") from error
    return results


def record(path: Path, result: Result, *, amends_last: bool = False) -> None:
    lines = [line for line in _lines(path) if line.strip()]
    kept = lines[:-1] if amends_last else lines
    replace_file(path, b"".join(line + b"\n" for line in [*kept, msgspec.json.encode(result)]))


class Flow(Struct):
    flow: int
    name: str
    proven: bool = False
    proof: Proof | None = None
    regressed: bool = False
    """It has been proven, and failed when it was last checked."""
    last_failure: str | None = None


class Status(Struct):
    runs_recorded: int
    last_run: datetime | None
    last_run_pass: bool | None
    proven: int
    accepted: bool
    accepted_at: datetime | None
    flows: list[Flow]


def status_of(results: list[Result]) -> Status:
    flows = {number: Flow(number, name) for number, name in FLOWS.items()}
    for result in results:
        for proof in result.proved():
            if (flow := flows.get(proof.flow)) and not flow.proven:
                flow.proven, flow.proof = True, proof
        for check in result.checks or ():
            if flow := flows.get(check.id):
                flow.regressed = flow.proven and not check.passed
                flow.last_failure = flow.last_failure if check.passed else check.detail
    times = [flow.proof.at for flow in flows.values() if flow.proof]
    accepted, last = len(times) == len(FLOWS), results[-1] if results else None
    return Status(
        len(results),
        last.started_at if last else None,
        last.passed if last else None,
        len(times),
        accepted,
        max(times) if accepted else None,
        list(flows.values()),
    )
