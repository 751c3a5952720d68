"""Settings, read from `SW_*` environment variables."""

import ipaddress
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self
from urllib.parse import unquote, urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    ValidationError,
)
from pydantic.fields import FieldInfo

from superwitness.errors import SettingsError, fault_message
from superwitness.times import parse_duration

SOURCE_NAME = r"[a-z][a-z0-9-]{0,31}"
PRINCIPAL_ID = r"prn_[A-Za-z0-9_-]{1,64}"


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError("must be host:port, such as 127.0.0.1:8790, or :8790 for every interface")
    return Address(host.strip("[]") or "0.0.0.0", int(port))


def _base_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an absolute http or https URL")
    return text.rstrip("/")


def _postgres_url(text: str) -> str:
    if not re.match(r"postgres(ql)?(\+psycopg)?://|\w+\s*=", text):
        raise ValueError("must be a Postgres DSN such as postgresql://user@host/db; unset it to use SQLite")
    from superwitness.store.postgres import check_dsn

    check_dsn(dsn := text.replace("+psycopg://", "://", 1))
    return dsn


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _headers(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in comma_list(text))
    headers = {name.strip(): unquote(value).strip() for name, _, value in pairs}
    if not all(re.fullmatch(r"[\w-]+=[ -~]+", "=".join(pair), re.ASCII) for pair in headers.items()):
        raise ValueError("must be name=value pairs in ASCII, separated by commas")
    return headers


def _reporters(text: str) -> dict[str, str]:
    reporters: dict[str, str] = {}
    for entry in comma_list(text):
        match = re.fullmatch(rf"({PRINCIPAL_ID})\s*=\s*({SOURCE_NAME})", entry)
        if not match or match[1] in reporters:
            raise ValueError(f"{entry!r} is not prn_x=source, or repeats a principal")
        reporters[match[1]] = match[2]
    return reporters


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
ListenAddress = Annotated[Address, BeforeValidator(_address)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
CommaList = Annotated[list[str], BeforeValidator(comma_list)]
Headers = Annotated[dict[str, str], BeforeValidator(_headers)]
"""HTTP headers as OpenTelemetry's settings have them: `name=value,…`, with values percent-encoded."""
_Dsn = Annotated[str, AfterValidator(_postgres_url)]


def setting(default: str, description: str) -> Any:
    """A field whose default is written as its variable would be, such as `2s`."""
    return Field(default, description=description)


class Settings(BaseModel):
    """A group of settings. The field `hub_url` is read from `SW_HUB_URL`, and its description is its help."""

    model_config = ConfigDict(frozen=True, validate_default=True)
    prefix: ClassVar[str] = "SW_"

    @classmethod
    def variables(cls) -> dict[str, FieldInfo]:
        """The fields, by the names of their environment variables."""
        return {cls.prefix + name.upper(): field for name, field in cls.model_fields.items()}

    @classmethod
    def load(cls, environ: Mapping[str, str]) -> Self:
        """Read and check the group. Values are trimmed, and an empty one counts as unset."""
        given = {name: environ.get(cls.prefix + name.upper(), "").strip() for name in cls.model_fields}
        try:
            values = {name: value for name, value in given.items() if value}
            return cls.model_validate(values, context={"prefix": cls.prefix})
        except ValidationError as error:
            # The cause is dropped because it quotes the values, which may be secrets.
            raise SettingsError("\n".join(_describe(cls.prefix, fault) for fault in error.errors())) from None


def _describe(prefix: str, fault: Mapping[str, Any]) -> str:
    message = fault_message(fault)
    return f"{prefix}{str(fault['loc'][0]).upper()}: {message}" if fault["loc"] else message


class CoreSettings(Settings):
    home: Annotated[Path, AfterValidator(Path.expanduser)] = Field(
        default_factory=lambda: platformdirs.user_data_path("superwitness"),
        description="The data folder. The default is the user's data directory.",
    )
    listen: ListenAddress = setting("127.0.0.1:8790", "Where to serve HTTP. `:8790` means every interface.")
    public_url: BaseUrl | None = Field(None, description="The address that clients use, if not `SW_LISTEN`.")
    database_url: _Dsn | None = Field(
        None, repr=False, description="A Postgres DSN for the runtime role. Unset, SQLite is used."
    )
    migrate_database_url: _Dsn | None = Field(
        None, repr=False, description="A Postgres DSN for the owner role, if it differs from the runtime one."
    )
    plugins: CommaList = setting(
        "", "The plugins to load. `-name` removes one from the default, which is all installed."
    )
    plugin_timeout: Duration = setting(
        "60s", "How long a plugin may take to import, or to answer a hook, before it counts as broken."
    )
    source_timeout: Duration = setting("2s", "How long each source may take to answer a read.")
    run_sources: Annotated[dict[str, str], BeforeValidator(_reporters)] = setting(
        "", "Which source each principal may report runs of: `prn_x=source,…`."
    )
    trusted_proxies: Annotated[list[IPvAnyNetwork], BeforeValidator(comma_list)] = setting(
        "", "Addresses or CIDRs whose `CF-Connecting-IP` is believed. The default is this machine."
    )
    outbound_allow: CommaList = setting(
        "public",
        "Where URLs that users give the server may lead: `public` addresses, CIDRs, host names and "
        "`host:port` pairs. `none` allows nothing.",
    )
    quiet_after: Duration = setting(
        "10m", "A run whose root span has not arrived ends after this much silence."
    )
    max_trace_bytes: int = Field(
        2**30,
        ge=1024,
        description="Once a trace holds this much, before compression, its further records are stored with "
        "their names, ids and numbers only. Reading a trace takes about twice its size in memory.",
    )
    workers: int = Field(
        default_factory=lambda: min(os.cpu_count() or 1, 4) + 1,
        ge=0,
        le=64,
        description="Processes that store and summarise telemetry: by default one more than the cores, "
        "at most 5. With 0, threads do the work.",
    )
    url: BaseUrl | None = Field(None, description="The server that commands talk to, not the local store.")
    api_key: str | None = Field(None, repr=False, description="The key that commands present.")

    @property
    def base_url(self) -> str:
        host = "127.0.0.1" if self.listen.host in ("0.0.0.0", "::") else self.listen.host
        return self.public_url or f"http://{Address(host, self.listen.port)}"

    @property
    def path_prefix(self) -> str:
        """The sub-path that a proxy serves us under, such as `/tools/obs`, or nothing."""
        return urlsplit(self.public_url or "").path
