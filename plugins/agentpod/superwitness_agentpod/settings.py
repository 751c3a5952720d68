"""The settings, and which of them need each other."""

from typing import Annotated

from pydantic import AfterValidator, Field

from superwitness.plugin import BaseUrl, CommaList, PluginSettings, SettingsError, setting
from superwitness.plugin.upstream import SecretFile


def _issuer(text: str) -> str:
    if not text.startswith(("http://", "https://")) or text.endswith("/"):
        raise ValueError("must be the exact `iss` of the plane's tokens: a URL with no trailing slash")
    return text


_PLANE = ("org_plane_url", "org_plane_jwks_url", "org_plane_service_credential_file")


class AgentPodSettings(PluginSettings):
    hub_url: BaseUrl | None = Field(None, description="The AgentPod hub.")
    hub_audience: str | None = Field(
        None, pattern="^https://.", description="The audience of our token for it, if that is not its URL."
    )
    hub_client_id: str | None = Field(None, description="Hub mode: this server's service id, `svc_…`.")
    hub_client_secret_file: SecretFile | None = Field(
        None, description="Hub mode: a file holding its secret."
    )
    org_plane_issuer: Annotated[str, AfterValidator(_issuer)] | None = Field(
        None, description="The organization plane's issuer. It turns plane mode on."
    )
    org_plane_url: BaseUrl | None = Field(None, description="The organization plane.")
    org_plane_jwks_url: BaseUrl | None = Field(None, description="The plane's signing keys.")
    org_plane_service_credential_file: SecretFile | None = Field(
        None, description="Plane mode: a file holding `svc_<id>:<secret>`."
    )
    allowed_tenants: CommaList = setting(
        "", "The organisations or tenants whose tokens are taken. The default is that of our own credential."
    )
    allowed_principals: CommaList = setting("", "The people who may sign in. It turns their sign-in on.")
    app_client_id: str | None = Field(None, description="This server's OAuth client, for sign-in.")
    session_secret_file: SecretFile | None = Field(
        None, description="A file of at least 32 bytes, which signs the cookie of a sign-in under way."
    )
    superpipeline_url: BaseUrl | None = Field(None, description="SuperPipeline's API.")
    superpipeline_audience: str | None = Field(
        None, pattern="^https://.", description="The audience of our token for it, if that is not its URL."
    )
    fake_sources: bool = Field(False, description="Serve one made-up run, and accept `dev:` tokens.")

    @property
    def reads_hub(self) -> bool:
        return bool(self.hub_url) and not self.fake_sources

    def why_off(self) -> str | None:
        # Any of these calls for an issuer, so `check` gets to name what is missing.
        wanted = self.hub_url or self.org_plane_issuer or self.allowed_principals or self._given(*_PLANE)
        if wanted or (self.superpipeline_url and not self.fake_sources):
            return None
        return "neither SW_HUB_URL nor SW_ORG_PLANE_ISSUER is set"

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name)]

    def check(self, public_url: str | None) -> None:
        """Name all that is missing. It waits for first use, since the canary has only some of the group."""
        real = not self.fake_sources
        needed: dict[str, str] = {}
        if self.org_plane_issuer:
            needed |= dict.fromkeys(_PLANE if real else _PLANE[:2], "in plane mode")
        elif strays := self._given(*_PLANE):
            needed["org_plane_issuer"] = f"with SW_{strays[0].upper()}"
        else:
            hub = ("hub_url", "hub_client_id", "hub_client_secret_file")
            needed |= dict.fromkeys(hub if real else hub[:1], "unless SW_ORG_PLANE_ISSUER is set")
        if self.allowed_principals:
            needed |= dict.fromkeys(("app_client_id", "session_secret_file"), "with SW_ALLOWED_PRINCIPALS")
        faults = [f"SW_{n.upper()}: is required {why}" for n, why in needed.items() if not getattr(self, n)]
        if real and not public_url:
            faults.append("SW_PUBLIC_URL: is required, as the audience of callers' tokens")
        elif real and self.allowed_principals and not str(public_url).startswith("https://"):
            faults.append("SW_PUBLIC_URL: must be https with SW_ALLOWED_PRINCIPALS")
        if faults:
            raise SettingsError("\n".join(faults))
