"""Starts servers by forking a process that has done the imports, so that fifty starts fit the suite.

Each server and its workers are one process group, which kills itself with SIGKILL shortly after its
nth SQL statement that matches a pattern. That spreads the kills over every kind of work, however fast the
machine is.
"""

import gc
import itertools
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import psutil
import sqlalchemy as sa

import superwitness_embedded
from superwitness import jobs, workers
from superwitness.host import Host
from superwitness.logs import log_json_to
from superwitness.serving import run_server
from superwitness.summaries import summariser
from superwitness.testing.servers import Server, eventually, process_environ
from superwitness_embedded import packing
from tests.support.api import judge
from tests.support.otlp import send_run


class Group:
    def __init__(self, pid):
        self.pid = pid

    def is_dead(self):
        return not psutil.pid_exists(self.pid)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        eventually(self.is_dead)


class Nursery:
    def __init__(self):
        self._groups = []
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.faults.nursery"],
            cwd=Path(__file__).parents[2],
            env=process_environ({}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def start(self, environ, log, pattern="(?!)", nth=1, delay_s=0):
        print(json.dumps([environ, str(log), pattern, nth, delay_s]), file=self._process.stdin, flush=True)
        self._groups.append(Group(int(self._process.stdout.readline())))
        return self._groups[-1]

    def close(self):
        for group in self._groups:
            if not group.is_dead():
                group.kill()
        self._process.communicate()


def _hurry():
    """Compact at once and take over a dead server's jobs at once, since no server lives a minute."""
    packing.QUIET = timedelta(0)
    superwitness_embedded.PACK = replace(packing.PACK, every=timedelta(milliseconds=100))
    jobs.LEASE = timedelta(milliseconds=500)
    summariser.GATHER_S = 0.05
    workers._context = lambda _module: multiprocessing.get_context("fork")


def _warm_up():
    with tempfile.TemporaryDirectory() as home, closing(Server({"SW_HOME": home})) as server:
        ref = send_run(server.http)
        server.settle()
        judge(server.http, ref).raise_for_status()
    import superwitness.store.postgres  # noqa: F401

    gc.freeze()


def _serve(environ, log, pattern, nth, delay_s):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with Path(log).open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    log_json_to(sys.stdout)
    matches = itertools.count(1)

    @sa.event.listens_for(sa.Engine, "after_cursor_execute")
    def countdown(_connection, _cursor, statement, *_rest):
        if re.match(pattern, statement.lstrip()) and next(matches) == nth:
            if not delay_s:
                os.killpg(0, signal.SIGKILL)
            threading.Timer(delay_s, os.killpg, [0, signal.SIGKILL]).start()

    host = Host(environ)
    # Forking is only safe before there are threads, so the workers are made now.
    host.uses_processes = True
    host.workers.submit(bool).result()
    run_server(host)


if __name__ == "__main__":
    _warm_up()
    _hurry()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            continue
        try:
            _serve(*json.loads(line))
        except BaseException:
            traceback.print_exc()
        os._exit(1)
