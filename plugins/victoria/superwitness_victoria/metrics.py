"""Passes OTLP metrics on to VictoriaMetrics."""

from superwitness.plugin.telemetry import MetricEngine
from superwitness_victoria.endpoint import Endpoint, Rejected
from superwitness_victoria.settings import VictoriaSettings

_INSERT = "/opentelemetry/v1/metrics"


class VictoriaMetrics(MetricEngine):
    name = "victoria"

    def __init__(self, settings: VictoriaSettings) -> None:
        self._endpoint = Endpoint(settings, "metrics")

    def check(self) -> None:
        # An empty request tries the address and the credential, and stores nothing.
        self._endpoint.insert(_INSERT, b"", compress=False)

    def write(self, request: bytes) -> str | None:
        try:
            self._endpoint.insert(_INSERT, request, compress=False)
        except Rejected:
            return "VictoriaMetrics refused these metrics"
        return None

    def close(self) -> None:
        self._endpoint.close()
