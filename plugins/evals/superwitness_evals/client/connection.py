"""Requests to the server."""

import os
from typing import Any

import httpx
import tenacity

from superwitness.plugin import SuperWitnessError
from superwitness.plugin.text import write_json
from superwitness_providers.public import asked_wait_s


class ServerError(SuperWitnessError):
    """The server refused a request, or could not be reached. `code` is the API's, or `unreachable`."""

    def __init__(self, message: str, code: str = "unreachable", wait_s: float | None = None) -> None:
        super().__init__(message)
        self.code, self.wait_s = code, wait_s


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, ServerError) and (error.code == "unreachable" or error.wait_s is not None)


def _wait_s(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return float(min(30, getattr(error, "wait_s", None) or 0.5 * 2 ** (state.attempt_number - 1)))


class Connection:
    def __init__(self, url: str | None, key: str | None) -> None:
        self.url = (url or os.environ.get("SW_URL") or "http://127.0.0.1:8790").strip().rstrip("/")
        if not (key := (key or os.environ.get("SW_API_KEY") or "").strip()):
            raise ServerError("there is no key; set SW_API_KEY, or pass key=", "unauthorized")
        self.http = httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {key}"}, timeout=120)

    def get(self, path: str, /, **query: Any) -> Any:
        return self.send(
            "GET", path, params={name: value for name, value in query.items() if value is not None}
        )

    def post(self, path: str, /, **body: Any) -> Any:
        content = write_json({name: value for name, value in body.items() if value is not None})
        return self.send("POST", path, content=content, headers={"Content-Type": "application/json"})

    @tenacity.retry(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=_wait_s,
        stop=tenacity.stop_after_attempt(6),
        reraise=True,
    )
    def send(self, method: str, path: str, **parts: Any) -> Any:
        """Every request that the client makes may be repeated, so it rides out a server's restart."""
        try:
            response = self.http.request(method, path, **parts)
        except httpx.TransportError as error:
            raise ServerError(f"the server at SW_URL is not answering: {error}") from error
        answer = response.json() if "json" in response.headers.get("content-type", "") else None
        if response.is_success:
            return answer
        refusal = answer.get("error") if isinstance(answer, dict) else None
        refusal = refusal if isinstance(refusal, dict) else {}
        wait_s = (
            (asked_wait_s(response.headers) or 0) if response.status_code in (429, 502, 503, 504) else None
        )
        message = refusal.get("message", f"the server answered {response.status_code} to {method} {path}")
        raise ServerError(message, refusal.get("code", "http_error"), wait_s)
