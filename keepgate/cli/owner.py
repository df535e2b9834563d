"""The owner's commands: what waits, releasing it, and holding it back."""

import os
import sys
from collections import Counter

import click

from keepgate.cli import views
from keepgate.cli.base import (
    Command,
    Group,
    answer,
    connect,
    listing,
    passphrase_option,
    read_secret,
    reason_option,
)
from keepgate.cli.terminal import Columns, Json, aside, heading, note, say, tabulate
from keepgate.display import duration
from keepgate.errors import KeepgateError

HOLD_COLUMNS: Columns = {**views.HOLD_COLUMNS, "sheets covered": "covers", "warning": "warning"}


@click.command(cls=Command)
def inbox() -> None:
    """Show what waits, for how long, at what cost, and what it unblocks."""
    found = connect().inbox()
    waiting: Columns = {
        "sheet": "name",
        "lab": "lab",
        "needs": "needs",
        "for": lambda each: duration(each["waiting_seconds"]),
        "cost": lambda each: f"{each['cost']['gpu_minutes']} GPU min, ${each['cost']['usd']}",
        "device": views.device,
        "unblocks": "unblocks",
        "held by": "held_by",
        "why": "waiting",
    }

    def show() -> None:
        tabulate(found["items"], waiting, "Nothing waits.")
        states = {each["name"]: each["state"] for each in (*found["items"], *found["running"])}
        shown = Counter(states.values())
        for state, count in found["counts"].items():
            if (more := count - shown[state]) > 0:
                say(f"{more} more sheets are {state}: keepgate sheet list --state {state}")
        if found["running"]:
            heading("Running")
            tabulate(found["running"], {"sheet": "name", "lab": "lab", "state": "state"})
        if found["holds"]:
            heading("Active holds")
            tabulate(found["holds"], HOLD_COLUMNS)
        if found["idle_pods"]:
            heading(f"Idle pods: {', '.join(found['idle_pods'])}")

    answer(found, show)


def refusal_to_type() -> str | None:
    """Why no release can be typed here."""
    if "UOR_LAB" in os.environ:
        return "UOR_LAB is set, so this is a lab's shell"
    if not sys.stdin.isatty():
        return "there is no terminal"
    return None


def show_for_release(sheet: Json) -> None:
    waivers = "".join(f" despite {hold['name']}" for hold in sheet["holds"] if hold["applies"])
    with aside():
        views.registration(sheet)
        heading(f"To release it, type: {sheet['phrase']}")
        if waivers:
            say(f"It will wait for its holds to be lifted, unless you go on with:{waivers}")


def type_release(sheet: Json) -> tuple[str, str]:
    phrase = click.prompt("Phrase", err=True)
    # The service checks the phrase too, but only once the passphrase has been typed for nothing.
    if phrase.split()[:3] != sheet["phrase"].split():
        raise KeepgateError(f"nothing is released: the phrase is `{sheet['phrase']}`", code="wrong_phrase")
    return phrase, read_secret("Passphrase", piped=False)


@click.command(cls=Command)
@click.argument("name")
def release(name: str) -> None:
    """Read a sheet, then type its phrase and your passphrase."""
    if refusal := refusal_to_type():
        advice = "a release is typed by the owner, in the owner's own terminal"
        raise KeepgateError(f"{refusal}; {advice}", code="no_terminal")
    client = connect()
    # Refuse before the passphrase is asked for, so that nobody types it for nothing.
    if (caller := client.me())["role"] != "owner":
        raise KeepgateError(
            f"only an owner releases, and this token is that of {caller['name']}", code="forbidden"
        )
    sheet = client.sheet(name)
    if (sheet["state"], sheet["needs"]) != ("fit", "release"):
        why = sheet["waiting"] or "only a sheet that is fit awaits a release"
        raise KeepgateError(f"{name} is {sheet['state']}; {why}", code="not_releasable")
    show_for_release(sheet)
    released = client.release(name, *type_release(sheet))

    def show() -> None:
        views.state(released)
        views.next_step(released)

    answer(released, show)


@click.command(cls=Command)
@click.argument("name")
@reason_option
def revoke(name: str, reason: str | None) -> None:
    """Take back a release that is still unused."""
    sheet = connect().revoke(name, reason)
    answer(sheet, lambda: views.state(sheet))


def _target(name: str | None, run: int | None) -> str:
    if (name is None) == (run is None):
        raise click.UsageError("give either a sheet's NAME or --run ID")
    return name or f"run {run}"


@click.command(cls=Command)
@click.argument("name", required=False)
@click.option("--run", type=int, metavar="ID", help="Only this run.")
@reason_option
def stop(name: str | None, run: int | None, reason: str | None) -> None:
    """Stop a sheet's runs, or one run."""
    target, client = _target(name, run), connect()
    result = client.stop(target, reason) if run is None else client.stop_run(run, reason)
    answer(result, lambda: say(f"Stopping {target}."))


@click.command(cls=Command)
@click.argument("name", required=False)
@click.option("--run", type=int, metavar="ID", help="Only this run.")
@passphrase_option
def retry(name: str | None, run: int | None, piped: bool) -> None:
    """Queue a sheet's failed runs again, or one run."""
    target, client = _target(name, run), connect()
    secret = read_secret("Passphrase", piped)
    result = client.retry(target, secret) if run is None else client.retry_run(run, secret)
    answer(result, lambda: say(f"Queued {target} again."))


@click.command(cls=Command)
@click.argument("name")
@click.argument("tags", metavar="TAG...", nargs=-1, required=True)
def tag(name: str, tags: tuple[str, ...]) -> None:
    """Add tags to a sheet, for holds to act on."""
    sheet = connect().tag(name, *tags)
    answer(sheet, lambda: say(f"The tags of {name}: {', '.join(sheet['tags'])}"))


@click.group(cls=Group)
def hold() -> None:
    """Keep runs from starting, by tag or altogether."""


@hold.command()
@click.argument("name")
@click.option("--tag", "--on", default="all", show_default=True, help="Hold the sheets that have this tag.")
@reason_option
def add(name: str, tag: str, reason: str | None) -> None:
    """Place a named hold."""
    placed = connect().hold(name, tag, reason)
    answer(
        placed, lambda: say(f"Placed the hold {name} on {tag}. Sheets that it covers: {placed['covers']:,}.")
    )
    if placed["warning"]:
        note(f"Warning: {placed['warning']}")


@hold.command()
@click.argument("name")
@passphrase_option
def lift(name: str, piped: bool) -> None:
    """Lift a hold. Needs the passphrase."""
    lifted = connect().lift_hold(name, read_secret("Passphrase", piped))
    answer(lifted, lambda: say(f"Lifted the hold {name}."))


@hold.command("list")
def list_holds() -> None:
    """List the active holds."""
    listing(connect().holds(), None, HOLD_COLUMNS, "No holds.")
