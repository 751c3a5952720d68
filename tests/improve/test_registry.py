import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import address, refusal
from tests.support.commands import run_cli
from tests.support.evals import run_experiment
from tests.support.shop import call_tool, converse, deliveries

PROMPT = "/v1/registry/prompt/support"
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}


def test_versions_labels_and_rollback(server):
    first = server.post(PROMPT, text="Be brief, {{ name }}.\nBe kind.", note="First")
    assert (first["ref"], first["labels"], first["variables"]) == ("support@1", ["production"], ["name"])
    assert server.post(PROMPT, text="Be brief.\nBe kind.", base_version=1, labels=["staging"])["labels"] == [
        "staging"
    ]
    assert server.post(PROMPT, text="Be brief.\nBe kind.", base_version=1)["version"] == 2
    assert refusal(server.http.post(PROMPT, json={"text": "Mine.", "base_version": 1})) == (
        409,
        "stale_version",
    )
    server.post(PROMPT, text="Third.")

    def fetched(**query):
        return server.get(PROMPT, **query)["version"]

    assert [fetched(), fetched(label="staging"), fetched(label="latest"), fetched(version=2)] == [1, 2, 3, 2]
    assert server.get(PROMPT, version=1)["text"] == first["text"]
    diff = server.get(f"{PROMPT}/diff", after=2)["diff"]
    assert diff.splitlines()[3:] == ["-Be brief, {{ name }}.", "+Be brief.", " Be kind."]

    for version in (2, 3):
        server.post(f"{PROMPT}/labels/production", version=version, base_version=version - 1)
    stale = server.http.post(f"{PROMPT}/labels/production", json={"version": 1, "base_version": 2})
    assert refusal(stale) == (409, "stale_version")
    assert [server.post(f"{PROMPT}/rollback")["labels"]["production"] for _ in range(2)] == [2, 1]
    assert refusal(server.http.post(f"{PROMPT}/rollback", json={})) == (409, "nothing_to_roll_back")

    assert server.http.delete(f"{PROMPT}/labels/staging").json() == {"labels": {"production": 1}}
    assert refusal(server.http.get(PROMPT, params={"label": "staging"})) == (404, "label_not_found")
    assert refusal(server.http.delete(f"{PROMPT}/labels/production")) == (400, "invalid_label")
    moves = [(move["how"], move["version"]) for move in server.get(f"{PROMPT}/versions")["moves"]]
    assert moves[:3] == [("removed", None), ("rolled back", 1), ("rolled back", 2)]
    [entry] = server.get("/v1/registry")["entries"]
    assert (entry["name"], entry["latest"], entry["labels"]) == ("support", 3, {"production": 1})

    def edit(n):
        return server.http.post(PROMPT, json={"text": f"Edit {n}", "base_version": 3}).status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(edit, range(6))) == [200] + [409] * 5


def test_only_a_person_moves_production(lab, name):
    path = f"/v1/registry/prompt/{name}"
    lab.post(path, text="One.")
    robot = lab.caller(name, "service", "admin")
    assert robot.post(path, json={"text": "Two.", "labels": ["staging"]}).is_success
    for route, body in (
        (path, {"text": "Three.", "labels": ["production"]}),
        (f"{path}/labels/production", {"version": 2}),
    ):
        assert refusal(robot.post(route, json=body)) == (403, "person_required")
    assert lab.get(path, label="latest")["version"] == 2
    lab.post(f"{path}/labels/production", version=2)
    assert refusal(robot.post(f"{path}/rollback", json={})) == (403, "person_required")
    assert lab.caller(f"{name}-r", "human", "read").post(path, json={"text": "Four."}).status_code == 403


@pytest.mark.parametrize(
    ("kind", "body", "code"),
    [
        ("prompt", {"text": " \n"}, "invalid_text"),
        ("prompt", {"text": "x" * 200_001}, "invalid_text"),
        ("prompt", {"text": "x", "labels": ["latest"]}, "invalid_label"),
        ("tool", {"parameters": {"type": "object", "required": "id"}}, "invalid_parameters"),
        ("tool", {"parameters": {"type": "function", "function": {}}}, "invalid_parameters"),
    ],
)
def test_bad_input_registers_nothing(lab, name, kind, body, code):
    assert refusal(lab.http.post(f"/v1/registry/{kind}/{name}", json=body)) == (400, code)
    assert refusal(lab.http.get(f"/v1/registry/{kind}/{name}")) == (404, f"{kind}_not_found")


def test_runs_link_to_the_version_that_they_used(server):
    before_it_was_registered = converse(server, "Be brief.", deliveries(2))
    server.post(PROMPT, text="Be brief.\n")
    server.post(PROMPT, text="Greet {{name}}.")
    named = [
        converse(server, f"Greet {who}.", deliveries(1), {"superwitness.prompt": "support@2"})[0]
        for who in "ABC"
    ]
    [other] = converse(server, "Something else.", deliveries(1))
    server.post("/v1/registry/tool/find", description="Finds.", parameters=SCHEMA)
    reordered = {"parameters": dict(reversed(SCHEMA.items())), "description": "Finds."}
    [with_tool] = call_tool(server, "find", [("Where?", {"id": "1"}, None)], reordered)

    def used(ref):
        return [(one["name"], one["version"]) for one in server.get(f"{address(ref)}/versions")["versions"]]

    assert [used(ref) for ref in (before_it_was_registered[0], named[0], other, with_tool)] == [
        [("support", 1)],
        [("support", 2)],
        [],
        [("find", 1)],
    ]
    versions = (
        server.get(f"{PROMPT}/versions")["versions"]
        + server.get("/v1/registry/tool/find/versions")["versions"]
    )
    for version, refs in zip(versions, (named, before_it_was_registered, [with_tool]), strict=True):
        listed = server.get("/v1/runs", config=version["selector"])["runs"]
        assert (version["runs"], {run["ref"] for run in listed}) == (len(refs), set(refs))


def test_unregistered_tools_are_ranked_drafted_and_registered(server):
    call_tool(
        server, "busy", [("?", {"id": "1"}, None)] * 5, {"description": "Is busy.", "parameters": SCHEMA}
    )
    calls = [
        ("?", {"city": "Oslo", "nights": 2, "guest": {"name": "A", "age": 30}}, None),
        ("?", {"city": "Rome", "nights": 1.5, "guest": {"name": "B"}, "tags": ["quiet"]}, None),
        ("?", {"town": 7}, "no city"),
    ]
    call_tool(server, "book", calls)
    seen = server.get("/v1/unregistered-tools")["tools"]
    assert [(tool["name"], tool["failed_calls"], tool["calls"]) for tool in seen] == [
        ("book", 1, 3),
        ("busy", 0, 5),
    ]
    guest = {
        "type": "object",
        "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
        "required": ["name"],
    }
    assert server.post("/v1/unregistered-tools/book")["parameters"] == {
        "type": "object",
        "properties": {
            "city": {"type": "string"},
            "nights": {"type": "number"},
            "guest": guest,
            "tags": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["city", "guest", "nights"],
    }
    assert server.post("/v1/unregistered-tools/busy")["description"] == "Is busy."
    assert server.get("/v1/registry/tool/busy/versions")["versions"][0]["runs"] == 5
    assert server.get("/v1/unregistered-tools")["tools"] == []
    assert refusal(server.http.post("/v1/unregistered-tools/never", json={})) == (404, "no_calls")


def test_an_experiment_takes_registered_prompts_and_tools(lab, models, name):
    lab.post(f"/v1/registry/prompt/{name}", text="One.")
    lab.post(f"/v1/registry/prompt/{name}", text="Two.", labels=["staging"])
    lab.post(f"/v1/registry/tool/{name}", parameters=SCHEMA)
    variants = [{"prompt_name": name}, {"prompt_name": f"{name}@staging", "tool_names": [f"{name}@1"]}]
    run_experiment(lab, cases=[{"input": "Hi"}], variants=variants)
    assert sorted((asked.system, asked.tools) for asked in models.asked) == [("One.", []), ("Two.", [name])]
    assert len(lab.get("/v1/runs", origin="experiment", config=f"prompt_version={name}@2")["runs"]) == 1


def test_files_as_people_save_them(lab, name, tmp_path):
    def cli(*words):
        return run_cli({"SW_URL": lab.url, "SW_API_KEY": lab.key}, *words)

    (file := tmp_path / "file").write_bytes("\ufeffSé breve.\r\nSé amable.\r\n".encode())
    assert cli("prompt", "save", name, file).stdout == f"{name}@1  production\n"
    assert (
        cli("prompt", "get", name).stdout
        == lab.get(f"/v1/registry/prompt/{name}")["text"]
        == "Sé breve.\nSé amable.\n"
    )
    tools = [{"type": "function", "function": {"name": name, "description": "Finds.", "parameters": SCHEMA}}]
    file.write_text(json.dumps(tools))
    assert cli("tool", "save", name, file).stdout == f"{name}@1  production\n"
    assert f"no tool named other; it has {name}" in cli("tool", "save", "other", file).stderr
