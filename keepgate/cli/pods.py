"""What is rented, and what it has cost."""

import click

from keepgate.cli.base import Command, answer, connect, listing
from keepgate.cli.terminal import Columns, say, tabulate
from keepgate.display import dollars, duration


@click.command(cls=Command)
def pods() -> None:
    """List the pods against their caps."""
    found = connect().pods()
    columns: Columns = {
        "pod": "name",
        "member": "member",
        "card": "card",
        "devices": "devices",
        "$/hour": "usd_per_hour",
        "state": lambda pod: "busy" if pod["busy"] else "idle" if pod["idle"] else "ready",
        "for": lambda pod: None if pod["busy"] else duration(pod["idle_seconds"] or 0),
    }

    def show() -> None:
        tabulate(found["items"], columns)
        say(
            f"{len(found['items'])} of {found['max_pods']} pods, "
            f"${found['usd_per_hour']} of ${found['max_usd_per_hour']} an hour."
        )

    answer(found, show)


@click.command(cls=Command)
def costs() -> None:
    """Sum what runs have cost, by lab."""
    columns: Columns = {
        "lab": "lab",
        "runs": "runs",
        "time": lambda each: duration(float(each["seconds"])),
        "cost": lambda each: dollars(each["usd"]),
    }
    listing(connect().costs(), None, columns, "No run has ended yet.")
