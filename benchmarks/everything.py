"""Times every route and command on two labs: `python -m benchmarks.everything LABS`.

LABS is a folder that keeps the labs, as for `benchmarks.service`. A route's figure is the median of its
calls, and a command's is one call. It exits with 1 if there is a route or a command that it did not time.
"""

import contextlib
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import labs
from benchmarks.agent import call_tools
from benchmarks.commands import call_commands
from benchmarks.routes import TimingDesk, call_routes
from keepgate import cli

# `benchmarks.service` times the start of the first, the second makes a lab of its own, and the third
# works only in a restored one.
NOT_TIMED_HERE = ("serve", "demo", "dataset vouch")
TURNS = 3


def _commands(group: click.Group, before: str = "") -> Iterator[str]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from _commands(command, f"{name} ") if isinstance(command, click.Group) else [before + name]


def _by_route(desk: TimingDesk) -> dict[str, float]:
    templates = desk.http.get("/openapi.json").json()["paths"]
    times = defaultdict(list)
    for (method, target), seconds in desk.times.items():
        path, mark, query = target.partition("?")
        route = next(each for each in templates if re.fullmatch(re.sub(r"{\w+}", "[^/]+", each), path))
        times[f"{method} {route}{mark}{query}"] += seconds
    wanted = {f"{method.upper()} {route}" for route, methods in templates.items() for method in methods}
    if missed := wanted - times.keys() - {"POST /v1/datasets/{name}/vouch"}:
        raise click.ClickException(f"these routes were not timed: {sorted(missed)}")
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def measure(folder: Path, size: str, with_commands: bool) -> dict[str, float]:
    with labs.copy_of(folder, size) as copy, labs.served(copy) as lab, contextlib.chdir(copy):
        desk = TimingDesk(lab)
        call_routes(desk, lab, TURNS)
        times = _by_route(desk)
        if with_commands:
            called = call_tools(lab) | call_commands(desk, lab)
            times |= {f"keepgate {line}": seconds for line, seconds in called.items()}
            timed = [f"{line} " for line in times] + [f"keepgate {name} " for name in NOT_TIMED_HERE]
            for name in _commands(cli.main):
                if not any(line.startswith(f"keepgate {name} ") for line in timed):
                    raise click.ClickException(f"`keepgate {name}` was not timed")
    return times


@click.command(help=__doc__)
@click.argument("folder", metavar="LABS", type=click.Path(file_okay=False, path_type=Path))
@click.option("--routes-only", is_flag=True)
@click.option(
    "--size", type=click.Choice(list(labs.SIZES)), default="large", help="The lab beside the fresh one."
)
def main(folder: Path, routes_only: bool, size: str) -> None:
    fresh, large = (measure(folder.absolute(), each, not routes_only) for each in ("fresh", size))
    click.echo(f"{'milliseconds':56} {'fresh':>8} {size:>8}")
    for name in sorted(large, key=large.__getitem__, reverse=True):
        click.echo(f"{name[:56]:56} {1000 * fresh[name]:8.1f} {1000 * large[name]:8.1f}")


if __name__ == "__main__":
    main()
