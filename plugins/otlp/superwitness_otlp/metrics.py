"""Passes metrics on to the metric engine, in protobuf whatever they came in."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from superwitness.plugin import Host, Refusal
from superwitness.plugin.limits import check_json_density
from superwitness.plugin.sources import source_refusal
from superwitness.plugin.telemetry import MetricEngine
from superwitness_otlp.protobuf import REQUESTS, parse_protobuf

_TIMEOUT_S = 30


def pass_on(host: Host, engine: MetricEngine, body: bytes, *, is_json: bool) -> tuple[int, str]:
    """Returns how many data points were refused, and why."""
    if is_json:
        check_json_density(body)
    try:
        request: Any = (
            json_format.Parse(body, REQUESTS["metrics"](), ignore_unknown_fields=True)
            if is_json
            else parse_protobuf("metrics", body)
        )
    except (DecodeError, json_format.ParseError, ValueError) as error:
        raise Refusal(400, "invalid_body", f"the body is not OTLP metrics: {error}") from None
    outcome = host.dispatcher.call(engine, engine.write, request.SerializeToString(), timeout_s=_TIMEOUT_S)
    if outcome.failed:
        raise source_refusal("metrics", "unavailable")
    if not outcome.value:
        return 0, ""
    metrics = (
        m for outer in request.resource_metrics for scope in outer.scope_metrics for m in scope.metrics
    )
    return sum(
        len(getattr(m, kind).data_points) for m in metrics if (kind := m.WhichOneof("data"))
    ), outcome.value
