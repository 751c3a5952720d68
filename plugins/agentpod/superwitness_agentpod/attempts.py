"""The hub's ledger of attempts, and their transcripts."""

import re
from datetime import datetime
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from msgspec import Meta, Struct

from superwitness.plugin import Refusal, RunFacts, RunRef, SourceError
from superwitness.plugin.sources import (
    UNKNOWN,
    Attempt,
    Extent,
    Passage,
    Placement,
    RunAttempts,
    TranscriptSource,
)
from superwitness.plugin.upstream import MIB, Product, Reply
from superwitness_agentpod.fingerprints import Fingerprint

T = TypeVar("T")
Time = Annotated[datetime, Meta(tz=True)]

BOARDS = "superpipeline"
"""The one source whose runs the hub executes."""
_EVIDENCE = "/api/evidence"
_REF = re.compile("[A-Za-z0-9][A-Za-z0-9_-]{0,127}/[A-Za-z0-9][A-Za-z0-9_-]{0,127}")


def _is_absent(reply: Reply) -> bool:
    """A 404 from a proxy, or from a hub that lacks the route, says nothing about the thing asked for."""
    return reply.status == 404 and reply.code == "not_found"


def read_evidence(api: Product, path: str, shape: type[T]) -> T | None:
    reply = api.get(_EVIDENCE + path)
    return None if _is_absent(reply) else reply.read(shape)


class _Attempt(Struct):
    id: Annotated[str, Meta(pattern=r"^attempt_[A-Za-z0-9_-]{1,128}\Z")]
    station_id: str
    session_id: str
    state: str
    start_seq: int
    started_at: Time
    fingerprint: Fingerprint
    end_seq: int | None = None
    ended_at: Time | None = None
    agent_principal_id: str | None = None

    def attempt(self) -> Attempt:
        return Attempt(
            id=self.id,
            state=self.state,
            started_at=self.started_at,
            ended_at=self.ended_at,
            agent=self.agent_principal_id or None,
            facets=self.fingerprint.facets(),
            extent=Extent(self.session_id or UNKNOWN, self.start_seq, self.end_seq),
            extra={"station": self.station_id or UNKNOWN, "fingerprint": self.fingerprint.shown()},
        )


class _Dispatch(Struct):
    outcome: str


class _Link(Struct):
    external_source: str | None
    external_run_id: str | None
    board_id: str | None


class _Run(_Link):
    card_id: str | None
    dispatch: _Dispatch | None
    attempts: list[_Attempt]


class Hub(TranscriptSource):
    name = "agentpod"

    def __init__(self, api: Product) -> None:
        self._api = api

    def check(self) -> None:
        self._api.check(f"{_EVIDENCE}/runs/{BOARDS}/run_{0:016}")

    def covers(self, run: RunRef) -> bool:
        return run.source == BOARDS and _REF.fullmatch(run.external_ref) is not None

    def attempts(self, run: RunRef) -> RunAttempts | None:
        board, _, run_id = run.external_ref.partition("/")
        found = read_evidence(self._api, f"/runs/{BOARDS}/{run_id}", _Run)
        if found and (found.external_source, found.external_run_id) != (BOARDS, run_id):
            raise SourceError(f"the hub was asked about {run_id} and answered about another run")
        if found is None or found.board_id not in (None, board):
            return None
        state = found.dispatch.outcome if found.dispatch else None
        facts = RunFacts(state=state, extra={"card": {"id": found.card_id or UNKNOWN}})
        return RunAttempts([attempt.attempt() for attempt in found.attempts], facts)

    def locate(self, attempt_id: str) -> Placement | None:
        if (link := read_evidence(self._api, f"/attempts/{quote(attempt_id, safe='')}", _Link)) is None:
            return None
        run = RunRef(link.external_source or "", f"{link.board_id or ''}/{link.external_run_id or ''}")
        return Placement(run if self.covers(run) else None)

    def transcript(self, passage: Passage) -> dict[str, Any] | None:
        path = f"{_EVIDENCE}/sessions/{quote(passage.session_id, safe='')}/transcript"
        is_page = passage.item is None
        query = {name: getattr(passage, name) for name in ("seq_from", "seq_to", "cursor")}
        query["full"] = 1 if passage.full else None
        reply = self._api.get(
            path if is_page else f"{path}/items/{passage.item}",
            {"X-On-Behalf-Of": passage.reader},
            params={name: value for name, value in query.items() if value is not None},
            timeout_s=passage.timeout_s,
            max_bytes=(32 if is_page else 2) * MIB,
        )
        if reply.status == 400 and reply.code == "bad_range":
            # The hub has one code for both faults, and a cursor is only good with the range that gave it.
            if passage.cursor:
                raise Refusal(400, "invalid_cursor", "send a page's next_cursor with that page's range")
            raise Refusal(400, "range_outside_attempt", "the hub has no events in that range")
        if reply.status == 413:
            raise Refusal(413, "item_too_large", "the hub sends no item over 1 MiB; read it without `full`")
        if _is_absent(reply):
            return None
        body = reply.read(dict[str, Any])
        content = isinstance(body.get("items"), list) if is_page else isinstance(body.get("item"), dict)
        if not content or body.get("session_id") != passage.session_id:
            raise SourceError(f"{reply.url} answered with no transcript, or with another session's")
        return body
