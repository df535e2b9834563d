"""Calls the tools of `keepgate mcp` that only read, through the official client."""

import time

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.labs import Served
from benchmarks.timing import KEEPGATE
from tests.support.small import sheet_text

CALLS = {
    **{tool: {} for tool in ("sheet_schema", "list_datasets", "list_sheets", "list_runs")},
    **{tool: {"name": "sheet-0"} for tool in ("get_sheet", "wait_for_verdict", "get_verdict")},
    "check_sheet": {"text": sheet_text("by-agent")},
    "stage_sheet": {"text": sheet_text("by-agent"), "dry_run": True},
    "get_board": {"dataset": "text"},
}


def call_tools(lab: Served) -> dict[str, float]:
    variables = {"KEEPGATE_URL": lab.url, "KEEPGATE_TOKEN": lab.tokens["lab-a"]}
    seconds = {}

    async def call_each() -> None:
        began = time.perf_counter()
        async with Client(
            StdioServerParameters(command=str(KEEPGATE), args=["mcp"], env=variables)
        ) as client:
            seconds["mcp"] = time.perf_counter() - began
            for tool, arguments in CALLS.items():
                began = time.perf_counter()
                if (result := await client.call_tool(tool, arguments)).is_error:
                    raise RuntimeError(f"{tool}: {result.content}")
                seconds[f"mcp {tool}"] = time.perf_counter() - began

    anyio.run(call_each)
    return seconds
