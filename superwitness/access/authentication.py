"""Turns a credential into a principal."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from superwitness.access.keys import KEY_PREFIX, principal_for_key
from superwitness.access.principals import Principal
from superwitness.errors import Refusal
from superwitness.hooks.dispatch import Source
from superwitness.operations import Context, operation

if TYPE_CHECKING:
    from superwitness.host import Host

# Long enough for an authenticator to fetch signing keys and look a principal up.
AUTHENTICATOR_TIMEOUT_S = 10


def token_in(headers: Mapping[str, str]) -> str | None:
    """The credential in `authorization`, else in `x-api-key`. Header names are in lower case."""
    if (header := headers.get("authorization")) is not None:
        return header.removeprefix("Bearer ").strip() if header.startswith("Bearer ") else ""
    return headers.get("x-api-key")


def authenticate_token(host: "Host", token: str | None) -> Principal:
    if not token:
        raise Refusal(401, "unauthenticated", "send a key as `Authorization: Bearer <key>` or `x-api-key`")
    principal = principal_for_key(host, token) if token.startswith(KEY_PREFIX) else _ask_plugins(host, token)
    if principal is None:
        raise Refusal(401, "unauthenticated", "this credential is unknown, expired or revoked")
    return principal


def _ask_plugins(host: "Host", token: str) -> Principal | None:
    answers = (
        ask_who(host, plugin, plugin.authenticate, token, AUTHENTICATOR_TIMEOUT_S)
        for plugin in host.authenticators
    )
    return next(filter(None, answers), None)


def ask_who(
    host: "Host", issuer: Source, method: Callable[..., Any], credential: object, timeout_s: float
) -> Principal | None:
    """An issuer that fails means 503, since a 401 would tell the caller to give up a good credential."""
    outcome = host.dispatcher.call(issuer, method, credential, timeout_s=timeout_s, expect=Principal)
    if isinstance(outcome.error, Refusal):
        raise outcome.error
    if outcome.failed:
        raise Refusal(503, "principal_unresolved", f"{issuer.name} could not check this credential")
    return outcome.value


class Me(Struct):
    principal: str
    kind: str
    email: str | None
    via: str
    grants: list[str]
    project: str | None


@operation("GET /v1/me", grant=None, command="whoami")
def get_me(context: Context) -> Me:
    """Say who this credential is and what it may do."""
    me = context.caller
    return Me(me.id, me.kind, me.email, me.via, sorted(me.grants), me.project)
