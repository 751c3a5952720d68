"""The error tree.

SuperWitnessError
├── SettingsError        a setting is wrong; the command exits 2
├── PluginError          a plugin cannot be left out and cannot be run
├── SourceError          raised by a plugin: its upstream did not answer
└── Refusal              an answer to a caller, with its status and stable code
    ├── MissingArgument
    └── StoreUnavailable
"""

from collections.abc import Mapping
from typing import Any, Literal

SourceStatus = Literal["ok", "not_found", "unauthorized", "timeout", "unavailable"]


class SuperWitnessError(Exception):
    """Every error whose message is written for a person."""


class SettingsError(SuperWitnessError):
    """One or more settings are wrong. The message names them all."""


class PluginError(SuperWitnessError):
    """A plugin is broken in a way that the server cannot work around."""


class SourceError(SuperWitnessError):
    """A source could not answer. The message is logged and never shown to callers."""

    def __init__(self, message: str, status: SourceStatus = "unavailable") -> None:
        super().__init__(message)
        self.status: SourceStatus = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.status)


class Refusal(SuperWitnessError):
    """A request that is not carried out. Only `code` is stable; `details` join the error object."""

    def __init__(
        self, status: int, code: str, message: str, *, retry_after_s: int | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.retry_after_s = retry_after_s or (5 if status == 503 else None)
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        # Refusals cross from worker processes, and subclasses differ in their arguments.
        return Refusal, (self.status, self.code, self.message), self.__dict__

    def body(self) -> dict[str, Any]:
        error = {"code": self.code, "message": self.message, **self.details}
        if self.status in (429, 503, 504):
            error["retryable"] = True
        return {"error": error}

    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": 'Bearer realm="superwitness"'}
        return {"Retry-After": str(self.retry_after_s)} if self.retry_after_s else {}


class MissingArgument(Refusal):
    """The call lacks something that its schema cannot mark as required."""


class StoreUnavailable(Refusal):
    """The database cannot be used right now. Nothing was written."""

    def __init__(self, message: str) -> None:
        super().__init__(503, "store_unavailable", message)


def fault_message(fault: Mapping[str, Any]) -> str:
    """What is wrong with a field, from one of the errors of Pydantic's `ValidationError`."""
    return "is required" if fault["type"] == "missing" else str(fault["msg"]).removeprefix("Value error, ")


def overloaded() -> Refusal:
    return Refusal(503, "overloaded", "the server is behind; send this again shortly", retry_after_s=1)


def source_refusal(source: str, status: SourceStatus) -> Refusal:
    """The answer to a request that has nothing to give without `source`."""
    if status == "unauthorized":
        return Refusal(502, f"{source}_unauthorized", f"{source} refused this server's credential")
    if status == "timeout":
        return Refusal(504, f"{source}_timeout", f"{source} did not answer within SW_SOURCE_TIMEOUT")
    return Refusal(503, f"{source}_unavailable", f"{source} is not answering")
