"""Serving AI agents."""

import click

from keepgate import startup
from keepgate.cli.base import Command


@click.command(cls=Command, extra="mcp")
def mcp() -> None:
    """Serve an AI agent over MCP, on standard input and output.

    The agent acts as the member whose token is in KEEPGATE_TOKEN. No tool releases a sheet.
    """
    from keepgate.client import Client

    with startup.models_built_on_use():
        from keepgate.mcp_server import create_server

    server = create_server(Client)
    startup.loaded()
    server.run("stdio")
