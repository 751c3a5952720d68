"""Cuts a session's spans into a run for each root, and fills in what the SDK only implies."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from superwitness.plugin.steps import Turn, as_count, first_of, parsed
from superwitness.plugin.telemetry import Span, Telemetry
from superwitness.plugin.text import as_text, short_hash
from superwitness_agentx import attributes as keys

_ERROR = 2
_GAP_NS = 1000


def tops_of(spans: Sequence[Span]) -> dict[str, str]:
    """For each span, the id of its root, or of its highest ancestor that has not arrived."""
    parents = {span.span_id: span.parent_id for span in spans}
    tops: dict[str, str] = {}
    for above in parents:
        path = set()
        while above not in tops and above not in path and parents.get(above):
            path.add(above)
            above = parents[above]
        top = tops.setdefault(above, above)
        tops.update(dict.fromkeys(path, top))
    return tops


def _listed(span: Span, *names: str) -> list[dict[str, Any]]:
    items = parsed(first_of(span.attributes, *names))
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _failure(call: dict[str, Any]) -> str:
    return as_text(call.get("error")) or ("failed" if call.get("success") is False else "")


def _implied(parent: Span, kind: str, number: int, call: dict[str, Any]) -> Span:
    attributes = {
        keys.KIND: kind,
        keys.INPUT: as_text(first_of(call, "input", "query")),
        keys.OUTPUT: as_text(call.get("output")),
        keys.LATENCY_MS: as_count(first_of(call, "latency_ms", "duration_ms")),
        keys.UNTIMED: True,
    }
    id, name = short_hash(f"{parent.span_id} {kind} {number}", 16), as_text(call.get("name")) or kind
    span = Span(parent.trace_id, id, parent.span_id, name, 0, 0, keys.given(attributes), parent.resource)
    return replace(span, status=_ERROR, status_message=error) if (error := _failure(call)) else span


def _with_listed_calls(spans: list[Span]) -> list[Span]:
    """A span lists its tool calls, and some of them were also sent as spans. Each is to count once."""
    by_id = {span.span_id: span for span in spans}
    left = [(span, *call) for span in spans for call in enumerate(_listed(span, *keys.CALL_LISTS))]
    free = {s.span_id: s for s in spans if s.parent_id and s.attributes.get(keys.KIND, "tool") == "tool"}
    for by_input in (True, False):
        alike: defaultdict[tuple[str, str], deque[Span]] = defaultdict(deque)
        for span in free.values():
            alike[span.name, span.attributes.get(keys.INPUT, "") if by_input else ""].append(span)
        calls, left = left, []
        for parent, number, call in calls:
            twins = alike[as_text(call.get("name")), as_text(call.get("input")) if by_input else ""]
            if not twins or twins[0] is parent:
                left.append((parent, number, call))
                continue
            twin = free.pop(twins.popleft().span_id)
            twin = replace(twin, attributes=twin.attributes | {keys.KIND: "tool"})
            if not twin.status and (error := _failure(call)):
                twin.status, twin.status_message = _ERROR, error
            by_id[twin.span_id] = twin
    retrievals = [(span, *step) for span in spans for step in enumerate(_listed(span, keys.RETRIEVALS))]
    return [
        *by_id.values(),
        *(_implied(parent, "retrieval", number, step) for parent, number, step in retrievals),
        *(_implied(parent, "tool", number, call) for parent, number, call in left),
    ]


def _completed(spans: list[Span]) -> Iterator[Span]:
    """A span that was sent with no start is put after those that were sent before it."""
    parents = {span.parent_id for span in spans}
    reached = {s.span_id: s.start_ns for s in spans if keys.UNTIMED not in s.attributes}
    latest_ns = 0
    for span in spans:
        attributes = span.attributes
        if span.parent_id in reached:
            if keys.UNTIMED in attributes:
                start_ns = max(reached[span.parent_id], latest_ns) + _GAP_NS
                took_ms = attributes.get(keys.LATENCY_MS)
                end_ns = 0 if took_ms is None else start_ns + round(max(0, took_ms) * 1e6)
                span = replace(span, start_ns=start_ns, end_ns=end_ns)
            latest_ns = max(latest_ns, span.start_ns)
            # Latencies are cut to whole milliseconds, so a span can seem to end before its children.
            reached[span.parent_id] = max(reached[span.parent_id], span.end_ns, reached.get(span.span_id, 0))
        # A span with children has their model as its own, so only one without is itself a call.
        is_leaf = span.parent_id and span.span_id not in parents
        if is_leaf and keys.KIND not in attributes and "gen_ai.request.model" in attributes:
            span = replace(span, attributes=attributes | {keys.KIND: "llm"})
        yield span


def split_session(spans: Sequence[Span]) -> list[Turn]:
    tops = tops_of(spans)
    trees: defaultdict[str, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.attributes.get(keys.RECEIVED_NS, 0)):
        trees[tops[span.span_id]].append(span)
    turns = []
    for top, sent in trees.items():
        tree = sorted(_completed(_with_listed_calls(sent)), key=lambda span: span.start_ns)
        roots = [span for span in tree if not span.parent_id]
        # Until an inner span arrived, its children were a run that was named after it.
        inner = sorted({span.parent_id for span in sent} - {"", top})
        formerly = list(map(keys.run_id_of_root, inner))
        turns.append(Turn(keys.run_id_of_root(top), Telemetry(tree), bool(roots), formerly, roots))
    return turns
