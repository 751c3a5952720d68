"""Who a principal id or a hub account is."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from superwitness.plugin import Host, SourceError
from superwitness.plugin.access import PRINCIPAL_ID, Principal, PrincipalKind
from superwitness.plugin.upstream import Product
from superwitness_agentpod.attempts import read_evidence
from superwitness_agentpod.caching import Cached, Clock, Fetched

FRESH = timedelta(seconds=30)
"""How long a suspension can go unnoticed while the hub is up."""
USABLE = timedelta(minutes=10)
PAUSE = timedelta(seconds=5)
_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,127}")


class Record(Struct):
    id: Annotated[str, Meta(pattern=rf"^{PRINCIPAL_ID}\Z")]
    kind: PrincipalKind
    suspended: bool


class Directory:
    """Without a hub, nobody is known."""

    def find(self, name: str) -> Record | None:
        """`None` means nobody. Raises `SourceError` when that cannot be told."""
        return None


class HubDirectory(Directory):
    def __init__(self, api: Product, now: Clock) -> None:
        self._api = api
        self._entry = lru_cache(4096)(lambda name: Cached(lambda: self._fetch(name), now, pause=PAUSE))

    def find(self, name: str) -> Record | None:
        return self._entry(name).get() if _KEY.fullmatch(name) else None

    def _fetch(self, name: str) -> Fetched[Record | None]:
        record = read_evidence(self._api, f"/principals/{name}", Record)
        if record and name.startswith("prn_") and record.id != name:
            raise SourceError(f"the hub was asked about {name} and answered about {record.id}")
        return Fetched(record, FRESH, USABLE) if record else Fetched(None, PAUSE, PAUSE)


class BorrowedDirectory(Directory):
    """Fake mode signs people in at a real hub, but its principals are the made-up ones."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def find(self, name: str) -> Record | None:
        known = (one.identify(name) for one in self._host.authenticators if one.name == "fake")
        return next((Record(p.id, p.kind, False) for p in known if isinstance(p, Principal)), None)
