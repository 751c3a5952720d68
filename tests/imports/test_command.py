import json
import subprocess

from superwitness.client import Client
from superwitness.host import Host
from superwitness.imports.importing import Import
from superwitness.testing.servers import PROGRAM, eventually, process_environ
from tests.conftest import on_sqlite
from tests.support.api import refusal
from tests.support.commands import run_cli
from tests.support.importing import all_runs, write_lines

pytestmark = on_sqlite
TALK = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
RESULT = {"task_id": 1, "trial": 0, "reward": 1, "traj": TALK}


def test_the_local_store_keeps_the_good_lines_and_the_exit_code_tells_of_the_bad(store, tmp_path):
    (path := tmp_path / "log.jsonl").write_text(json.dumps({"messages": TALK}) + "\n{oops\n")
    done = run_cli(store, "import", path, "--config", "version=2")
    assert (done.returncode, f"{path}, line 2: not JSON" in done.stderr) == (1, True)
    listed = json.loads(run_cli(store, "runs", "--config", "version=2", "--json").stdout)
    assert [run["output"] for run in listed["runs"]] == ["Hello"]
    assert run_cli(store, "runs").stdout.splitlines()[1].split()[1] == "-"  # The file has no times.


def test_a_server_takes_verdicts_only_from_a_key_that_may_judge(server, tmp_path):
    path, home = write_lines(tmp_path / "results.json", [RESULT]), tmp_path / "unused"
    remote = {"SW_URL": server.url, "SW_HOME": str(home)}
    done = run_cli(
        remote | {"SW_API_KEY": server.new_key("in", "service", "telemetry:write")}, "import", path
    )
    assert (done.returncode, "verdicts:write" in done.stderr) == (1, True)
    server.settle()
    assert [run["latest_verdict"] for run in all_runs(server)] == [None]
    done = run_cli(remote | {"SW_API_KEY": server.key}, "import", path, "--json")
    assert (done.returncode, json.loads(done.stdout)["new_verdicts"], home.exists()) == (0, 1, False)
    assert all_runs(server)[0]["latest_verdict"]["value"] == {"decision": "pass"}


def test_a_batch_needs_the_grant_and_must_be_well_formed(server):
    body = {"importer": "chatlog", "batch": "AAAA"}
    assert server.caller("reader", "human", "read").post("/v1/imports", json=body).status_code == 403
    assert refusal(server.http.post("/v1/imports", json=body)) == (400, "invalid_batch")


def test_follow_grows_one_run_until_it_is_interrupted(server, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    environ = process_environ({"SW_URL": server.url, "SW_API_KEY": server.key})
    with subprocess.Popen([*PROGRAM, "import", "--follow", folder], env=environ) as process:
        try:
            for turns in (1, 2):
                write_lines(folder / "chat.jsonl", *TALK * turns)
                eventually(lambda n=turns: [run["usage"]["model_calls"] for run in all_runs(server)] == [n])
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_server_without_the_plugin_says_so(serve, tmp_path):
    server = serve(SW_PLUGINS="-chatlog")
    path = write_lines(tmp_path / "results.json", [RESULT])
    done = run_cli({"SW_URL": server.url, "SW_API_KEY": server.key}, "import", path)
    assert (done.returncode, "has no tau-bench importer" in done.stderr) == (1, True)


def test_a_key_bound_to_a_project_judges_its_runs_but_an_agent_not_its_own(serve, tmp_path):
    server, grants = serve(), ("telemetry:write", "verdicts:write")
    keys = server.new_key("ci", "service", *grants, project="mine"), server.new_key("bot", "agent", *grants)
    for task, (key, new_verdicts) in enumerate(zip(keys, (1, 0), strict=True)):
        path = write_lines(tmp_path / "results.json", [RESULT | {"task_id": task}])
        job = Import(Client(Host({"SW_URL": server.url, "SW_API_KEY": key})), {})
        job.read([path])
        assert job.tally.new_verdicts == new_verdicts
    assert "may not judge" in job.tally.problems[0].message
