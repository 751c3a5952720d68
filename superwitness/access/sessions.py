"""Browser sessions. The cookie is random, and only its hash is stored."""

import base64
import dataclasses
import hashlib
import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from superwitness.access.authentication import ask_who
from superwitness.access.principals import Principal, PrincipalKind
from superwitness.access.rates import Rate
from superwitness.errors import Refusal, StoreUnavailable
from superwitness.hooks.dispatch import MaybeAsync, Source
from superwitness.jobs import Job
from superwitness.store.columns import UtcTime, table_of

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from starlette.requests import Request
    from starlette.responses import Response

    from superwitness.host import Host

SESSION_COOKIE = "sw_session"
LOCAL_TENANT = "superwitness"
"""The tenant of the sessions of this server's own accounts."""
LIFETIME = timedelta(hours=12)
IDLE = timedelta(hours=2)
_TOUCH = timedelta(minutes=1)
# Long enough to refresh a token at its issuer.
_ISSUER_TIMEOUT_S = 25


class SessionRow(SQLModel, table=True):
    __tablename__ = "sessions"
    id_hash: bytes = Field(primary_key=True)
    principal: str
    principal_kind: str
    tenant: str
    email: str | None
    created_at: datetime = Field(sa_type=UtcTime)
    last_seen_at: datetime = Field(sa_type=UtcTime)
    expires_at: datetime = Field(sa_type=UtcTime)
    refresh_sealed: bytes | None
    access_expires_at: datetime | None = Field(sa_type=UtcTime)
    unreachable_since: datetime | None = Field(sa_type=UtcTime)


sessions = table_of(SessionRow)


class Session:
    """One signed-in browser. `row` has the columns of `sessions`, and is `None` once it has ended."""

    def __init__(self, host: "Host", secret: bytes) -> None:
        self._host = host
        self._secret = secret
        self.id_hash = hashlib.sha256(secret).digest()
        self._mine = sessions.c.id_hash == self.id_hash
        self.row: Any = None

    def load(self) -> bool:
        """Read the row again, as after waiting for another request's refresh. Returns whether it is live."""
        with self._host.db.read() as connection:
            live = sa.select(sessions).where(self._mine, ~_is_over(self._host.now()))
            self.row = connection.execute(live).first()
        return self.row is not None

    @property
    def refresh_token(self) -> str | None:
        """It is sealed with a key made from the cookie, so the database alone cannot open it."""
        sealed = self.row.refresh_sealed
        return self._cipher().decrypt(sealed[:12], sealed[12:], self.id_hash).decode() if sealed else None

    def columns(self, refresh_token: str | None, columns: dict[str, Any]) -> dict[str, Any]:
        if refresh_token is None:
            return columns
        nonce = secrets.token_bytes(12)
        return columns | {
            "refresh_sealed": nonce + self._cipher().encrypt(nonce, refresh_token.encode(), self.id_hash)
        }

    def update(self, refresh_token: str | None = None, **columns: Any) -> None:
        with self._host.db.write() as connection:
            change = sessions.update().where(self._mine).values(self.columns(refresh_token, columns))
            self.row = connection.execute(change.returning(sessions)).first() or self.row

    def delete(self) -> None:
        with self._host.db.write() as connection:
            connection.execute(sessions.delete().where(self._mine))

    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        return AESGCM(HKDF(SHA256(), 32, None, b"superwitness refresh token v1").derive(self._secret))


class SignIn(Source):
    """A way for people to sign in from a browser. Its own routes call `open_session`."""

    label: str | None = None
    """The words on the sign-in page's button, which leads to `path?next=…`."""
    path: str | None = None
    write_rate = Rate("cookie-writes", per_minute=30, burst=10)

    def owns(self, session: Session) -> bool:
        """Whether the session was opened this way. It is quick and plain."""
        return bool(session.row.tenant != LOCAL_TENANT)

    def resume(self, session: Session) -> MaybeAsync[Principal | None]:
        """Who this is, on each request. `None` ends the session; a `Refusal` refuses only the request."""
        return None

    def end(self, session: Session) -> MaybeAsync[None]:
        """Tell the issuer of a sign-out. The session has ended here whatever comes of it."""
        return None


def sign_ins(host: "Host") -> list[SignIn]:
    return host.collect("register_sign_in", SignIn)


def _is_over(now: datetime) -> sa.ColumnElement[bool]:
    return sa.or_(sessions.c.expires_at <= now, sessions.c.last_seen_at <= now - IDLE)


def _is_secure(host: "Host") -> bool:
    return host.settings.base_url.startswith("https:")


def cookie_name(host: "Host", name: str) -> str:
    return f"__Host-{name}" if _is_secure(host) else name


def set_cookie(host: "Host", response: "Response", name: str, value: str, life: timedelta) -> None:
    """Set one of our cookies. With no `life`, it is cleared."""
    age = int(life.total_seconds())
    response.set_cookie(
        cookie_name(host, name), value, age, secure=_is_secure(host), httponly=True, samesite="lax"
    )


def local_path(path: str | None) -> str:
    """A `next` that can only lead to this server."""
    safe = path and path[0] == "/" and path[1:2] != "/" and "\\" not in path and path.isprintable()
    return path if path and safe and len(path.encode()) <= 2048 else "/"


def _find(host: "Host", cookie: str | None) -> Session | None:
    try:
        session = Session(host, base64.urlsafe_b64decode(f"{cookie}=="))
    except ValueError:
        return None
    return session if cookie and session.load() else None


def _owner(host: "Host", session: Session) -> SignIn | None:
    return next((way for way in sign_ins(host) if way.owns(session)), None)


def resume_session(host: "Host", cookie: str) -> tuple[SignIn, Principal]:
    session = _find(host, cookie)
    if session and (way := _owner(host, session)):
        if caller := ask_who(host, way, way.resume, session, _ISSUER_TIMEOUT_S):
            if host.now() - session.row.last_seen_at >= _TOUCH:
                with suppress(StoreUnavailable):  # A full disk must not stop people from reading.
                    session.update(last_seen_at=host.now())
            return way, dataclasses.replace(caller, via="session")
        session.delete()
    raise Refusal(401, "unauthenticated", "this session has ended; sign in again")


def open_session(
    host: "Host",
    request: "Request",
    response: "Response",
    principal: str,
    tenant: str,
    *,
    kind: PrincipalKind = "human",
    email: str | None = None,
    refresh_token: str | None = None,
    access_expires_at: datetime | None = None,
) -> None:
    """Sign the browser in, ending the session that it had. It may block."""
    close_session(host, request)
    secret, now = secrets.token_bytes(32), host.now()
    session = Session(host, secret)
    who = {
        "id_hash": session.id_hash,
        "principal": principal,
        "principal_kind": kind,
        "tenant": tenant,
        "email": email,
    }
    times = {
        "created_at": now,
        "last_seen_at": now,
        "expires_at": now + LIFETIME,
        "access_expires_at": access_expires_at,
    }
    with host.db.write() as connection:
        connection.execute(sessions.insert().values(session.columns(refresh_token, who | times)))
    set_cookie(
        host, response, SESSION_COOKIE, base64.urlsafe_b64encode(secret).decode().rstrip("="), LIFETIME
    )


def close_session(host: "Host", request: "Request") -> None:
    if session := _find(host, request.cookies.get(cookie_name(host, SESSION_COOKIE))):
        session.delete()
        if way := _owner(host, session):
            host.dispatcher.call(way, way.end, session, timeout_s=_ISSUER_TIMEOUT_S)


def _any_over(host: "Host") -> bool:
    with host.db.read() as connection:
        return bool(connection.scalar(sa.select(sa.exists().where(_is_over(host.now())))))


def _sweep(host: "Host", _payload: None) -> None:
    with host.db.write() as connection:
        connection.execute(sessions.delete().where(_is_over(host.now())))


SWEEP_SESSIONS = Job("sweep-sessions", _sweep, every=timedelta(minutes=10), when=_any_over)
