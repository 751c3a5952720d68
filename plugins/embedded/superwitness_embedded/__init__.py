"""The built-in trace and log engine: compressed chunks in a second SQLite file, or in Postgres."""

from superwitness.plugin import Host, Job, Migrations, bundled_migrations, hookimpl
from superwitness.plugin.telemetry import LogEngine, TraceEngine
from superwitness.plugin.upkeep import Eraser
from superwitness_embedded.engine import EmbeddedLogs, EmbeddedTraces
from superwitness_embedded.erasing import IdleEngineEraser
from superwitness_embedded.packing import PACK
from superwitness_embedded.tables import database_of


@hookimpl(trylast=True)
def register_trace_engine(host: Host) -> TraceEngine:
    return EmbeddedTraces(host)


@hookimpl(trylast=True)
def register_log_engine(host: Host) -> LogEngine:
    return EmbeddedLogs(host)


@hookimpl
def register_migrations(host: Host) -> Migrations:
    return bundled_migrations("embedded", host.shared(database_of))


@hookimpl
def register_eraser() -> Eraser:
    return IdleEngineEraser()


@hookimpl
def register_job() -> Job:
    return PACK
