import json
from contextlib import closing

import jsonschema
import pytest

from superwitness.mcp.catalogue import ALWAYS_LISTED
from superwitness.testing.servers import Server, run_cli
from tests.support.surface import MCP_HEADERS


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Server({"SW_HOME": str(tmp_path_factory.mktemp("mcp")), "SW_FAKE_SOURCES": "1"})) as server:
        yield server


def ask(client, method, address="/mcp", **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return client.post(address, json=message, headers=MCP_HEADERS).json()


def listed(site, query=""):
    return {tool["name"]: tool for tool in ask(site.http, "tools/list", f"/mcp{query}")["result"]["tools"]}


def call(client, tool, /, **arguments):
    result = ask(client, "tools/call", name=tool, arguments=arguments)["result"]
    return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]


def test_a_client_is_shown_few_tools_unless_it_asks_for_more(site):
    usual, every = listed(site), listed(site, "?tools=all")
    assert usual.keys() == {*ALWAYS_LISTED, "find_tools", "call_tool"}
    assert len(json.dumps(usual)) < 32_000
    assert every.keys() == {name for name, operation in site.host.operations.items() if operation.mcp}
    more = listed(site, "?tools=providers, list_signals").keys() - usual.keys()
    assert more == {"list_providers", "get_spending", "try_model", "list_signals"}
    assert (
        "'evalz' is not all, a tool" in ask(site.http, "tools/list", "/mcp?tools=evalz")["error"]["message"]
    )


def test_a_shortened_schema_keeps_every_argument_and_its_rules(site):
    for name, tool in listed(site, "?tools=all").items():
        whole = site.host.operations[name].arguments.input_schema(site.host)
        assert tool["inputSchema"]["properties"].keys() == whole["properties"].keys()
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
    source = listed(site)["list_runs"]["inputSchema"]["properties"]["source"]
    assert (source["type"], source.keys()) == ("string", {"type", "pattern", "description"})


def test_an_unlisted_tool_is_found_and_called_with_the_callers_grants(site):
    assert len(call(site.http, "find_tools")["tools"]) == len(listed(site, "?tools=all"))
    found = {tool["name"] for tool in call(site.http, "find_tools", words="Price")["tools"]}
    assert "set_price" in found and "get_me" not in found
    [described] = call(site.http, "find_tools", names=["set_price"])["tools"]
    assert (described["grant"], described["arguments"]["required"]) == ("admin", ["model", "input", "output"])

    price, reader = {"model": "mine", "input": 1, "output": 2}, site.caller("reader", "agent", "read")
    assert "admin" in call(reader, "call_tool", name="set_price", arguments=price)
    assert call(reader, "list_prices") == {"prices": []}
    call(site.http, "call_tool", name="set_price", arguments=price)
    assert [one["model"] for one in call(reader, "call_tool", name="list_prices")["prices"]] == ["mine"]


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("find_tools", {"names": ["nothing"]}, "there is no tool 'nothing'"),
        ("find_tools", {"words": 1}, "invalid_words"),
        ("call_tool", {}, "call_tool needs name"),
        ("call_tool", {"name": "create_key"}, "there is no tool 'create_key'"),
        ("call_tool", {"name": "call_tool", "arguments": {"name": "get_me"}}, "calls other tools"),
        ("call_tool", {"name": "get_me", "arguments": {"colour": 1}}, "get_me takes no 'colour'"),
    ],
)
def test_a_wrong_call_is_told_why(site, tool, arguments, said):
    assert said in call(site.http, tool, **arguments)


def test_the_command_refuses_a_wrong_name_before_it_serves(tmp_path):
    done = run_cli({"SW_HOME": str(tmp_path), "SW_PLUGINS": "otlp"}, "mcp", "--tools", "evals", input="")
    assert (done.returncode, "'evals' is not all, a tool or one of core" in done.stderr) == (2, True)
