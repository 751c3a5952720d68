"""Each argument of each route, in turn at the edge of what its type or a database can hold."""

import json
import re

import pytest

from superwitness.paging import write_cursor
from tests.support.surface import destroys, filled_path, filled_server, openapi_of, path_values, routes_of

NUMBERS = [2**31, 2**63, -(2**63) - 1]
TEXTS = ["\0", "\ud83d", "%_\\'\"", "".join(map(chr, range(0x4E00, 0x5300))), "²", "1000000d"]
TIMES = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"]
CURSORS = [
    write_cursor(v) for v in (2**70, "\0", {"o": 2**53}, [2**70, "\0"], [TIMES[0], "\0"], ["\0", "\0"])
]


def _edges(name, schema):
    described = json.dumps(schema)
    if name == "cursor":
        return CURSORS
    if "date-time" in described:
        return TIMES
    if '"enum"' in described or schema.get("type") == "boolean" or name == "wait_s":
        return []
    if '"object"' in described:
        return [{"a": 10**400}, {"\0": "\ud83d"}, json.loads('{"a":' * 300 + "1" + "}" * 300)]
    values = (
        NUMBERS + [1e308] * ('"number"' in described)
        if "integer" in described or '"number"' in described
        else TEXTS
    )
    return [[value] for value in values] if '"array"' in described else values


def _plausible(name, schema, known):
    kinds = {"integer": 1, "number": 0.5, "boolean": True, "object": {}, "array": []}
    return known.get(name, schema.get("enum", [kinds.get(schema.get("type"), "known")])[0])


def _requests(server, method, path, described, tried):
    in_path = path_values(server, path)
    query = [parameter for parameter in described.get("parameters", ()) if parameter["in"] == "query"]
    body = described.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    fields = {parameter["name"]: parameter["schema"] for parameter in query} | body.get("properties", {})
    required = {parameter["name"] for parameter in query if parameter["required"]} | {
        *body.get("required", ())
    }
    base = {name: _plausible(name, fields[name], server.known) for name in required}
    changes = []
    for name, schema in fields.items():
        # Many routes share the run filter, whose text takes one way to the database.
        if (edges := _edges(name, schema)) is not TEXTS or (name, str(schema)) not in tried:
            changes += [({}, {name: value}) for value in edges]
        tried.add((name, str(schema)))
    for name in in_path:
        # So do the many that start with a run's address.
        is_repeat = name in tried and name in ("source", "run_id")
        values = TEXTS[:1] if is_repeat else (TEXTS[0], *TEXTS[2:], NUMBERS[1])
        changes += [({name: str(value)}, {}) for value in values]
        tried.add(name)
    for path_change, change in changes:
        if body:
            sent = {"content": json.dumps(base | change)}
        elif "\\ud83d" not in json.dumps(change):
            sent = {"params": base | change}
        else:
            continue
        yield ascii(path_change | change)[:60], filled_path(path, in_path | path_change), sent


def test_no_value_gets_a_500(store, database):
    failures, tried = {}, set()
    with filled_server(store) as server:
        documented = openapi_of(server)["paths"]
        requests = [
            (route, *request)
            for route in routes_of(server)
            for request in _requests(
                server, *route, documented.get(route.path, {}).get(route.method.lower(), {}), tried
            )
        ]
        if database == "sqlite":  # It takes any text, and differs in numbers and times.
            requests = [request for request in requests if re.search(r"\d{5}|9999", request[1])]
        for route, change, url, sent in sorted(requests, key=lambda request: destroys(*request[0])):
            if server.http.request(route.method, url, **sent).status_code == 500:
                failures.setdefault(route, []).append(change)
                server.http = server.client(server.key)  # A 500 closes its connection.
    assert len(requests) > 300
    if failures:
        pytest.fail("\n".join(f"{route}: {' '.join(changes)}" for route, changes in failures.items()))
