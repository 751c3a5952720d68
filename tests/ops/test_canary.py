import json
import re
from contextlib import closing

import pytest

from superwitness.testing.stand_in import Reply
from tests.conftest import on_sqlite
from tests.support import fleet as stand_ins
from tests.support.api import address, listed, shared
from tests.support.commands import run_cli
from tests.support.fleet import BOARD, CARD, RUN_ID, Fleet, gate, secret_file
from tests.support.otlp import new_trace, send, span
from tests.support.victoria import Victoria

pytestmark = on_sqlite
ALL_OK = " ".join(f"{number}=ok" for number in range(1, 10))


class Rig:
    """A fleet whose agent does each card at once."""

    def __init__(self, fleet, folder, **engines):
        self.fleet, self.results, self.leaks = fleet, folder / "results.jsonl", False
        self.server = server = fleet.serve(**engines)
        server.post(
            "/v1/rubrics",
            id="superwitness-canary",
            version=1,
            name="Canary",
            scale={"kind": "score"},
            body="Ran.",
        )
        fleet.pipeline.evidence["gates"] = [gate(status="pending", decision=None, resolved_at=None)]
        done = {"runId": RUN_ID, "stageKey": "build", "status": "ended", "outcome": "completed"}
        fleet.pipeline.faults = {"/cards$": self._do_card, "/attempts$": Reply({"attempts": [done]})}
        self.settings = engines | {
            "SW_HOME": str(folder / "canary"),
            "SW_SUPERPIPELINE_URL": fleet.pipeline.url,
            "SWC_SUPERWITNESS_URL": server.url,
            "SWC_BOARD_ID": BOARD,
            "SWC_WORK_STAGE": "build",
            "SWC_OTLP_LOGS_URL": f"{server.url}/v1/logs",
            "SWC_OTLP_TOKEN_FILE": secret_file(folder / "otlp", server.key),
            "SWC_SETTLE_DELAY": "1ms",
            "SWC_POLL_INTERVAL": "200ms",
        }
        if fleet.issuer.is_plane:
            self.settings |= {
                "SW_ORG_PLANE_URL": fleet.plane.url,
                "SWC_ORG_PLANE_SERVICE_CREDENTIAL_FILE": fleet.settings[
                    "SW_ORG_PLANE_SERVICE_CREDENTIAL_FILE"
                ],
                "SWC_SUPERWITNESS_AUDIENCE": fleet.public_url,
            }
        else:
            self.settings |= {name.replace("SW_", "SWC_"): value for name, value in fleet.hub_mode.items()}
            self.settings["SW_HUB_URL"] = fleet.hub.url

    def _do_card(self, request):
        trace, run = new_trace(), {"run.id": RUN_ID}
        self.task = json.loads(request.body)["spec"]["task"]
        turn = span(trace, 3, 2, {"prompt": self.task} if self.leaks else {}, name="turn", start=3600)
        hub = span(trace, 1, 0, run, name="dispatch", start=3600), span(trace, 2, 1, name="attempt"), turn
        send(self.server.http, *hub, resource={"service.name": "agentpod-hub"})
        send(self.server.http, span(trace, 4, 3), resource={"service.name": "agentpod-node-agent"})
        send(
            self.server.http,
            span(new_trace(), 1, 0, run | {"board.id": BOARD}),
            resource={"service.name": "superpipeline-api"},
        )
        report = stand_ins.report()
        self.fleet.caller(stand_ins.REPORTER, "service", scope="runs:write").post(
            "/v1/runs", json=report
        ).raise_for_status()
        return Reply({"card": {"id": CARD}}, 201)

    def canary(self, command, *words, **settings):
        return run_cli(self.settings | settings, "canary", command, "-results", self.results, *words)

    def unproven(self):
        return [
            flow["flow"]
            for flow in json.loads(self.canary("status", "-json").stdout)["flows"]
            if not flow["proven"]
        ]


@pytest.fixture
def fleet(request, tmp_path, database):
    with Fleet(tmp_path, getattr(request, "param", "plane")) as fleet:
        yield fleet


def test_every_flow_is_proven_in_turn_until_the_installation_is_accepted(fleet, tmp_path):
    rig = Rig(fleet, tmp_path)
    first = rig.canary("run", "-trigger", "nightly", "-result-out", tmp_path / "last.json")
    assert (first.returncode, first.stdout, first.stderr) == (0, f"canary PASS run={RUN_ID} {ALL_OK}\n", "")
    assert (tmp_path / "last.json").read_text() == rig.results.read_text()
    assert rig.unproven() == [6, 10]
    assert rig.canary("record-alert", "--ntfy-id", "n1", "--query", "q").returncode == 2

    fleet.pipeline.evidence["gates"] = [gate(decided_by_principal_id=stand_ins.ANA)]
    assert rig.canary("run").returncode == 0
    forced = rig.canary("run", "-force-fail")
    assert (forced.returncode, forced.stdout) == (1, "canary FAIL forced run=\n")
    assert rig.canary("record-alert", "--ntfy-id", "n1", "--query", "q").returncode == 0
    status = json.loads(rig.canary("status", "--json").stdout)
    assert (status["runs_recorded"], status["proven"], status["accepted"]) == (3, 10, True)
    stored = rig.server.get("/v1/verdicts", subject_kind="run", subject_ref=stand_ins.REF)["verdicts"]
    assert [verdict["idempotency_key"] for verdict in stored] == [f"superwitness-canary:{RUN_ID}"]


@pytest.mark.parametrize("fleet", ["hub"], indirect=True)
def test_a_leaked_prompt_and_a_wrong_harness_fail_their_flows(fleet, tmp_path):
    # An older hub's tokens are for every audience of the client.
    fleet.issuer.token = lambda *who, token=fleet.issuer.token, **claims: token(
        *who, **claims | {"aud": fleet.public_url}
    )
    rig = Rig(fleet, tmp_path)
    rig.leaks = True
    failed = rig.canary("run", SWC_EXPECT_HARNESS="other", SWC_DOC_TIMEOUT="3s")
    assert (failed.returncode, re.findall(r"(\d)=FAIL", failed.stdout)) == (1, ["2", "9"]), failed.stderr
    assert "the prompt's text is in traces" in failed.stderr
    assert rig.task.split()[-1] not in failed.stderr + rig.results.read_text()


def test_on_victoria_the_engines_are_searched_whole(fleet, tmp_path):
    with closing(Victoria()) as victoria:
        rig = Rig(fleet, tmp_path, **victoria.new_tenant().settings)
        assert rig.canary("run").stdout == f"canary PASS run={RUN_ID} {ALL_OK}\n"
        rig.leaks = True
        assert "the prompt's text is in traces" in rig.canary("run", SWC_DOC_TIMEOUT="8s").stderr
        assert "REGRESSED" in rig.canary("status").stdout


def test_a_missing_setting_is_a_failed_run_and_a_corrupt_file_is_left_alone(store, tmp_path):
    results = tmp_path / "results.jsonl"
    assert run_cli(store, "canary", "run", "--results", results).returncode == 1
    assert json.loads(results.read_text())["error"].startswith(
        "setup: SWC_SUPERWITNESS_URL: is required; SWC_BOARD_ID"
    )
    results.write_text(corrupt := results.read_text() + "{half a li")
    refused = run_cli(store, "canary", "run", "--results", results)
    assert (refused.returncode, results.read_text()) == (2, corrupt)
    assert "line 2 of" in refused.stderr


def test_the_originals_results_file_is_carried_on(store, tmp_path):
    results = tmp_path / "results.jsonl"
    results.write_text(json.dumps(json.loads(shared("contracts/canary_forced_result.json").read_text())))
    assert (
        run_cli(
            store, "canary", "record-alert", "-results", results, "-ntfy-id", "n", "-query", "q"
        ).returncode
        == 0
    )
    assert "10  proven" in run_cli(store, "canary", "status", "-results", results).stdout


def test_the_standalone_canary_needs_only_the_server_and_stays_out_of_lists(store, server):
    def canary(*grants):
        key = server.new_key("-".join(grants).replace(":", ""), "service", *grants)
        return run_cli(store | {"SW_URL": server.url, "SW_API_KEY": key}, "canary", "standalone")

    passed = canary("read", "telemetry:write", "verdicts:write")
    run_id = re.fullmatch(
        r"canary PASS run=(\S+) health=ok send=ok read=ok logs=ok judge=ok\n", passed.stdout
    )
    assert run_id, passed.stderr
    assert [v["value"] for v in server.get(address(f"otlp:{run_id[1]}"))["verdicts"]] == [{"score": 1}]
    assert listed(server) == []
    failed = canary("read", "telemetry:write")
    assert (failed.returncode, failed.stdout.split()[-1]) == (1, "judge=FAIL")
    assert "verdicts:write" in failed.stderr
