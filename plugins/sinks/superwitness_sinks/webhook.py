"""A webhook that is signed as https://www.standardwebhooks.com specifies."""

from collections.abc import Sequence
from datetime import UTC, datetime

from superwitness.plugin import SourceError
from superwitness.plugin.judging import Verdict
from superwitness.plugin.text import write_json
from superwitness_sinks.http import HttpSink

_GATEWAY_ERRORS = (502, 503, 504)


class WebhookSink(HttpSink):
    name = "webhook"
    # One verdict to a message, so that its id is the `webhook-id` by which receivers drop repeats.
    batch_size = 1

    def __init__(self, url: object, secrets: Sequence[bytes]) -> None:
        super().__init__(str(url))
        self._secrets = secrets

    def check(self) -> None:
        """A receiver need only take POST, so nearly any answer to HEAD shows that it is there."""
        if (status := self.request("HEAD", b"", {}).status) in _GATEWAY_ERRORS:
            raise SourceError(f"answered {status}")

    def deliver(self, verdicts: Sequence[Verdict]) -> None:
        from standardwebhooks import Webhook

        for verdict in verdicts:
            body = write_json({"type": "verdict.recorded", "timestamp": verdict.created_at, "data": verdict})
            now = datetime.now(UTC)
            signatures = (Webhook(secret).sign(verdict.id, now, body.decode()) for secret in self._secrets)
            headers = {
                "Content-Type": "application/json",
                "webhook-id": verdict.id,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": " ".join(signatures),
            }
            self.post(body, headers)
