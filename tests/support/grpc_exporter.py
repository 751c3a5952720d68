"""OTLP over gRPC, one call at a time."""

import grpc


def export_by_grpc(port, key, body=b"", timeout_s=60):
    """The name of the call's status."""
    # Without the second option, all channels to one address share a connection.
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        try:
            export(body, timeout_s, [("x-api-key", key)] if key else [])
        except grpc.RpcError as error:
            return error.code().name
    return "OK"
