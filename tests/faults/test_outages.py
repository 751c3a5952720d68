"""The database restarts, stalls or runs out of disk under a server that is in use."""

import secrets
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from superwitness.testing.servers import eventually, free_port
from tests.conftest import on_postgres
from tests.faults.books import Judge, Sender, Traffic, audit, encoded, export, is_retryable, warmed
from tests.support.api import judge, refusal
from tests.support.grpc_exporter import export_by_grpc
from tests.support.otlp import new_trace, send_run, span

STALL_S = 30
MB = 2**20


def progress(*clients):
    before = [len(client.acknowledged) for client in clients]
    eventually(lambda: all(len(c.acknowledged) > n for c, n in zip(clients, before, strict=True)))


@on_postgres
def test_postgres_crashes_and_comes_back(server, postgres):
    sender, judged = Sender(), Judge(send_run(server.http))
    with Traffic(server, sender, judged):
        for _ in range(2):
            progress(sender, judged)
            postgres.stop()
            try:
                eventually(lambda: sender.in_doubt and judged.in_doubt)
                assert is_retryable(server.http.get("/v1/runs"))
                assert server.get("/health")["sources"]["verdicts"] != "ok"
            finally:
                postgres.start()
        progress(sender, judged)
    audit(server, [sender], [judged])


@on_postgres
def test_a_database_that_became_a_standby_is_an_outage(server, store, postgres):
    name, ref = store["SW_DATABASE_URL"].rpartition("/")[2], send_run(server.http)
    server.settle()
    postgres.execute(
        f"ALTER DATABASE {name} SET default_transaction_read_only = on",
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    eventually(lambda: server.http.get("/v1/runs").is_success)
    assert is_retryable(judge(server.http, ref))


@contextmanager
def frozen_postgres(postgres):
    master = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
    with ExitStack() as stack:
        master.suspend()
        stack.callback(master.resume)
        for backend in master.children():
            backend.suspend()
            stack.callback(backend.resume)
        yield


@contextmanager
def locked_sqlite(home):
    with ExitStack() as stack:
        for file in home.glob("*.db"):
            stack.enter_context(closing(sqlite3.connect(file, timeout=60))).execute("BEGIN IMMEDIATE")
        yield


def memory_mb(server):
    family = psutil.Process(server.process.pid)
    return sum(process.memory_info().rss for process in (family, *family.children(recursive=True))) / MB


def test_a_stall_of_30_seconds_is_refused_for_a_retry_in_bounded_memory(spawn, database, request):
    grpc_port = free_port()
    server = warmed(spawn(SW_WORKERS="2", SW_GRPC_LISTEN=f"127.0.0.1:{grpc_port}"))
    sender, judged = Sender(), Judge(send_run(server.http))
    with Traffic(server, sender, Sender(), judged):
        progress(sender, judged)
    server.settle()
    heavy, before, peaks = encoded([span(new_trace(), 1, 0, {"blob": "x" * 4 * MB})]), memory_mb(server), []

    blob = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "name": "x" * 4 * MB}
    packed = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [blob]}]}])

    def over_http(client):
        return "503" if is_retryable(response := export(client, heavy)) else response.text

    def flood(send):
        answers = []
        while not answers or time.monotonic() < end:
            answers.append(send())
            time.sleep(4)
        return answers

    stall = (
        frozen_postgres(request.getfixturevalue("postgres"))
        if database == "postgres"
        else locked_sqlite(server.host.settings.home)
    )
    exporters = [partial(over_http, server.client(server.key)) for _ in range(40)]
    exporters += 40 * [partial(export_by_grpc, grpc_port, server.key, packed.SerializeToString(), 10)]
    with ThreadPoolExecutor(len(exporters) + 3) as threads, stall:
        # The stall outlasts the last request, so that no answer comes from a database that is back.
        end = time.monotonic() + STALL_S - 10
        floods = [threads.submit(flood, send) for send in exporters]
        steps = [threads.submit(client.step, server.http) for client in (sender, judged)]
        health = threads.submit(server.get, "/health")
        while not all(future.done() for future in (*floods, *steps, health)) or time.monotonic() < end + 10:
            peaks.append(memory_mb(server))
            time.sleep(0.5)
    assert [step.result() for step in steps] == [False, False]
    assert (health.result()["sources"]["verdicts"] == "ok") == (database == "sqlite")
    answers = [answer for future in floods for answer in future.result()]
    # OTLP has gRPC exporters retry on either.
    assert set(answers) - {"DEADLINE_EXCEEDED"} == {"503", "UNAVAILABLE"}
    print(f"{len(answers) * 4} MB were offered, and memory grew by {max(peaks) - before:.0f} MB")
    assert max(peaks) - before < 550
    audit(server, [sender], [judged])


@pytest.fixture
def small_disk(store, database, request):
    """Puts the store on a file system of 24 MB."""
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    name = f"disk_{secrets.token_hex(4)}"
    folder = postgres.folder / name if postgres else Path(store["SW_HOME"])
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m,mode=700", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a full disk needs the right to mount a tmpfs")
    with ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        if postgres:
            shutil.chown(folder, postgres.folder.owner())
            moved = store["SW_DATABASE_URL"].rpartition("/")[2]
            postgres.execute(
                f"CREATE TABLESPACE {name} LOCATION '{folder}'",
                f"ALTER DATABASE {moved} SET TABLESPACE {name}",
            )
            stack.callback(postgres.execute, f"DROP DATABASE {moved} (FORCE)", f"DROP TABLESPACE {name}")
        yield folder


@pytest.mark.unmigrated
def test_a_full_disk_refuses_writes_still_reads_and_recovers(small_disk, serve):
    server = serve()
    sender, judged = Sender(padding_bytes=4000), Judge(send_run(server.http))
    spare = send_run(server.http)
    assert all(client.step(server.http) for client in 3 * (sender, judged))
    server.settle()
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - 100_000))
    eventually(lambda: not sender.step(server.http))
    eventually(lambda: not judged.step(server.http))
    refused = eventually(lambda: (answer := judge(server.http, spare)).is_error and answer)
    assert refusal(refused) == (503, "store_unavailable")
    assert "disk is full" in refused.json()["error"]["message"]
    assert server.get("/v1/runs")["runs"]
    ballast.unlink()
    audit(server, [sender], [judged])
