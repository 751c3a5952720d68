"""Who may sign in. Nobody signs up: an owner invites."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field, StringConstraints

from superwitness.access.keys import require_administrator
from superwitness.access.principals import OWNER, Principal
from superwitness.access.sessions import LOCAL_TENANT, sessions
from superwitness.accounts.links import SignInLink, issue_link
from superwitness.accounts.passwords import GUESSES, Password, hash_password, password_matches
from superwitness.accounts.tables import Role, people, sign_in_links
from superwitness.errors import Refusal
from superwitness.operations import Arguments, Context, Operation, operation
from superwitness.text import short_hash
from superwitness.times import format_time

R = TypeVar("R")
Email = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, to_lower=True, max_length=254, pattern=r"^\s*[^@\s]+@[^@\s]+\s*$"
    ),
]


class Person(Struct):
    principal: str
    email: str | None
    role: str
    has_password: bool
    created_at: str


class PersonList(Struct):
    people: list[Person]


class NamedPerson(Arguments):
    email: Email


class Invite(NamedPerson):
    role: Role = Field("member", description="An owner may do anything, a member judges, a viewer reads.")


def _url(link: dict[str, Any]) -> Any:
    return link["url"]


def _administration(route: str, command: str, show: Any = None) -> Callable[[Callable[..., R]], Operation[R]]:
    return operation(
        route, grant="admin", authorize=require_administrator, mcp=False, command=command, show=show
    )


def _principal_of(connection: sa.Connection, email: str) -> str:
    if principal := connection.scalar(sa.select(people.c.principal).where(people.c.email == email)):
        return str(principal)
    raise Refusal(404, "person_not_found", f"nobody has the email {email}; see `superwitness people list`")


def sign_out_everywhere(connection: sa.Connection, principal: str) -> None:
    connection.execute(
        sessions.delete().where(sessions.c.principal == principal, sessions.c.tenant == LOCAL_TENANT)
    )


@_administration("POST /v1/owner-link", "login", _url)
def create_owner_link(context: Context) -> SignInLink:
    """Make a link that signs a browser in as the owner, once, within an hour."""
    with context.host.db.write("people") as connection:
        return issue_link(context.host, connection, OWNER.id, sets_password=False)


@_administration("GET /v1/people", "people list")
def list_people(context: Context) -> PersonList:
    """List the people who may sign in, invited ones included."""
    with context.host.db.read() as connection:
        rows = connection.execute(sa.select(people).order_by(people.c.created_at)).all()
    return PersonList(
        [Person(r.principal, r.email, r.role, bool(r.password_hash), format_time(r.created_at)) for r in rows]
    )


@_administration("POST /v1/people", "people invite EMAIL", _url)
def invite_person(context: Context, args: Invite) -> SignInLink:
    """Make a link, good once and for a week, with which a new person chooses a password. Send it yourself."""
    host = context.host
    principal = (
        f"prn_{re.sub('[^a-z0-9_-]', '-', args.email.partition('@')[0])[:40]}-{short_hash(args.email, 8)}"
    )
    new = host.db.insert(people).values(principal=principal, created_at=host.now(), **args.model_dump())
    with host.db.write("people") as connection:
        if connection.execute(new.on_conflict_do_nothing().returning(people.c.principal)).first() is None:
            raise Refusal(409, "person_exists", f"{args.email} is already here; reset their password instead")
        context.status = 201
        return issue_link(host, connection, principal, sets_password=True)


@_administration("POST /v1/people/{email}/reset", "people reset EMAIL", _url)
def reset_password(context: Context, args: NamedPerson) -> SignInLink:
    """End a person's password and sessions, and make a link with which they choose a new one."""
    with context.host.db.write("people") as connection:
        principal = _principal_of(connection, args.email)
        connection.execute(people.update().where(people.c.principal == principal).values(password_hash=None))
        sign_out_everywhere(connection, principal)
        return issue_link(context.host, connection, principal, sets_password=True)


@_administration("DELETE /v1/people/{email}", "people remove EMAIL")
def remove_person(context: Context, args: NamedPerson) -> PersonList:
    """End a person's access at once. Their verdicts stay."""
    with context.host.db.write("people") as connection:
        principal = _principal_of(connection, args.email)
        for table in (people, sign_in_links):
            connection.execute(table.delete().where(table.c.principal == principal))
        sign_out_everywhere(connection, principal)
    return list_people.run(context, {})


class SetPassword(Arguments):
    email: Email | None = Field(None, description="Needed the first time, by the owner.")
    current_password: str = Field("", description="Needed if there is one.")
    password: Password


def _signed_in_here(caller: Principal) -> None:
    if caller.via != "session" or not caller.local:
        raise Refusal(403, "session_required", "only a person who is signed in to this server has a password")


@operation("PUT /v1/me/password", grant=None, authorize=_signed_in_here, mcp=False)
def set_own_password(context: Context, args: SetPassword) -> Person:
    """Choose or change your own password. It signs you out everywhere."""
    mine = people.c.principal == context.caller.id
    with context.host.db.read() as connection:
        me = connection.execute(sa.select(people).where(mine)).one()
    if me.password_hash:
        context.host.rates.spend(GUESSES, me.email)
        if not password_matches(me.password_hash, args.current_password):
            raise Refusal(403, "wrong_password", "the current password is wrong")
    if not (email := me.email or args.email):
        raise Refusal(400, "invalid_email", "email: is needed to sign in with a password")
    hashed = hash_password(args.password)
    with context.host.db.write("people") as connection:
        if connection.scalar(sa.select(people.c.principal).where(people.c.email == email, ~mine)):
            raise Refusal(409, "person_exists", f"someone else has the email {email}")
        connection.execute(people.update().where(mine).values(email=email, password_hash=hashed))
        sign_out_everywhere(connection, me.principal)
    return Person(me.principal, email, me.role, True, format_time(me.created_at))
