"""Worker processes, which keep decoding and summarising away from the threads that answer reads."""

import multiprocessing
import re
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, TypeVar

from superwitness import worker_process

if TYPE_CHECKING:
    from superwitness.host import Host

T = TypeVar("T")

IDLE_S = 300
_PLUGIN_MODULE = re.compile(r"superwitness_\w+|superwitness\.\w+\.hooks")


class Workers:
    """Runs `function(host, *args)` in another process, which has a host of its own.

    The function must be importable, and its arguments and result picklable. Processes start on first
    use and leave after five idle minutes. Outside `serve`, and with `SW_WORKERS=0`, threads do the work.
    """

    def __init__(self, host: "Host", size: int) -> None:
        self._host = host
        self.size = size
        self._pool: Executor | None = None
        self._lock = threading.Lock()
        self._under_way: set[Future[Any]] = set()
        self._used = 0.0

    @property
    def are_busy(self) -> bool:
        return bool(self._under_way)

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        with self._lock:
            try:
                future = self._submit(function, args)
            except BrokenExecutor:
                # A worker died. Its callers were told; this one gets a new pool.
                self._pool = None
                future = self._submit(function, args)
            self._used = time.monotonic()
            self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future

    def _submit(self, function: Callable[..., T], args: tuple[Any, ...]) -> Future[T]:
        if not self._host.uses_processes:
            self._pool = self._pool or ThreadPoolExecutor(max(2, self.size), "worker")
            return self._pool.submit(function, self._host, *args)
        self._pool = self._pool or ProcessPoolExecutor(
            self.size, _context(function.__module__), worker_process.begin, (dict(self._host.environ),)
        )
        return self._pool.submit(worker_process.call, function, args)

    def release_if_idle(self) -> None:
        with self._lock:
            if self._pool and not self._under_way and time.monotonic() - self._used > IDLE_S:
                self._pool.shutdown(wait=False)
                self._pool = None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


if sys.platform == "win32":

    def _context(module: str) -> BaseContext:
        return multiprocessing.get_context("spawn")

else:
    from multiprocessing.context import ForkServerContext, ForkServerProcess

    class _Worker(ForkServerProcess):
        # When a worker dies the pool terminates the rest, who may be stuck on its lock and ignore SIGTERM.
        terminate = ForkServerProcess.kill

    class _Context(ForkServerContext):
        Process = _Worker

    def _context(module: str) -> BaseContext:
        """Forked from a process that has done the imports, workers start at once and share that memory."""
        plugins = list(filter(_PLUGIN_MODULE.fullmatch, list(sys.modules)))
        context = _Context()
        context.set_forkserver_preload(["superwitness.host", "genai_prices.data", *plugins, module])
        return context
