"""HTTP to one Victoria server, or to the proxy in front of it."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import zstandard

from superwitness.plugin import PluginError, SourceError, SuperWitnessError
from superwitness.plugin.upstream import MIB, Reply, Upstream
from superwitness_victoria.settings import VictoriaSettings

Row = dict[str, str]

MAX_ANSWER_BYTES = 512 * MIB
# The engines' own limit on a query is 30 s, and their refusal says more than ours would.
_TIMEOUT_S = 35
# Victoria and vmauth answer 400 to a path that they do not serve.
_NO_ROUTE = re.compile("unsupported path requested|missing route for")
_rows = msgspec.json.Decoder(Row)


class Unrouted(SourceError):
    """The server or its proxy does not serve this path, or not to us."""

    def __init__(self, message: str, http_status: int) -> None:
        super().__init__(message, "unauthorized" if http_status == 403 else "unavailable")
        self.http_status = http_status


class Rejected(SourceError):
    """The server answered 400. For a query that may only mean that a cluster's storage node is down."""


class Unfinished(SourceError):
    """No whole answer came. It was too large, or the connection broke, as when a query runs out of time."""


class Endpoint:
    def __init__(self, settings: VictoriaSettings, signal: str, url: str | None = None) -> None:
        self._url = url or getattr(settings, f"{signal}_url")
        self._http = Upstream(_TIMEOUT_S)
        self._headers = dict(settings.victoria_headers)
        if token_file := getattr(settings, f"{signal}_token_file"):
            try:
                token = token_file.read()
            except SuperWitnessError as error:
                # Any other error would leave this engine out, and telemetry would go to the built-in one.
                raise PluginError(str(error)) from None
            self._headers["Authorization"] = f"Bearer {token}"

    def _ask(self, method: str, path: str, headers: Mapping[str, str] | None = None, **content: Any) -> bytes:
        headers = {**self._headers, **(headers or {})}
        try:
            reply = self._http.request(
                method, self._url + path, headers=headers, max_bytes=MAX_ANSWER_BYTES, **content
            )
        except SourceError as error:
            raise (error if error.status == "timeout" else Unfinished(str(error))) from None
        if reply.status // 100 != 2:
            raise _refusal(reply)
        return reply.body

    def query(self, logsql: str) -> list[Row]:
        form = {"query": logsql, "disable_latency_offset": "true"}
        # Reading with zstd costs no more CPU than without compression, and with gzip three times as much.
        body = self._ask("POST", "/select/logsql/query", {"Accept-Encoding": "zstd"}, data=form)
        try:
            # Victoria keeps whatever bytes it was sent.
            return _rows.decode_lines(body.decode(errors="replace"))
        except msgspec.DecodeError as error:
            raise SourceError(f"the answer is not LogsQL's rows: {error}") from error

    def get(self, path: str, **params: Any) -> bytes:
        return self._ask("GET", path, params=params)

    def insert(self, path: str, protobuf: bytes, *, compress: bool = True) -> None:
        headers = {"Content-Type": "application/x-protobuf"}
        if compress:
            protobuf, headers["Content-Encoding"] = zstandard.compress(protobuf, 1), "zstd"
        self._ask("POST", path, headers, content=protobuf)

    def close(self) -> None:
        self._http.close()


def _refusal(reply: Reply) -> SourceError:
    text = reply.body[:100_000].decode(errors="replace").partition("\n")[0]
    if "cannot find the provided auth token" in text:
        # An early vmauth answers this with 400, and quotes the token.
        return SourceError(f"{reply.url} does not know our token", "unauthorized")
    # The cause comes last, after a copy of the query.
    message = f"{reply.url} answered {reply.status}: {text[-300:]}"
    if reply.status == 401:
        return SourceError(message, "unauthorized")
    if reply.status in (403, 404, 405) or (reply.status == 400 and _NO_ROUTE.search(text[-300:])):
        return Unrouted(message, reply.status)
    if reply.status == 504 or text.startswith("the request couldn't be executed in"):
        return SourceError(message, "timeout")
    return Rejected(message) if reply.status == 400 else SourceError(message)
