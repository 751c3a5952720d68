"""Calls to other products' HTTP APIs: bounded in time and size, with every failure a `SourceError`."""

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from pydantic import PlainValidator, ValidationInfo

from superwitness import __version__
from superwitness.errors import PluginError, SourceError
from superwitness.text import read_json

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
MIB = 2**20


@dataclass(frozen=True)
class _SecretFile:
    path: Path
    setting: str

    def read(self) -> str:
        try:
            is_shared = self.path.stat().st_mode & 0o077
            secret = self.path.read_text(errors="surrogateescape").strip()
        except OSError as error:
            raise PluginError(f"{self.setting}: cannot read {self.path}: {error.strerror}") from None
        if is_shared:
            raise PluginError(f"{self.setting}: other users can open {self.path}; run `chmod 600` on it")
        if not secret:
            raise PluginError(f"{self.setting}: {self.path} is empty")
        return secret


def _secret_file(text: str, info: ValidationInfo) -> _SecretFile:
    prefix = (info.context or {}).get("prefix", "SW_")
    return _SecretFile(Path(text), f"{prefix}{info.field_name}".upper())


SecretFile = Annotated[_SecretFile, PlainValidator(_secret_file)]
"""A setting that names a file which only its owner can open. It is not touched until `read()`."""


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    body: bytes

    def read(self, shape: type[T]) -> T:
        """The JSON body of a 200 as a msgspec type. Keys that the type lacks are ignored."""
        if self.status != 200:
            raise self.failure()
        try:
            return msgspec.convert(read_json(self.body.decode()), shape)
        except (ValueError, msgspec.ValidationError) as error:
            raise SourceError(f"{self.url} gave a malformed answer: {error}") from None

    @property
    def code(self) -> str | None:
        """The code in `{"error": code}` or `{"error": {"code": code}}`."""
        try:
            error = msgspec.json.decode(self.body)["error"]
            code = error if isinstance(error, str) else error["code"]
            return code if re.fullmatch(r"\w{1,64}", code) else None
        except (msgspec.DecodeError, ValueError, RecursionError, KeyError, TypeError):
            return None

    def failure(self, refusals: tuple[int, ...] = (401, 403)) -> SourceError:
        status: Any = "unauthorized" if self.status in refusals else "unavailable"
        return SourceError(f"{self.url} answered {self.status} {self.code or ''}".strip(), status)


class ServiceTokens(ABC):
    """This server's own bearer tokens for other products."""

    @abstractmethod
    def get(self, audience: str) -> str:
        """A token that is good now. It may block, and raises `SourceError`."""

    @abstractmethod
    def drop(self, audience: str) -> None:
        """Forget the token, because its audience refused it."""


class Upstream:
    """A pool of connections. It follows no redirect, sends no cookie and never retries."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._client: httpx.Client | None = None
        self._opening = threading.Lock()

    def request(
        self,
        method: str,
        url: str,
        *,
        name: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
        max_bytes: int = 8 * MIB,
        **content: Any,
    ) -> Reply:
        """`content` is httpx's `params`, `json` or `data`. `name` stands for the URL in errors."""
        import httpx

        with self._opening:
            client = self._client = self._client or httpx.Client()
        timeout_s = timeout_s or self.timeout_s
        deadline = time.monotonic() + timeout_s
        # A user and password move out of the URL, so that no log line or error can quote them.
        given = httpx.URL(url)
        login = (given.username, given.password) if given.userinfo else None
        target = given.copy_with(userinfo=b"")
        url = name or str(target)
        request = httpx.Request(
            method,
            target,
            headers={"Accept": "application/json", "User-Agent": f"superwitness/{__version__}"}
            | dict(headers or {}),
            extensions={"timeout": httpx.Timeout(timeout_s).as_dict()},
            **content,
        )
        late = SourceError(f"{url} did not answer within {timeout_s:g} s", "timeout")
        body = bytearray()
        try:
            response = client.send(request, stream=True, auth=login)
            try:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > max_bytes:
                        raise SourceError(f"{url} sent more than {max_bytes // MIB} MiB")
                    if time.monotonic() > deadline:
                        raise late
            finally:
                response.close()
        except httpx.TimeoutException:
            raise late from None
        except httpx.LocalProtocolError:
            # Its message quotes the header, which holds the credential.
            raise SourceError(f"the credential for {url} cannot be sent as a header") from None
        except httpx.HTTPError as error:
            raise SourceError(f"{url}: {error or type(error).__name__}") from None
        return Reply(url, response.status_code, bytes(body))

    def close(self) -> None:
        if self._client:
            self._client.close()


@dataclass(frozen=True)
class Product:
    """An API that takes this server's service token."""

    http: Upstream
    url: str
    tokens: ServiceTokens
    audience: str

    def try_get(self, path: str, headers: Mapping[str, str] | None = None, **options: Any) -> Reply:
        """For a route that the product may lack, where a refusal says nothing about the token."""
        bearer = {"Authorization": f"Bearer {self.tokens.get(self.audience)}"}
        return self.http.request("GET", self.url + path, headers=bearer | dict(headers or {}), **options)

    def get(self, path: str, headers: Mapping[str, str] | None = None, **options: Any) -> Reply:
        reply = self.try_get(path, headers, **options)
        if reply.status in (401, 403):
            self.tokens.drop(self.audience)
            raise reply.failure()
        return reply

    def check(self, absent_path: str) -> None:
        """`/health` takes no token, so ours is tried on something that does not exist."""
        health = self.http.request("GET", f"{self.url}/health")
        if health.status // 100 != 2:
            raise health.failure()
        if (probe := self.get(absent_path)).status not in (200, 404):
            raise probe.failure()
