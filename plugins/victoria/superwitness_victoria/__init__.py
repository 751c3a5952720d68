"""Keeps spans in VictoriaTraces and logs in VictoriaLogs, and passes metrics on to VictoriaMetrics."""

from typing import TYPE_CHECKING

from superwitness.plugin import Host, Manifest, Migrations, bundled_migrations, hookimpl
from superwitness_victoria.settings import VictoriaSettings

if TYPE_CHECKING:
    from superwitness.plugin import Job, Service
    from superwitness.plugin.telemetry import LogEngine, MetricEngine, TraceEngine
    from superwitness.plugin.upkeep import Eraser

manifest = Manifest(settings=VictoriaSettings)


@hookimpl
def register_trace_engine(host: Host, settings: VictoriaSettings) -> "TraceEngine | None":
    from superwitness_victoria.engines import VictoriaTraces

    return VictoriaTraces(host, settings) if settings.traces_url else None


@hookimpl
def register_log_engine(host: Host, settings: VictoriaSettings) -> "LogEngine | None":
    from superwitness_victoria.engines import VictoriaLogs

    return VictoriaLogs(host, settings) if settings.logs_url else None


@hookimpl
def register_metric_engine(settings: VictoriaSettings) -> "MetricEngine | None":
    from superwitness_victoria.metrics import VictoriaMetrics

    return VictoriaMetrics(settings) if settings.metrics_url else None


@hookimpl
def register_service(host: Host, settings: VictoriaSettings) -> "Service | None":
    from superwitness_victoria.discovery import Discovery

    return Discovery(host) if settings.victoria_discover else None


@hookimpl
def register_job(settings: VictoriaSettings) -> "list[Job]":
    from superwitness_victoria.confirming import confirming_job

    return [confirming_job(signal) for signal in ("traces", "logs") if getattr(settings, f"{signal}_url")]


@hookimpl
def register_eraser() -> "Eraser":
    from superwitness_victoria.confirming import HeldEraser

    return HeldEraser()


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("victoria")
