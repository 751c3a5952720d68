"""The hooks. A plugin is a module that implements some of them with `@hookimpl`.

Each hook is called at most once in a process, when what it gives is first needed. It returns one
object, a list of them or `None`, and the answers of all plugins are joined in plugin-name order. It
must not block or do I/O. An implementation takes only the arguments it wants: `host`, and `settings`,
which is the plugin's own validated group. One that raises, hangs or returns the wrong type is named, and
what it would have given is left out; for an authenticator or a redactor, the server stops instead.
"""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import pluggy

if TYPE_CHECKING:
    from fastapi import APIRouter

    from superwitness.access.principals import Authenticator
    from superwitness.cli.commands import Command
    from superwitness.host import Host, Service
    from superwitness.inspection.checks import Check
    from superwitness.jobs import Job
    from superwitness.meters import Meter
    from superwitness.operations import Operation
    from superwitness.runs.findings import Detector
    from superwitness.runs.sources import AttemptSource, RunSource
    from superwitness.steps.dialects import Dialect
    from superwitness.store.migrate import Migrations
    from superwitness.summaries.observers import RunObserver
    from superwitness.telemetry.engines import LogEngine, MetricEngine, TraceEngine
    from superwitness.telemetry.masking import Redactor
    from superwitness.verdicts.sinks import VerdictSink

hookspec = pluggy.HookspecMarker("superwitness")
hookimpl = pluggy.HookimplMarker("superwitness")

T = TypeVar("T")
Some: TypeAlias = T | list[T] | None


@hookspec
def register_run_source(host: "Host", settings: Any) -> "Some[RunSource]":
    """A product that owns runs, named `<source>:<ref>`. It is asked about a run on every read."""


@hookspec
def register_attempt_source(host: "Host", settings: Any) -> "Some[AttemptSource]":
    """A product that executes runs and knows their attempts. It is asked beside the run's source."""


@hookspec
def register_trace_engine(host: "Host", settings: Any) -> "Some[TraceEngine]":
    """Where spans live. The first answer wins, so a default engine uses `@hookimpl(trylast=True)`."""


@hookspec
def register_log_engine(host: "Host", settings: Any) -> "Some[LogEngine]":
    """Where log records live. The first answer wins, as for the trace engine."""


@hookspec
def register_metric_engine(host: "Host", settings: Any) -> "Some[MetricEngine]":
    """Where OTLP metrics are passed on to. The first answer wins; with none, they are not kept."""


@hookspec
def register_meter(host: "Host", settings: Any) -> "Some[Meter]":
    """Something that is told of each HTTP request, and of each source that a run document reads."""


@hookspec
def register_verdict_sink(host: "Host", settings: Any) -> "Some[VerdictSink]":
    """A destination that is sent every verdict, in order, at least once."""


@hookspec
def register_authenticator(host: "Host", settings: Any) -> "Some[Authenticator]":
    """A way to recognise bearer tokens other than this server's own keys."""


@hookspec
def register_redactor(host: "Host", settings: Any) -> "Some[Redactor]":
    """A filter on the ingest path. It runs after the built-in one, before any engine."""


@hookspec
def register_dialect(host: "Host", settings: Any) -> "Some[Dialect]":
    """A reader of one family of instrumentation. Every dialect sees every span."""


@hookspec
def register_detector(host: "Host", settings: Any) -> "Some[Detector]":
    """A check that looks for one kind of anomaly each time a run is summarised."""


@hookspec
def register_run_observer(host: "Host", settings: Any) -> "Some[RunObserver]":
    """Something that keeps its own tables, or enqueues jobs, in the transaction that stores a summary."""


@hookspec
def register_operation(host: "Host", settings: Any) -> "Some[Operation[Any]]":
    """A function made with `@operation`, from which a route, an MCP tool and a command are derived."""


@hookspec
def register_router(host: "Host", settings: Any) -> "Some[APIRouter]":
    """HTTP routes that are not JSON operations. They must call `authenticate` themselves."""


@hookspec
def register_command(host: "Host", settings: Any) -> "Some[Command]":
    """A function made with `@command`: one that is more than an operation, as when it reads local files."""


@hookspec
def register_job(host: "Host", settings: Any) -> "Some[Job]":
    """A kind of background work, which survives restarts and is shared between servers."""


@hookspec
def register_service(host: "Host", settings: Any) -> "Some[Service]":
    """Something that runs for as long as the server does, such as a second listener."""


@hookspec
def register_migrations(host: "Host", settings: Any) -> "Some[Migrations]":
    """The Alembic branch for the plugin's own tables."""


@hookspec
def register_check(host: "Host", settings: Any) -> "Some[Check]":
    """A question for `superwitness doctor` to ask, beyond each source's and sink's own `check`."""
