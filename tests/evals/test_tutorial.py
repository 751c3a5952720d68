"""The tutorial's way in code."""

import shutil
import subprocess
import sys
from pathlib import Path

from superwitness.testing.servers import process_environ
from tests.support.api import listed
from tests.support.commands import run_cli


def test_from_a_bad_run_to_a_failing_and_then_a_passing_gate(lab, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "examples" / "evaluation", tmp_path / "shop")
    key = lab.new_key("ci", "service", "read", "verdicts:write", "telemetry:write")
    settings = {"SW_URL": lab.url, "SW_API_KEY": key}

    def python(*words):
        environ = process_environ(settings) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            [sys.executable, *words], cwd=folder, env=environ, capture_output=True, text=True
        )

    assert python("shop.py").stdout == "No, it is too late.\n"
    [run] = listed(lab)
    added = run_cli(
        settings, "dataset", "add", "regressions", run["ref"], "--expected", "Yes", "--expect-tools"
    )
    assert added.stdout == "regressions version 1: 1 case (1 added)\n", added.stderr
    lab.post("/v1/datasets/regressions/import", text=(folder / "cases.csv").read_text())

    failed = python("-m", "pytest")
    assert (failed.returncode, "phrase@1 is 0.667 over 3 cases" in failed.stdout) == (1, True), failed.stdout
    (folder / "shop.py").write_text((folder / "shop.py").read_text().replace("= 10 ", "= 30  "))
    assert python("-m", "pytest").returncode == 0
    assert [gate["outcome"] for gate in lab.get("/v1/gates")["gates"]] == ["passed", "failed"]
