"""The sinks' settings."""

import base64
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, model_validator

from superwitness.plugin import BaseUrl, Headers, PluginSettings

# The least that Standard Webhooks allows.
MIN_SECRET_BYTES = 24
_NEW_SECRET = "make one with: echo whsec_$(openssl rand -base64 32)"


def _secrets(text: str) -> list[bytes]:
    encoded = [word.removeprefix("whsec_").rstrip("=") for word in re.findall(r"[^\s,]+", text)]
    try:
        keys = [base64.b64decode(word + "=" * (-len(word) % 4), validate=True) for word in encoded]
    except ValueError:
        raise ValueError(f"must be whsec_ and then base64; {_NEW_SECRET}") from None
    if any(len(key) < MIN_SECRET_BYTES for key in keys):
        raise ValueError(f"must hold at least {MIN_SECRET_BYTES} bytes; {_NEW_SECRET}")
    return keys


class SinkSettings(PluginSettings):
    sink_webhook_url: Annotated[HttpUrl, AfterValidator(str)] | None = Field(
        None, repr=False, description="Where to POST each verdict, signed as Standard Webhooks says."
    )
    sink_webhook_secret: Annotated[list[bytes], BeforeValidator(_secrets)] = Field(
        [],
        validate_default=False,
        repr=False,
        description="The signing secret, `whsec_…`. While you rotate it, both, with a comma.",
    )
    sink_file: Annotated[Path, AfterValidator(Path.expanduser)] | None = Field(
        None, description="A JSON Lines file to append each verdict to."
    )
    sink_otlp_url: BaseUrl | None = Field(
        None, repr=False, description="An OTLP/HTTP endpoint to send each verdict to, as an evaluation event."
    )
    sink_otlp_headers: Headers = Field(
        {},
        validate_default=False,
        repr=False,
        description="Headers for that endpoint: `name=value,…`, with values percent-encoded.",
    )

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if self.sink_webhook_url and not self.sink_webhook_secret:
            raise ValueError(f"SW_SINK_WEBHOOK_SECRET: is required with SW_SINK_WEBHOOK_URL; {_NEW_SECRET}")
        return self

    def why_off(self) -> str | None:
        if self.sink_webhook_url or self.sink_file or self.sink_otlp_url:
            return None
        return "none of SW_SINK_WEBHOOK_URL, SW_SINK_FILE and SW_SINK_OTLP_URL is set"
