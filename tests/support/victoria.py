"""Real Victoria programs on loopback, for tests that are skipped where they are not on PATH."""

import base64
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest
from google.protobuf import json_format

from superwitness.testing.servers import eventually, free_port
from superwitness_otlp.protobuf import REQUESTS


def program(name):
    return shutil.which(name) or shutil.which(f"{name}-prod") or pytest.skip(f"{name} is not on PATH")


class Daemon:
    def __init__(self, name, *flags):
        self.folder = Path(tempfile.mkdtemp(prefix=f"sw-{name}-"))
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._command = [program(name), f"-httpListenAddr={self.address}", "-loggerLevel=ERROR", *flags]
        self.http = httpx.Client(base_url=self.url, timeout=60, verify=False)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, cwd=self.folder)
        eventually(self._is_up)

    def _is_up(self):
        assert self.process.poll() is None
        try:
            return self.http.get("/health").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def close(self):
        self.http.close()
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)


class Victoria:
    """VictoriaTraces and VictoriaLogs. With `storage_nodes`, each is a cluster."""

    def __init__(self, storage_nodes=0, flags=()):
        for signal in ("traces", "logs"):
            program(f"victoria-{signal}")
        self.nodes, self.fronts, self._tenants = {}, {}, 0
        for signal in ("traces", "logs"):
            self.nodes[signal] = [Daemon(f"victoria-{signal}") for _ in range(storage_nodes)]
            behind = [f"-storageNode={node.address}" for node in self.nodes[signal]]
            self.fronts[signal] = Daemon(f"victoria-{signal}", *behind, *flags)

    def new_tenant(self):
        self._tenants += 1
        return Tenant(self, self._tenants)

    @property
    def daemons(self):
        return [*self.fronts.values(), *self.nodes["traces"], *self.nodes["logs"]]

    def close(self):
        for daemon in self.daemons:
            daemon.close()


class Tenant:
    """An empty share of the engines. `post` sends OTLP straight to them, as a Collector would."""

    def __init__(self, victoria, number):
        self._fronts, self._headers = victoria.fronts, {"AccountID": str(number)}
        self.settings = {
            "SW_TRACES_URL": victoria.fronts["traces"].url,
            "SW_LOGS_URL": victoria.fronts["logs"].url,
            "SW_VICTORIA_HEADERS": f"AccountID={number}",
        }

    def post(self, path, content, headers):
        signal = path.rpartition("/")[2]
        body = as_protobuf(signal, content) if "json" in headers["Content-Type"] else content
        headers = self._headers | {"Content-Type": "application/x-protobuf"}
        self._fronts[signal].http.post(
            f"/insert/opentelemetry{path}", content=body, headers=headers
        ).raise_for_status()
        return httpx.Response(200, json={})

    def query(self, signal, logsql):
        answer = self._fronts[signal].http.post(
            "/select/logsql/query", data={"query": logsql}, headers=self._headers
        )
        return [json.loads(line) for line in answer.raise_for_status().content.split(b"\n") if line]


def as_protobuf(signal, otlp_json):
    def with_base64_ids(fields):
        for name in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
            fields[name] = base64.b64encode(bytes.fromhex(fields[name])).decode()
        return fields

    request = json.loads(otlp_json, object_hook=with_base64_ids)
    return json_format.ParseDict(request, REQUESTS[signal](), ignore_unknown_fields=True).SerializeToString()
