"""Every route, page, stream, form and MCP tool of every plugin, with each kind of credential."""

import json
import re
from typing import NamedTuple

import pytest

from superwitness.access.principals import GRANTS
from superwitness.testing.servers import free_port
from superwitness.web.parts import Page
from tests.support.grpc_exporter import export_by_grpc
from tests.support.surface import MCP_HEADERS, PRIVATE, filled_path, filled_server, path_values, routes_of

PUBLIC = re.compile(
    r"GET /(health|favicon\.\w+|static/.*)|\w+ /auth/(signin|join|owner|logout|login|callback)"
)
ABOUT_THE_CALLER = re.compile(
    r"GET /(v1/me|openapi\.json|settings|settings/account|api/v1/monitor/patterns)|\w+ get_me"
    r"|\w+ /api/v1/\{route:path\}"  # Says only that a route of the AgentX SDK is not served.
)
SENDING = re.compile(r"POST /(v1/(logs|metrics|imports)|.*/traces)|form import_batch")


class Door(NamedTuple):
    name: str
    request: dict
    writes: bool
    grant: str | None
    """What its operation or page declares. A router's own routes declare nothing."""

    def knock(self, client, **headers):
        """The status, and the answer's text. A tool's refusal is given the status that REST would give it."""
        request = self.request | {"headers": self.request.get("headers", {}) | headers}
        with client.stream(**request) as response:
            is_stream = "event-stream" in response.headers.get("content-type", "")
            text = next(response.iter_text()) if is_stream else response.read().decode(errors="replace")
        if self.name.startswith("tool") and response.is_success and json.loads(text)["result"]["isError"]:
            refused = re.search("insufficient_scope|_forbidden|not_a_person|_not_allowed", text)
            return 403 if refused else 500 if 'internal\\"' in text else 400, text
        return response.status_code, text


def _arguments(server, schema):
    """Known values where a field is required or names a run, and anything for other required fields."""
    wanted = {*schema.get("required", ()), *({"ref", "subject_ref"} & schema.get("properties", {}).keys())}
    return {name: server.known.get(name, "known") for name in wanted}


def _doors(server):
    host = server.host
    operations = {(op.method, op.path): op for op in host.operations.values()}
    pages = {(page.method, page.path): page for page in host.collect("register_page", Page)}
    listed = server.http.post(
        "/mcp?tools=all", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=MCP_HEADERS
    )
    tools = {tool["name"] for tool in listed.json()["result"]["tools"]}
    assert tools <= host.operations.keys()
    for route in routes_of(server):
        if route.path in ("/mcp", "/do/{_operation}"):
            continue
        operation, writes = operations.get(route), route.method != "GET"
        in_path = path_values(server, route.path)
        values = _arguments(server, operation.arguments.input_schema(host)) if operation else {}
        grant = getattr(operation or pages.get(route), "grant", None)
        sent = {"params" if route.method in ("GET", "DELETE") else "json": values}
        request = {"method": route.method, "url": filled_path(route.path, in_path), **sent}
        yield Door(repr(route), request, writes, grant)
        if operation:
            values = values | ({} if "run_id" in in_path else in_path)
            values |= {name: value for name, value in in_path.items() if name in values}
            form = {f"{name}:json": json.dumps(value) for name, value in values.items()}
            request = {"method": "POST", "url": f"/do/{operation.name}", "data": form}
            yield Door(f"form {operation.name}", request, writes, grant)
        if operation and operation.name in tools:
            call = {"method": "tools/call", "params": {"name": operation.name, "arguments": values}}
            request = {"method": "POST", "url": "/mcp", "json": {"jsonrpc": "2.0", "id": 1, **call}}
            yield Door(f"tool {operation.name}", request | {"headers": MCP_HEADERS}, writes, grant)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"SW_HOME": str(tmp_path_factory.mktemp("home")), "SW_GRPC_LISTEN": f"127.0.0.1:{free_port()}"}
    with filled_server(settings) as started:
        yield started


@pytest.fixture(scope="module")
def doors(server):
    return list(_doors(server))


@pytest.fixture(scope="module")
def locked(doors):
    return [door for door in doors if not PUBLIC.fullmatch(door.name)]


def wrongly_answered(client, doors, status, **headers):
    return {door.name: found for door in doors if (found := door.knock(client, **headers)[0]) != status}


def test_without_a_credential_only_the_public_routes_answer(server, doors, locked):
    nobody = server.client()
    assert wrongly_answered(nobody, locked, 401) == {}
    assert [door.name for door in doors if door not in locked and PRIVATE in door.knock(nobody)[1]] == []


def test_a_revoked_key_opens_nothing(server, locked):
    former = server.caller("former", "human", "admin")
    assert former.get("/v1/keys").is_success
    server.http.delete("/v1/keys/former").raise_for_status()
    assert wrongly_answered(former, locked, 401) == {}


def test_other_web_pages_reach_nothing_on_loopback(server, doors):
    one_of_each = [
        door for door in doors if not door.name.startswith(("form", "tool")) or "get_me" in door.name
    ]
    for header in ({"Host": "elsewhere.example"}, {"Origin": "http://elsewhere.example"}):
        assert wrongly_answered(server.http, one_of_each, 403, **header) == {}


@pytest.mark.parametrize("grant", [grant for grant in GRANTS if grant != "admin"])
def test_a_grant_alone_opens_only_its_own(server, locked, grant):
    holder = server.caller(grant.replace(":", "-"), "human", grant)
    answers = {door.name: door.knock(holder) for door in locked if not ABOUT_THE_CALLER.fullmatch(door.name)}
    assert {name: text for name, (status, text) in answers.items() if status == 500} == {}
    opened = [door for door in locked if answers.get(door.name, (403,))[0] != 403]
    showing = [name for name, (_, text) in answers.items() if PRIVATE in text]
    assert [door.name for door in opened if door.grant not in (None, grant)] == []
    if grant == "read":
        assert [door.name for door in opened if door.writes] == []
        assert len(showing) > 20
    else:
        assert ([door.name for door in opened if not (door.writes or door.grant)], showing) == ([], [])
    if grant == "telemetry:write":
        assert [door.name for door in opened if not SENDING.fullmatch(door.name)] == []
        assert len(opened) >= 4


def test_an_administrator_reads_everything(server, locked):
    refused = wrongly_answered(server.http, [door for door in locked if door.name.startswith("GET")], 200)
    assert {name: status for name, status in refused.items() if status in (401, 403) or status == 500} == {}


def test_an_administrator_of_one_project_manages_no_keys_or_people(server, locked):
    bound = server.caller("bound", "human", "admin", project="shop")
    managing = [door for door in locked if re.search("/v1/(keys|people|owner-link|forget)", door.name)]
    assert (len(managing) >= 9, wrongly_answered(bound, managing, 403)) == (True, {})


def test_grpc_takes_only_a_key_that_may_send(server):
    keys = {grant: server.new_key(f"grpc {grant}", "service", grant) for grant in GRANTS}
    keys |= {"none": None, "revoked": server.new_key("gone", "service", "admin")}
    server.http.delete("/v1/keys/gone").raise_for_status()
    port = server.host.environ["SW_GRPC_LISTEN"].partition(":")[2]
    assert {name: export_by_grpc(port, key) for name, key in keys.items()} == {
        **dict.fromkeys(GRANTS, "PERMISSION_DENIED"),
        **dict.fromkeys(("telemetry:write", "admin"), "OK"),
        **dict.fromkeys(("none", "revoked"), "UNAUTHENTICATED"),
    }
