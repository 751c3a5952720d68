"""Datasets, scorers, experiments, the playground and the gate.

Each hook imports what it gives, so that a process which only ingests loads none of it.
"""

from typing import Any

from superwitness.plugin import (
    Command,
    Host,
    Job,
    Manifest,
    Migrations,
    Operation,
    bundled_migrations,
    hookimpl,
    operations_in,
)
from superwitness.plugin.web import NavLink, Page, Panel, pages_in
from superwitness_evals import specs

manifest = Manifest(requires=("providers",), hookspecs=specs)


@hookimpl
def register_operation() -> list[Operation[Any]]:
    from superwitness_evals.datasets import capture, files, operations
    from superwitness_evals.experiments import (
        exporting,
        grid,
        marks,
        replaying,
        results,
        starting,
        submitting,
    )
    from superwitness_evals.gate import baselines
    from superwitness_evals.gate import operations as gates
    from superwitness_evals.scorers import operations as scorers

    return operations_in(
        operations,
        files,
        capture,
        scorers,
        starting,
        replaying,
        submitting,
        results,
        grid,
        marks,
        exporting,
        baselines,
        gates,
    )


@hookimpl
def register_command() -> list[Command]:
    from superwitness_evals.commands import COMMANDS

    return COMMANDS


@hookimpl
def register_scorer() -> list[Any]:
    from superwitness_evals.scorers.kinds import KINDS

    return [kind() for kind in KINDS]


@hookimpl
def register_job() -> Job:
    from superwitness_evals.experiments.running import CARRY_ON

    return CARRY_ON


@hookimpl
def register_experiment_tracker(host: Host) -> Any:
    from superwitness_evals.experiments.running import Tracker

    return Tracker(host)


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("evals")


@hookimpl
def register_page() -> list[Page]:
    from superwitness_evals.pages import datasets, experiments, playground, scorers

    return pages_in(datasets, experiments, playground, scorers)


@hookimpl
def register_panel() -> list[Panel]:
    from superwitness_evals.pages import datasets, experiments, playground

    capturing = [datasets.capture_run, datasets.capture_session]
    return [*capturing, playground.replay_run, playground.replay_listed, experiments.cell_of]


@hookimpl
def register_navigation() -> list[NavLink]:
    return [
        NavLink("Datasets", "/datasets", "Evaluate", "table", 10, key="d"),
        NavLink("Scorers", "/scorers", "Evaluate", "gauge", 20),
        NavLink("Playground", "/playground", "Evaluate", "play", 30, key="p"),
        NavLink("Experiments", "/experiments", "Evaluate", "flask", 40, key="e"),
        NavLink("Gates", "/gates", "Evaluate", "gate", 50),
    ]


@hookimpl
def register_eraser() -> Any:
    from superwitness_evals.erasing import EvalsEraser

    return EvalsEraser()


@hookimpl(optionalhook=True)
def register_demo_data() -> Any:
    from superwitness_evals.demo import fill

    return fill
