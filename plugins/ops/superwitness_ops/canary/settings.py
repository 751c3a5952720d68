"""The canary's settings. Its own are `SWC_*`, and it shares the products' addresses with the server."""

from pydantic import Field

from superwitness.plugin import BaseUrl, Duration, Headers, PluginSettings, setting
from superwitness.plugin.upstream import SecretFile


class Addresses(PluginSettings):
    superpipeline_url: BaseUrl = Field(description="Where the card is made.")
    superpipeline_audience: str | None = Field(None, description="Its tokens' audience, if not its URL.")
    hub_url: BaseUrl | None = Field(None, description="The issuer, in hub mode.")
    org_plane_url: BaseUrl | None = Field(None, description="The issuer, in plane mode.")
    traces_url: BaseUrl | None = Field(None, description="VictoriaTraces, to search for the markers.")
    traces_token_file: SecretFile | None = Field(None, description="A bearer token for it.")
    logs_url: BaseUrl | None = Field(None, description="VictoriaLogs, to search for the markers.")
    logs_token_file: SecretFile | None = Field(None, description="A bearer token for it.")
    victoria_headers: Headers = setting("", "Headers for both, such as a tenant's.")


class CanarySettings(PluginSettings):
    prefix = "SWC_"

    superwitness_url: BaseUrl
    superwitness_audience: str | None = None
    board_id: str = Field(pattern=r"^[A-Za-z0-9][\w-]*$")
    hub_client_id: str | None = None
    hub_client_secret_file: SecretFile | None = None
    org_plane_service_credential_file: SecretFile | None = None
    card_token_file: SecretFile | None = None
    otlp_logs_url: BaseUrl = "http://127.0.0.1:4318/v1/logs"
    otlp_token_file: SecretFile | None = None
    work_stage: str = "work"
    gate_stage: str = "review"
    expect_harness: str = "hermes"
    standard: str = "rubric:superwitness-canary@1"
    claim_timeout: Duration = setting("10m", "How long an agent may take to claim the card.")
    run_timeout: Duration = setting("30m", "How long it may then take to finish.")
    settle_delay: Duration = setting("90s", "How long telemetry is given to arrive.")
    doc_timeout: Duration = setting("5m", "How long each check may take to pass.")
    poll_interval: Duration = setting("15s", "The wait between tries.")
