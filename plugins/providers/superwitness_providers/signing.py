"""Signed calls to users' own endpoints: scorers, tools, agents and channels."""

import base64
import secrets
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from pydantic import Field

from superwitness.plugin import Arguments, Context, Host, operation
from superwitness.plugin.outbound import Answer, Outbound
from superwitness.plugin.text import write_json
from superwitness_providers.vault import derived_key


def signing_secret(host: Host, url: str) -> str:
    """Each URL has its own, so that one receiver cannot pass for the server to another."""
    return "whsec_" + base64.b64encode(derived_key(host, f"signing {url}")).decode()


def post_signed(
    host: Host,
    url: str,
    value: Any,
    timeout_s: float,
    headers: Mapping[str, str] = {},
    message_id: str | None = None,
) -> Answer:
    """Post JSON to a user's URL as Standard Webhooks specifies.

    Raises `CallFailed`, or `Refusal` if the policy forbids the URL.
    """
    from standardwebhooks.webhooks import Webhook

    body, message_id, now = write_json(value), message_id or f"msg_{secrets.token_hex(12)}", host.now()
    signature = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(signing_secret(host, url)).sign(message_id, now, body),
    }
    return host.shared(Outbound).post(url, body, {**headers, **signature}, timeout_s=timeout_s)


class GetSigningSecret(Arguments):
    url: str = Field(max_length=2000, description="The receiver's URL, exactly as the server is given it.")


class SigningSecret(Struct):
    secret: str


@operation(
    "POST /v1/signing-secrets",
    grant="admin",
    mcp=False,
    command="signing-secret URL",
    show=lambda answer: answer["secret"],
)
def get_signing_secret(context: Context, args: GetSigningSecret) -> SigningSecret:
    """Give the Standard Webhooks secret with which a scorer, tool or agent at a URL verifies our calls."""
    context.caller.require_project(None)
    return SigningSecret(signing_secret(context.host, args.url))
