"""The command line: a module for each noun, loaded when one of its commands is called.

These modules import nothing heavy at the top, so that `--help` and the offline commands start at once.
"""

import itertools
import pkgutil
from keyword import iskeyword
from typing import Any

import click

from keepgate import startup
from keepgate.cli.base import Group, other_failures_as_json

# In the order of a sheet's life, as `--help` shows them: each command, and the module that defines it.
SECTIONS = {
    "Set up": {
        "demo": "demo",
        "init": "lab",
        "serve": "lab",
        "dashboard": "lab",
        "worker": "lab",
        "mcp": "agents",
        "member": "members",
        "passphrase": "members",
    },
    "Register": {"dataset": "datasets", "sheet": "sheets", "try": "trying", "review": "sheets"},
    "Release (the owner)": dict.fromkeys(
        ("inbox", "release", "revoke", "stop", "retry", "hold", "tag"), "owner"
    ),
    "Results": {"board": "board"}
    | dict.fromkeys(("watch", "runs", "run", "generate", "replay"), "runs")
    | dict.fromkeys(("pods", "costs"), "pods"),
    "Evidence": {"ledger": "ledger", "verify": "ledger"},
    "Operate": dict.fromkeys(("backup", "restore", "migrate"), "operations"),
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Keepgate(Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        startup.begin()
        return super().__call__(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click gives up at the first wrong argument, which may come before this one.
        ctx.meta["json_in_arguments"] = "--json" in itertools.takewhile(lambda word: word != "--", args)
        with other_failures_as_json(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with other_failures_as_json(ctx):
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _load(name) if name in MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), _load(name).get_short_help_str(66)) for name in names])


def _load(name: str) -> click.Command:
    command: click.Command = pkgutil.resolve_name(
        f"keepgate.cli.{MODULES[name]}:{name}{'_' * iskeyword(name)}"
    )
    return command


@click.group(cls=Keepgate, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="keepgate", prog_name="keepgate")
def main() -> None:
    """Write down the test, have it reviewed, release it, and let the service give the verdict.

    Commands reach the service at KEEPGATE_URL with the token in KEEPGATE_TOKEN.
    """
