"""Recognises the issuer's tokens."""

import re
from collections.abc import Sequence
from typing import Any

import jwt

from superwitness.plugin import Host, Refusal, SourceError
from superwitness.plugin.access import PRINCIPAL_ID, Authenticator, Principal, upstream_principal
from superwitness.plugin.upstream import ServiceTokens
from superwitness_agentpod.claims import Claims, TokenRefused, Unrecognised, Verifier
from superwitness_agentpod.issuers import Issuer, IssuerMoved
from superwitness_agentpod.keys import KeySet
from superwitness_agentpod.principals import Directory, Record

PRODUCT = "superwitness"


class ProductNotEnabled(Refusal):
    """Every product of the plane gives this refusal in one flat shape."""

    def __init__(self, org: str) -> None:
        super().__init__(403, "product_not_enabled", f"{org} has not enabled SuperWitness", org=org)

    def body(self) -> dict[str, Any]:
        return {"error": self.code, **self.details}


class Tenancy:
    """One issuer serves many organisations, and this server's runs belong to one of them."""

    def __init__(self, allowed: Sequence[str], tokens: ServiceTokens | None, audience: str) -> None:
        self._allowed = set(allowed)
        self._tokens = tokens
        self._audience = audience

    def admits(self, claim: str, tenant: str) -> bool:
        if not self._allowed and self._tokens:
            self._allowed = {_own(claim, self._tokens.get(self._audience))}
        return not self._allowed or tenant in self._allowed


def _own(claim: str, token: str) -> str:
    try:
        # It came straight from the issuer, in answer to our credential.
        return str(jwt.decode(token, options={"verify_signature": False})[claim])
    except (jwt.PyJWTError, KeyError):
        raise SourceError(f"our own token has no `{claim}`; set SW_ALLOWED_TENANTS") from None


class Bearers(Authenticator):
    name = "agentpod"

    def __init__(self, host: Host, issuer: Issuer, directory: Directory, tenancy: Tenancy) -> None:
        self._host = host
        self.issuer = issuer
        self.directory = directory
        self._tenancy = tenancy
        self._keys = KeySet(issuer, host.now)

    def verify(self, token: str) -> Claims:
        """Raises `TokenRefused`, or `SourceError` if the issuer would have to say."""
        audience = self._host.settings.base_url
        verifier = Verifier(self.issuer.claims, self.issuer.iss, audience, PRODUCT, self._keys.find)
        claims = verifier.verify(token, self._host.now().timestamp())
        if not self._tenancy.admits(self.issuer.tenant_claim, claims.tenant):
            raise TokenRefused("other_tenant", f"this server does not belong to {claims.tenant}")
        return claims

    def active(self, name: str) -> Record:
        record = self.directory.find(name)
        if record is None or record.suspended:
            raise TokenRefused("suspended" if record else "no_principal")
        return record

    def authenticate(self, token: str) -> Principal | None:
        try:
            claims = self.verify(token)
            return upstream_principal(self._subject(claims), claims.kind, claims.scopes, claims.email or None)
        except Unrecognised:
            return None
        except TokenRefused as refused:
            if refused.code == "product_not_enabled":
                raise ProductNotEnabled(refused.detail) from None
            raise Refusal(401, "unauthenticated", f"this token is refused: {refused}") from None
        except IssuerMoved as error:
            raise Refusal(503, "principal_unresolved", str(error)) from None

    def _subject(self, claims: Claims) -> str:
        if re.fullmatch(PRINCIPAL_ID, claims.sub):
            return claims.sub
        record = self.active(claims.sub)
        if record.kind != claims.kind:
            raise TokenRefused("bad_claim", f"the hub says that this principal's kind is {record.kind}")
        return record.id

    def identify(self, name: str) -> Principal | None:
        record = self.directory.find(name)
        return upstream_principal(record.id, record.kind, []) if record else None

    def close(self) -> None:
        self.issuer.http.close()
