"""Takes the screenshots of pages from the demo's fleet: `python docs/images/take.py`."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from superwitness.plugin import Host
from superwitness.testing.servers import Server
from superwitness_demo import BANNER
from superwitness_demo.fleet import fill_store

VERSIONS = "baseline=agent=support,version=1.4&candidate=agent=support,version=2.0"


def take(server: Server) -> None:
    failed = server.get("/v1/runs", status="failed", scope="storefront", verdict="fail")["runs"]
    run = min(failed, key=lambda run: run["usage"]["spans"])["links"]["page"]
    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program)
        size = {"width": 1440, "height": 940}
        page = browser.new_context(base_url=server.url, viewport=size, device_scale_factor=1.5).new_page()
        page.goto(server.post("/v1/owner-link")["url"])
        for name, path, scheme in (
            ("overview", "/", "light"),
            ("compare", f"/compare?{VERSIONS}", "light"),
            ("run", run, "dark"),
        ):
            page.emulate_media(color_scheme=scheme)
            page.goto(path)
            page.screenshot(path=Path(__file__).with_name(f"{name}.png"))


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        settings = {"SW_HOME": home, "SW_BANNER": BANNER}
        # As in the demo, the store is filled before any background work begins.
        with Host(settings) as host:
            host.migrate()
            fill_store(host)
        with closing(Server(settings)) as server:
            take(server)


if __name__ == "__main__":
    main()
