"""The best arms on a dataset."""

import click

from keepgate.cli.base import Command, answer, connect
from keepgate.cli.terminal import Columns, Json, figure, heading, say, tabulate
from keepgate.display import BOARD_GROUPS, order_words, written


@click.command(cls=Command)
@click.argument("dataset")
@click.option("--metric", help="Rank by this.  [default: the dataset's main metric]")
@click.option(
    "--limit", type=click.IntRange(1, 200), default=20, show_default=True, help="The most in each list."
)
def board(dataset: str, metric: str | None, limit: int) -> None:
    """Show the best arms on a dataset so far."""
    found = connect().board(dataset, metric, limit)
    answer(found, lambda: _show(found))


def _show(found: Json) -> None:
    from keepgate.numbers import with_interval
    from keepgate.wording import tries_words, verdict_words

    columns: Columns = {
        "sheet": "sheet",
        "arm": "arm",
        "mean (95% interval)": with_interval,
        "seeds": "seeds",
        "arms tried": lambda arm: arm["tries"]["arms"],
        "verdict": lambda arm: verdict_words(arm["verdict"] or "control", arm["standing"]),
        "settings": lambda arm: [f"{key}={written(value)}" for key, value in arm["settings"].items()],
    }
    say(f"{found['dataset']}: {found['metric']} on the development panel.", bold=True)
    if baselines := [f"{name} {figure(value)}" for name, value in found["baselines"].items()]:
        say(f"Baselines: {', '.join(baselines)}")
    say(f"Tried on this panel: {tries_words(found['tries'])}")
    for group, (title, warning) in BOARD_GROUPS.items():
        if found[group]:
            heading(f"{title}: {order_words(found['better'][group])}")
            say(warning)
            tabulate(found[group], columns)
    if not any(found[group] for group in BOARD_GROUPS):
        say(f"No decided sheet has reported {found['metric']} on it yet.")
    if others := [name for name in found["metrics"] if name != found["metric"]]:
        say()
        say(f"--metric ranks by another, such as {', '.join(others)}.")
