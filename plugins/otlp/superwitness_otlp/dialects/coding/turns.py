"""Cuts a coding agent's session into a run for each prompt."""

from bisect import bisect_right
from operator import attrgetter

from superwitness.plugin.steps import Turn
from superwitness.plugin.telemetry import Log, Telemetry
from superwitness_otlp.dialects.coding.agents import GEMINI, agent_of_span, event_of
from superwitness_otlp.dialects.coding.events import PROMPT_EVENT
from superwitness_otlp.dialects.shapes import text_of

_WORK_EVENTS = ("api_response", "api_error", "sse_event", "tool_result", "tool_call")


def _named(session: str, name: str) -> str:
    # Gemini CLI's ids are `<session>########<count>`, or the session's alone for a single prompt.
    return "-".join(filter(None, (session, name.removeprefix(session).lstrip("#"))))


def _prompt_id(session: str, log: Log) -> str | None:
    if own := text_of(log.attributes, "prompt.id", "prompt_id"):
        return _named(session, own)
    return _named(session, str(log.at_ns // 10**6)) if event_of(log)[1] == PROMPT_EVENT else None


def _is_work(log: Log) -> bool:
    return event_of(log)[1] in _WORK_EVENTS or "input_tokens" in log.attributes


def split_session(session: str, telemetry: Telemetry) -> list[Turn]:
    """A record without a prompt's id belongs to the prompt before it, and start-up to the first."""
    logs = sorted(telemetry.logs, key=lambda log: (log.at_ns, event_of(log)[1] != PROMPT_EVENT))
    ids = [_prompt_id(session, log) for log in logs]
    prompted = {id for id, log in zip(ids, logs, strict=True) if event_of(log)[1] == PROMPT_EVENT}
    unprompted = _named(session, "start")
    turns: dict[str, Telemetry] = {}
    formerly: dict[str, set[str]] = {}
    starts: list[int] = []
    waiting: list[Log] = []
    latest = None
    for own, log in zip(ids, logs, strict=True):
        # Gemini CLI gives its sub-agents and errands ids of their own.
        is_inner = latest in prompted and own not in prompted and event_of(log)[0] is GEMINI
        id = latest if is_inner or own is None else own
        if id is None and not _is_work(log):
            waiting.append(log)
            continue
        id = id or unprompted
        if id not in turns:
            turns[id], formerly[id], latest = Telemetry([], waiting), set() if turns else {unprompted}, id
            starts.append(log.at_ns)
            waiting = []
        turns[id].logs.append(log)
        formerly[id].add(own or id)
    if not turns:
        return _by_trace(session, telemetry)
    order = list(turns)
    for span in telemetry.spans:
        id = order[max(0, bisect_right(starts, span.end_ns) - 1)]
        turns[id].spans.append(span)
        formerly[id].add(_named(session, span.trace_id))
    return [Turn(id, records, id != latest, sorted(formerly[id] - {id})) for id, records in turns.items()]


def _by_trace(session: str, telemetry: Telemetry) -> list[Turn]:
    """Until an event comes, a trace that has a call stands for a prompt."""
    traces: dict[str, Telemetry] = {}
    for span in sorted(telemetry.spans, key=attrgetter("start_ns")):
        traces.setdefault(span.trace_id, Telemetry()).spans.append(span)
    return [
        Turn(_named(session, trace_id), records, any(not span.parent_id for span in records.spans))
        for trace_id, records in traces.items()
        if any((agent := agent_of_span(span)) and span.name in agent.calls for span in records.spans)
    ]
