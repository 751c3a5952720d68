"""MCP over stateless streamable HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from superwitness.access.authentication import authenticate_token, token_in
from superwitness.errors import Refusal
from superwitness.host import Host
from superwitness.operations import Context, Operation
from superwitness.settings import comma_list

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

_CALLER = "superwitness.caller"


class McpEndpoint:
    """The SDK takes a second to import, so it is loaded by the first request."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._manager: asyncio.Future[StreamableHTTPSessionManager] = asyncio.Future()
        yield
        if self._task:
            self._task.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        scope[_CALLER] = await run_in_threadpool(authenticate_token, self._host, token_in(request.headers))
        if request.method != "POST":
            raise Refusal(
                405, "method_not_allowed", "this server is stateless: it takes POST and opens no stream"
            )
        self._task = self._task or asyncio.create_task(self._run())
        await (await asyncio.shield(self._manager)).handle_request(scope, receive, send)

    async def _run(self) -> None:
        try:
            manager = await run_in_threadpool(self._create_manager)
        except Exception as error:
            self._manager.set_exception(error)
            return
        async with manager.run():
            self._manager.set_result(manager)
            await asyncio.Event().wait()

    def _create_manager(self) -> "StreamableHTTPSessionManager":
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from superwitness.mcp.tools import create_server

        def call(request: Request, operation: Operation[Any], values: dict[str, Any]) -> Any:
            return operation(Context(self._host, request.scope[_CALLER]), **values)

        def wanted(request: Request) -> list[str]:
            return comma_list(request.query_params.get("tools", ""))

        server = create_server(self._host, call, wanted)
        return StreamableHTTPSessionManager(server, json_response=True, stateless=True)
