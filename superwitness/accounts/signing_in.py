"""Signing in to this server's own accounts. Each function may block, and raises `Refusal`."""

import logging
from typing import TYPE_CHECKING

import sqlalchemy as sa

from superwitness.access.origins import require_own_origin, spend_sign_in
from superwitness.access.principals import Principal
from superwitness.access.rates import Rate
from superwitness.access.sessions import LOCAL_TENANT, Session, SignIn, open_session
from superwitness.accounts.links import find_link, use_link
from superwitness.accounts.passwords import GUESSES, MAX_CHARS, MIN_CHARS, hash_password, password_matches
from superwitness.accounts.people import sign_out_everywhere
from superwitness.accounts.tables import ROLE_GRANTS, people
from superwitness.errors import Refusal
from superwitness.text import clip

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

    from superwitness.host import Host

log = logging.getLogger(__name__)


class Accounts(SignIn):
    name = "accounts"
    # Review mode records a verdict and claims the next run with each key press.
    write_rate = Rate("account-writes", per_minute=600, burst=100)

    def __init__(self, host: "Host") -> None:
        self._db = host.db

    def owns(self, session: Session) -> bool:
        return not super().owns(session)

    def resume(self, session: Session) -> Principal | None:
        with self._db.read() as connection:
            row = connection.execute(
                sa.select(people).where(people.c.principal == session.row.principal)
            ).first()
        if row is None:
            return None
        return Principal(row.principal, "human", ROLE_GRANTS[row.role], email=row.email, local=True)


def sign_in_as_owner(host: "Host", request: "Request", response: "Response", token: str) -> None:
    spend_sign_in(host, request)
    with host.db.write("people") as connection:
        principal = use_link(host, connection, token, sets_password=False).principal
        owner = host.db.insert(people).values(principal=principal, role="owner", created_at=host.now())
        connection.execute(owner.on_conflict_do_nothing())
    open_session(host, request, response, principal, LOCAL_TENANT)


def sign_in_with_password(
    host: "Host", request: "Request", response: "Response", email: str, password: str
) -> None:
    require_own_origin(host, request)
    spend_sign_in(host, request)
    email = clip(email.encode(errors="replace").decode().strip().lower(), 254)
    host.rates.spend(GUESSES, email)
    with host.db.read() as connection:
        row = connection.execute(sa.select(people).where(people.c.email == email)).first()
    if not password_matches(row.password_hash if row else None, password) or row is None:
        log.warning("auth.signin_refused", extra={"reason": "wrong_password"})
        raise Refusal(401, "wrong_password", "that email and password do not match")
    open_session(host, request, response, row.principal, LOCAL_TENANT, email=row.email)


def invited_email(host: "Host", request: "Request", token: str) -> str:
    """Whose invitation or reset this is, for its page. The link stays good."""
    spend_sign_in(host, request)
    with host.db.read() as connection:
        return str(find_link(host, connection, token, sets_password=True).email)


def join(host: "Host", request: "Request", response: "Response", token: str, password: str) -> None:
    """Use an invitation or a reset: set the password and sign in."""
    require_own_origin(host, request)
    invited_email(host, request, token)
    if not MIN_CHARS <= len(password) <= MAX_CHARS:
        raise Refusal(400, "invalid_password", f"a password has {MIN_CHARS} to {MAX_CHARS} characters")
    hashed = hash_password(password)
    with host.db.write("people") as connection:
        link = use_link(host, connection, token, sets_password=True)
        connection.execute(
            people.update().where(people.c.principal == link.principal).values(password_hash=hashed)
        )
        sign_out_everywhere(connection, link.principal)
    open_session(host, request, response, link.principal, LOCAL_TENANT, email=link.email)
