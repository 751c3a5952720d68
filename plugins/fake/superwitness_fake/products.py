"""What the board and the hub say of the run."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar

from superwitness.plugin import RunFacts, RunRef, RunSource
from superwitness.plugin.sources import (
    UNKNOWN,
    Attempt,
    Cost,
    Extent,
    Passage,
    Placement,
    RunAttempts,
    SourceVerdict,
    TranscriptSource,
)
from superwitness.plugin.text import parse_time
from superwitness_fake import transcript

RUN = RunRef("superpipeline", "brd_01/run_01")
_ID = "[A-Za-z0-9][A-Za-z0-9_-]{0,127}"
_FINGERPRINT = {
    "digest": "sha256:c1a88701c4409ae0eafb5f51ec7dabbe5f18037c1256baa045ab8cabf7ed3426",
    "harness": "hermes",
    "harness_version": UNKNOWN,
    "model": UNKNOWN,
    "profile": "default",
    "skill_release": "none",
    "reported_by": "hub",
}


def at(clock: str) -> datetime:
    return parse_time(f"2026-10-04T{clock}Z")


def _gate(
    id: str,
    status: str,
    clock: str,
    decision: str | None = None,
    judge: str | None = None,
    run_id: str = "run_01",
) -> SourceVerdict:
    return SourceVerdict(
        id=id,
        kind="gate",
        value={"decision": decision},
        standard="stage:draft",
        at=at(clock),
        judge=judge,
        judge_lookup=judge,
        extra={"status": status, "run_id": run_id},
    )


class FakeBoard(RunSource):
    name = RUN.source
    ref_fields = ("board_id", "run_id")
    root_span = "dispatch"
    unknown_extra: ClassVar[Mapping[str, Any]] = {"card": {"id": UNKNOWN, "title": UNKNOWN}, "stage": UNKNOWN}

    def accepts(self, ref: str) -> bool:
        return re.fullmatch(f"{_ID}/{_ID}", ref) is not None

    def telemetry_id(self, ref: str) -> str:
        return ref.partition("/")[2]

    def read(self, ref: str) -> RunFacts | None:
        if ref != RUN.external_ref:
            return None
        title = "Write the release note"
        return RunFacts(
            title=title,
            project="brd_01",
            state="completed",
            started_at=at("10:00:00"),
            ended_at=at("10:05:00"),
            agent="prn_agent01",
            agent_ref="agt_01",
            cost=Cost("unreported"),
            verdicts=[
                _gate("gate_01", "resolved", "10:20:00", "rejected", "prn_human01"),
                _gate("gate_02", "resolved", "10:30:00", "changes_requested", "hubuser_7f3a", run_id=UNKNOWN),
                _gate("gate_03", "pending", "10:31:00"),
                _gate("gate_04", "cancelled", "10:45:00"),
            ],
            extra={"card": {"id": "crd_01", "title": title}, "stage": "draft"},
        )


class FakeHub(TranscriptSource):
    name = "agentpod"

    def covers(self, run: RunRef) -> bool:
        return run.source == RUN.source

    def attempts(self, run: RunRef) -> RunAttempts | None:
        attempt = Attempt(
            id="attempt_01",
            state="completed",
            started_at=at("10:00:02"),
            ended_at=at("10:04:58"),
            agent="prn_agent01",
            facets={name: _FINGERPRINT[name] for name in ("digest", "harness", "profile", "skill_release")},
            extent=Extent(transcript.SESSION, 1, 9),
            extra={"station": "stn_01", "fingerprint": _FINGERPRINT},
        )
        return RunAttempts([attempt]) if run == RUN else None

    def locate(self, attempt_id: str) -> Placement | None:
        return Placement(RUN) if attempt_id == "attempt_01" else None

    def transcript(self, passage: Passage) -> dict[str, Any] | None:
        return transcript.read(passage)
