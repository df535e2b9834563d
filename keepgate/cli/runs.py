"""Following runs, reading their records, and checking them on this machine."""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from keepgate.cli import views
from keepgate.cli.base import OUTPUT_FILE, Command, answer, connect, fail, limit_option, listing, wants_json
from keepgate.cli.progress import progress, progress_if_slow
from keepgate.cli.terminal import Columns, Json, fields, figure, heading, note, page, say, tabulate, when
from keepgate.display import dollars, duration, written

if TYPE_CHECKING:
    from keepgate.client import Client

METRICS_ACROSS = 6
REMINDER_SECONDS = 60
METRIC_COLUMNS = 4


def _run_columns(runs: list[Json], sort: str | None) -> Columns:
    """With the settings that set arms apart, the metrics that the rules read, and whatever is sorted by."""
    kind, _, sorted_by = (sort or "").removeprefix("-").partition(".")
    read = list(dict.fromkeys(name for run in runs for name in run["metrics_read"]))[:METRIC_COLUMNS]

    def settings(run: Json) -> list[str]:
        names = dict.fromkeys([sorted_by] * (kind == "setting") + run["varied"])
        return [f"{name}={written(run['settings'][name])}" for name in names if name in run["settings"]]

    def metric(name: str) -> Callable[[Json], object]:
        return lambda run: figure(run["metrics"].get(name))

    def scored_at(run: Json) -> object:
        return run["metrics_step"] if run["metrics_step"] != run["step"] else None

    fixed: Columns = {
        "run": "id",
        "sheet": "sheet",
        "arm": "arm",
        "seed": "seed",
        "status": "status",
        "step": lambda run: f"{run['step'] or 0}/{run['last_step']}" if run["last_step"] else None,
        "scored at step": scored_at,
    }
    after: Columns = {
        "verdict": views.verdict,
        "kind": lambda run: "rehearsal" if run["rehearsal"] else None,
        "settings": settings,
        "why": "reason",
    }
    metrics = {
        f"metric.{name}" if name in (*fixed, *after) else name: metric(name)
        for name in [sorted_by] * (kind == "metric") + read
    }
    return {**fixed, **metrics, **after}


def follow(
    client: "Client", name: str, timeout: float | None = None, check: Callable[[], None] = lambda: None
) -> Json:
    """Show a sheet's progress until it ends, or until `check` raises."""
    told_at = -math.inf
    with progress() as update:

        def seen(sheet: Json) -> None:
            nonlocal told_at
            check()
            if sheet["needs"] == "attention":
                # Its words count the seconds, so a log would get a line for each.
                if time.monotonic() < told_at + REMINDER_SECONDS:
                    return
                told_at = time.monotonic()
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
        fail(f"{name} is {sheet['state']}, so it will not run", code=sheet["state"], **sheet)

    def show() -> None:
        views.judgement(sheet["judgement"])
        views.next_step(sheet)

    answer(sheet, show)


@click.command(cls=Command)
@click.argument("name", required=False)
@click.option("--sheet", help="The same as NAME.")
@click.option("--arm", help="Only the arms of this name.")
@click.option("--status", help="Such as running, finished or failed.")
@views.history_filters
@limit_option
@click.option("--csv", is_flag=True, help="Print every matching run as CSV.")
def runs(name: str | None, limit: int | None, csv: bool, **filters: Any) -> None:
    """List runs, of one sheet or of all.

    `--sort -metric.NAME` puts the highest first; runs that lack the metric or setting come last.
    """
    from keepgate.connection import given

    client = connect()
    filters["sheet"] = name or filters["sheet"]
    if not csv:
        listing(client.runs(**filters), limit, lambda shown: _run_columns(shown, filters["sort"]), "No runs.")
        return
    if limit or wants_json():
        raise click.UsageError("--csv goes with neither --limit nor --json")
    request = client.stream("GET", "/v1/runs.csv", params=given(filters))
    if sys.stdout.isatty():
        with request as response:
            for line in response.iter_lines():
                page(line)
        return
    with progress_if_slow("bytes fetched") as count, request as response:
        for chunk in response.iter_bytes():
            sys.stdout.buffer.write(chunk)
            count(response.num_bytes_downloaded)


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

    def save(target: Path, *parts: str, sha256: str | None = None) -> None:
        with progress_if_slow("bytes fetched") as count:
            client.save(route("runs", run_id, *parts), target, sha256=sha256, progress=count)
        note(f"Wrote {target}.")

    if model:
        save(model, "model", sha256=found["model_digest"])
    for name, target in outputs:
        save(target, "outputs", *name.split("/"))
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
            "Verdict": views.verdict(found),
            "Attempts": found["attempt"],
            "Started": when(found["started_at"]),
            "Cost": f"{duration(float(found['seconds']))}, {dollars(found['usd'])}" if record else None,
            "Device": [f"{part}: {value}" for part, value in (record.get("device") or {}).items() if value],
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
        for first in range(0, len(names), METRICS_ACROSS):
            if first:
                say()
            tabulate(rows, {name: name for name in ("step", *list(names)[first : first + METRICS_ACROSS])})
    if found["status"] == "failed":
        say(f"Next: `keepgate run {found['id']} --log` shows what it printed.")


device_option = click.option(
    "--device",
    type=click.Choice(["host", "cuda"]),
    default="host",
    show_default=True,
    help="The CPU, or a GPU.",
)


@click.command(cls=Command, extra="worker")
@click.argument("run_id", metavar="RUN", type=int)
@click.option("--prompt", default="", help="The text to carry on from.")
@click.option("--tokens", type=click.IntRange(1, 65536), default=64, show_default=True)
@device_option
def generate(run_id: int, prompt: str, tokens: int, device: str) -> None:
    """Generate text from a run's exported model, on this machine."""
    from keepgate_workers.replay import generate as generate_text

    with progress() as update:
        update("loading the model", 0, 0)
        result = generate_text(connect(), run_id, prompt, tokens, device)

    def show() -> None:
        page(result["prompt"] + result["text"])
        say(f"({len(result['token_ids'])} tokens at {result['tokens_per_second']:,} tokens per second)")

    answer(result, show)


@click.command(cls=Command, extra="worker")
@click.argument("run_id", metavar="RUN", type=int)
@device_option
def replay(run_id: int, device: str) -> None:
    """Train a run again on this machine and compare it with its record."""
    from keepgate_workers.replay import replay as replay_run

    with progress() as update:
        update("fetching the run's inputs", 0, 0)
        result = replay_run(connect(), run_id, lambda step, last: update("replaying", step, last), device)
    if not result["matches"]:
        if not wants_json():
            fields({"Recorded model": result["recorded_digest"], "Replayed model": result["replayed_digest"]})
            tabulate(result["differences"], {key: key for key in ("step", "metric", "recorded", "replayed")})
        hint = "" if result["same_code"] else "; it was trained by another version of the trainer"
        fail(f"the replay of run {run_id} does not match its record{hint}", code="replay_differs", **result)
    matched = f"{result['checkpoints']} checkpoints and the model {result['replayed_digest']}"
    answer(result, lambda: say(f"Run {run_id} replays exactly: {matched}."))
