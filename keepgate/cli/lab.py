"""Setting a lab up and running its processes."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from keepgate import startup
from keepgate.cli.base import Command, answer, connect, exit_on_signals, passphrase_option, read_secret
from keepgate.cli.terminal import fields, heading, note, say, to_copy
from keepgate.errors import KeepgateError

if TYPE_CHECKING:
    from keepgate.local import Supervisor
    from keepgate_service.settings import Settings


@click.command(cls=Command, extra="service")
@passphrase_option
def init(piped: bool) -> None:
    """Create a lab in KEEPGATE_HOME, with you as its owner."""
    from keepgate_service import bootstrap
    from keepgate_service.settings import load_settings
    from keepgate_service.store.keys import SHORTEST_PASSPHRASE

    settings = load_settings()
    if not piped:
        if _is_set_up(settings):
            raise KeepgateError(
                f"{settings.home} has a lab already, which `keepgate serve` runs; "
                "for another, set KEEPGATE_HOME to a new folder"
            )
        note(f"Choose the passphrase that will release runs, of {SHORTEST_PASSPHRASE} characters or more.")
    owner = bootstrap.init(settings, read_secret("Passphrase", piped, new=True))

    def show() -> None:
        say(f"Created a lab in {owner['home']}.")
        say("The token and the recovery code are shown only now.")
        say()
        fields(
            {
                "Owner's token": owner["token"],
                "Recovery code": owner["recovery_code"],
                "Owner's key": owner["owner_key"],
            }
        )
        say()
        say("The recovery code replaces a lost passphrase; keep it elsewhere.")
        say("The key is public: workers and `keepgate verify` check against it.")
        heading("Next")
        to_copy("keepgate serve --worker")
        say("and in another terminal:")
        to_copy(f"export KEEPGATE_TOKEN={owner['token']}")
        to_copy("keepgate member add lab-a --role lab")

    answer(owner, show)


def _is_set_up(settings: "Settings") -> bool:
    """Asked first so that nobody chooses a passphrase for nothing. Any fault is `init`'s to report."""
    from keepgate_service.bootstrap import open_service

    try:
        open_service(settings).close()
    except KeepgateError:
        return False
    return True


@click.command(cls=Command, extra="service")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks one.")
@click.option("--worker", "with_worker", is_flag=True, help="Also run a worker here, restarted if it dies.")
@click.option(
    "--run-lab-code", is_flag=True, help="Run a worker here that takes labs' own code, in a sandbox."
)
def serve(host: str, port: int, with_worker: bool, run_lab_code: bool) -> None:
    """Run the service and its dashboard."""
    if run_lab_code:
        with_worker, os.environ["KEEPGATE_RUN_LAB_CODE"] = True, "1"
    # Anywhere but on a terminal, standard error is the service's log of JSON lines.
    if sys.stderr.isatty():
        note("Starting...")
    with startup.models_built_on_use():
        import fastapi  # noqa: F401

    from keepgate.home import URL_FILE
    from keepgate_service import server
    from keepgate_service.settings import load_settings

    settings = load_settings()
    exit_on_signals(0)
    with contextlib.ExitStack() as cleanup:

        def on_ready(url: str) -> None:
            (settings.home / URL_FILE).write_text(url)
            cleanup.callback((settings.home / URL_FILE).unlink, missing_ok=True)
            if with_worker:
                cleanup.enter_context(_local_worker(settings, url))
            answer({"url": url}, lambda: _announce(url))

        # The worker stops while the service still answers, so that it can give its runs back.
        server.serve(settings, host, port, on_ready, on_stop=cleanup.close)


def _announce(url: str) -> None:
    say(f"Keepgate is serving on {url}")
    say(f"The dashboard is at {url}/")
    say("Sign in there with a token, or by the link from `keepgate dashboard`.")


@click.command(cls=Command)
def dashboard() -> None:
    """Print a link that signs a browser in to the dashboard, once."""
    link = connect().sign_in_link()

    def show() -> None:
        say(link["url"])
        note("It signs you in once, within ten minutes.")

    answer(link, show)


def _local_worker(settings: "Settings", url: str) -> "Supervisor":
    """It gets this environment's worker settings, but never the database's or the caller's token."""
    from keepgate.local import Supervisor, start_worker
    from keepgate_service.bootstrap import local_worker
    from keepgate_workers.settings import WorkerSettings

    member = local_worker(settings)
    names = {
        f"KEEPGATE_{name.upper()}" for name in WorkerSettings.model_fields.keys() - {"home", "url", *member}
    }
    passed = {name: value for name, value in os.environ.items() if name in names}
    return Supervisor(
        "the worker",
        lambda: start_worker(settings.home, url, member["token"], member["owner_key"], passed),
        lambda status, _: status == 0 and "KEEPGATE_EXIT_WHEN_IDLE" in passed,
    )


@click.command(cls=Command, extra="worker")
@click.option("--owner-key", help="The owner's public key.  [env: KEEPGATE_OWNER_KEY]")
@click.option(
    "--device",
    "devices",
    type=click.Choice(["cuda", "host"]),
    multiple=True,
    help="Take sheets for this device; repeatable.  [default: host, and cuda if there is a GPU]",
)
@click.option("--name", "pod_name", help="The pod's name.  [default: the host name]")
@click.option("--cards-per-run", type=int, metavar="N", help="How many GPUs each run gets.  [default: 1]")
@click.option("--card", help="The card to register.  [default: the device's name]")
@click.option("--usd-per-hour", "--price", metavar="USD", help="What this pod costs.  [default: 0]")
@click.option(
    "--exit-when-idle",
    type=float,
    is_flag=False,
    flag_value=60,
    metavar="[SECONDS]",
    help="Exit after this long with nothing to do (60 if no number is given).",
)
@click.option(
    "--command",
    "commands",
    multiple=True,
    metavar="'NAME=PROGRAM ARG...'",
    help="Register a trainer of your own; repeatable.",
)
@click.option(
    "--pass-env",
    multiple=True,
    metavar="NAME",
    help="Hand this variable on to trainers that are not built in; repeatable.",
)
@click.option(
    "--run-lab-code", is_flag=True, default=None, help="Take sheets that bring their own code, in a sandbox."
)
@click.option("--time-limit", metavar="SECONDS", help="For each command of a lab's code.  [default: 86400]")
@click.option(
    "--memory-limit", metavar="SIZE", help="Likewise, such as 8GiB.  [default: 80% of the machine's]"
)
@click.option("--output-limit", metavar="SIZE", help="Likewise, for all that it writes.  [default: 32GiB]")
def worker(**options: Any) -> None:
    """Train released runs, with a worker's token."""
    from keepgate_workers.main import run_worker
    from keepgate_workers.settings import load_settings

    startup.loaded()
    run_worker(load_settings(**options))
    answer({"stopped": True}, lambda: None)
