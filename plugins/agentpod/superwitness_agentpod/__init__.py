"""The AgentPod hub's attempts and transcripts, and the tokens and sign-in of its issuer."""

from typing import TYPE_CHECKING, Any

from superwitness.plugin import Host, Manifest, Operation, hookimpl
from superwitness.plugin.access import Authenticator
from superwitness.plugin.sources import TRANSCRIPT_OPERATIONS, AttemptSource
from superwitness.plugin.upstream import ServiceTokens
from superwitness_agentpod.settings import AgentPodSettings

if TYPE_CHECKING:
    from fastapi import APIRouter

    from superwitness.plugin.access import SignIn
    from superwitness_agentpod.assembly import Parts

manifest = Manifest(settings=AgentPodSettings)


def _parts(host: Host) -> "Parts":
    from superwitness_agentpod.assembly import Parts

    return host.shared(Parts)


@hookimpl
def register_attempt_source(host: Host, settings: AgentPodSettings) -> AttemptSource | None:
    return _parts(host).hub if settings.reads_hub else None


@hookimpl
def register_operation(settings: AgentPodSettings) -> list[Operation[Any]]:
    return TRANSCRIPT_OPERATIONS if settings.reads_hub else []


@hookimpl(optionalhook=True)
def register_service_tokens(host: Host) -> ServiceTokens | None:
    return _parts(host).tokens


@hookimpl
def register_authenticator(host: Host) -> Authenticator:
    return _parts(host).bearers


@hookimpl
def register_sign_in(host: Host) -> "SignIn | None":
    return _parts(host).sign_in


@hookimpl
def register_router(host: Host) -> "APIRouter | None":
    from superwitness_agentpod.login import Login

    parts = _parts(host)
    return Login(host, parts.sign_in, parts.session_secret).router() if parts.sign_in else None
