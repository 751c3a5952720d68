"""Keeps a browser's session alive only while its issuer would still vouch for the person."""

import logging
import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from superwitness.plugin import Host, Refusal, SourceError
from superwitness.plugin.access import Principal, Session, SignIn, upstream_principal
from superwitness_agentpod.bearers import Bearers
from superwitness_agentpod.claims import Claims, TokenRefused
from superwitness_agentpod.issuers import OAUTH_TIMEOUT_S, Grant, PlaneIssuer

log = logging.getLogger(__name__)

MAX_ACCESS = timedelta(minutes=5)
RETRY = timedelta(seconds=30)
MAX_OUTAGE = timedelta(minutes=10)
_LOCKS = 8


class Person(NamedTuple):
    id: str
    refresh_token: str | None = None
    access_expires_at: datetime | None = None


class IssuerSignIn(SignIn):
    name = "agentpod"
    path = "/auth/login"

    def __init__(self, host: Host, bearers: Bearers, client_id: str, allowed: Sequence[str]) -> None:
        self._host = host
        self.bearers = bearers
        self.client_id = client_id
        self.allowed = frozenset(allowed)
        self._turns = [threading.Lock() for _ in range(_LOCKS)]

    def person(self, grant: Grant, claims: Claims) -> Person:
        """Who has just signed in. Raises `TokenRefused` or `SourceError`."""
        raise NotImplementedError

    def _is_vouched_for(self, session: Session) -> bool:
        raise NotImplementedError

    def resume(self, session: Session) -> Principal | None:
        if session.row.principal not in self.allowed:
            raise Refusal(403, "not_authorised", "you are no longer in SW_ALLOWED_PRINCIPALS")
        if not self._is_vouched_for(session):
            return None
        return upstream_principal(session.row.principal, "human", ["transcripts:read"], session.row.email)


class HubSignIn(IssuerSignIn):
    label = "Sign in with AgentPod"

    def person(self, grant: Grant, claims: Claims) -> Person:
        record = self.bearers.active(claims.sub)
        if record.kind != "human":
            raise TokenRefused("not_human")
        return Person(record.id)

    def _is_vouched_for(self, session: Session) -> bool:
        record = self.bearers.directory.find(session.row.principal)
        return record is not None and not record.suspended


class PlaneSignIn(IssuerSignIn):
    label = "Sign in with your organisation"

    @property
    def _plane(self) -> PlaneIssuer:
        return cast(PlaneIssuer, self.bearers.issuer)

    def person(self, grant: Grant, claims: Claims) -> Person:
        if not grant.refresh_token:
            raise TokenRefused("no_refresh_token")
        return Person(claims.sub, grant.refresh_token, self._expiry(grant))

    def end(self, session: Session) -> None:
        if token := session.refresh_token:
            self._plane.revoke(self.client_id, token)

    def _expiry(self, grant: Grant) -> datetime:
        return self._host.now() + min(timedelta(seconds=grant.expires_in), MAX_ACCESS)

    def _is_current(self, session: Session) -> bool:
        return session.row.access_expires_at is not None and self._host.now() < session.row.access_expires_at

    def _is_vouched_for(self, session: Session) -> bool:
        if self._is_current(session):
            return True
        # Refresh tokens rotate, so a second refresh with the same one would end the session. The store's
        # lock covers other servers; ours keeps this server's waiters from each holding a connection.
        turn = session.id_hash[0] % _LOCKS
        with self._turns[turn], self._host.db.exclusive(f"refresh-{turn}", OAUTH_TIMEOUT_S + 1) as alone:
            if not alone:
                raise SourceError("another server is still refreshing this session")
            return session.load() and (self._is_current(session) or self._refresh(session))

    def _refresh(self, session: Session) -> bool:
        if (token := session.refresh_token) is None:
            return False
        try:
            grant = self._plane.refresh(self.client_id, self._host.settings.base_url, token)
        except SourceError as error:
            return error.status != "unauthorized" and self._bear_with(session, error)
        if grant.refresh_token:
            session.update(grant.refresh_token)  # The old one is spent, whatever the new token says.
        try:
            claims = self.bearers.verify(grant.access_token)
        except TokenRefused as refused:
            is_final = refused.code in ("product_not_enabled", "other_tenant")
            return not is_final and self._bear_with(session, refused)
        except SourceError as error:
            return self._bear_with(session, error)
        if (claims.sub, claims.kind) != (session.row.principal, "human"):
            return False
        session.update(access_expires_at=self._expiry(grant), unreachable_since=None)
        return True

    def _bear_with(self, session: Session, cause: Exception) -> bool:
        now = self._host.now()
        since = session.row.unreachable_since or now
        log.warning("auth.refresh_failed", extra={"principal": session.row.principal, "cause": str(cause)})
        session.update(access_expires_at=now + RETRY, unreachable_since=since)
        return bool(now - since < MAX_OUTAGE)
