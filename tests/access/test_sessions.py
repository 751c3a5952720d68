from superwitness.accounts import people
from tests.conftest import on_sqlite
from tests.support.api import judge, refusal
from tests.support.clock import Clock
from tests.support.otlp import send_run
from tests.upkeep.support import places_of


def signed_in(server):
    browser = server.client()
    response = browser.get(server.post("/v1/owner-link")["url"])
    assert (response.status_code, response.headers["location"]) == (303, "/")
    return browser


def test_the_owner_link_signs_in_once(server):
    link = server.post("/v1/owner-link")["url"]
    browser = server.client()
    cookie = browser.get(link).headers["set-cookie"].lower()
    assert all(word in cookie for word in ("sw_session=", "httponly", "samesite=lax", "max-age=43200"))
    me = browser.get("/v1/me").json()
    assert (me["principal"], me["kind"], me["via"]) == ("prn_owner", "human", "session")
    assert server.client().get(link).status_code == 400


@on_sqlite
def test_a_cookie_writes_only_from_our_own_pages(server):
    browser, ref = signed_in(server), send_run(server.http)
    assert refusal(judge(browser, ref)) == (403, "origin_mismatch")
    browser.headers["Origin"] = "http://elsewhere.example"
    assert refusal(judge(browser, ref)) == (403, "origin_mismatch")
    browser.headers["Origin"] = server.url
    assert judge(browser, ref).status_code == 201
    assert refusal(browser.post("/v1/runs", json={})) == (403, "bearer_required")
    assert browser.post("/mcp", json={}).status_code == 401
    assert browser.get("/v1/me", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_sessions_end_when_idle_when_old_and_on_signing_out(serve):
    clock = Clock()
    server = serve(clock=clock)
    idle, busy = signed_in(server), signed_in(server)
    for _ in range(11):
        clock.advance(hours=1, minutes=1)
        assert busy.get("/v1/me").status_code == 200
    assert idle.get("/v1/me").status_code == 401
    clock.advance(hours=1)
    assert busy.get("/v1/me").status_code == 401
    leaving = signed_in(server)
    cookies = dict(leaving.cookies)
    assert leaving.post("/auth/logout", headers={"Origin": server.url}).status_code == 204
    leaving.cookies = cookies
    assert leaving.get("/v1/me").status_code == 401


@on_sqlite
def test_over_https_the_cookie_is_bound_to_its_host(serve):
    server = serve(SW_PUBLIC_URL="https://obs.example/tools/obs")
    link = server.post("/v1/owner-link")["url"]
    response = server.client().get(link.removeprefix("https://obs.example"))
    assert response.headers["location"] == "/tools/obs/"
    assert response.headers["set-cookie"].startswith("__Host-sw_session=")
    assert "Secure" in response.headers["set-cookie"]


@on_sqlite
def test_other_web_pages_cannot_reach_a_loopback_server(server):
    assert refusal(server.http.get("/v1/runs", headers={"Host": "elsewhere.example"})) == (
        403,
        "host_not_allowed",
    )
    assert refusal(server.http.get("/v1/runs", headers={"Origin": "http://elsewhere.example"})) == (
        403,
        "origin_mismatch",
    )
    assert server.http.get("/v1/runs", headers={"Host": "localhost:1"}).status_code == 200


@on_sqlite
def test_mcp_is_hidden_from_visitors_that_a_trusted_proxy_passes_on(serve):
    visitor = {"CF-Connecting-IP": "203.0.113.9"}
    server = serve()
    for path in ("/mcp", "/MCP/x", "/%6dcp"):
        assert refusal(server.client().post(path, headers=visitor)) == (404, "not_found")
    assert serve(SW_TRUSTED_PROXIES="10.0.0.0/8").client().post("/mcp", headers=visitor).status_code == 401


@on_sqlite
def test_guessing_links_is_limited_for_each_address(server):
    guesser = server.client()
    statuses = [guesser.get("/auth/owner", params={"token": "x"}).status_code for _ in range(21)]
    assert statuses == [400] * 20 + [429]
    assert guesser.get("/auth/owner", headers={"CF-Connecting-IP": "203.0.113.9"}).status_code == 400


def test_sessions_that_are_over_are_deleted(serve):
    clock = Clock()
    server = serve(clock=clock)
    signed_in(server)
    sweep = server.host.job_kinds["sweep-sessions"]
    assert not sweep.when(server.host)
    clock.advance(hours=3)
    assert sweep.when(server.host)
    sweep.run(server.host, None)
    assert "sessions" not in places_of(server.host, "prn_owner")


@on_sqlite
def test_guessing_the_current_password_is_limited(server, monkeypatch):
    monkeypatch.setattr(people, "GUESSES", people.GUESSES._replace(per_minute=1, burst=1))

    def change(**more):
        values = {"email": "ada@example.com", "password": "correct horse", **more}
        return signed_in(server).put("/v1/me/password", json=values, headers={"Origin": server.url})

    assert [change(current_password="a guess").status_code for _ in range(3)] == [200, 403, 429]
