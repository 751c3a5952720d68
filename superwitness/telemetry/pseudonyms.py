"""Stand-ins for masked ids of users and sessions, which keep different ones apart for `forget` to find."""

import hmac
import re
from typing import TYPE_CHECKING

import sqlalchemy as sa

if TYPE_CHECKING:
    from superwitness.host import Host

ID_ATTRIBUTE = re.compile(r"(user|session|conversation|thread)[._]?id$", re.IGNORECASE)
_PSEUDONYM = re.compile(r"\[redacted:id:[0-9a-f]{20}\]")


def _key(host: "Host") -> bytes:
    with host.db.read() as connection:
        return bytes(connection.scalars(sa.text("SELECT secret FROM pseudonym_key")).one())


def pseudonym(host: "Host", id: str) -> str:
    """Keyed, because anyone who may read runs could test guesses against a plain hash."""
    if _PSEUDONYM.fullmatch(id):
        return id
    # MLflow sends each attribute as JSON.
    digest = hmac.digest(host.shared(_key), id.strip('"').encode(), "sha256")
    return f"[redacted:id:{digest.hex()[:20]}]"
