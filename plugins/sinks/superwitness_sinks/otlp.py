"""`gen_ai.evaluation.result` events, as OTLP log records."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from superwitness.plugin import Host, SourceError
from superwitness.plugin.judging import Verdict
from superwitness.plugin.reading import current_ref, runs
from superwitness.plugin.text import parse_time, to_ns
from superwitness_sinks.http import HttpSink

log = logging.getLogger(__name__)

EVENT = "gen_ai.evaluation.result"
_PROTOBUF = {"Content-Type": "application/x-protobuf"}
_INFO = 9
_TRACE_ID = re.compile("[0-9a-f]{32}")
_PIECES = sa.select(runs.c.pieces).where(runs.c.ref == current_ref(sa.bindparam("name", type_=sa.Text)))


def _pairs(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"string_value": value} if isinstance(value, str) else {"double_value": value}}
        for key, value in attributes.items()
        if value not in (None, "")
    ]


def _attributes(verdict: Verdict) -> dict[str, Any]:
    value = verdict.value
    explanation = "\n\n".join(filter(None, (value.get("text"), verdict.comment, verdict.reason)))
    own = ("id", "kind", "basis", "subject_kind", "subject_ref", "judge", "judge_kind", "supersedes")
    return {
        # For backends that are older than the record's own field.
        "event.name": EVENT,
        "gen_ai.evaluation.name": verdict.standard,
        "gen_ai.evaluation.score.value": value.get("score"),
        "gen_ai.evaluation.score.label": value.get("decision") or value.get("label"),
        "gen_ai.evaluation.explanation": explanation,
        # By `superwitness.verdict.id`, our receiver knows not to make a verdict of the event.
        **{f"superwitness.verdict.{name}": getattr(verdict, name) for name in own},
    }


def _context(verdict: Verdict, traces: list[str]) -> dict[str, bytes]:
    """The run's trace and the cited span, if there is no doubt about which trace that span is in."""
    spans = [ref for ref in verdict.evidence_refs if isinstance(ref, str) and len(traces) == 1]
    found = (
        ("trace_id", traces),
        ("span_id", [span for span in spans if re.fullmatch("[0-9a-f]{16}", span)]),
    )
    return {name: bytes.fromhex(ids[0]) for name, ids in found if ids}


class OtlpSink(HttpSink):
    name = "otlp"

    def __init__(self, host: Host, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(url.removesuffix("/v1/logs") + "/v1/logs")
        self._host = host
        self._headers = {**headers, **_PROTOBUF}

    def check(self) -> None:
        """An empty body is a valid export of nothing."""
        self.post(b"", self._headers)

    def _traces(self, verdicts: Sequence[Verdict]) -> dict[str, list[str]]:
        """The trace ids of each subject that is a run or an attempt."""
        names = {verdict.subject_ref for verdict in verdicts if verdict.subject_kind in ("run", "attempt")}
        with self._host.db.read() as connection:
            pieces = {name: connection.scalar(_PIECES, {"name": name}) or () for name in names}
        return {
            name: list(dict.fromkeys(stream for stream, *_ in found if _TRACE_ID.fullmatch(stream)))
            for name, found in pieces.items()
        }

    def deliver(self, verdicts: Sequence[Verdict]) -> None:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as service

        traces = self._traces(verdicts)
        records = [
            {
                "time_unix_nano": to_ns(parse_time(verdict.created_at)),
                "observed_time_unix_nano": time.time_ns(),
                "event_name": EVENT,
                "severity_number": _INFO,
                "attributes": _pairs(_attributes(verdict)),
                **_context(verdict, traces.get(verdict.subject_ref, [])),
            }
            for verdict in verdicts
        ]
        batch: Any = {
            "resource": {"attributes": _pairs({"service.name": "superwitness"})},
            "scope_logs": [{"scope": {"name": "superwitness.verdicts"}, "log_records": records}],
        }
        request = service.ExportLogsServiceRequest(resource_logs=[batch])
        answer = self.post(request.SerializeToString(), self._headers)
        if answer.lstrip().startswith(b"<"):
            raise SourceError("answered with a web page, not as an OTLP endpoint does")
        try:
            partial = service.ExportLogsServiceResponse.FromString(answer).partial_success
        except DecodeError:
            return  # Some backends say that all is well in JSON.
        if partial.rejected_log_records:
            # OTLP forbids sending a request again after a partial success.
            fields = {"rejected": partial.rejected_log_records, "cause": partial.error_message[:500]}
            log.warning("sink.rejected", extra={"sink": self.name, "first": verdicts[0].id, **fields})
