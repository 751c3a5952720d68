"""What pages say, where no browser is needed to tell."""

import csv
import io
import json
import re
import signal
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from superwitness.plugin import SourceError, hookimpl
from superwitness.plugin.access import SignIn
from superwitness.plugin.telemetry import TraceEngine
from superwitness.testing.servers import PROGRAM, eventually, free_port, process_environ
from superwitness.web import hooks
from tests.conftest import on_sqlite
from tests.support.api import judge
from tests.support.otlp import chat, new_trace, send, send_run, span

AS_BROWSER = {"Accept": "text/html"}


def words(response):
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def test_an_export_has_every_run_and_no_formula(site):
    titles = ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1+1", *(f"Row {n}" for n in range(245))]
    roots = [span(new_trace(), 1, 0, {"run.title": title}, error="two\nlines") for title in titles]
    send(site.http, *roots, resource={"service.name": "export"})
    send_run(site.http)
    site.settle()
    exported = site.http.get("/runs/export?scope=export").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(exported, newline="")))
    assert sorted(row["title"] for row in rows) == sorted(["'" + title for title in titles[:4]] + titles[4:])
    assert '"a;=1+1"' in exported
    assert {(row["error"], row["usd"]) for row in rows} == {("two\nlines", "")}
    lines = site.http.get("/runs/export?scope=export&format=jsonl").text.splitlines()
    assert sorted(json.loads(line)["title"] for line in lines) == sorted(titles)


def test_the_list_shows_words_rather_than_json(site):
    asked = json.dumps({"city": "Oslo", "days": [1, 2], "notes": ["long " * 200]})
    given = {
        "openinference.span.kind": "AGENT",
        "input.value": asked,
        "output.value": '{"low": -3, "high": 4}',
    }
    send(site.http, span(new_trace(), 1, 0, given), resource={"service.name": "weather"})
    site.settle()
    listed = words(site.http.get("/runs?scope=weather"))
    assert "city: Oslo · days: 1, 2" in listed and "low: -3 · high: 4" in listed
    assert "{" not in listed


def test_an_unpriced_run_is_not_free_until_its_price_is_set(site):
    send(site.http, span(trace := new_trace(), 1, 0, chat(1_000_000, 0, model="home-made")))
    assert "Cost unknown 1 unpriced call" in words(site.http.get(f"/runs/otlp/{trace}"))
    form = {"model": "home-made", "input": "2.5", "output": "1", "cache_read": "", "_next": "//elsewhere"}
    assert site.http.post("/do/set_price", data=form).headers["location"] == "/"
    assert "Cost $2.50" in words(site.http.get(f"/runs/otlp/{trace}"))


@on_sqlite
def test_a_source_that_is_down_is_shown_as_down(serve):
    class Down(TraceEngine):
        name = "down"

        def check(self):
            raise SourceError("refused")

        def read(self, query):
            self.check()

    before = serve()
    ref = send_run(before.http, asked="Kept in the summary")
    before.settle()
    server = serve({"down": SimpleNamespace(register_trace_engine=hookimpl(tryfirst=True)(lambda: Down()))})
    run = f"/runs/{ref.replace(':', '/')}"
    shown = words(server.http.get(run))
    assert "The source traces is down" in shown and "The steps cannot be read now" in shown
    assert "User Kept in the summary" in shown
    assert "errors is unknown" in words(server.http.get(f"{run}?tab=errors"))
    assert "Traces is down" in words(server.http.get("/"))


def test_a_runs_history_has_more_verdicts_than_one_page_of_the_list(site, monkeypatch):
    monkeypatch.setattr("superwitness.verdicts.history.MAX_VERDICTS", 2)
    ref = send_run(site.http)
    for number in range(3):
        judge(site.http, ref, comment=f"Thought {number}").raise_for_status()
    assert site.get("/v1/verdicts", subject_kind="run", subject_ref=ref)["next_cursor"]
    shown = words(site.http.get(f"/runs/{ref.replace(':', '/')}?tab=verdicts"))
    assert sorted(re.findall(r"Thought (\d)", shown)) == ["0", "1", "2"]


def test_a_stranger_is_sent_to_sign_in_and_back(site):
    response = site.client().get("/runs?q=a", headers=AS_BROWSER)
    assert response.headers["location"] == "/auth/signin?next=/runs%3Fq%3Da"


def test_a_form_from_another_site_is_refused(site):
    signed_in = site.client()
    signed_in.get(site.post("/v1/owner-link")["url"])
    form = {"name": "forged", "grants": "admin"}
    for path in ("/settings/keys", "/do/create_key"):
        assert signed_in.post(path, data=form).status_code == 403
        assert signed_in.post(path, data=form, headers={"Origin": "http://other.test"}).status_code == 403
    assert "forged" not in words(signed_in.get("/settings/keys"))
    assert "swk_" in words(signed_in.post("/settings/keys", data=form, headers={"Origin": site.url}))


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/nowhere", 404, "There is no page at this address"),
        ("/runs/otlp/nothing", 404, "No source knows the run otlp:nothing"),
        ("/runs?config=version", 400, "facet=value"),
        ("/?since=yesterday", 400, "RFC 3339"),
        ("/runs?range=2y", 400, "must be 1h, 24h"),
        ("/diff?run=otlp:a", 400, "exactly two runs"),
        ("/compare?baseline=a=1", 200, "give a selector"),
        ("/review?standard=rubric:none@1", 404, "no rubric"),
        ("/?since=0001-01-01T00:00:00Z&until=9999-12-31T00:00:00Z", 200, "Overview"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(site, path, status, cause):
    response = site.http.get(path, headers=AS_BROWSER)
    assert (response.status_code, response.headers["content-type"][:9]) == (status, "text/html")
    assert cause in response.text


@on_sqlite
def test_pages_work_with_one_plugin(serve):
    server = serve(SW_PLUGINS="findings")
    for link in hooks.register_navigation():
        assert server.http.get(link.path).status_code == 200, link.path


def test_the_demo_serves_a_labelled_fleet_and_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    log, address = tmp_path / "demo.log", f"127.0.0.1:{free_port()}"
    environ = process_environ(
        {"SW_HOME": str(tmp_path / "home"), "SW_LISTEN": address, "TMPDIR": str(scratch)}
    )
    with log.open("w") as output, subprocess.Popen([*PROGRAM, "demo"], env=environ, stderr=output) as demo:
        try:
            link = eventually(lambda: re.search(r"http\S+token=\S+", log.read_text()), 240)[0]
            with httpx.Client(base_url=f"http://{address}", follow_redirects=True, timeout=60) as browser:
                assert "every run and verdict here is synthetic" in words(browser.get(link))
                assert "Better" in words(browser.get("/compare?baseline=version=1.4&candidate=version=2.0"))
                sidebar = browser.get("/").text.partition('class="nav-foot"')[0].partition("<nav")[2]
                pages = {path: browser.get(path) for path in re.findall(r'<a href="(/[^"]*)"', sidebar)}
                assert len(pages) >= 8 and all(page.status_code == 200 for page in pages.values())
                # Background jobs fill some pages a moment after the start.
                for path in [path for path, page in pages.items() if 'class="empty"' in page.text]:
                    eventually(lambda path=path: 'class="empty"' not in browser.get(path).text, 120)
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0 and "Traceback" not in log.read_text()
    assert not list(scratch.iterdir()) and not (tmp_path / "home").exists()


@on_sqlite
def test_the_sign_in_page_offers_other_ways_in(serve):
    class Company(SignIn):
        name, label, path = "company", "Sign in with the company", "/auth/company"

    nobody = serve({"company": SimpleNamespace(register_sign_in=hookimpl(lambda: Company()))}).client()
    assert (
        'href="/auth/company?next=/runs">Sign in with the company'
        in nobody.get("/auth/signin?next=/runs").text
    )
    assert 'href="/auth/company?next=/"' in nobody.get("/auth/signin?next=//elsewhere").text
