"""One-time links: the owner's signs in at once, and an invitation or a reset asks for a password."""

import secrets
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import Struct

from superwitness.access.first_start import Handover
from superwitness.access.principals import OWNER
from superwitness.accounts.tables import people, sign_in_links
from superwitness.errors import Refusal
from superwitness.text import short_hash
from superwitness.times import format_time

if TYPE_CHECKING:
    from superwitness.host import Host

OWNER_LINK_LIFE = timedelta(hours=1)
INVITATION_LIFE = timedelta(days=7)


class SignInLink(Struct):
    url: str
    expires_at: str


def issue_link(host: "Host", connection: sa.Connection, principal: str, *, sets_password: bool) -> SignInLink:
    """A new link, which replaces this person's earlier one."""
    token = secrets.token_urlsafe(32)
    expires_at = host.now() + (INVITATION_LIFE if sets_password else OWNER_LINK_LIFE)
    connection.execute(sign_in_links.delete().where(sign_in_links.c.principal == principal))
    link = {"principal": principal, "sets_password": sets_password, "expires_at": expires_at}
    connection.execute(sign_in_links.insert().values(secret_hash=short_hash(token, 64), **link))
    path = "/auth/join" if sets_password else "/auth/owner"
    return SignInLink(f"{host.settings.base_url}{path}?token={token}", format_time(expires_at))


def find_link(
    host: "Host", connection: sa.Connection, token: str, *, sets_password: bool
) -> sa.Row[*tuple[Any, ...]]:
    """The link's `principal`, and that person's `email` and `role` if they exist yet."""
    query = sa.select(sign_in_links.c.principal, people.c.email, people.c.role).outerjoin(
        people, people.c.principal == sign_in_links.c.principal
    )
    good = (
        sign_in_links.c.secret_hash == short_hash(token.encode(errors="replace"), 64),
        sign_in_links.c.sets_password == sets_password,
        sign_in_links.c.expires_at > host.now(),
    )
    if (row := connection.execute(query.where(*good)).first()) is None:
        remedy = "ask an owner for another" if sets_password else "`superwitness login` prints another"
        raise Refusal(400, "invalid_link", f"this link has been used or has expired; {remedy}")
    return row


def use_link(
    host: "Host", connection: sa.Connection, token: str, *, sets_password: bool
) -> sa.Row[*tuple[Any, ...]]:
    """Call it in a transaction that names the lock `people`."""
    link = find_link(host, connection, token, sets_password=sets_password)
    connection.execute(sign_in_links.delete().where(sign_in_links.c.principal == link.principal))
    return link


def owner_link_banner(host: "Host") -> str | None:
    """Until someone has signed in, a start prints the way in, unless another issuer guards this server."""
    private = host.settings.listen.is_loopback and not host.settings.public_url
    handover = host.shared(Handover)
    if (host.authenticators and not private) or not handover.is_possible():
        return None
    with host.db.write("people") as connection:
        if connection.scalar(sa.select(people.c.principal).limit(1)):
            return None
        link = issue_link(host, connection, OWNER.id, sets_password=False)
    shown = link.url if handover.prints_secrets else f"echo {handover.of('link', link.url)}"
    return f"\nOpen this within an hour to sign in; `superwitness login` prints another.\n\n  {shown}\n"
