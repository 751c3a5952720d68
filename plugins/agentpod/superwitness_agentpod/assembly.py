"""Builds the plugin's parts from its settings, once for a host."""

import re

from superwitness.plugin import Host, PluginError
from superwitness.plugin.upstream import Product, SecretFile, Upstream
from superwitness_agentpod.attempts import Hub
from superwitness_agentpod.bearers import Bearers, Tenancy
from superwitness_agentpod.issuers import HubIssuer, Issuer, PlaneIssuer
from superwitness_agentpod.principals import BorrowedDirectory, Directory, HubDirectory
from superwitness_agentpod.service_tokens import IssuedTokens
from superwitness_agentpod.sessions import HubSignIn, IssuerSignIn, PlaneSignIn
from superwitness_agentpod.settings import AgentPodSettings

MIN_SESSION_SECRET_BYTES = 32


def _secret(file: SecretFile | None) -> str:
    return file.read() if file else ""


def _credential(settings: AgentPodSettings) -> str:
    if settings.org_plane_issuer:
        credential = _secret(settings.org_plane_service_credential_file)
        fault = "SW_ORG_PLANE_SERVICE_CREDENTIAL_FILE: must hold one line, svc_<id>:<secret>"
    else:
        credential = f"{settings.hub_client_id}:{_secret(settings.hub_client_secret_file)}"
        fault = "SW_HUB_CLIENT_ID must be svc_<id>, and SW_HUB_CLIENT_SECRET_FILE must hold one line"
    if not re.fullmatch(r"svc_[\w-]+:[ -~]+", credential, re.ASCII):
        raise PluginError(fault)
    return credential


def _issuer(settings: AgentPodSettings, http: Upstream) -> Issuer:
    if settings.org_plane_issuer:
        url, jwks_url = str(settings.org_plane_url), str(settings.org_plane_jwks_url)
        return PlaneIssuer(http, url, settings.org_plane_issuer, jwks_url)
    return HubIssuer(http, str(settings.hub_url))


class Parts:
    """In fake mode there is no service credential, so only the issuer's public side is used."""

    def __init__(self, host: Host) -> None:
        settings = AgentPodSettings.load(host.environ)
        settings.check(host.settings.public_url)
        http = Upstream(host.settings.source_timeout.total_seconds())
        issuer = _issuer(settings, http)
        self.tokens = None if settings.fake_sources else IssuedTokens(issuer, _credential(settings), host.now)

        self.hub: Hub | None = None
        directory: Directory = BorrowedDirectory(host) if settings.fake_sources else Directory()
        audience = (
            settings.hub_audience
            or settings.hub_url
            or settings.superpipeline_audience
            or settings.superpipeline_url
        )
        if self.tokens and settings.hub_url:
            api = Product(http, settings.hub_url, self.tokens, str(audience))
            self.hub, directory = Hub(api), HubDirectory(api, host.now)

        tenancy = Tenancy(settings.allowed_tenants, self.tokens, audience or host.settings.base_url)
        self.bearers = Bearers(host, issuer, directory, tenancy)

        self.sign_in: IssuerSignIn | None = None
        if settings.allowed_principals:
            way = PlaneSignIn if settings.org_plane_issuer else HubSignIn
            self.sign_in = way(host, self.bearers, str(settings.app_client_id), settings.allowed_principals)
            self.session_secret = _secret(settings.session_secret_file).encode(errors="surrogateescape")
            if len(self.session_secret) < MIN_SESSION_SECRET_BYTES:
                raise PluginError(
                    f"SW_SESSION_SECRET_FILE: must hold at least {MIN_SESSION_SECRET_BYTES} bytes"
                )
