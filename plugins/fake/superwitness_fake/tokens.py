"""Tokens that anyone can write: `dev:<id>:<kind>[:<scope>,<scope>]`."""

import re
from typing import cast, get_args

from superwitness.plugin.access import Authenticator, Principal, PrincipalKind, upstream_principal

_KINDS: dict[str, PrincipalKind] = {
    "prn_human01": "human",
    "prn_human02": "human",
    "prn_agent01": "agent",
    "prn_grader01": "agent",
}
_ACCOUNTS = {"hubuser_01": "prn_human01", "hubuser_7f3a": "prn_human02"}


class DevTokens(Authenticator):
    name = "fake"

    def authenticate(self, token: str) -> Principal | None:
        if token.count(":") < 2:
            return None
        prefix, name, kind, *rest = token.split(":", 3)
        scopes = rest[0].split(",") if rest else []
        if prefix != "dev" or kind not in get_args(PrincipalKind) or "" in scopes:
            return None
        if not re.fullmatch(r"prn_[A-Za-z0-9_-]{1,64}", name):
            known = self.identify(name)
            if known is None or known.kind != kind:
                return None
            name = known.id
        return upstream_principal(name, cast(PrincipalKind, kind), scopes)

    def identify(self, name: str) -> Principal | None:
        id = _ACCOUNTS.get(name, name)
        return upstream_principal(id, _KINDS[id], []) if id in _KINDS else None
