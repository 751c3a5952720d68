"""What a signed token must say to be believed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import jwt
import msgspec
from msgspec import Meta, Struct, field

from superwitness.plugin.access import PrincipalKind

LEEWAY_S = 30

_Text = Annotated[str, Meta(min_length=1)]
_PrincipalId = Annotated[str, Meta(pattern=r"^prn_[0-9a-f]{20}\Z")]


class TokenRefused(Exception):
    """`code` is one of the refusal codes of the issuer's conformance vectors, or one of ours."""

    def __init__(self, code: str, detail: str = "") -> None:
        super().__init__(f"{code} ({detail})" if detail else code)
        self.code = code
        self.detail = detail


class Unrecognised(TokenRefused):
    """Nothing shows that our issuer signed it, so it may be another authenticator's."""


class Claims(Struct, kw_only=True):
    """What a hub's token says. The plane's say more."""

    max_life_s: ClassVar[float] = float("inf")

    iss: str
    aud: str | list[str]
    exp: float
    iat: float
    nbf: float = 0
    sub: _Text
    kind: PrincipalKind = field(name="principalKind")
    tenant: _Text
    email: str | None = None
    scope: str | None = None

    @property
    def scopes(self) -> list[str]:
        return (self.scope or "").split()

    def entitles(self, product: str) -> bool:
        return True


class PlaneClaims(Claims, kw_only=True):
    max_life_s = 300

    sub: _PrincipalId
    tenant: Annotated[str, Meta(pattern=r"^org_[0-9a-f]{20}\Z")] = field(name="org")
    jti: _Text
    ent: list[str]
    may_dispatch: list[_PrincipalId] = field(name="mayDispatch")
    may_grant_reach: bool = field(name="mayGrantReach")
    email: str = ""
    scope: str = ""
    email_verified: bool = False
    client_id: str = ""
    azp: str = ""
    sid: str = ""

    @property
    def scopes(self) -> list[str]:
        # A person's `scope` is what their OAuth client asked for, not what anybody granted them.
        return [] if self.kind == "human" else self.scope.split()

    def entitles(self, product: str) -> bool:
        return product in self.ent


@dataclass(frozen=True)
class Verifier:
    shape: type[Claims]
    issuer: str
    audience: str
    product: str
    key_for: Callable[[str], jwt.PyJWK | None]

    def verify(self, token: str, now: float) -> Claims:
        """PyJWT checks the signature. The claims are checked here, where the clock is a parameter."""
        claims = self._shaped(self._signed_payload(token))
        audiences = [claims.aud] if isinstance(claims.aud, str) else claims.aud
        faults = {
            "wrong_issuer": claims.iss != self.issuer,
            "wrong_audience": self.audience not in audiences,
            "expired": now >= claims.exp + LEEWAY_S,
            "issued_in_future": claims.iat > now + LEEWAY_S,
            "not_yet_valid": claims.nbf > now + LEEWAY_S,
            "lifetime_too_long": claims.exp - claims.iat > claims.max_life_s,
        }
        for code, found in faults.items():
            if found:
                expected = {"wrong_issuer": self.issuer, "wrong_audience": self.audience}.get(code)
                raise TokenRefused(code, f"expected {expected}" if expected else "")
        if not claims.entitles(self.product):
            raise TokenRefused("product_not_enabled", claims.tenant)
        return claims

    def _signed_payload(self, token: str) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") != "EdDSA":
                raise Unrecognised("bad_algorithm")
            if not header.get("kid"):
                raise Unrecognised("missing_kid")
            if (key := self.key_for(header["kid"])) is None:
                raise Unrecognised("unknown_key")
            return msgspec.json.decode(jwt.PyJWS().decode(token, key, ["EdDSA"]), type=dict[str, Any])
        except jwt.InvalidSignatureError:
            raise Unrecognised("bad_signature") from None
        except (jwt.PyJWTError, msgspec.DecodeError, UnicodeError, RecursionError):
            raise Unrecognised("malformed") from None

    def _shaped(self, payload: dict[str, Any]) -> Claims:
        try:
            return msgspec.convert(payload, self.shape)
        except msgspec.ValidationError as error:
            required = {one.encode_name for one in msgspec.structs.fields(self.shape) if one.required}
            raise TokenRefused(
                "missing_claim" if required - payload.keys() else "bad_claim", str(error)
            ) from None
