"""The run document: everything known of one run, joined for each request."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import sqlalchemy as sa
from msgspec import Struct, structs

from superwitness.errors import Refusal, SourceStatus, StoreUnavailable
from superwitness.operations import Context, operation
from superwitness.runs.findings import Finding
from superwitness.runs.gathering import Gathered, RunReader
from superwitness.runs.inquiry import Answers, Inquiry
from superwitness.runs.listing import ListedRun, RunLinks, links_of, listed_run
from superwitness.runs.recording import Notice, Recording
from superwitness.runs.refs import RUN_PATH, RunArguments, RunRef
from superwitness.runs.sources import UNKNOWN, Attempt, Cost, RunFacts, RunSource
from superwitness.runs.tables import FINISHED
from superwitness.runs.terminal import show_run
from superwitness.steps.usage import RunUsage
from superwitness.telemetry.masking import REDACTED
from superwitness.text import as_text
from superwitness.times import format_ns, format_optional, from_ns
from superwitness.verdicts.shown import shown_source_verdicts, shown_stored_verdicts

if TYPE_CHECKING:
    from superwitness.host import Host

MAX_ERRORS = 50
_READ = ("ok", "not_found")
Unknown = Literal["unknown"]


class Trace(Struct):
    trace_ids: list[str]
    status: Literal["joined", "partial", "none", "unknown"]
    sampled: bool | Unknown


class ErrorLine(Struct):
    service: str
    message: str
    trace_id: str
    at: str


class RunDocument(Struct, kw_only=True):
    run: dict[str, Any]
    attempts: list[dict[str, Any]]
    trace: Trace
    errors: list[ErrorLine]
    """The oldest error lines in the run's logs; `error_count` says how many there are."""
    error_count: int | None
    verdicts: list[dict[str, Any]]
    cost: Cost
    log_count: int | Unknown
    sources: dict[str, SourceStatus]
    links: RunLinks
    input: str | None
    output: str | None
    error: str | None
    config: dict[str, str]
    session_id: str | None
    case_id: str | None
    user_id: str | None
    usage: RunUsage
    findings: list[Finding]
    notices: list[Notice]


@operation(f"GET {RUN_PATH}", grant="read", command="show REF", show=show_run)
def get_run(context: Context, args: RunArguments) -> RunDocument:
    """Read one run: its state, input and output, attempts, usage, cost, findings and verdicts.

    A source that is down is named in `sources`, and the rest still answers.
    """
    return join_run(context.host, args.run)[0]


def join_run(host: "Host", run: RunRef) -> tuple[RunDocument, Recording]:
    """The document, with the recording behind it for a caller that shows steps too."""
    inquiry = Inquiry(host, run)
    reader = RunReader(host, run)
    if reader.run != run:
        inquiry = Inquiry(host, reader.run)
    gathered, answers = reader.gather(), inquiry.wait()
    statuses = answers.statuses | {"traces": gathered.traces, "logs": gathered.logs, "errors": gathered.logs}
    for meter in host.meters:
        for source, status in statuses.items():
            meter.source_read(source, status)
    if not (reader.row or answers.found or answers.failed):
        if reader.store_error:
            raise reader.store_error
        if answers.statuses or not gathered.pieces:
            raise Refusal(404, "run_not_found", f"no source knows the run {run}")
    recording = reader.recording(gathered)
    listed = listed_run(host, reader.row) if reader.row else None
    # The stored summary stands in for telemetry that has expired or cannot be read now.
    is_missing = gathered.gone or not recording.telemetry or gathered.traces not in _READ
    told: Any = listed if listed and is_missing else recording
    attempts = answers.attempts or _recorded_attempts(recording)
    usage, cost = _usage_and_cost(told.usage, answers, run.source)
    errors = [log for log in recording.telemetry.logs if log.level == "error"]
    verdicts, verdicts_status = _verdicts(host, reader.run, answers, attempts)
    logs_read = gathered.logs in _READ
    return RunDocument(
        run=_run(host, reader.run, reader.row, answers, recording),
        attempts=_attempts(attempts, recording, gathered.traces),
        trace=_trace(recording, gathered.traces, host.run_sources.get(reader.run.source)),
        errors=[
            ErrorLine(log.resource.service, as_text(log.body), log.trace_id, format_ns(log.at_ns))
            for log in errors[:MAX_ERRORS]
        ],
        error_count=len(errors) if logs_read else None,
        verdicts=verdicts,
        cost=cost,
        log_count=len(recording.telemetry.logs) if logs_read else "unknown",
        sources=statuses | {"verdicts": verdicts_status},
        links=links_of(host, str(reader.run)),
        input=told.input or None,
        output=told.output or None,
        error=told.error,
        config=(listed.config if listed else recording.facets) | answers.facets,
        session_id=listed.session_id if listed else recording.session or None,
        case_id=listed.case_id if listed else recording.case or None,
        user_id=listed.user_id if listed else recording.user or None,
        usage=usage,
        findings=listed.findings if listed else [],
        notices=_notices(listed, told, gathered),
    ), recording


def _overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """`top` over `base`, where `top` knows."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _overlay(merged[key], value)
        else:
            merged[key] = merged.get(key, UNKNOWN) if value in (None, "", UNKNOWN) else value
    return merged


def _stated(facts: RunFacts) -> dict[str, Any]:
    plain = {name: getattr(facts, name) for name in ("title", "project", "agent", "agent_ref", "state")}
    times = {"started_at": format_optional(facts.started_at), "ended_at": format_optional(facts.ended_at)}
    return plain | times | facts.extra


def _run(
    host: "Host", ref: RunRef, row: sa.Row[Any] | None, answers: Answers, recording: Recording
) -> dict[str, Any]:
    source = host.run_sources.get(ref.source)
    run = _overlay({"ref": str(ref), **(source.unknown_extra if source else {})}, _stated(RunFacts()))
    run |= {"status": row.status if row else None, "origin": row.origin if row else "production"}
    if row:
        run = _overlay(run, {"title": row.title, "project": row.scope_id})
    # What a live source fails to say is unknown, rather than whatever it once reported.
    if row and not answers.failed:
        stored = RunFacts(
            state=row.source_status if row.reported else row.status,
            started_at=row.started_at,
            ended_at=row.ended_at,
            agent=row.executor or row.executor_name,
        )
        run = _overlay(run, _stated(stored)) | ({} if row.status in FINISHED else {"ended_at": None})
    elif not answers.statuses and recording.started_ns:
        run = _overlay(
            run, _stated(RunFacts(state=recording.status, started_at=from_ns(recording.started_ns)))
        )
    attempts = answers.attempts
    seen = RunFacts(
        agent=next((attempt.agent for attempt in attempts if attempt.agent), None),
        started_at=min((attempt.started_at for attempt in attempts if attempt.started_at), default=None),
    )
    for facts in (seen, *(found.facts for found in answers.by_source), answers.facts):
        run = _overlay(run, _stated(facts)) if facts else run
    if answers.facts:
        run["ended_at"] = format_optional(answers.facts.ended_at)
    return run


def _recorded_attempts(recording: Recording) -> list[Attempt]:
    """For a run with no attempt source, the attempts that its spans name in `attempt.id`."""
    attempts: dict[str, Attempt] = {}
    for step in recording.by_span.values():
        if step.attempt and step.attempt not in attempts:
            attempts[step.attempt] = Attempt(
                id=step.attempt,
                state="failed" if step.error else "completed" if step.end_ns else None,
                started_at=from_ns(step.start_ns) if step.start_ns else None,
                ended_at=from_ns(step.end_ns) if step.end_ns else None,
            )
    return list(attempts.values())


def _attempts(
    attempts: Sequence[Attempt], recording: Recording, traces: SourceStatus
) -> list[dict[str, Any]]:
    spans = Counter(step.attempt for step in recording.by_span.values())
    return [
        {
            "id": attempt.id,
            "state": attempt.state or UNKNOWN,
            "started_at": format_optional(attempt.started_at) or UNKNOWN,
            "ended_at": format_optional(attempt.ended_at),
            **(structs.asdict(attempt.extent) if attempt.extent else {}),
            **attempt.extra,
            "span_count": spans[attempt.id] if traces in _READ else UNKNOWN,
        }
        for attempt in attempts
    ]


def _trace(recording: Recording, traces: SourceStatus, source: RunSource | None) -> Trace:
    spans = recording.telemetry.spans
    trace_ids = list(dict.fromkeys(span.trace_id for span in spans))
    if not spans:
        return Trace([], "none" if traces in _READ else "unknown", "unknown")
    root = source.root_span if source else None
    joined = len(trace_ids) == 1 and any(not span.parent_id and root in (None, span.name) for span in spans)
    return Trace(trace_ids, "joined" if joined else "partial", True)


def _usage_and_cost(usage: RunUsage, answers: Answers, source: str) -> tuple[RunUsage, Cost]:
    stated = answers.facts and answers.facts.cost
    if stated and stated.usd is not None:
        return structs.replace(usage, usd=stated.usd, usd_basis=stated.basis, unpriced_calls=0), stated
    if usage.usd_basis:
        status = "partial" if usage.unpriced_calls else usage.usd_basis
        return usage, Cost(status, usage.input_tokens, usage.output_tokens, usage.usd)
    unknown = usage.unpriced_calls or answers.statuses.get(source, "ok") != "ok"
    return usage, stated or Cost(
        "unknown" if unknown else "unreported", usage.input_tokens, usage.output_tokens
    )


def _verdicts(
    host: "Host", run: RunRef, answers: Answers, attempts: Sequence[Attempt]
) -> tuple[list[dict[str, Any]], SourceStatus]:
    shown = shown_source_verdicts(host, run, answers.facts.verdicts if answers.facts else [], answers.failed)
    try:
        return shown + shown_stored_verdicts(host, run, [attempt.id for attempt in attempts]), "ok"
    except StoreUnavailable:
        return shown, "unavailable"


def _notices(listed: ListedRun | None, told: ListedRun | Recording, gathered: Gathered) -> list[Notice]:
    notices = [*told.notices, *(Notice("caveat", caveat) for caveat in gathered.caveats)]
    stored = [notice for notice in listed.notices if notice.kind in ("unread", "caveat")] if listed else []
    stored += [gathered.gone] if gathered.gone else []
    if listed and REDACTED in (listed.title or "") and all(notice.kind != "masked" for notice in notices):
        stored.append(Notice("masked", "A secret was masked in this run's title."))
    return notices + [notice for notice in stored if notice not in notices]
