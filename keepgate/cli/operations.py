"""Looking after a lab's database and files, on the machine that has them."""

from pathlib import Path

import click

from keepgate.cli.base import Command, answer, exit_on_signals
from keepgate.cli.progress import progress, progress_if_slow
from keepgate.cli.terminal import fields, say


@click.command(cls=Command, extra="service")
@click.argument("folder", type=click.Path(path_type=Path))
def backup(folder: Path) -> None:
    """Copy the lab to a new FOLDER, while it runs."""
    from keepgate_service.operations.backup import back_up
    from keepgate_service.settings import load_settings

    exit_on_signals(1)
    with progress() as update:
        manifest = back_up(load_settings(), folder.absolute(), update)
    answer(
        {"folder": str(folder), **manifest.model_dump(mode="json", exclude={"files"})},
        lambda: say(
            f"Backed up {manifest.head.seq:,} ledger entries to {folder}. "
            "It holds the sealed slices, so keep it from the labs."
        ),
    )


@click.command(cls=Command, extra="service")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def restore(folder: Path) -> None:
    """Make a lab from a backup; unused releases and slices are void."""
    from keepgate_service.operations import restore as restoring
    from keepgate_service.settings import load_settings

    exit_on_signals(1)
    with progress() as update:
        restored = restoring.restore(load_settings(), folder, update)

    def show() -> None:
        say(f"Restored the lab as it was at {restored.taken_at:%Y-%m-%d %H:%M} UTC.")
        fields(
            {
                "Releases to give again": ", ".join(restored.releases) or "none",
                "Sealed slices now spent": len(restored.slices),
            }
        )
        say("Tokens, passphrase and holds are those of that time: repeat any change made since.")

    answer(restored.as_written(), show)


@click.command(cls=Command, extra="service")
def migrate() -> None:
    """Bring the database's schema up to date."""
    from keepgate_service import bootstrap
    from keepgate_service.settings import load_settings

    with progress_if_slow("migrating"):
        bootstrap.upgrade(load_settings())
    answer({"migrated": True}, lambda: say("The database is up to date."))
