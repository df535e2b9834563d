"""Times every route and command on a fresh lab and on a large one: `python -m benchmarks.everything LABS`.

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
from benchmarks.commands import call_commands
from benchmarks.routes import TimingDesk, call_routes
from keepgate import cli

# `benchmarks.service` times the start of the first, and the second makes a lab of its own.
NOT_TIMED_HERE = ("serve", "demo")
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
    if missed := wanted - times.keys():
        raise click.ClickException(f"these routes were not timed: {sorted(missed)}")
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def measure(folder: Path, size: str, with_commands: bool) -> dict[str, float]:
    with labs.copy_of(folder, size) as copy, labs.served(copy) as lab, contextlib.chdir(copy):
        desk = TimingDesk(lab)
        call_routes(desk, lab, TURNS)
        times = _by_route(desk)
        if with_commands:
            times |= {f"keepgate {line}": seconds for line, seconds in call_commands(desk, lab).items()}
            timed = [f"{line} " for line in times] + [f"keepgate {name} " for name in NOT_TIMED_HERE]
            for name in _commands(cli.main):
                if not any(line.startswith(f"keepgate {name} ") for line in timed):
                    raise click.ClickException(f"`keepgate {name}` was not timed")
    return times


@click.command(help=__doc__)
@click.argument("folder", metavar="LABS", type=click.Path(file_okay=False, path_type=Path))
@click.option("--routes-only", is_flag=True)
def main(folder: Path, routes_only: bool) -> None:
    fresh, large = (measure(folder.absolute(), size, not routes_only) for size in ("fresh", "large"))
    click.echo(f"{'milliseconds':56} {'fresh':>8} {'large':>8}")
    for name in sorted(large, key=large.__getitem__, reverse=True):
        click.echo(f"{name[:56]:56} {1000 * fresh[name]:8.1f} {1000 * large[name]:8.1f}")


if __name__ == "__main__":
    main()
