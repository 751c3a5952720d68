"""The host: one configured SuperWitness. Everything else is handed one; nothing is global."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Self, TypeVar

from superwitness.access.principals import Authenticator
from superwitness.access.rates import RateLimiter
from superwitness.builtin import CORE_JOBS, CORE_OBSERVERS, CORE_OPERATIONS, FEATURES
from superwitness.errors import PluginError
from superwitness.hooks.dispatch import Dispatcher, Source
from superwitness.hooks.loader import Plugins
from superwitness.jobs import Job, Jobs
from superwitness.meters import Meter
from superwitness.operations import Operation
from superwitness.runs.findings import Detector
from superwitness.runs.sources import AttemptSource, RunSource
from superwitness.settings import CoreSettings
from superwitness.steps.dialects import Dialect
from superwitness.store.database import Database
from superwitness.store.migrate import Migrations, bundled_migrations, migrate
from superwitness.summaries.observers import RunObserver
from superwitness.summaries.summariser import Summariser
from superwitness.telemetry.engines import LogEngine, MetricEngine, TraceEngine
from superwitness.telemetry.masking import Redactor, built_in_redactors
from superwitness.times import utc_now
from superwitness.verdicts.sinks import VerdictSink
from superwitness.workers import Workers

T = TypeVar("T")


class Service:
    """Something that runs while the server does. `start` is called once the store is migrated."""

    def start(self) -> None:
        """Begin, on threads of its own, and return."""

    def stop(self) -> None:
        """Finish what is under way and return."""


class Host:
    """Creating one checks settings and imports plugins. It touches no file and no network."""

    def __init__(
        self,
        environ: Mapping[str, str],
        *,
        extra_plugins: Mapping[str, Any] | None = None,
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        self.environ = environ
        self.now = clock
        self.settings = CoreSettings.load(environ)
        self.plugins = Plugins(self.settings, environ, extra_plugins or {}, FEATURES)
        self.db = Database(
            self.settings.database_url
            or self.settings.migrate_database_url
            or self.settings.home / "superwitness.db"
        )
        self.dispatcher = Dispatcher(self.settings.source_timeout.total_seconds())
        self.rates = RateLimiter()
        self.jobs = Jobs(self)
        self.summaries = Summariser(self)
        self.workers = Workers(self, self.settings.workers)
        self.uses_processes = False
        """Whether workers are processes. Only `serve` sets it: a process rebuilds its host from `environ`."""
        self._collected: dict[str, list[Any]] = {}
        self._shared: dict[object, Any] = {}
        self._running: list[Service | Jobs | Summariser] = []

    def collect(self, hook: str, kind: type[T], *, first: bool = False) -> list[T]:
        """What every plugin gives for a hook. Each is asked once."""
        if hook not in self._collected:
            self._collected.setdefault(hook, self.plugins.collect(hook, kind, self, first=first))
        return self._collected[hook]

    def plugin_settings(self, kind: type[T]) -> T:
        """The settings of the plugin whose manifest names `kind`, for code that no hook hands them to."""
        return next(one.settings for one in self.plugins.all.values() if isinstance(one.settings, kind))

    def shared(self, build: Callable[["Host"], T]) -> T:
        """`build(host)`, made once, for state that a plugin's hooks and operations have in common."""
        if build not in self._shared:
            self._shared.setdefault(build, build(self))
        made: T = self._shared[build]
        return made

    @cached_property
    def run_sources(self) -> dict[str, RunSource]:
        return {source.name: source for source in reversed(self.collect("register_run_source", RunSource))}

    @cached_property
    def attempt_sources(self) -> list[AttemptSource]:
        return self.collect("register_attempt_source", AttemptSource)

    @cached_property
    def trace_engine(self) -> TraceEngine | None:
        return next(iter(self.collect("register_trace_engine", TraceEngine, first=True)), None)

    @cached_property
    def log_engine(self) -> LogEngine | None:
        return next(iter(self.collect("register_log_engine", LogEngine, first=True)), None)

    @cached_property
    def metric_engine(self) -> MetricEngine | None:
        return next(iter(self.collect("register_metric_engine", MetricEngine, first=True)), None)

    @cached_property
    def meters(self) -> list[Meter]:
        return self.collect("register_meter", Meter)

    @cached_property
    def verdict_sinks(self) -> list[VerdictSink]:
        return self.collect("register_verdict_sink", VerdictSink)

    @cached_property
    def authenticators(self) -> list[Authenticator]:
        return self.collect("register_authenticator", Authenticator)

    @cached_property
    def redactors(self) -> list[Redactor]:
        return [*built_in_redactors(self), *self.collect("register_redactor", Redactor)]

    @cached_property
    def dialects(self) -> list[Dialect]:
        return self.collect("register_dialect", Dialect)

    @cached_property
    def detectors(self) -> list[Detector]:
        return self.collect("register_detector", Detector)

    @cached_property
    def run_observers(self) -> list[RunObserver]:
        return [*CORE_OBSERVERS, *self.collect("register_run_observer", RunObserver)]

    @cached_property
    def job_kinds(self) -> dict[str, Job]:
        return self._by_name("job", "kind", [*CORE_JOBS, *self.collect("register_job", Job)])

    @cached_property
    def operations(self) -> dict[str, Operation[Any]]:
        operations = [*CORE_OPERATIONS, *self.collect("register_operation", Operation)]
        return self._by_name("operation", "name", operations)

    def _by_name(self, noun: str, attribute: str, items: list[T]) -> dict[str, T]:
        """One of two that share a name would never be called, so the server does not start."""
        found: dict[str, T] = {}
        for item in items:
            if found.setdefault(name := getattr(item, attribute), item) is not item:
                plugin = self.plugins.owner_of(item)
                raise PluginError(f"{plugin.name if plugin else 'the core'} repeats the {noun} {name}")
        return found

    @cached_property
    def migrations(self) -> list[Migrations]:
        return [bundled_migrations("core"), *self.collect("register_migrations", Migrations)]

    def migrate(self) -> None:
        """Create or upgrade the store. It is quick when there is nothing to do."""
        migrate(self.db, self.migrations, self.settings.migrate_database_url)

    def assume_migrated(self) -> None:
        for branch in self.migrations:
            (branch.database or self.db).ready = True

    def start(self) -> None:
        """Begin background work, after `migrate`."""
        _ = self.job_kinds  # A fault in them is raised here, and not on the jobs' own thread.
        own: list[Service | Jobs | Summariser] = [self.jobs, self.summaries]
        for service in own + self.collect("register_service", Service):
            service.start()
            self._running.append(service)

    def close(self) -> None:
        while self._running:
            self._running.pop().stop()
        self.workers.close()
        self.dispatcher.close()
        for items in self._collected.values():
            for item in items:
                if isinstance(item, Source):
                    item.close()
                elif isinstance(item, Migrations) and item.database:
                    item.database.close()
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()
