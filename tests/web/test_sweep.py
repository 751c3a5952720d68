"""Every page, at desktop and phone widths, light and dark."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from superwitness.web import hooks
from superwitness.web.layout import THEMES
from tests.conftest import on_sqlite
from tests.support.browser import PHONE, audit, sweep

VERSIONS = "baseline=agent=support,version=1.4&candidate=agent=support,version=2.0"


def first(server, **query):
    return server.get("/v1/runs", **query)["runs"][0]


@pytest.mark.timeout(900)
def test_every_page_is_accessible_and_fits(fleet, browse):
    failed, good = first(fleet, status="failed", verdict="fail"), first(fleet, session="chat-1")
    run, page, asked = failed["links"]["page"], browse(fleet), set()
    tried_twice = first(fleet, scope="platform")["links"]["page"]
    page.on("request", lambda request: asked.add(urlsplit(request.url).path))
    sweep(
        page,
        "/?scope=insights",
        "/breakdown/model",
        "/findings?finding=repeated_call",
        "/sessions",
        "/sessions/chat-1",
        *(f"{run}?tab={tab}" for tab in ("logs", "errors", "verdicts")),
        f"{tried_twice}?tab=attempts",
        f"/diff?left={good['ref']}&right={first(fleet, session='chat-2')['ref']}",
        "/review?scope=insights",
        "/compare",
        f"/compare?{VERSIONS}&limit=3",
        "/calibration",
        "/rubrics",
        "/rubrics/clarity/1",
        "/settings",
        *(f"/settings/{name}" for name in ("people", "prices", "plugins", "account")),
        "/auth/signin",
    )
    for path, presses in {
        f"/runs?case={failed['case_id']}": ["[data-open=filters]"],
        run: ["[data-prompt] >> nth=1", "[data-open=judge]", "text=What to look for"],
        f"{good['links']['page']}?tab=trace": ["a.span >> nth=1", "[data-open=beside]"],
    }.items():
        page.goto(path)
        assert audit(page) == [], path
        for press in presses:
            page.locator(press).first.click()
        expect(page.get_by_text("Loading…").locator("visible=true")).to_have_count(0)
        assert audit(page) == [], presses

    routes = [found.path for found in hooks.register_page() if found.method == "GET"]
    missed = [
        r for r in routes if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", r), path) for path in asked)
    ]
    # Each of these has a test of its own.
    assert [route.removeprefix("/runs/{source}/{run_id}") for route in missed] == [
        "/runs/export",
        "/steps/{step}",
        "/auth/join",
        "/transcript/{seq}",
    ]


def test_on_a_phone_nothing_is_cut_off_or_covered(fleet, browse):
    page = browse(fleet)
    page.set_viewport_size(PHONE)
    for path, last in ("/settings/plugins", ".tabs a"), ("/compare", ".contenders td.num strong"):
        page.goto(path)
        box = page.locator(last).last.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"], path
    page.goto(first(fleet, status="failed")["links"]["page"] + "?tab=trace")
    expect(page.locator("#pane")).to_have_css("position", "static")
    page.locator("a.span").nth(1).click()
    expect(page.locator("#pane h2")).to_be_in_viewport()


def test_each_theme_is_kept_and_keeps_its_contrast(fleet, browse):
    page, accents = browse(fleet), set()
    page.goto("/rubrics")
    for theme in THEMES:
        page.get_by_role("button", name="Appearance").click()
        page.get_by_label(theme).check()
        page.reload()
        accents.add(page.locator(".logo").evaluate("logo => getComputedStyle(logo).fill"))
        assert theme == THEMES[0] or audit(page) == [], theme  # The sweep has the first.
    assert len(accents) == 4
    page.get_by_role("button", name="Appearance").click()
    page.get_by_label("Dark").check()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_each_figure_of_the_overview_leads_to_its_runs(fleet, browse):
    page = browse(fleet)
    for link, figure in [
        (".stat >> nth=0", r"Runs\s+(\d+)"),
        (".stat >> nth=1", r"(\d+) failed"),
        ("[aria-label='Runs over time'] a >> nth=0", r": (\d+),"),
        ("[aria-label='By agent'] tbody tr >> nth=0", r"support\s+(\d+)"),
        ("[aria-label='Top findings'] tbody tr >> nth=0", r"(\d+)"),
    ]:
        page.goto("/?range=30d&scope=storefront")
        found = page.locator(link)
        amount = re.search(figure, found.get_attribute("aria-label") or found.inner_text())[1]
        found.click()
        expect(page.locator(".pagination .muted")).to_have_text(re.compile(rf"^{amount} runs?$"))


@on_sqlite
def test_an_empty_server_and_a_run_of_other_products(serve, browse):
    page, run = browse(serve(SW_FAKE_SOURCES="1")), "/runs/superpipeline/brd_01/run_01"
    sweep(page, "/", f"{run}?tab=transcript")
    expect(page.locator(".entry").first).to_contain_text("Prompt")
    assert page.request.get(page.locator(".entry").first.get_attribute("data-whole")).ok
    expect(page.locator(".stat", has_text="Tool calls")).to_contain_text("unknown")
    for tab, words in (("verdicts", "gate"), ("attempts", "Harness"), ("trace", "dispatch")):
        page.goto(f"{run}?tab={tab}")
        expect(page.locator("#run-tab")).to_contain_text(words)


def test_the_audit_notices_faults(fleet, browse):
    page = browse(fleet)
    page.goto("/auth/signin")
    broken = '<input><p style="width: 600px; color: light-dark(#000, #222)">Too wide, and dim at night</p>'
    page.locator(".card").evaluate("(card, html) => card.insertAdjacentHTML('beforeend', html)", broken)
    faults = {" ".join(fault.split()[:3]) for fault in audit(page)}
    assert {"1440px light: label:", "375px dark: color-contrast:", "375px light: overflows"} <= faults
    assert "1440px light: color-contrast:" not in faults


def test_a_big_overview_fetches_its_slow_parts_and_ends_the_same(fleet, browse, monkeypatch):
    page = browse(fleet)

    def figures():
        return page.locator(".stats, .grid.halves .card:not(.wide)").all_inner_texts()

    page.goto("/?range=30d")
    at_once = figures()
    monkeypatch.setattr("superwitness.web.pages.overview._AT_ONCE_RUNS", 10)
    assert "By agent" not in page.goto("/?range=30d").text()
    expect(page.locator("[data-fill]")).to_have_count(0)
    assert figures() == at_once
