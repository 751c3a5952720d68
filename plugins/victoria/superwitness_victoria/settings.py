"""Where the engines are, and how to be let in."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from superwitness.plugin import BaseUrl, Duration, PluginSettings, setting
from superwitness.plugin.upstream import SecretFile


def _headers(text: str) -> dict[str, str]:
    pairs = [re.fullmatch(r"\s*([\w-]+)\s*=([ -~]*)", item, re.ASCII) for item in text.split(",") if item]
    if not all(pairs):
        raise ValueError("must be Name=value pairs with commas between, such as AccountID=7,ProjectID=0")
    return {pair[1]: pair[2].strip() for pair in pairs if pair}


class VictoriaSettings(PluginSettings):
    traces_url: BaseUrl | None = Field(None, repr=False, description="VictoriaTraces, to keep spans in.")
    traces_insert_url: BaseUrl | None = Field(
        None, repr=False, description="Where to write spans, if not to `SW_TRACES_URL`, as in a cluster."
    )
    traces_token_file: SecretFile | None = Field(None, description="A bearer token for VictoriaTraces.")
    logs_url: BaseUrl | None = Field(None, repr=False, description="VictoriaLogs, to keep logs in.")
    logs_insert_url: BaseUrl | None = Field(
        None, repr=False, description="Where to write logs, if not to `SW_LOGS_URL`, as in a cluster."
    )
    logs_token_file: SecretFile | None = Field(None, description="A bearer token for VictoriaLogs.")
    metrics_url: BaseUrl | None = Field(
        None, repr=False, description="VictoriaMetrics, to pass OTLP metrics on to."
    )
    metrics_token_file: SecretFile | None = Field(None, description="A bearer token for VictoriaMetrics.")
    victoria_headers: Annotated[dict[str, str], BeforeValidator(_headers)] = setting(
        "", "Headers for every request to Victoria, such as a tenant's: `AccountID=7,ProjectID=0`."
    )
    victoria_lookback: Duration | None = Field(
        None,
        description="How far back to search for what was sent straight to Victoria. Unset, no limit.",
    )
    victoria_discover: bool = Field(True, description="List runs that were sent straight to Victoria too.")

    def why_off(self) -> str | None:
        if self.traces_url or self.logs_url or self.metrics_url:
            return None
        return "none of SW_TRACES_URL, SW_LOGS_URL and SW_METRICS_URL is set"
