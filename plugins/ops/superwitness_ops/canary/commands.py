"""`superwitness canary …`. Each exits 0 for a pass, 1 for a failure and 2 if it cannot do its work."""

import secrets
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
import typer

from superwitness.plugin import Client, SettingsError, SuperWitnessError, command
from superwitness.plugin.commands import AsJson
from superwitness.plugin.text import format_time
from superwitness.plugin.upstream import Upstream
from superwitness_ops.canary.probing import CALL_TIMEOUT_S, Api
from superwitness_ops.canary.tracker import ALERT, FLOWS, Proof, Result, read_results, record, status_of
from superwitness_ops.files import replace_file

Results = Annotated[Path, typer.Option(help="The file of results, in JSON Lines.")]


class Trigger(StrEnum):
    MANUAL = "manual"
    NIGHTLY = "nightly"


def _finish(passed: bool, words: list[str], faults: list[str]) -> NoReturn:
    print("canary", "PASS" if passed else "FAIL", *words)
    for fault in faults:
        print(fault, file=sys.stderr)
    raise typer.Exit(0 if passed else 1)


def _follow_a_card(client: Client, result: Result, earlier: list[Result]) -> None:
    from superwitness_ops.canary.access import Access
    from superwitness_ops.canary.fleet import FleetCanary

    with closing(Upstream(CALL_TIMEOUT_S)) as http:
        access = None
        try:
            access = Access(http, client.host.environ)
            FleetCanary(access, result).run(earlier)
        except SuperWitnessError as error:
            result.error = ("" if access else "setup: ") + str(error).replace("\n", "; ")


@command("canary run")
def run(
    client: Client,
    results: Results,
    trigger: Trigger = Trigger.MANUAL,
    force_fail: Annotated[bool, typer.Option("--force-fail", help="Fail at once, to try the alert.")] = False,
    result_out: Annotated[Path | None, typer.Option(help="Also write this result here, as JSON.")] = None,
) -> None:
    """Have an agent of the fleet do a small card, and check that its evidence reaches SuperWitness."""
    earlier, now = read_results(results), client.host.now()
    board_id = client.host.environ.get("SWC_BOARD_ID", "").strip()
    result = Result(
        v=1, trigger=trigger, started_at=now, ended_at=now, board_id=board_id, passed=False, checks=[]
    )
    if force_fail:
        result.forced, result.error = True, "forced failure, to prove that a failure is alerted"
    else:
        _follow_a_card(client, result, earlier)
    result.ended_at = client.host.now()
    record(results, result)
    if result_out:
        replace_file(result_out, msgspec.json.encode(result) + b"\n")
    checks = result.checks or []
    words = [*(["forced"] if force_fail else []), f"run={result.run_id}"]
    words += [f"{check.id}={'ok' if check.passed else 'FAIL'}" for check in checks]
    faults = [f"{check.id} ({check.name}): {check.detail}" for check in checks if not check.passed]
    _finish(result.passed, words, [result.error] if result.error else faults)


@command("canary record-alert")
def record_alert(
    client: Client,
    results: Results,
    ntfy_id: Annotated[str, typer.Option(help="The id of the notification that came.")],
    query: Annotated[str, typer.Option(help="How it was looked up.")],
) -> None:
    """Record that the last result, a forced failure, was alerted."""
    last = next(reversed(read_results(results)), None)
    if not (last and last.forced):
        raise SettingsError("the last result is not a forced failure; run `canary run --force-fail` first")
    last.proofs.append(Proof(ALERT, client.host.now(), output=f"notification {ntfy_id}", query=query))
    record(results, last, amends_last=True)
    print(f"flow {ALERT} is proven")


@command("canary status")
def status(client: Client, results: Results, as_json: AsJson = False) -> None:
    """Show which flows the results prove. The installation is accepted once each has been proven."""
    found = status_of(read_results(results))
    if as_json:
        print(msgspec.json.encode(found).decode())
        return
    for flow in found.flows:
        state = "REGRESSED" if flow.regressed else "proven" if flow.proven else "not proven"
        why = f": {flow.last_failure}" if flow.last_failure and state != "proven" else ""
        print(f"{flow.flow:2}  {state:10}  {flow.name}{why}")
    accepted = f"accepted at {format_time(found.accepted_at)}" if found.accepted_at else "not accepted"
    print(f"{found.proven} of {len(FLOWS)} proven in {found.runs_recorded} runs; {accepted}")


@command("canary standalone")
def standalone(
    client: Client,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the run to be readable.")] = 60,
) -> None:
    """Send a marked run to the server at SW_URL, read it back and judge it. No other product is needed."""
    from superwitness_ops.canary.standalone import check_server

    settings, run_id = client.host.settings, f"canary-{secrets.token_hex(8)}"
    if not settings.api_key:
        raise SettingsError(
            "SW_API_KEY: is required, with the grants read, telemetry:write and verdicts:write"
        )
    with closing(Upstream(CALL_TIMEOUT_S)) as http:
        server = Api(http, settings.url or settings.base_url, lambda: settings.api_key)
        checks = list(check_server(server, run_id, timeout))
    words = [f"run={run_id}", *(f"{name}={'ok' if passed else 'FAIL'}" for name, passed, _ in checks)]
    faults = [f"{name}: {detail}" for name, passed, detail in checks if not passed]
    _finish(not faults, words, faults)
