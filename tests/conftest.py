import gc
import os
import shutil
from contextlib import ExitStack, closing
from functools import partialmethod

import jinja2
import pytest
from hypothesis import settings

from superwitness.host import Host
from superwitness.testing.servers import Server, ServerProcess
from superwitness.times import utc_now
from tests.support.postgres import Postgres, find_programs

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
"""For a test whose subject is not storage."""
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "unmigrated: the test's server starts on a store that has no tables")
    gc.disable()


def pytest_collection_finish():
    """Collecting imports half a million objects, and each full garbage collection would visit them all."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def templates_compiled_once(tmp_path_factory):
    """Each server would otherwise compile the same templates again."""
    cache = jinja2.FileSystemBytecodeCache(tmp_path_factory.mktemp("templates"))
    with pytest.MonkeyPatch.context() as patch:
        init = partialmethod(jinja2.Environment.__init__, bytecode_cache=cache)
        patch.setattr(jinja2.Environment, "__init__", init)
        yield


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("Postgres is not installed")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    with Host({"SW_HOME": str(home := tmp_path_factory.mktemp("migrated") / "home")}) as host:
        host.migrate()
    return home


@pytest.fixture(scope="session")
def migrated_database(postgres, migrated_home):
    settings = postgres.new_database()
    with Host(settings | {"SW_HOME": str(migrated_home)}) as host:
        host.migrate()
    return settings["SW_DATABASE_URL"].rpartition("/")[2]


@pytest.fixture
def store(database, request, tmp_path):
    """The settings for an empty store. For a server it is a copy of a migrated one, which is quicker."""
    home = {"SW_HOME": str(tmp_path / "home"), "SW_SOURCE_TIMEOUT": "20s"}
    is_served = not {"serve", "spawn"}.isdisjoint(request.fixturenames)
    copied = is_served and not request.node.get_closest_marker("unmigrated")
    if database == "postgres":
        template = request.getfixturevalue("migrated_database") if copied else "template1"
        return home | request.getfixturevalue("postgres").new_database(template)
    if copied:
        shutil.copytree(request.getfixturevalue("migrated_home"), tmp_path / "home")
    return home


@pytest.fixture
def serve(store):
    """Starts a server in this process: `serve(plugins={"name": module}, SW_SETTING="value")`."""
    with ExitStack() as stack:
        yield lambda plugins=None, clock=utc_now, **environ: stack.enter_context(
            closing(Server(store | environ, plugins, clock))
        )


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def spawn(store, tmp_path):
    """Starts `superwitness serve` as a process: `spawn(SW_SETTING="value")`."""
    with ExitStack() as stack:
        yield lambda **environ: stack.enter_context(
            closing(ServerProcess(store | environ, tmp_path / "serve.log"))
        )
