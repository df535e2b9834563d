"""Members, their tokens, and the owner's passphrase."""

import click

from keepgate.cli.base import Group, answer, connect, limit_option, listing, passphrase_option, read_secret
from keepgate.cli.terminal import Columns, Json, fields, say, to_copy, when

# A token for one of these can start or release runs, so an owner's token alone must not be able to make one.
SIGNED_ROLES = ("owner", "worker")


@click.group(cls=Group)
def member() -> None:
    """Add, list and revoke members."""


@member.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(["owner", "lab", "worker", "viewer"]))
@passphrase_option
def add(name: str, role: str, piped: bool) -> None:
    """Add a member and show its token. A worker or an owner needs the passphrase."""
    client = connect()
    secret = read_secret("Passphrase", piped) if role in SIGNED_ROLES else None
    show_token(client.add_member(name, role, secret), client.url)


@member.command()
@click.argument("name")
@passphrase_option
def token(name: str, piped: bool) -> None:
    """Replace a member's token. A worker's or an owner's needs the passphrase."""
    client = connect()
    signed = any(each["name"] == name and each["role"] in SIGNED_ROLES for each in client.members())
    show_token(client.replace_token(name, read_secret("Passphrase", piped) if signed else None), client.url)


def show_token(added: Json, url: str, then: str = "") -> None:
    def show() -> None:
        say(f"The token of {added['name']} ({added['role']}) is shown only now. It works with:")
        say()
        to_copy(f"export KEEPGATE_URL={url}")
        to_copy(f"export KEEPGATE_TOKEN={added['token']}")
        if added["role"] == "worker":
            to_copy(f"export KEEPGATE_OWNER_KEY={added['owner_key']}")
            to_copy("keepgate worker")
        if then:
            to_copy(then)

    answer(added, show)


@member.command("list")
@limit_option
def list_members(limit: int | None) -> None:
    """List the members."""
    columns: Columns = {
        "member": "name",
        "role": "role",
        "added by": "added_by",
        "added": lambda each: when(each["added_at"]),
        "revoked": lambda each: when(each["revoked_at"]),
    }
    listing(connect().members(), limit, columns, "No members.")


@member.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a member's access."""
    answer(connect().revoke_member(name), lambda: say(f"Revoked the token of {name}."))


@member.command()
def me() -> None:
    """Say whose token this is."""
    client = connect()
    caller = client.me()
    answer(caller, lambda: say(f"{caller['name']} ({caller['role']}) at {client.url}"))


@click.group(cls=Group)
def passphrase() -> None:
    """Change the owner's passphrase, or replace a lost one."""


@passphrase.command()
@passphrase_option
def change(piped: bool) -> None:
    """Change the passphrase. Piped input is two lines: the present one, then the new one."""
    client = connect()
    present = read_secret("Present passphrase", piped)
    _show_key(client.change_passphrase(present, read_secret("New passphrase", piped, new=True)))


@passphrase.command()
@passphrase_option
def recover(piped: bool) -> None:
    """Replace a lost passphrase. Piped input is two lines: the recovery code, then the new passphrase."""
    client = connect()
    code = read_secret("Recovery code", piped)
    _show_key(client.recover_passphrase(code, read_secret("New passphrase", piped, new=True)))


def _show_key(keys: Json) -> None:
    def show() -> None:
        say("The passphrase is changed. Workers follow the new key by themselves.")
        fields({"Owner's key": keys["owner_key"]})
        if keys["recovery_code"]:
            say(f"New recovery code, shown only now: {keys['recovery_code']}")

    answer(keys, show)
