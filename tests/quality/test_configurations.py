from tests.support.api import refusal
from tests.support.commands import run_cli
from tests.support.otlp import chat, messages, new_trace, send, span


def run(server, version, prompt, at):
    call = chat(input__messages=messages(("system", prompt), ("user", "Hello")))
    send(server.http, span(new_trace(), 1, 0, {"agent.version": version, **call}, start=at))


def test_configurations_are_listed_and_compared_without_their_telemetry(serve, store):
    server = serve()
    for at, (version, prompt) in enumerate([("1", "Help.\nBe brief.")] * 2 + [("2", "Help.\nBe kind.")]):
        run(server, version, prompt, at)
    server.settle()
    server = serve(SW_PLUGINS="-embedded")

    page = server.get("/v1/configurations", limit=1)
    [new], [old] = (
        page["configurations"],
        server.get("/v1/configurations", cursor=page["next_cursor"])["configurations"],
    )
    assert [(each["facets"]["version"], each["runs"]) for each in (new, old)] == [("2", 1), ("1", 2)]
    assert old["first_at"] < old["last_at"] < new["first_at"]
    assert server.get(f"/v1/configurations/{new['id']}")["prompt"] == "Help.\nBe kind."

    found = server.get("/v1/configurations/diff", baseline=old["id"], candidate=new["selector"])
    assert found["same"] == {"agent": "shop", "model": "gpt-5-mini"}
    assert [each["facet"] for each in found["differences"]] == ["prompt", "version"]
    assert found["texts"][0]["diff"].endswith(" Help.\n-Be brief.\n+Be kind.")
    missing = server.http.get("/v1/configurations/diff?baseline=version=1&candidate=version=3")
    assert refusal(missing) == (404, "configuration_not_found")
    if "SW_DATABASE_URL" not in store:
        assert "version: 1 → 2" in run_cli(store, "config", "diff", "version=1", "version=2").stdout
