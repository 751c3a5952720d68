"""One request to a provider, with its retries."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from superwitness.plugin import Host, Refusal
from superwitness.plugin.outbound import Answer, CallFailed, Outbound
from superwitness.plugin.text import as_text, clip, mend_surrogates, write_json
from superwitness_providers.accounts import Account
from superwitness_providers.adapters import ADAPTERS
from superwitness_providers.model import ModelError, ModelTimedOut
from superwitness_providers.settings import ProviderSettings

TRIES = 4
LONGEST_WAIT_S = 120


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """`Retry-After`, in seconds or as a date, or the finer header that OpenAI and Anthropic add."""
    after = headers.get("retry-after", "")
    for text, unit_s in ((headers.get("retry-after-ms", ""), 0.001), (after, 1)):
        if text.replace(".", "", 1).isdecimal():
            return float(text) * unit_s
    try:
        return max(0, parsedate_to_datetime(after).timestamp() - time.time())
    except ValueError:
        return None


def _decoded(answer: Answer) -> Any:
    try:
        return msgspec.json.decode(mend_surrogates(answer.body.decode(errors="replace")))
    except (msgspec.DecodeError, RecursionError):
        return None


def _complaint(account: Account, answer: Answer) -> str:
    body = _decoded(answer)
    error = body.get("error") if isinstance(body, dict) else None
    words = as_text(error.get("message") if isinstance(error, dict) else error)
    if answer.status in (401, 403):
        words = "it refused the key"  # Its own words may quote the key.
    words = words.replace(account.key, "…") if account.key else words
    return f"{account.name} answered {answer.status}" + (f": {clip(words, 300)}" if words else "")


class Transport:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = host.plugin_settings(ProviderSettings)
        self._slots: dict[str, threading.Semaphore] = {}
        self._paused_until: defaultdict[str, float] = defaultdict(float)

    def slot(self, account: Account) -> threading.Semaphore:
        """To be held during `send`."""
        return self._slots.setdefault(account.name, threading.Semaphore(self._settings.model_concurrency))

    def send(self, account: Account, path: str, body: dict[str, Any]) -> tuple[dict[str, Any], float]:
        """The answer, and the milliseconds that the try which gave it took."""
        content, headers = write_json(body), ADAPTERS[account.kind].headers(account.key or "")
        wait_s, complaint = 0.0, ""
        for attempt in range(TRIES):
            # A provider that asks one call to wait means all of them.
            if self._host.jobs.stopping.wait(
                max(wait_s, self._paused_until[account.name] - time.monotonic())
            ):
                raise ModelError("the server is stopping")
            wait_s = 0.5 * 2**attempt * random.uniform(0.75, 1)
            try:
                answer = self._host.shared(Outbound).post(
                    account.url + path,
                    content,
                    headers,
                    timeout_s=self._settings.model_timeout.total_seconds(),
                    operators=account.operators_url,
                )
            except Refusal as refusal:
                raise ModelError(f"{account.name}: {refusal.message}") from None
            except CallFailed as failure:
                complaint = f"{account.name}: {failure}"
                if failure.timed_out:
                    raise ModelTimedOut(complaint) from None  # Another try would take as long.
                continue
            if answer.status == 200:
                if not isinstance(decoded := _decoded(answer), dict):
                    raise ModelError(f"{account.name} did not answer in JSON; check its URL")
                return decoded, answer.duration_ms
            complaint = _complaint(account, answer)
            if answer.status not in (408, 409, 429) and answer.status < 500:
                break
            if (asked := asked_wait_s(answer.headers)) is not None:
                if asked > LONGEST_WAIT_S:
                    raise ModelError(f"{complaint}; it asks for a wait of {asked:.0f} s")
                wait_s, self._paused_until[account.name] = 0, time.monotonic() + asked
        raise ModelError(complaint)
