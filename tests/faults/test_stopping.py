"""SIGTERM, a worker that dies alone, and a start that cannot listen."""

import socket

import psutil

from superwitness.testing.servers import eventually
from tests.conftest import on_sqlite
from tests.faults.books import Judge, Sender, Traffic, audit, encoded, warmed
from tests.support.commands import run_cli
from tests.support.otlp import new_trace, send, send_run, span


def descendants(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def have_left(processes):
    try:
        return all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes)
    except psutil.NoSuchProcess:
        return False


def refuses_connections(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_sigterm_finishes_the_requests_under_way(spawn, serve):
    server, slow_trace, live_trace = warmed(spawn(SW_WORKERS="2")), new_trace(), new_trace()
    sender, judged = Sender(), Judge(send_run(server.http))
    send(server.http, span(live_trace, 2, 1))
    body = encoded([span(slow_trace, 1)])
    head = (
        f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nx-api-key: {server.key}\r\nExpect: 100-continue\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    address = tuple(server.host.settings.listen)
    with (
        socket.create_connection(address, 60) as slow,
        server.http.stream("GET", f"/v1/runs/otlp/{live_trace}/replay/stream") as watched,
        Traffic(server, sender, judged),
    ):
        slow.sendall(head.encode())
        assert (slow.recv(100).split()[1], watched.status_code) == (b"100", 200)
        eventually(lambda: sender.acknowledged and judged.acknowledged)
        family = descendants(server)
        server.process.terminate()
        eventually(lambda: refuses_connections(address))
        slow.sendall(body)
        assert slow.recv(100).split()[1] == b"200"
        assert server.process.wait(60) == 0
    eventually(lambda: have_left(family))
    assert '"ERROR"' not in server.log.read_text()
    after = serve()
    assert after.get(f"/v1/runs/otlp/{slow_trace}/spans")["total"] == 1
    audit(after, [sender], [judged])


@on_sqlite
def test_a_killed_worker_is_replaced_and_none_outlives_the_server(spawn):
    server, senders = spawn(SW_WORKERS="3"), [Sender() for _ in range(4)]

    def workers():
        return [process for process in descendants(server) if process.ppid() != server.process.pid]

    for victim in range(3):
        with Traffic(server, *senders):
            eventually(lambda: len(workers()) == 3 and not any(sender.in_doubt for sender in senders))
        audit(server, senders)
        pool = workers()
        pool[victim].kill()
        eventually(lambda pool=pool: have_left(pool), 20)
    eventually(lambda: senders[0].step(server.http))
    family = descendants(server)
    server.kill()
    eventually(lambda: have_left(family))


@on_sqlite
def test_a_port_that_is_taken_is_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        failed = run_cli(store | {"SW_LISTEN": address}, "serve")
    assert (failed.returncode, failed.stderr) == (
        1,
        f"superwitness: cannot listen on {address}: Address already in use; set SW_LISTEN\n",
    )
