"""OTLP over gRPC."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc

from superwitness.plugin import Host, Refusal, Service, SuperWitnessError
from superwitness.plugin.access import authenticate_token, token_in
from superwitness_otlp.http import RPC_CODES
from superwitness_otlp.intake import DEADLINE_S, Batch, Intake, as_refusal
from superwitness_otlp.settings import OtlpSettings

_SERVICES = {
    "traces": "trace.v1.TraceService",
    "logs": "logs.v1.LogsService",
    "metrics": "metrics.v1.MetricsService",
}
_STATUSES = {status.value[0]: status for status in grpc.StatusCode}


def _status(refusal: Refusal) -> tuple[grpc.StatusCode, str]:
    return _STATUSES.get(RPC_CODES.get(refusal.status, -1), grpc.StatusCode.INVALID_ARGUMENT), refusal.message


class GrpcListener(Service):
    def __init__(self, host: Host, settings: OtlpSettings) -> None:
        self._host = host
        self._address = str(settings.grpc_listen)
        options = [
            ("grpc.max_receive_message_length", settings.otlp_max_bytes),
            ("grpc.so_reuseport", 0),
            # Probing widens each window until the bodies of all the calls that wait are held in memory.
            ("grpc.http2.bdp_probe", 0),
        ]
        handlers = [
            grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{service}",
                {"Export": grpc.unary_unary_rpc_method_handler(partial(self._export, signal))},
            )
            for signal, service in _SERVICES.items()
        ]
        self._server = grpc.server(ThreadPoolExecutor(8, "grpc"), handlers, options=options)

    def start(self) -> None:
        try:
            self._server.add_insecure_port(self._address)
        except RuntimeError as error:
            raise SuperWitnessError(f"cannot listen on {self._address}; set SW_GRPC_LISTEN") from error
        self._server.start()

    def stop(self) -> None:
        self._server.stop(DEADLINE_S).wait()

    def _export(self, signal: str, body: bytes, context: Any) -> bytes:
        try:
            sender = authenticate_token(self._host, token_in(dict(context.invocation_metadata())))
            sender.require("telemetry:write")
            receipt = self._host.shared(Intake).submit(Batch(signal, body), sender).result(DEADLINE_S)
        except Exception as error:
            # A name for the refusal here would make a cycle, which keeps the body until a collection.
            context.abort(*_status(as_refusal(error)))
        return bytes(receipt.response(signal).SerializeToString())
