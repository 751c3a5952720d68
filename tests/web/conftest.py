from contextlib import closing

import pytest

from superwitness.testing.servers import Server
from superwitness_demo.fleet import fill_store
from tests.support.browser import browse, chromium  # noqa: F401


def start(tmp_path_factory, **environ):
    return closing(
        Server({"SW_HOME": str(tmp_path_factory.mktemp("web")), "SW_SOURCE_TIMEOUT": "60s", **environ})
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for a module's tests, which keep to runs of their own."""
    with start(tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A server that holds a small copy of the demo's fleet."""
    with start(tmp_path_factory) as server:
        fill_store(server.host, trials=1)
        yield server
