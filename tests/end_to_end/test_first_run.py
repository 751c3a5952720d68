"""A new server, a stock exporter and the official MCP client."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from superwitness.testing.servers import PROGRAM, eventually, free_port, process_environ
from tests.conftest import on_sqlite
from tests.support.api import listed
from tests.support.otlp import send_run


def run_agent(environ):
    done = subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "examples" / "agent.py"],
        env=process_environ(environ),
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")


async def read_and_judge(client):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    names = {tool.name for tool in (await client.list_tools()).tools}
    assert names >= {"get_run", "list_runs", "list_run_spans", "list_run_logs", "record_verdict"}
    (run,) = (await call("list_runs", limit=0))["runs"]
    verdict = {"subject_kind": "run", "standard": "rubric:success@1", "value": {"decision": "pass"}}
    stored = await call("record_verdict", idempotency_key="k", subject_ref=run["ref"], **verdict)
    refused = await client.call_tool("get_run", {"ref": "otlp:nothing"})
    assert (refused.is_error, json.loads(refused.content[0].text)["error"]["code"]) == (True, "run_not_found")
    for tool, arguments in (("get_run", {}), ("list_runs", {"colour": 1}), ("record_verdict", {})):
        misused = await client.call_tool(tool, arguments)
        assert (misused.is_error, misused.content[0].text[0] == "{") == (True, False)
    return await call("get_run", source="otlp", run_id=run["external_ref"]), stored


async def over_http(url, key):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http,
        mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
    ):
        return await read_and_judge(client)


def test_from_the_first_start_to_a_judged_run(store, tmp_path):
    output, grpc_port = tmp_path / "output", free_port()
    settings = process_environ(
        store | {"SW_LISTEN": "127.0.0.1:0", "SW_GRPC_LISTEN": f"127.0.0.1:{grpc_port}"}
    )
    with (
        output.open("w") as sink,
        subprocess.Popen(PROGRAM, env=settings, stdout=sink, stderr=sink) as server,
    ):
        try:
            eventually(lambda: "server.started" in output.read_text())
            pasted = "\n".join([*re.findall("export .*", output.read_text()), "env"])
            exported = subprocess.check_output(["sh", "-c", pasted], env={}, text=True)
            printed = dict(re.findall(r"((?:SW|OTEL)_\w+)=(.*)", exported))
            key, url = printed.pop("SW_API_KEY"), printed["OTEL_EXPORTER_OTLP_ENDPOINT"]

            def runs(key):
                return httpx.get(f"{url}/v1/runs", headers={"x-api-key": key}, timeout=60)

            run_agent(printed)
            assert runs(printed["OTEL_EXPORTER_OTLP_HEADERS"].partition("=")[2]).status_code == 403
            eventually(lambda: runs(key).json()["runs"])
            document, verdict = asyncio.run(over_http(url, key))
            assert (document["input"], document["output"], document["usage"]["input_tokens"]) == (
                "Capital of Peru?",
                "Lima.",
                12,
            )
            assert document["verdicts"][0]["id"] == verdict["id"]
            by_grpc = {"PROTOCOL": "grpc", "ENDPOINT": f"http://127.0.0.1:{grpc_port}", "COMPRESSION": "gzip"}
            run_agent(printed | {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in by_grpc.items()})
            eventually(lambda: len(runs(key).json()["runs"]) == 2)
        finally:
            server.terminate()
    assert (server.returncode, re.findall("swk_|token=", output.read_text())) == (0, [])


@on_sqlite
def test_mcp_over_stdio_judges_as_an_agent(server, store):
    send_run(server.http)
    assert len(listed(server)) == 1

    async def over_stdio():
        program = mcp.StdioServerParameters(
            command=PROGRAM[0], args=[*PROGRAM[1:], "mcp"], env=process_environ(store)
        )
        async with mcp.Client(program) as client:
            return await read_and_judge(client)

    assert asyncio.run(over_stdio())[1]["judge_kind"] == "agent"
