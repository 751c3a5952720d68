"""What a command loads, which is what its start-up time comes to."""

import subprocess
import sys

from superwitness.testing.servers import free_port, process_environ


def loaded_by(tmp_path, *words):
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    program += "from superwitness.cli.main import main; main()"
    environ = process_environ({"SW_HOME": str(tmp_path)})
    done = subprocess.run(
        [sys.executable, "-c", program, *words], env=environ, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return set(done.stderr.split())


def test_help_loads_no_library(tmp_path):
    assert not loaded_by(tmp_path, "--help") & {"sqlalchemy", "pydantic", "typer"}


def test_a_command_of_the_core_loads_neither_the_server_nor_the_operations_of_plugins(tmp_path):
    loaded = loaded_by(tmp_path, "show", "--help")
    assert "superwitness.runs.document" in loaded
    assert not loaded & {"fastapi", "uvicorn", "numpy", "jinja2", "httpx", "mcp", "alembic", "psycopg"}
    assert not loaded & {"superwitness_evals.datasets.operations", "superwitness_monitor.signals.reading"}


def test_a_command_for_a_server_loads_none_of_the_store():
    program = """
import pkgutil, sys
from superwitness.cli.shortcuts import read_shortcuts
shown = [pkgutil.resolve_name(shortcut.show) for shortcut in read_shortcuts() if shortcut.show]
from superwitness.cli.main import main
try:
    main()
finally:
    assert shown and "sqlalchemy" not in sys.modules
"""
    environ = process_environ({"SW_URL": f"http://127.0.0.1:{free_port()}"})
    done = subprocess.run(
        [sys.executable, "-c", program, "runs", "-h"], env=environ, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "--needs-verdict" in done.stdout
