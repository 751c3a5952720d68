"""Sends every verdict to a signed webhook, a JSON Lines file or an OTLP endpoint."""

from superwitness.plugin import Host, Manifest, hookimpl
from superwitness.plugin.judging import VerdictSink
from superwitness_sinks.settings import SinkSettings

manifest = Manifest(settings=SinkSettings)


@hookimpl
def register_verdict_sink(host: Host, settings: SinkSettings) -> list[VerdictSink]:
    sinks: list[VerdictSink] = []
    if settings.sink_file:
        from superwitness_sinks.file import FileSink

        sinks.append(FileSink(settings.sink_file))
    if settings.sink_otlp_url:
        from superwitness_sinks.otlp import OtlpSink

        sinks.append(OtlpSink(host, settings.sink_otlp_url, settings.sink_otlp_headers))
    if settings.sink_webhook_url:
        from superwitness_sinks.webhook import WebhookSink

        sinks.append(WebhookSink(settings.sink_webhook_url, settings.sink_webhook_secret))
    return sinks
