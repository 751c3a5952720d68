"""The keys that a new store starts with, and how they reach the operator without reaching a log."""

import shlex
import sys
from typing import TYPE_CHECKING

from superwitness.access.keys import create_key, has_keys
from superwitness.access.principals import OWNER
from superwitness.operations import Context

if TYPE_CHECKING:
    from superwitness.host import Host


class Handover:
    """Secrets are printed on a terminal. Anything else may be a log, and gets the name of a private file."""

    def __init__(self, host: "Host") -> None:
        self.prints_secrets = sys.stderr.isatty()
        self.folder = host.settings.home.absolute() / "first-start"

    def is_possible(self) -> bool:
        """A server on Postgres need not have a disk that it can write to."""
        try:
            for folder in () if self.prints_secrets else (self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return False
        return True

    def of(self, name: str, secret: str) -> str:
        """The secret, or words that a shell replaces with it."""
        if self.prints_secrets:
            return secret
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_text(f"{secret}\n", encoding="utf-8")
        return f"$(cat {shlex.quote(str(path))})"


def first_start_banner(host: "Host") -> str | None:
    """Make the owner's key and a sender's, and say how to use them, unless there already is a way in."""
    handover = host.shared(Handover)
    with host.db.exclusive("first-start") as alone:
        if not alone or host.authenticators or has_keys(host):
            return None
        if not handover.is_possible():
            return "\nThis store has no keys; `superwitness key create` makes one.\n"
        context = Context(host, OWNER)
        owner = create_key(context, name="owner", kind="human", grants=["admin"]).key
        sender = create_key(context, name="sender", kind="service", grants=["telemetry:write"]).key
    where = (
        "It is shown only now"
        if handover.prints_secrets
        else "This output may be a log, so keys are in files, to be deleted once read"
    )
    return f"""
This is the owner's key. {where}; `superwitness key create` makes another.

  export SW_API_KEY={handover.of("owner", owner)}

Give these to an agent that has OpenTelemetry. Their key can only send.

  export OTEL_EXPORTER_OTLP_ENDPOINT={host.settings.base_url}
  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
  export OTEL_EXPORTER_OTLP_HEADERS=x-api-key={handover.of("sender", sender)}
"""
