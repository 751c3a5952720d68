"""Calls operations for a command: on the server at `SW_URL` if that is set, else on the local store."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from superwitness.access.authentication import authenticate_token
from superwitness.access.principals import OWNER, Principal
from superwitness.operations import Context, Operation
from superwitness.runs.refs import RunArguments
from superwitness.text import write_json

if TYPE_CHECKING:
    import httpx

    from superwitness.host import Host
    from superwitness.remote import Remote

R = TypeVar("R")


class Client:
    """`default_caller` is who acts on the local store when `SW_API_KEY` is not set."""

    def __init__(self, host: "Host", default_caller: Principal = OWNER) -> None:
        self.host = host
        self._default_caller = default_caller

    @property
    def is_remote(self) -> bool:
        return self.host.settings.url is not None

    def context(self) -> Context:
        """A call on the local store, which is migrated and has its summaries brought up to date."""
        host, key = self.host, self.host.settings.api_key
        if not host.db.ready:
            host.migrate()
        host.summaries.catch_up()
        return Context(host, authenticate_token(host, key) if key else self._default_caller)

    def call(self, operation: Operation[Any], /, **values: Any) -> Any:
        """The answer, as JSON values. A refusal is raised, from either place."""
        if self.is_remote:
            if issubclass(operation.arguments, RunArguments):
                values = RunArguments.named(self.host, values)
            return self._remote.call(operation.method, operation.path, values)
        return msgspec.json.decode(write_json(operation(self.context(), **values)))

    @cached_property
    def _remote(self) -> "Remote":
        from superwitness.remote import Remote

        return Remote(self.host.settings)

    @property
    def http(self) -> "httpx.Client":
        """For commands that use a route which is no operation."""
        return self._remote.http
