"""A worker of the monitor's own, so that a comparison or a clustering never takes one from ingest."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from superwitness.plugin import Host, Service
from superwitness.plugin.operations import Workers

T = TypeVar("T")
_LOOK_EVERY_S = 60


class Analyst(Service):
    """Get one with `host.shared(Analyst)`. Its process starts on first use, and leaves when idle."""

    def __init__(self, host: Host) -> None:
        self._workers = Workers(host, 1)
        self._stopping = threading.Event()

    def run(self, function: Callable[..., T], *args: Any) -> T:
        return self._workers.submit(function, *args).result()

    def start(self) -> None:
        threading.Thread(target=self._release, name="analyst", daemon=True).start()

    def _release(self) -> None:
        while not self._stopping.wait(_LOOK_EVERY_S):
            self._workers.release_if_idle()

    def stop(self) -> None:
        self._stopping.set()
        self._workers.close()
