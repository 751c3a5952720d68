"""Catches the OpenTelemetry spans that an agent makes while it answers a case."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from superwitness.plugin.reading import ORIGIN
from superwitness_evals.experiments.model import root_id_of


class Catcher(SpanProcessor):
    def __init__(self) -> None:
        self._open: dict[int, list[ReadableSpan]] = {}

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        # The program's own exporter may send this span first, and it must not pass for production.
        if span.context.trace_id in self._open:
            span.set_attribute(ORIGIN, "experiment")

    def on_end(self, span: ReadableSpan) -> None:
        if span.context and (caught := self._open.get(span.context.trace_id)) is not None:
            caught.append(span)

    @contextmanager
    def under(self, trace_id: str) -> Iterator[list[ReadableSpan]]:
        """Spans made inside become children of the root that the server will write for this trace."""
        number, sampled = int(trace_id, 16), trace.TraceFlags(trace.TraceFlags.SAMPLED)
        root = trace.NonRecordingSpan(
            trace.SpanContext(number, int(root_id_of(trace_id), 16), False, sampled)
        )
        token = context.attach(trace.set_span_in_context(root))
        try:
            yield self._open.setdefault(number, [])
        finally:
            del self._open[number]
            context.detach(token)


# A provider cannot be rid of a processor, so each gets one for good.
_CATCHERS: WeakKeyDictionary[trace.TracerProvider, Catcher] = WeakKeyDictionary()


def catcher_of(provider: trace.TracerProvider | None) -> Catcher:
    if provider is None and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(TracerProvider())
    provider = provider or trace.get_tracer_provider()
    if provider not in _CATCHERS:
        _CATCHERS[provider] = Catcher()
        if add := getattr(provider, "add_span_processor", None):
            add(_CATCHERS[provider])
    return _CATCHERS[provider]


def as_otlp(spans: Sequence[ReadableSpan]) -> bytes:
    return encode_spans(spans).SerializeToString()
