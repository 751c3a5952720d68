"""Runs `superwitness` commands in forks of a process that has done the imports, which are most of the cost.

Each command still has a process, an environment and an exit code of its own. To test what a command
imports, or to set `PYTHONPATH`, use `superwitness.testing.servers.run_cli`.
"""

import atexit
import gc
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from superwitness.cli.main import main
from superwitness.host import Host
from superwitness.testing import servers

_STREAMS = ("stdin", "stdout", "stderr")
_idle = []


def _parent():
    parent = subprocess.Popen(
        [sys.executable, "-m", "tests.support.commands"],
        cwd=Path(__file__).parents[2],
        env=servers.process_environ({}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(parent.stdin.close)
    return parent


def run_cli(settings, *words, input=None):
    environ = servers.process_environ(settings)
    parent, words = _idle.pop() if _idle else _parent(), list(map(str, words))
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in _STREAMS)
        stdin.write_text(input or "")
        print(json.dumps([words, environ, str(Path.cwd()), folder]), file=parent.stdin, flush=True)
        code = int(parent.stdout.readline())
        _idle.append(parent)
        return subprocess.CompletedProcess(words, code, stdout.read_text(), stderr.read_text())


def _become_command(words, environ, cwd, folder):
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
    os.environ.clear()
    os.environ.update(environ)
    os.chdir(cwd)
    sys.argv[1:] = words
    main()


if __name__ == "__main__":
    for module in ("superwitness.cli.app", "alembic.script", "httpx", "psycopg", "genai_prices.data"):
        import_module(module)
    with Host({}) as host:
        import_module("superwitness.cli.app").all_commands(host)
    gc.freeze()
    for line in sys.stdin:
        if not (pid := os.fork()):
            sys.exit(_become_command(*json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
