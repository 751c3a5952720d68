"""A server with a scripted model, for a module's tests to share. Import the fixtures in a conftest."""

import secrets
import shutil
from contextlib import closing

import pytest

from superwitness.testing.servers import Server
from tests.support.models import Models


@pytest.fixture(scope="module")
def model_server():
    with closing(Models()) as made:
        yield made


@pytest.fixture
def models(model_server):
    model_server.script, model_server.latency_s = lambda asked: "Hello.", 0
    model_server.asked.clear()
    return model_server


@pytest.fixture(scope="module")
def lab(model_server, migrated_home, tmp_path_factory):
    """It is on SQLite."""
    home = shutil.copytree(migrated_home, tmp_path_factory.mktemp("lab") / "home")
    environ = {"SW_HOME": str(home), "SW_SOURCE_TIMEOUT": "20s"}
    with closing(Server(environ | model_server.environ)) as server:
        yield server


@pytest.fixture
def name():
    return f"n{secrets.token_hex(4)}"
