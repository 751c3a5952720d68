"""Passwords, hashed with Argon2id."""

import secrets
import threading
from functools import cache
from typing import Annotated

from pydantic import Field

from superwitness.access.rates import Rate

GUESSES = Rate("password", per_minute=5, burst=10)
MIN_CHARS, MAX_CHARS = 10, 1024
Password = Annotated[str, Field(min_length=MIN_CHARS, max_length=MAX_CHARS)]

# Each hash takes 64 MB, so a burst of sign-ins queues rather than adding up.
_turns = threading.Semaphore(2)


def hash_password(password: str) -> str:
    import argon2

    with _turns:
        return argon2.PasswordHasher().hash(password.encode(errors="replace"))


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex(16))


def password_matches(hashed: str | None, password: str) -> bool:
    """With no hash it takes as long, so that the time does not tell who has an account."""
    import argon2

    hashed = hashed or _decoy()
    try:
        with _turns:
            return argon2.PasswordHasher().verify(hashed, password[: MAX_CHARS + 1].encode(errors="replace"))
    except argon2.exceptions.VerificationError:
        return False
