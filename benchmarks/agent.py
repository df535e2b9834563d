"""Calls the tools of `keepgate mcp` through the official client."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from benchmarks.labs import Served
from benchmarks.timing import KEEPGATE
from tests.support.lab import ANSWERS
from tests.support.small import sheet_text


@contextlib.contextmanager
def agent(url: str, token: str) -> Iterator[Callable[..., Any]]:
    """Gives a function that calls a tool by its name, and returns its answer."""
    variables = os.environ | {"KEEPGATE_URL": url, "KEEPGATE_TOKEN": token}
    server = StdioServerParameters(command=str(KEEPGATE), args=["mcp"], env=variables)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(tool: str, **arguments: Any) -> Any:
            if (result := portal.call(client.call_tool, tool, arguments)).is_error:
                raise RuntimeError(f"{tool}: {result.content}")
            return result.structured_content

        yield call


def call_tools(lab: Served) -> dict[str, float]:
    """All but `read_code`, which `benchmarks.width` times."""
    digest = lab.client("lab-b").stage(sheet_text("for-agent"))["digest"]
    calls: dict[str, dict[str, Any]] = {
        **{tool: {} for tool in ("sheet_schema", "list_datasets", "list_sheets", "list_runs")},
        **{tool: {"name": "sheet-0"} for tool in ("get_sheet", "wait_for_verdict", "get_verdict")},
        **{tool: {"text": sheet_text("by-agent")} for tool in ("check_sheet", "stage_sheet")},
        "diff_sheets": {"name": "by-agent", "other": "sheet-0"},
        "review_sheet": {"name": "for-agent", "digest": digest, "verdict": "FIT", **ANSWERS},
        "withdraw_sheet": {"name": "by-agent"},
        "get_board": {"dataset": "text"},
    }
    began = time.perf_counter()
    with agent(lab.url, lab.tokens["lab-a"]) as call:
        seconds = {"mcp": time.perf_counter() - began}
        for tool, arguments in calls.items():
            began = time.perf_counter()
            call(tool, **arguments)
            seconds[f"mcp {tool}"] = time.perf_counter() - began
    return seconds
