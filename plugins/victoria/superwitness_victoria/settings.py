"""Where the engines are, and how to be let in."""

from pydantic import Field

from superwitness.plugin import BaseUrl, Duration, Headers, PluginSettings, setting
from superwitness.plugin.upstream import SecretFile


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
    victoria_headers: Headers = setting(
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
