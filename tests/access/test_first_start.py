"""How the first keys and the owner's link reach the operator. `end_to_end` pastes the lines into a shell."""

import re
import sys
from pathlib import Path

import pytest

from superwitness.access.first_start import first_start_banner
from superwitness.accounts.links import owner_link_banner
from superwitness.host import Host
from tests.conftest import on_postgres, on_sqlite


def started(settings):
    with Host(settings) as host:
        host.migrate()
        return (first_start_banner(host) or "") + (owner_link_banner(host) or "")


@on_sqlite
@pytest.mark.parametrize("is_terminal", [True, False])
def test_secrets_are_printed_only_on_a_terminal(store, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    printed, secret = started(store), r"swk_\w+|token=\S+"
    files = [Path(name) for name in re.findall(r"\$\(cat (\S+)\)", printed)]
    assert (len(re.findall(secret, printed)), len(files)) == ((3, 0) if is_terminal else (0, 3))
    assert sorted(files) == sorted(Path(store["SW_HOME"]).glob("first-start/*"))
    for file in files:
        assert (file.stat().st_mode & 0o077, bool(re.search(secret, file.read_text()))) == (0, True)
    assert "SW_API_KEY" not in started(store)


@on_postgres
def test_with_nowhere_to_put_them_no_keys_are_made(store, tmp_path):
    (tmp_path / "file").touch()
    assert started(store | {"SW_HOME": str(tmp_path / "file" / "home")}).strip() == (
        "This store has no keys; `superwitness key create` makes one."
    )
    assert "SW_API_KEY" in started(store)
