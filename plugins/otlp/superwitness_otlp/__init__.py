"""Receives OTLP over HTTP and gRPC, and reads the common instrumentation dialects."""

from typing import TYPE_CHECKING

from superwitness.plugin import Host, Manifest, Service, hookimpl
from superwitness.plugin.importing import Importer
from superwitness.plugin.steps import Dialect
from superwitness_otlp.dialects import DIALECTS
from superwitness_otlp.settings import OtlpSettings

if TYPE_CHECKING:
    from fastapi import APIRouter

manifest = Manifest(settings=OtlpSettings)


@hookimpl
def register_dialect() -> list[Dialect]:
    return [dialect() for dialect in DIALECTS]


@hookimpl
def register_importer() -> Importer:
    from superwitness_otlp.files import OtlpFiles

    return OtlpFiles()


@hookimpl
def register_router() -> "APIRouter":
    from superwitness_otlp.http import router

    return router


@hookimpl
def register_service(host: Host, settings: OtlpSettings) -> Service | None:
    if settings.grpc_listen is None:
        return None
    from superwitness_otlp.grpc import GrpcListener

    return GrpcListener(host, settings)
