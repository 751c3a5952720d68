import asyncio
import json

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from superwitness_demo.fleet import fill_store
from tests.conftest import on_sqlite
from tests.support.commands import run_cli
from tests.support.shop import CURE, good_prompt, open_shop, script, settled


def test_an_agent_may_ask_over_mcp_and_may_not_publish(lab, models, name):
    models.script = script(good_prompt(name))
    open_shop(lab, name, bad=9, good=0)
    headers = {"Authorization": f"Bearer {lab.new_key(name, 'agent', 'admin')}"}

    async def work():
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60) as http,
            mcp.Client(streamable_http_client(f"{lab.url}/mcp", http_client=http)) as client,
        ):
            started = await client.call_tool("start_proposal", {"kind": "prompt", "name": name})
            proposal = settled(lab, json.loads(started.content[0].text))
            return proposal, await client.call_tool("publish_proposal", {"id": proposal["id"]})

    proposal, refused = asyncio.run(work())
    assert proposal["validation"]["decision"] == "better"
    assert refused.is_error and "only a person" in refused.content[0].text


@on_sqlite
def test_the_commands_need_no_server(serve, store, models):
    models.script = script(good_prompt("a"))
    server = serve()
    open_shop(server, "a", bad=9, good=0)
    server.host.jobs.stop()
    started = run_cli(store | models.environ, "proposal", "start", "prompt", "a").stdout
    assert started.endswith("prompt a@1  pending, better\n")
    assert f"+{CURE}" in run_cli(store, "proposal", "show", started.split()[0]).stdout


@on_sqlite
def test_the_demo_has_a_proposal_waiting(server):
    fill_store(server.host, trials=1)
    [proposal] = server.get("/v1/proposals")["proposals"]
    assert settled(server, proposal)["status"] == "pending"
    assert ', then <span class="unknown">' in server.http.get(proposal["page"]).text
    assert [one["runs"] for one in server.get("/v1/registry/prompt/support/versions")["versions"]] == [60, 60]
