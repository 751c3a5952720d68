"""The servers under test, each on loopback with its own telemetry off."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, Self

import httpx
import platformdirs
import psutil

from superwitness.testing.servers import PROGRAM, eventually, free_port, process_environ, run_cli

ENVIRONMENTS = platformdirs.user_cache_path("superwitness-bench")


def cpu_s_of(pid: int) -> float:
    """What a process and all that it started have spent."""
    process = psutil.Process(pid)
    spent = sum(process.cpu_times()[:4])
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            spent += sum(child.cpu_times()[:4])
    return spent


class Product:
    name: ClassVar[str]
    requirements: ClassVar[tuple[str, ...]] = ()
    health: ClassVar[str] = "/health"

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="bench-")
        self.home, self.port = Path(self._folder.name), free_port()
        self.settings = dict(settings or {})
        self.bin = ENVIRONMENTS / self.name.lower() / "bin"
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=600, verify=False)

    def __enter__(self) -> Self:
        if self.requirements:
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--allow-existing", self.bin.parent], check=True)
            install = ["pip", "install", "--compile-bytecode", "--python", self.bin / "python"]
            subprocess.run([*uv, *install, *self.requirements], check=True)
        self.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()
        self._folder.cleanup()

    def start(self) -> float:
        """Returns the seconds until it answered."""
        command, environ = self.command()
        began = time.perf_counter()
        with (self.home / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                command,
                env=process_environ(environ),
                cwd=self.home,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(self._answers, 300)
        return time.perf_counter() - began

    def _answers(self) -> bool:
        assert self.process.poll() is None, (self.home / "server.log").read_text()
        with suppress(httpx.TransportError):
            return self.http.get(self.health).is_success
        return False

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def processes(self) -> list[psutil.Process]:
        main = psutil.Process(self.process.pid)
        return [main, *main.children(recursive=True)]

    def memory_mb(self) -> float:
        """Proportional set size, so that pages which its processes share count once."""
        return sum(process.memory_full_info().pss for process in self.processes()) / 1e6

    def cpu_s(self) -> float:
        return cpu_s_of(self.process.pid)

    def disk_bytes(self) -> int:
        for file in self.home.rglob("*.db"):
            with closing(sqlite3.connect(file, timeout=60)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return sum(file.stat().st_size for file in self.home.rglob("*.db"))

    def json(self, path: str, body: Any = None, **query: Any) -> Any:
        response = self.http.request("POST" if body else "GET", path, json=body, params=query)
        assert response.is_success, response.text
        return response.json()

    def settle(self) -> None:
        """Wait for whatever it does to its store once traffic stops."""

    def command(self) -> tuple[list[Any], dict[str, str]]:
        raise NotImplementedError

    def stored_spans(self) -> int:
        raise NotImplementedError

    # Each read returns how many things it found, so that an empty answer cannot pass for a quick one.

    def list_runs(self) -> int:
        raise NotImplementedError

    def open_run(self, trace: str) -> int:
        """Every span of a run, with its attributes."""
        raise NotImplementedError

    def cost_over_time(self) -> int:
        raise NotImplementedError

    def search(self, word: str) -> int:
        raise NotImplementedError


class SuperWitness(Product):
    name = "SuperWitness"

    def command(self) -> tuple[list[Any], dict[str, str]]:
        self.settings |= {"SW_HOME": str(self.home), "SW_LISTEN": f"127.0.0.1:{self.port}"}
        if "authorization" not in self.http.headers:
            made = run_cli(self.settings, "key", "create", "bench", "--kind", "human", "--grant", "admin")
            self.key = made.stdout.strip()
            self.http.headers["authorization"] = f"Bearer {self.key}"
        return [*PROGRAM, "serve"], self.settings

    def settle(self) -> None:
        def packed() -> bool:
            with closing(sqlite3.connect(self.home / "telemetry.db", timeout=60)) as connection:
                waiting = connection.execute("SELECT count(*) FROM telemetry_chunks").fetchone()[0]
                return not (waiting or connection.execute("PRAGMA freelist_count").fetchone()[0])

        eventually(lambda: time.sleep(1) or packed(), 900)

    def stored_spans(self) -> int:
        return self.json("/v1/stats")["usage"]["spans"]

    def list_runs(self) -> int:
        return len(self.json("/v1/runs", limit=50)["runs"])

    def open_run(self, trace: str) -> int:
        return len(self.json(f"/v1/runs/otlp/{trace}/spans")["spans"])

    def cost_over_time(self) -> int:
        return sum(bool(point["usage"]["usd"]) for point in self.json("/v1/stats", bucket="day")["series"])

    def search(self, word: str) -> int:
        return len(self.json("/v1/runs", q=word)["runs"])


class Mlflow(Product):
    name = "MLflow"
    requirements = ("mlflow==3.19.*",)

    def command(self) -> tuple[list[Any], dict[str, str]]:
        self.http.headers["x-mlflow-experiment-id"] = "0"
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
        # By default it starts four workers and a job runner, which on two cores only slow it down.
        quiet["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        where = ["--host", "127.0.0.1", "--port", str(self.port), "--workers", "1"]
        command = [self.bin / "mlflow", "server", *where, "--backend-store-uri", "sqlite:///mlflow.db"]
        return command, quiet | {"PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}

    def _metric(self, name: str, aggregation: str, **more: Any) -> list[Any]:
        asked = {"experiment_ids": ["0"], "view_type": "SPANS", "metric_name": name}
        body = asked | {"aggregations": [{"aggregation_type": aggregation}]} | more
        return self.json("/api/3.0/mlflow/traces/metrics", body).get("data_points", [])

    def _traces(self, **more: Any) -> int:
        place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
        body = {"locations": [place], "max_results": 50} | more
        return len(self.json("/api/3.0/mlflow/traces/search", body).get("traces", []))

    def stored_spans(self) -> int:
        return sum(int(point["values"]["COUNT"]) for point in self._metric("span_count", "COUNT"))

    def list_runs(self) -> int:
        return self._traces()

    def open_run(self, trace: str) -> int:
        return len(self.json("/api/3.0/mlflow/traces/get", trace_id=f"tr-{trace}")["trace"]["spans"])

    def cost_over_time(self) -> int:
        now_ms = int(time.time() * 1000)
        period = {"start_time_ms": now_ms - 8 * 86_400_000, "end_time_ms": now_ms}
        return len(self._metric("total_cost", "SUM", time_interval_seconds=86400, **period))

    def search(self, word: str) -> int:
        return self._traces(filter=f"trace.text LIKE '%{word}%'")


class Phoenix(Product):
    name = "Phoenix"
    requirements = ("arize-phoenix==20.26.*", "opentelemetry-sdk<1.46")
    health = "/healthz"
    # Its gRPC server has no setting for the interface, and would listen on all of them.
    _WITHOUT_GRPC = """
import sys
from phoenix.server.grpc_server import GrpcServer
create = GrpcServer.__init__
GrpcServer.__init__ = lambda self, *args, **named: create(self, *args, **named | {"disabled": True})
from phoenix.server.main import main
sys.argv = ["phoenix", "serve"]
main()
"""

    def command(self) -> tuple[list[Any], dict[str, str]]:
        return [self.bin / "python", "-c", self._WITHOUT_GRPC], {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(self.port),
            "PHOENIX_WORKING_DIR": str(self.home),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
        }

    def _ask(self, query: str) -> Any:
        answer = self.json("/graphql", {"query": f"{{ {query} }}"})
        assert not answer.get("errors"), answer
        return answer["data"]

    def _project(self, field: str) -> Any:
        return self._ask(f"projects {{ edges {{ node {{ it: {field} }} }} }}")["projects"]["edges"][0][
            "node"
        ]["it"]

    def _spans(self, condition: str) -> int:
        shown = "name statusCode startTime latencyMs cumulativeTokenCountTotal input { truncatedValue }"
        chosen = f'first: 50, sort: {{ col: startTime, dir: desc }}, filterCondition: "{condition}"'
        return len(self._project(f"spans({chosen}) {{ edges {{ node {{ {shown} }} }} }}")["edges"])

    def stored_spans(self) -> int:
        return self._project("recordCount")

    def list_runs(self) -> int:
        return self._spans("parent_id is None")

    def open_run(self, trace: str) -> int:
        spans = "spans(first: 1000) { edges { node { name spanId parentId startTime endTime attributes } } }"
        return len(
            self._ask(f'it: getTraceByOtelId(traceId: "{trace}") {{ {spans} }}')["it"]["spans"]["edges"]
        )

    def cost_over_time(self) -> int:
        start = (datetime.now(UTC) - timedelta(days=8)).isoformat()
        period = f'timeRange: {{ start: "{start}" }}, timeBinConfig: {{ scale: DAY, utcOffsetMinutes: 0 }}'
        points = self._project(f"traceTokenCostTimeSeries({period}) {{ data {{ timestamp totalCost }} }}")
        return sum(bool(point["totalCost"]) for point in points["data"])

    def search(self, word: str) -> int:
        # Its search box looks in `input.value`, which it leaves empty for these spans.
        return self._spans(f"'{word}' in str(attributes['gen_ai']['input']['messages'])")
