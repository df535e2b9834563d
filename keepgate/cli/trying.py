"""Trying a sheet's own trainer before anyone reviews it."""

from pathlib import Path
from typing import Any

import click

from keepgate.cli.base import Command, answer, connect, fail, wants_json
from keepgate.cli.progress import progress
from keepgate.cli.terminal import say, tabulate


@click.command("try", cls=Command, extra="worker")
@click.argument("file", metavar="SHEET", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--arm", "arms", multiple=True, help="Try only this arm; repeatable.")
@click.option(
    "--batches", type=click.IntRange(1), default=20, show_default=True, help="The most steps to train for."
)
@click.option(
    "--command", "commands", multiple=True, metavar="'NAME=PROGRAM ARG...'", help="As for a worker."
)
@click.option("--pass-env", multiple=True, metavar="NAME", help="As for a worker.")
def try_(file: Path, arms: tuple[str, ...], batches: int, **options: Any) -> None:
    """Run a sheet's own code here, on a sample. Makes no record."""
    from keepgate_workers.settings import load_program_settings
    from keepgate_workers.trying import try_sheet

    settings = load_program_settings(**options)
    with progress() as update:
        result = try_sheet(connect(), file, settings, arms, batches, lambda doing: update(doing, 0, 0))
    last = result["arms"][-1]
    if not result["works"]:
        for line in () if wants_json() else last["log"].splitlines():
            say(line)
        fail(f"arm {last['arm']}: {last['problem']}", code="trial_failed", **result)

    def show() -> None:
        names = dict.fromkeys(name for arm in result["arms"] for name in arm["metrics"])
        rows = [
            {"arm": arm["arm"]} | dict.fromkeys(names) | _rounded(arm["metrics"]) for arm in result["arms"]
        ]
        tabulate(rows, {name: name for name in ("arm", *names)})
        say(
            f"{result['name']} works, on {result['training_rows']:,} training rows and "
            f"{result['panel_rows']:,} held out of them. These scores count for nothing."
        )
        for warning in result["warnings"]:
            say(f"Warning: {warning}.")
        if result["sandbox"] == "none":
            say("This machine has no sandbox. On a worker the code will have no network and no other files.")
        say(f"Next: keepgate sheet stage {file}")

    answer(result, show)


def _rounded(metrics: dict[str, int | str]) -> dict[str, int | str]:
    return {
        name: f"{float(value):.4g}" if isinstance(value, str) else value for name, value in metrics.items()
    }
