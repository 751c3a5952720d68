"""MCP over standard input and output."""

from typing import Annotated

import typer

from superwitness.access.principals import Principal
from superwitness.cli.commands import command
from superwitness.client import Client
from superwitness.settings import comma_list

# What speaks MCP is a model, so without a key it is not given the owner's standing as a person.
LOCAL_AGENT = Principal("prn_mcp", "agent", frozenset({"read", "verdicts:write"}), local=True)


@command("mcp")
def serve_stdio(
    client: Client,
    tools: Annotated[
        str, typer.Option(help="More tools to list: `all`, or plugins and tools, with commas.")
    ] = "",
) -> None:
    """Serve MCP on standard input and output, for a client that starts this program itself."""
    import anyio
    from mcp.server.stdio import stdio_server

    from superwitness.mcp.catalogue import Catalogue
    from superwitness.mcp.tools import create_server

    agent, wanted = Client(client.host, LOCAL_AGENT), comma_list(tools)
    client.host.shared(Catalogue).listed(wanted)  # A wrong name is refused now, where a person sees it.
    server = create_server(
        client.host,
        lambda _request, operation, values: agent.call(operation, **values),
        lambda _request: wanted,
    )

    async def run() -> None:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(run)
