import secrets

from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.support.api import listed
from tests.support.otlp import send_run


@on_sqlite
def test_write_ahead_logs_are_emptied_once_writing_pauses(server):
    send_run(server.http, answered=" ".join(secrets.token_hex(8) for _ in range(150_000)))
    server.settle()
    logs = list(server.host.settings.home.glob("*.db-wal"))
    eventually(lambda: all(log.stat().st_size < 2**20 for log in logs))
    assert [log.with_suffix(".db").stat().st_size > 2**20 for log in logs] == [True, True]
    assert len(listed(server)) == 1
