"""API keys: random, shown once and stored hashed."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from msgspec import Struct
from pydantic import Field
from sqlmodel import Field as Column
from sqlmodel import SQLModel

from superwitness.access.principals import Grant, Principal, PrincipalKind
from superwitness.errors import Refusal
from superwitness.operations import Arguments, Context, operation
from superwitness.store.columns import Json, UtcTime, table_of
from superwitness.text import short_hash
from superwitness.times import format_optional, format_time

if TYPE_CHECKING:
    from superwitness.host import Host

KEY_PREFIX = "swk_"


class KeyRow(SQLModel, table=True):
    __tablename__ = "api_keys"
    id: str = Column(primary_key=True)
    secret_hash: bytes
    name: str
    principal: str
    kind: str
    grants: list[str] = Column(sa_type=Json)
    project: str | None
    created_at: datetime = Column(sa_type=UtcTime)
    revoked_at: datetime | None = Column(sa_type=UtcTime)


keys = table_of(KeyRow)
_BY_HASH = sa.select(keys).where(keys.c.secret_hash == sa.bindparam("hash"), keys.c.revoked_at.is_(None))


class Key(Struct):
    id: str
    name: str
    principal: str
    kind: str
    grants: list[str]
    project: str | None
    created_at: str
    revoked_at: str | None


class NewKey(Key):
    key: str


class KeyList(Struct):
    keys: list[Key]


def _hash(secret: str) -> bytes:
    # A key holds 192 random bits, so a slow password hash would add nothing but latency.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _described(row: sa.Row[Any]) -> dict[str, Any]:
    times = {"created_at": format_time(row.created_at), "revoked_at": format_optional(row.revoked_at)}
    return {name: getattr(row, name) for name in Key.__struct_fields__} | times


def principal_for_key(host: "Host", secret: str) -> Principal | None:
    with host.db.read() as connection:
        row = connection.execute(_BY_HASH, {"hash": _hash(secret)}).first()
    if row is None:
        return None
    return Principal(row.principal, row.kind, frozenset(row.grants), row.project, local=True)


def has_keys(host: "Host") -> bool:
    with host.db.read() as connection:
        return connection.scalar(sa.select(keys.c.id).limit(1)) is not None


def require_administrator(caller: Principal) -> None:
    """For what reaches across projects: a key bound to one could otherwise make itself one that is not."""
    caller.require("admin")
    caller.require_project(None)


class CreateKey(Arguments):
    name: str = Field(
        min_length=1, max_length=64, description="Keys of one name are one principal, so keys can rotate."
    )
    kind: PrincipalKind = Field("service", description="Who holds the key. A human's verdicts rank highest.")
    grants: list[Grant] = Field(["read"], min_length=1, description="What the key may do.")
    project: str | None = Field(
        None, min_length=1, max_length=128, description="The only project that the key may write to."
    )


@operation(
    "POST /v1/keys",
    grant="admin",
    authorize=require_administrator,
    mcp=False,
    command="key create NAME",
    show=lambda key: key["key"],
)
def create_key(context: Context, args: CreateKey) -> NewKey:
    """Create a key. It is shown this once."""
    slug = re.sub(r"[^A-Za-z0-9_-]", "-", args.name)
    principal = f"prn_{slug}" if slug == args.name else f"prn_{slug[:55]}-{short_hash(args.name, 8)}"
    secret = KEY_PREFIX + secrets.token_hex(24)
    with context.host.db.write("keys") as connection:
        kind = connection.scalar(sa.select(keys.c.kind).where(keys.c.principal == principal).limit(1))
        if kind not in (None, args.kind):
            raise Refusal(409, "key_conflict", f"{args.name} is a {kind}; use that kind or another name")
        new = keys.insert().values(
            **args.model_dump(),
            id=f"key_{secrets.token_hex(6)}",
            secret_hash=_hash(secret),
            principal=principal,
            created_at=context.host.now(),
        )
        row = connection.execute(new.returning(keys)).one()
    context.status = 201
    return NewKey(**_described(row), key=secret)


@operation("GET /v1/keys", grant="admin", authorize=require_administrator, mcp=False, command="key list")
def list_keys(context: Context) -> KeyList:
    """List keys, revoked ones included. Their secrets are not kept."""
    with context.host.db.read() as connection:
        rows = connection.execute(sa.select(keys).order_by(keys.c.created_at))
        return KeyList([Key(**_described(row)) for row in rows])


class RevokeKey(Arguments):
    key: str = Field(description="A key's id, or a name to revoke every key of that name.")


@operation(
    "DELETE /v1/keys/{key}",
    grant="admin",
    authorize=require_administrator,
    mcp=False,
    command="key revoke KEY",
)
def revoke_key(context: Context, args: RevokeKey) -> KeyList:
    """Revoke a key, with effect from its next request."""
    named = sa.or_(keys.c.id == args.key, keys.c.name == args.key)
    with context.host.db.write() as connection:
        connection.execute(
            keys.update().where(named, keys.c.revoked_at.is_(None)).values(revoked_at=context.host.now())
        )
        rows = connection.execute(sa.select(keys).where(named)).all()
    if not rows:
        raise Refusal(404, "key_not_found", "no key has that id or name; see `superwitness key list`")
    return KeyList([Key(**_described(row)) for row in rows])
