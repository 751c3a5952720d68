"""How the fleet's canary reaches each product."""

from collections.abc import Callable, Mapping

from superwitness.plugin import SettingsError
from superwitness.plugin.upstream import SecretFile, Upstream
from superwitness_ops.canary.probing import Api
from superwitness_ops.canary.settings import Addresses, CanarySettings


def _from_file(file: SecretFile | None) -> Callable[[], str | None]:
    token = file.read() if file else None
    return lambda: token


class Access:
    def __init__(self, http: Upstream, environ: Mapping[str, str]) -> None:
        self.settings = own = CanarySettings.load(environ)
        shared = Addresses.load(environ)
        token_for = _issuer(http, own, shared)
        board_url = shared.superpipeline_url
        self.server = Api(http, own.superwitness_url, lambda: token_for(own.superwitness_audience))
        # SuperPipeline may not let a service make a card, and then an agent's or a person's token is given.
        self.board = Api(
            http,
            f"{board_url}/v1/boards/{own.board_id}",
            _from_file(own.card_token_file)
            if own.card_token_file
            else lambda: token_for(shared.superpipeline_audience or board_url),
        )
        self.receiver = Api(http, own.otlp_logs_url, _from_file(own.otlp_token_file))
        engines = {
            "traces": (shared.traces_url, shared.traces_token_file),
            "logs": (shared.logs_url, shared.logs_token_file),
        }
        self.engines = {
            name: Api(http, url, _from_file(file), shared.victoria_headers)
            for name, (url, file) in engines.items()
            if url
        }


def _issuer(http: Upstream, own: CanarySettings, shared: Addresses) -> Callable[[str | None], str]:
    """Tokens last five minutes and calls are few, so each call gets a new one."""
    if shared.org_plane_url and own.org_plane_service_credential_file and own.superwitness_audience:
        plane = Api(http, shared.org_plane_url, _from_file(own.org_plane_service_credential_file))
        return lambda audience: str(plane.post("/api/token/service", {"audience": audience})["access_token"])
    if shared.hub_url and own.hub_client_id and own.hub_client_secret_file:
        credential = f"{own.hub_client_id}:{own.hub_client_secret_file.read()}"
        hub = Api(http, shared.hub_url, lambda: credential)
        return lambda _audience: str(hub.post("/api/auth/service-token", None)["token"])
    raise SettingsError(
        "set SW_ORG_PLANE_URL, SWC_ORG_PLANE_SERVICE_CREDENTIAL_FILE and SWC_SUPERWITNESS_AUDIENCE, "
        "or SW_HUB_URL, SWC_HUB_CLIENT_ID and SWC_HUB_CLIENT_SECRET_FILE"
    )
