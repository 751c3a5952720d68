"""Serves programs written for the AgentX SDK, `agentx-python`: traces, feedback, evaluations and gates."""

from typing import TYPE_CHECKING, Any

from superwitness.plugin import Manifest, Migrations, bundled_migrations, hookimpl
from superwitness.plugin.steps import Dialect

if TYPE_CHECKING:
    from fastapi import APIRouter

manifest = Manifest(requires=("otlp", "providers", "evals"))


@hookimpl
def register_dialect() -> Dialect:
    from superwitness_agentx.dialect import AgentX

    return AgentX()


@hookimpl
def register_router() -> "APIRouter":
    from superwitness_agentx.routes import router

    return router


@hookimpl
def register_scorer() -> Any:
    from superwitness_agentx.grading import Trajectory

    return Trajectory()


@hookimpl
def register_migrations() -> Migrations:
    return bundled_migrations("agentx")
