"""Keeps run summaries in step with the engines."""

import logging
import threading
import time
from typing import TYPE_CHECKING

from superwitness.errors import SuperWitnessError
from superwitness.summaries.rounds import is_behind, summarise_changes

if TYPE_CHECKING:
    from superwitness.host import Host

log = logging.getLogger(__name__)

# Each summary reads its run whole, so while batches come without a pause it pays to let them gather. At that
# rate summaries fall behind in any case.
GATHER_S = 2
_LULL_S = 0.01
_STILL_COMING_S = 0.25


class Summariser:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._wake = threading.Event()
        self._awaited = threading.Event()
        self._woken_at = 0.0
        self._stopping = False
        self._rounds = 0
        self._round_ended = threading.Condition()
        self._thread = threading.Thread(target=self._loop, name="summariser", daemon=True)

    def wake(self) -> None:
        """Look for changes now rather than within a second."""
        self._woken_at = time.monotonic()
        self._wake.set()

    def is_behind(self) -> bool:
        return is_behind(self._host)

    def catch_up(self, timeout_s: float = 3) -> bool:
        """Wait for what has arrived to be summarised. Returns whether summaries may have changed meanwhile.

        Without a running server, as in a command, it does the work itself.
        """
        deadline = time.monotonic() + timeout_s
        try:
            if self._thread.is_alive():
                with self._round_ended:
                    # The round under way may have begun before the caller's data came.
                    goal = self._rounds + 2
                    while self._rounds < goal and time.monotonic() < deadline and self.is_behind():
                        self._awaited.set()
                        self.wake()
                        self._round_ended.wait(deadline - time.monotonic())
            else:
                while time.monotonic() < deadline and self.is_behind():
                    summarise_changes(self._host)
        except SuperWitnessError:
            return False
        return True

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join(5)

    def _let_batches_gather(self) -> None:
        deadline, lulls = time.monotonic() + GATHER_S, 0
        while lulls < 2 and time.monotonic() < deadline and not self._awaited.wait(_LULL_S):
            is_coming = self._host.workers.are_busy and time.monotonic() - self._woken_at < _STILL_COMING_S
            lulls = 0 if is_coming else lulls + 1
        self._awaited.clear()

    def _loop(self) -> None:
        while not self._stopping:
            self._wake.clear()
            worked = False
            try:
                if self.is_behind():
                    self._let_batches_gather()
                    summarise_changes(self._host)
                    self._host.jobs.wake()
                    worked = True
            except Exception as error:
                log.warning("summaries.paused: %s", error, exc_info=not isinstance(error, SuperWitnessError))
                time.sleep(1)
            with self._round_ended:
                self._rounds += 1
                self._round_ended.notify_all()
            self._host.workers.release_if_idle()
            self._wake.wait(0 if worked else 1)
