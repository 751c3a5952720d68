"""What the sinks that POST have in common."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from superwitness.plugin import SourceError
from superwitness.plugin.judging import VerdictSink

if TYPE_CHECKING:
    import httpx

TIMEOUT_S = 20


class HttpSink(VerdictSink):
    """Errors never quote the URL or the answer, either of which may hold a token."""

    def __init__(self, url: str) -> None:
        self._url = url

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        return httpx.Client(timeout=TIMEOUT_S, headers={"User-Agent": "superwitness"})

    def request(self, method: str, body: bytes, headers: Mapping[str, str]) -> "httpx.Response":
        import httpx

        try:
            return self._client.request(method, self._url, content=body, headers=headers)
        except httpx.TimeoutException as error:
            raise SourceError(f"no answer within {TIMEOUT_S} s", "timeout") from error
        except httpx.HTTPError as error:
            raise SourceError(f"{type(error).__name__}: {error}") from error

    def post(self, body: bytes, headers: Mapping[str, str]) -> "httpx.Response":
        """Only a 2xx is a delivery. A redirect is not followed, since it would turn the POST into a GET."""
        response = self.request("POST", body, headers)
        if not response.is_success:
            refused = response.status_code in (401, 403)
            raise SourceError(
                f"answered {response.status_code}", "unauthorized" if refused else "unavailable"
            )
        return response

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()
