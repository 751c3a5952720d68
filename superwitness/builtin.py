"""The operations, jobs and observers that the core brings."""

from superwitness.access import authentication, keys
from superwitness.configurations import catalogue
from superwitness.operations import operations_in
from superwitness.prices import overrides, repricing
from superwitness.runs import (
    adopting,
    attempts,
    breakdown,
    details,
    document,
    enrichment,
    finding_lists,
    listing,
    polling,
    projects,
    reports,
    rollups,
    step_lists,
    totals,
)
from superwitness.summaries.observers import RunObserver
from superwitness.verdicts import history, recording, rubrics, sink_control, sinks

CORE_OPERATIONS = operations_in(
    attempts,
    authentication,
    breakdown,
    details,
    document,
    finding_lists,
    history,
    keys,
    listing,
    overrides,
    projects,
    recording,
    reports,
    rubrics,
    sink_control,
    step_lists,
    totals,
)

CORE_JOBS = [
    adopting.ADOPT,
    enrichment.CATCH_UP,
    enrichment.ENRICH,
    repricing.REPRICE,
    rollups.FOLD,
    polling.POLL,
    polling.START_POLLING,
    sinks.DELIVER,
    sinks.RESUME,
]

CORE_OBSERVERS: list[RunObserver] = [
    catalogue.ConfigurationKeeper(),
]

FEATURES = ("accounts", "imports", "inspection", "quality", "replay", "search", "upkeep", "web")
"""Packages of the core that are always on, and whose `hooks` module joins in as a plugin would."""
