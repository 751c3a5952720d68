"""Stores of earlier versions open whole. `filling.py` makes them, and they are never edited."""

import json
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from superwitness.host import Host
from superwitness.testing.servers import Server
from superwitness.times import parse_time
from superwitness.upkeep.restore import restore_backup
from tests.support.api import judge
from tests.support.otlp import send, send_run, span
from tests.upkeep.filling import FORGOTTEN_TRACE, STORES

KEPT = sorted(STORES.glob("*.zip"))


def differences(expected, found, where):
    """Fields that a later version has added do not count."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            yield from differences(value, found.get(key, "(missing)"), f"{where}.{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif expected != found:
        yield f"{where}: {found!r}, not {expected!r}"


def test_there_is_a_store():
    assert KEPT


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.stem)
def test_a_kept_store_opens_whole(kept, store, database):
    facts = json.loads(kept.with_suffix(".json").read_text())
    if database == "sqlite":
        # A backup of SQLite holds the store's own files, which are upgraded where they lie.
        with zipfile.ZipFile(kept) as archive:
            archive.extractall(Path(store["SW_HOME"]))
    else:
        with Host(store) as host:
            assert restore_backup(host, kept) == []

    class Reopened(Server):
        def new_key(self, *_arguments):
            return "swk_" + facts["key"]

    with closing(Reopened(store, clock=lambda: parse_time(facts["made_at"]))) as server:
        for path, expected in facts["answers"].items():
            assert not (wrong := list(differences(expected, server.get(path), path))), "\n".join(wrong)
        assert "forgotten" in send(server.http, span(FORGOTTEN_TRACE, 1))["partialSuccess"]["errorMessage"]
        assert judge(server.http, send_run(server.http)).status_code == 201
