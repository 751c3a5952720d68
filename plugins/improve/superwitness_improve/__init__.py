"""Registries of prompts and tool schemas, validated proposals, judge tuning and the inbox.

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
from superwitness_improve.settings import ImproveSettings

manifest = Manifest(requires=("providers", "evals"), settings=ImproveSettings)


@hookimpl
def register_operation() -> list[Operation[Any]]:
    from superwitness_improve.proposals import deciding, reading, sweep
    from superwitness_improve.registry import entries, history, traffic, usage

    return operations_in(entries, history, usage, traffic, deciding, reading, sweep)


@hookimpl
def register_command() -> list[Command]:
    from superwitness_improve.commands import COMMANDS

    return COMMANDS


@hookimpl
def register_job(host: Host) -> list[Job]:
    from superwitness_improve.proposals.running import CARRY_ON
    from superwitness_improve.proposals.sweep import sweep_job

    return [CARRY_ON, sweep_job(host)]


@hookimpl
def register_library(host: Host) -> Any:
    from superwitness_improve.registry.library import RegistryLibrary

    return RegistryLibrary(host)


@hookimpl
def register_scorer() -> Any:
    from superwitness_improve.proposals.tool_calls import ToolCalls

    return ToolCalls()


@hookimpl
def register_page() -> list[Any]:
    from superwitness.plugin.web import pages_in
    from superwitness_improve.proposals import pages as inbox
    from superwitness_improve.registry import pages

    return pages_in(pages, inbox)


@hookimpl
def register_navigation() -> list[Any]:
    from superwitness.plugin.web import NavLink

    return [
        NavLink("Inbox", "/inbox", "Improve", "spark", order=10, key="i"),
        NavLink("Prompts", "/prompts", "Improve", "text", order=20, key="m"),
        NavLink("Tools", "/tools", "Improve", "tool", order=30),
    ]


@hookimpl
def register_panel() -> list[Any]:
    from superwitness_improve.proposals.pages import waiting_proposals
    from superwitness_improve.registry.pages import versions_used

    return [versions_used, waiting_proposals]


@hookimpl
def register_eraser() -> Any:
    from superwitness_improve.erasing import ProposalEraser

    return ProposalEraser()


@hookimpl(optionalhook=True)
def register_demo_data() -> Any:
    from superwitness_improve.demo import fill

    return fill


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("improve")
