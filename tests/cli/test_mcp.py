"""`keepgate mcp`, driven by the official SDK's client."""

import json
import re
import sys
from contextlib import asynccontextmanager

import anyio

from keepgate import Client as Keepgate
from keepgate import startup
from tests.cli.shell import Shell
from tests.labcode.folders import write
from tests.support.lab import ANSWERS
from tests.support.small import sheet_text


@asynccontextmanager
async def agent(connect=None, environment=None):
    """Gives a function that calls a tool, and checks that it failed just if `code` says so.

    The server is in this process, with the client that `connect` gives, or else a process of its own.
    """
    # Here, because every process of the suite imports this file, and only one needs these slow imports.
    with startup.models_built_on_use():
        from mcp import Client, StdioServerParameters

        from keepgate.mcp_server import create_server

    process = StdioServerParameters(command=sys.executable, args=["-m", "keepgate", "mcp"], env=environment)
    async with Client(create_server(connect) if connect else process) as client:

        async def call(tool, code=None, **arguments):
            result = await client.call_tool(tool, arguments)
            answer = json.loads(result.content[0].text)
            assert answer == result.structured_content
            assert (answer["code"] if result.is_error else None) == code, answer
            return answer

        call.tools = (await client.list_tools()).tools
        yield call


def test_from_staging_to_verdict(lab):
    text = sheet_text("by-agent", config={"batches": 199})

    async def work():
        async with (
            agent(environment=lab.environment("lab-a")) as author,
            agent(lambda: lab.reviewer) as reviewer,
        ):
            assert "text" in [each["name"] for each in (await author("list_datasets"))["items"]]
            refusal = await author("check_sheet", "sheet", text=text.replace("batches", "batchs"))
            assert "batches" in refusal["errors"][0]["suggestion"]
            tried = await author("stage_sheet", text=text, dry_run=True)
            assert "`dry_run`" in (await author("stage_sheet", "usage", text=text, dryrun=True))["error"]
            await author("get_sheet", "not_found", name="by-agent")
            assert (await author("stage_sheet", text=text))["digest"] == tried["digest"]
            waiting = await author("wait_for_verdict", name="by-agent", timeout=0)
            assert (waiting["done"], waiting["needs"], waiting["verdict"]) == (False, "review", None)

            assert (await reviewer("list_sheets", state="staged", search="by-agent"))["items"]
            read = await reviewer("get_sheet", name="by-agent")
            assert read["file"] == text
            review = {"name": "by-agent", "digest": read["digest"], "verdict": "FIT", **ANSWERS}
            await author("review_sheet", "own_sheet", **review)
            assert (await reviewer("review_sheet", comment="Sound.", **review))["needs"] == "release"

            lab.release("by-agent")
            decided = await author("wait_for_verdict", name="by-agent", timeout=120)
            assert decided["done"] and decided["verdict"] == lab.owner.sheet("by-agent")["verdict"]
            assert decided["arms"]["a"]["effects"][0]["against"] == "unigram"
            board = await author("get_board", dataset="text", limit=200)
            assert "by-agent" in [each["sheet"] for each in board["rehearsals"]]
            runs = await author("list_runs", sheet="by-agent", sort="-metric.top1", limit=1)
            assert runs["more"] and runs["items"][0]["settings"]["batches"] == 199

    anyio.run(work)
    assert re.search(r"(?s)Rehearsals.*by-agent +a +[\d.]+ ", Shell(lab.environment("owner"))("board text"))


def test_no_tool_takes_the_passphrase_and_some_need_no_service(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KEEPGATE_TOKEN", raising=False)

    async def work():
        async with agent(Keepgate) as call:
            assert 5 <= len(call.tools) <= 14
            for tool in call.tools:
                arguments = tool.input_schema.get("properties", {})
                assert not re.search("release|retry|lift|phrase|token", " ".join([tool.name, *arguments]))
                assert len(tool.description) > 60 and all(each["description"] for each in arguments.values())
            example = (await call("sheet_schema"))["example"]
            assert (await call("check_sheet", text=example))["name"] == "my-first-sheet"
            write(tmp_path, {"s/first.yaml": example, "s/child.yaml": "name: child\nextends: my-first-sheet"})
            await call("check_sheet", path="~/s/child.yaml")
            await call("check_sheet", "usage")
            assert "`limit`" in (await call("list_sheets", "usage", limit=500))["error"]
            await call("list_sheet", "usage")
            await call("check_sheet", "system", path="missing.yaml")
            await call("list_sheets", "not_configured")
            await call("stage_sheet", "usage", text="trainer: {code: ., train: a.py, predict: a.py}")

    anyio.run(work)
