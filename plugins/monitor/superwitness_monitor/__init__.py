"""Watches live runs: rules, signals, regressions, notifications, topics and KPIs.

Each hook imports what it gives, so that a process which only ingests loads little of it.
"""

from typing import Any

from superwitness.plugin import (
    Check,
    Host,
    Job,
    Manifest,
    Migrations,
    Operation,
    Service,
    bundled_migrations,
    hookimpl,
    operations_in,
)
from superwitness.plugin.detecting import RunObserver
from superwitness_monitor.settings import MonitorSettings

manifest = Manifest(settings=MonitorSettings, requires=("evals", "providers"))


@hookimpl
def register_run_observer() -> RunObserver:
    from superwitness_monitor.arrivals import Arrivals

    return Arrivals()


@hookimpl
def register_operation() -> list[Operation[Any]]:
    from superwitness_monitor import kpis, models
    from superwitness_monitor.notifications import channels
    from superwitness_monitor.rules import catalogue, trials
    from superwitness_monitor.signals import reading, triage
    from superwitness_monitor.topics import listing
    from superwitness_monitor.watch import releases, thresholds

    return operations_in(
        catalogue, trials, reading, triage, channels, releases, thresholds, listing, kpis, models
    )


@hookimpl
def register_job(host: Host) -> list[Job]:
    from superwitness_monitor.notifications.delivering import DELIVER
    from superwitness_monitor.rules.sweeping import SWEEP
    from superwitness_monitor.sifting import SIFT
    from superwitness_monitor.topics.refreshing import REFRESH
    from superwitness_monitor.watch.watching import watch_job

    return [SIFT, SWEEP, DELIVER, watch_job(host), REFRESH]


@hookimpl
def register_service(host: Host) -> Service:
    from superwitness_monitor.analyst import Analyst

    return host.shared(Analyst)


@hookimpl
def register_scorer() -> list[Any]:
    from superwitness_monitor.scorers import checks, judges, patterns

    return [kind() for kind in (patterns.Pattern, *checks.KINDS, *judges.KINDS)]


@hookimpl
def register_page() -> list[Any]:
    from superwitness.plugin.web import pages_in
    from superwitness_monitor.pages import fleet, rules, signals

    return pages_in(signals, rules, fleet)


@hookimpl
def register_panel() -> list[Any]:
    from superwitness_monitor.pages import fleet, signals

    return [fleet.health, signals.open_signals, fleet.models, signals.signals_of_run]


@hookimpl
def register_navigation() -> list[Any]:
    from superwitness.plugin.web import NavLink

    return [
        NavLink("Signals", "/signals", "Observe", "bell", 5, key="g"),
        NavLink("Watch", "/watch", "Observe", "gauge", 6, key="w"),
        NavLink("Topics", "/topics", "Observe", "topics", 7, key="t"),
        NavLink("Rules", "/rules", "Judge", "filter", 5, key="u"),
        NavLink("Notifications", "/settings/notifications", "Settings", order=20, grant="admin"),
    ]


@hookimpl(optionalhook=True)
def register_demo_data() -> Any:
    from superwitness_monitor.demo import fill

    return fill


@hookimpl
def register_check(host: Host) -> Check:
    from superwitness_monitor.doctor import examine

    return Check("rules and channels", lambda: examine(host))


@hookimpl
def register_eraser() -> Any:
    from superwitness_monitor.erasing import MonitorEraser

    return MonitorEraser()


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("monitor")
