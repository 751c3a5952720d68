"""Fetches prompts and tools for an agent, which goes on working when the server does not."""

import json
import logging
import os
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
from platformdirs import user_cache_path

from superwitness.plugin import SuperWitnessError
from superwitness.plugin.text import short_hash
from superwitness_improve.variables import fill

log = logging.getLogger(__name__)

_RETRY_S = 10


class FetchFailed(SuperWitnessError):
    """The server gave no answer, and none was kept from before."""


@dataclass(frozen=True)
class Prompt:
    name: str
    version: int | None
    """`None` for the caller's fallback."""
    text: str
    is_stale: bool = False
    """Whether the last try to fetch it failed."""

    @property
    def attributes(self) -> dict[str, str]:
        """Set these on any span of a run, and the run links to this version."""
        return {"superwitness.prompt": f"{self.name}@{self.version}"} if self.version else {}

    def render(self, /, **values: object) -> str:
        """The text with each `{{variable}}` filled in. A missing value is a `KeyError`."""
        return fill(self.text, values)


@dataclass(frozen=True)
class Tool:
    name: str
    version: int
    description: str
    parameters: dict[str, Any]
    is_stale: bool = False


@dataclass
class _Kept:
    answer: str | None = None
    problem: str | None = None
    tried_at: float | None = None
    fetching: threading.Lock = field(default_factory=threading.Lock)


class Registry:
    """Safe to share between threads. `url` and `api_key` default to `SW_URL` and `SW_API_KEY`.

    Only the first fetch of a name waits for the server, for at most `timeout_s`. After `ttl_s` the copy is
    still given at once, and is renewed behind the caller's back; with `ttl_s=0` every call asks and waits.
    Each answer is also kept in `cache_dir`, so that an agent can start while the server is down.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        ttl_s: float = 60,
        timeout_s: float = 3,
        cache_dir: str | Path | None = None,
    ) -> None:
        url, api_key = url or os.environ.get("SW_URL"), api_key or os.environ.get("SW_API_KEY")
        if not (url and api_key):
            raise SuperWitnessError("give the server's url and an api_key, or set SW_URL and SW_API_KEY")
        headers = {"Authorization": f"Bearer {api_key.strip()}"}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout_s, follow_redirects=True)
        self._ttl_s = ttl_s
        self._folder = Path(cache_dir or user_cache_path("superwitness") / "registry")
        self._kept: dict[str, _Kept] = {}

    def prompt(
        self, name: str, *, label: str | None = None, version: int | None = None, fallback: str | None = None
    ) -> Prompt:
        """By default, what is labelled `production`. `fallback` stands in if it was never fetched."""
        try:
            answer, is_stale = self._get("prompt", name, label, version)
        except FetchFailed:
            if fallback is None:
                raise
            return Prompt(name, None, fallback, is_stale=True)
        return Prompt(name, answer["version"], answer["text"], is_stale)

    def tool(self, name: str, *, label: str | None = None, version: int | None = None) -> Tool:
        answer, is_stale = self._get("tool", name, label, version)
        return Tool(name, answer["version"], answer["description"], answer["parameters"], is_stale)

    def _get(self, kind: str, name: str, label: str | None, version: int | None) -> tuple[Any, bool]:
        asked = {key: value for key, value in (("label", label), ("version", version)) if value is not None}
        path = f"v1/registry/{kind}/{quote(name, safe='')}?{httpx.QueryParams(asked)}"
        kept = self._kept.get(path) or self._kept.setdefault(path, _Kept())
        ttl_s = min(self._ttl_s, _RETRY_S) if kept.problem else self._ttl_s
        if kept.tried_at is None or not self._ttl_s:
            with kept.fetching:
                if kept.tried_at is None or not self._ttl_s:
                    self._fetch(path, kept)
        elif time.monotonic() - kept.tried_at > ttl_s and not kept.fetching.locked():
            kept.tried_at = time.monotonic()
            threading.Thread(target=self._renew, args=(path, kept), name="registry", daemon=True).start()
        if kept.answer is None:
            raise FetchFailed(f"the {kind} {name} cannot be fetched: {kept.problem}")
        return json.loads(kept.answer), kept.problem is not None

    def _renew(self, path: str, kept: _Kept) -> None:
        with kept.fetching, suppress(RuntimeError):  # httpx raises it if the registry has just been closed.
            self._fetch(path, kept)

    def _fetch(self, path: str, kept: _Kept) -> None:
        file = self._folder / f"{short_hash(f'{self._http.base_url}{path}', 32)}.json"
        try:
            answer = self._ask(path)
        except FetchFailed as failure:
            log.warning("%s cannot be fetched: %s", path, failure)
            kept.problem = str(failure)
            if kept.answer is None:
                with suppress(OSError, ValueError):
                    kept.answer = json.dumps(json.loads(file.read_bytes()))
        else:
            if answer != kept.answer:
                self._write(file, answer)
            kept.answer, kept.problem = answer, None
        kept.tried_at = time.monotonic()

    def _ask(self, path: str) -> str:
        try:
            response = self._http.get(path)
        except httpx.HTTPError as error:
            raise FetchFailed(f"the server is not answering ({error!r})") from error
        # A proxy's page in place of the server's answer must not replace a good copy.
        with suppress(ValueError, KeyError, TypeError):
            answer = response.json()
            if response.is_error:
                raise FetchFailed(answer["error"]["message"])
            if answer["ref"]:
                return response.text
        raise FetchFailed(f"the server answered {response.status_code}, and not as SuperWitness does")

    def _write(self, file: Path, answer: str) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as new:
                new.write(answer.encode())
            Path(new.name).replace(file)
        except OSError as error:
            log.warning("no copy is kept for a restart: %s", error)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()
