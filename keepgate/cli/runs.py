"""Following runs, reading their records, and checking them on this machine."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from keepgate.cli import views
from keepgate.cli.base import OUTPUT_FILE, Command, answer, connect, fail, limit_option, listing, wants_json
from keepgate.cli.terminal import (
    Columns,
    Json,
    duration,
    fields,
    heading,
    page,
    progress,
    say,
    tabulate,
    when,
)

if TYPE_CHECKING:
    from keepgate.client import Client

RUN_COLUMNS: Columns = {
    "run": "id",
    "sheet": "sheet",
    "arm": "arm",
    "seed": "seed",
    "status": "status",
    "step": lambda run: f"{run['step'] or 0}/{run['last_step']}",
    "top1": lambda run: (run["metrics"] or {}).get("top1"),
    "verdict": "verdict",
    "kind": lambda run: "rehearsal" if run["rehearsal"] else None,
    "why": "reason",
}


def follow(
    client: "Client", name: str, timeout: float | None = None, check: Callable[[], None] = lambda: None
) -> Json:
    """Show a sheet's progress until it ends, or until `check` raises."""
    with progress() as update:

        def seen(sheet: Json) -> None:
            check()
            if sheet["state"] == "running" and not sheet["waiting"]:
                runs = list(client.runs(name))
                done, total = (sum(run[key] or 0 for run in runs) for key in ("step", "last_step"))
                update(f"{name} is running", done, total)
            else:
                why = f" ({sheet['waiting']})" if sheet["waiting"] else ""
                update(f"{name} is {sheet['state']}{why}", 0, 0)

        return client.wait(name, timeout, seen)


@click.command(cls=Command)
@click.argument("name")
@click.option("--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Give up after this long.")
def watch(name: str, timeout: float | None) -> None:
    """Follow a sheet until it is decided."""
    sheet = follow(connect(), name, timeout)
    if sheet["state"] != "decided":
        fail(f"{name} is {sheet['state']}, so it will not run", **sheet)
    answer(sheet, lambda: views.judgement(sheet["judgement"]))


@click.command(cls=Command)
@click.argument("name", required=False)
@click.option("--sheet", help="The same as NAME.")
@click.option("--status")
@views.history_filters
@limit_option
@click.option("--csv", is_flag=True, help="Print every matching run as CSV.")
def runs(name: str | None, limit: int | None, csv: bool, **filters: Any) -> None:
    """List runs, of one sheet or of all."""
    from keepgate.connection import given

    client = connect()
    filters["sheet"] = name or filters["sheet"]
    if filters["sheet"]:
        # A mistyped name is an error, not a sheet with no runs.
        client.sheet(filters["sheet"])
    if not csv:
        listing(client.runs(**filters), limit, RUN_COLUMNS, "No runs.")
        return
    if limit or wants_json():
        raise click.UsageError("--csv goes with neither --limit nor --json")
    with client.stream("GET", "/v1/runs.csv", params=given(filters)) as response:
        if sys.stdout.isatty():
            for line in response.iter_lines():
                say(line)
        else:
            sys.stdout.buffer.writelines(response.iter_bytes())


@click.command(cls=Command)
@click.argument("run_id", metavar="RUN", type=int)
@click.option("--log", is_flag=True, help="Print its log instead.")
@click.option("--model", type=OUTPUT_FILE, help="Also save its exported model to this file.")
@click.option(
    "--output",
    "outputs",
    type=(str, OUTPUT_FILE),
    multiple=True,
    metavar="NAME FILE",
    help="Also save an output of its command.",
)
def run(run_id: int, log: bool, model: Path | None, outputs: tuple[tuple[str, Path], ...]) -> None:
    """Show one run's record."""
    from keepgate.client import route

    client = connect()
    found = client.run(run_id)
    if model:
        client.save(route("runs", run_id, "model"), model, sha256=found["model_digest"])
    for name, target in outputs:
        client.save(route("runs", run_id, "outputs", *name.split("/")), target)
    if log:
        text = client.download(route("runs", run_id, "log")).decode(errors="replace")
        answer(found | {"log": text}, lambda: page(text))
    else:
        answer(found, lambda: _describe(found))


def _describe(found: Json) -> None:
    record = found["record"] or {}
    fields(
        {
            "Run": f"{found['id']}: {found['sheet']}, arm {found['arm']}, seed {found['seed']}",
            "Status": found["status"] + (" (rehearsal)" if found["rehearsal"] else ""),
            "Why": found["reason"],
            "Verdict": found["verdict"],
            "Attempts": found["attempt"],
            "Started": when(found["started_at"]),
            "Cost": f"{duration(float(found['seconds']))}, ${found['usd']}" if record else None,
            "Device": list((record.get("device") or {}).values()),
            **{
                f"{kind.title()} digest": record.get(f"{kind}_digest")
                for kind in ("sheet", "code", "dataset")
            },
            "Model digest": found["model_digest"],
            "Outputs": list(record.get("outputs") or ()),
            "Ledger entry": found["record_entry"],
        }
    )
    if checkpoints := found["checkpoints"]:
        heading("Checkpoints")
        names = dict.fromkeys(name for each in checkpoints for name in each["metrics"])
        rows = [{"step": each["step"]} | names | each["metrics"] for each in checkpoints]
        tabulate(rows, {name: name for name in ("step", *names)})


@click.command(cls=Command, extra="worker")
@click.argument("run_id", metavar="RUN", type=int)
@click.option("--prompt", default="", help="The text to carry on from.")
@click.option("--tokens", type=click.IntRange(1, 65536), default=64, show_default=True)
def generate(run_id: int, prompt: str, tokens: int) -> None:
    """Generate text from a run's exported model, on this machine."""
    from keepgate_workers import checks

    with progress() as update:
        update("loading the model", 0, 0)
        result = checks.generate(connect(), run_id, prompt, tokens)

    def show() -> None:
        page(result["prompt"] + result["text"])
        say(f"({len(result['token_ids'])} tokens at {result['tokens_per_second']:,} tokens per second)")

    answer(result, show)


@click.command(cls=Command, extra="worker")
@click.argument("run_id", metavar="RUN", type=int)
def replay(run_id: int) -> None:
    """Train a run again on this machine and compare it with its record."""
    from keepgate_workers import checks

    with progress() as update:
        update("fetching the run's inputs", 0, 0)
        result = checks.replay(connect(), run_id, lambda step, last: update("replaying", step, last))
    if not result["matches"]:
        if not wants_json():
            fields({"Recorded model": result["recorded_digest"], "Replayed model": result["replayed_digest"]})
            tabulate(result["differences"], {key: key for key in ("step", "metric", "recorded", "replayed")})
        hint = "" if result["same_code"] else "; it was trained by another version of the trainer"
        fail(f"the replay of run {run_id} does not match its record{hint}", **result)
    matched = f"{result['checkpoints']} checkpoints and the model {result['replayed_digest']}"
    answer(result, lambda: say(f"Run {run_id} replays exactly: {matched}."))
