"""The server's own secret, from which come the keys that encrypt and sign."""

import base64
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from superwitness.plugin import Host
from superwitness_providers.settings import ProviderSettings

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


def _master(host: Host) -> bytes:
    if given := host.plugin_settings(ProviderSettings).secret_key:
        return given.encode()
    path = host.settings.home / "secret.key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as new, suppress(FileExistsError):
            new.write(secrets.token_urlsafe(32).encode())
            new.flush()
            os.fsync(new.fileno())
            # A link appears whole or not at all, so two processes that start together agree.
            path.hardlink_to(Path(new.name))
    return path.read_bytes().strip()


def derived_key(host: Host, purpose: str) -> bytes:
    return hmac.digest(host.shared(_master), purpose.encode(), "sha256")


def _cipher(host: Host) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(derived_key(host, "stored keys")))


def seal(host: Host, text: str) -> str:
    return _cipher(host).encrypt(text.encode()).decode()


def unseal(host: Host, sealed: str) -> str | None:
    """`None` if it was sealed under another `SW_SECRET_KEY`."""
    from cryptography.fernet import InvalidToken

    try:
        return _cipher(host).decrypt(sealed).decode()
    except InvalidToken:
        return None
