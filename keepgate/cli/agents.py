"""Serving AI agents."""

import click

from keepgate.cli.base import Command


@click.command(cls=Command, extra="mcp")
def mcp() -> None:
    """Serve an AI agent over MCP, on standard input and output.

    The agent acts as the member whose token is in KEEPGATE_TOKEN. No tool releases a sheet.
    """
    from keepgate.client import Client
    from keepgate.mcp_server import create_server

    create_server(Client).run("stdio")
