"""What runs inside a worker process."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from superwitness.allocator import tune_allocator
from superwitness.logs import log_json_to

if TYPE_CHECKING:
    from superwitness.host import Host

T = TypeVar("T")

_host: "Host"


def begin(environ: Mapping[str, str]) -> None:
    tune_allocator()
    # A collection would write to every inherited object, and so make a private copy of it.
    gc.freeze()
    # Batches make many short-lived containers and no cycles, so frequent collection only costs time.
    gc.set_threshold(100_000)
    # The server drains on these signals, and needs its workers until it has.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(5)  # Someone is waiting for a read; nobody is for a summary.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    log_json_to(sys.stdout)

    from superwitness.host import Host

    global _host
    _host = Host(environ)
    _host.assume_migrated()
    gc.freeze()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def call(function: Callable[..., T], args: tuple[Any, ...]) -> T:
    try:
        return function(_host, *args)
    except Exception:
        gc.collect()  # Earlier errors hold their batches in cycles.
        raise
    finally:
        gc.collect(1)  # Statements are cycles too, which hold their parameters. Little else is young now.
