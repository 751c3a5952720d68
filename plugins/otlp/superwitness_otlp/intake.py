"""What HTTP and gRPC share: a bounded queue in front of the workers that decode and store."""

import logging
import threading
from concurrent.futures import Future
from typing import Any, NamedTuple

from superwitness.plugin import Host, Refusal
from superwitness.plugin.access import Principal
from superwitness.plugin.limits import overloaded
from superwitness.plugin.telemetry import ingest
from superwitness_otlp.decoding import decode, inflate
from superwitness_otlp.evaluations import record_evaluations
from superwitness_otlp.metrics import pass_on
from superwitness_otlp.protobuf import RESPONSES
from superwitness_otlp.settings import OtlpSettings

log = logging.getLogger(__name__)

# Exporters give up after 10 s. A 503 before then makes them send the batch again.
DEADLINE_S = 8
_QUEUE_BYTES = 96 * 2**20
_REASONS_SHOWN = 3


class Batch(NamedTuple):
    signal: str
    body: bytes
    is_json: bool = False
    compressed: bool = False


class Receipt(NamedTuple):
    rejected: int = 0
    message: str = ""

    def response(self, signal: str) -> Any:
        kind, counter = RESPONSES[signal]
        return (
            kind(partial_success={counter: self.rejected, "error_message": self.message})
            if self.message
            else kind()
        )


def settings_of(host: Host) -> OtlpSettings:
    return OtlpSettings.load(host.environ)


def receive(host: Host, batch: Batch, sender: Principal) -> Receipt:
    """Decode and durably store one request."""
    if batch.signal == "metrics" and not host.metric_engine:
        return Receipt(0, "metrics are not kept: this server stores traces and logs; see SW_METRICS_URL")
    body = inflate(batch.body, host.shared(settings_of).otlp_max_bytes) if batch.compressed else batch.body
    if batch.signal == "metrics" and host.metric_engine:
        return Receipt(*pass_on(host, host.metric_engine, body, is_json=batch.is_json))
    telemetry, rejected = decode(batch.signal, body, is_json=batch.is_json)
    rejected += ingest(host, telemetry, sender)
    reasons = list(dict.fromkeys([*rejected, *record_evaluations(host, telemetry, sender)]))
    more = [f"and {len(reasons) - _REASONS_SHOWN} more"] if len(reasons) > _REASONS_SHOWN else []
    return Receipt(len(rejected), "; ".join([*reasons[:_REASONS_SHOWN], *more]))


def as_refusal(error: BaseException) -> Refusal:
    """Exporters drop a batch on a 500, so every fault that is not the request's own is a 503."""
    if isinstance(error, Refusal):
        return error
    if not isinstance(error, TimeoutError):
        log.error("ingest.failed", exc_info=error)
    return overloaded()


class Intake:
    """Counts the bytes of requests that are queued or being stored."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._held = 0
        self._lock = threading.Lock()

    def _hold(self, size: int) -> None:
        with self._lock:
            if self._held and self._held + size > _QUEUE_BYTES:
                raise overloaded()
            self._held += size

    def _release(self, size: int) -> None:
        with self._lock:
            self._held -= size

    def submit(self, batch: Batch, sender: Principal) -> Future[Receipt]:
        size = len(batch.body)
        self._hold(size)

        def done(_future: object) -> None:
            self._release(size)
            self._host.summaries.wake()

        try:
            future = self._host.workers.submit(receive, batch, sender)
        except BaseException:
            self._release(size)
            raise
        future.add_done_callback(done)
        return future
