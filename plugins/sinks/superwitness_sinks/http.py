"""What the sinks that POST have in common."""

from collections.abc import Mapping

from superwitness.plugin import SourceError
from superwitness.plugin.judging import VerdictSink
from superwitness.plugin.upstream import Reply, Upstream

TIMEOUT_S = 20


class HttpSink(VerdictSink):
    """Errors never quote the URL or the answer, either of which may hold a token."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._http = Upstream(TIMEOUT_S)

    def request(self, method: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        return self._http.request(
            method, self._url, name="the receiver", headers={"Accept": "*/*", **headers}, content=body
        )

    def post(self, body: bytes, headers: Mapping[str, str]) -> bytes:
        """Only a 2xx is a delivery. A redirect is not followed, since it would turn the POST into a GET."""
        reply = self.request("POST", body, headers)
        if reply.status // 100 != 2:
            raise SourceError(f"answered {reply.status}", reply.failure().status)
        return reply.body

    def close(self) -> None:
        self._http.close()
