"""Many clients and workers at once, on each database: `python -m benchmarks.load`.

The clients never pause. A tenth of their turns stage and review a sheet and the rest read, while the owner
keeps sheets released for real workers to train. It exits with 1 on any error, lost attempt or bad ledger.
"""

import contextlib
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks.timing import Wire, peak_megabytes
from keepgate.verify.ledger import verify_ledger
from tests.support.lab import ANSWERS, Lab
from tests.support.servers import Postgres, Redis
from tests.support.small import sheet_text

DATABASES = ("SQLite", "PostgreSQL")
READS = ["runs", "runs/1", "sheets", "sheets/first", "inbox", "pods", "ledger?limit=20", "runs?sheet=first"]


def client(lab: Lab, number: int, until: float) -> list[float]:
    chance, times = random.Random(number), []
    author, reviewer = (Wire(lab.port, lab.tokens[member]) for member in ("lab-a", "reviewer"))
    while time.monotonic() < until:
        name = f"client-{number}-{len(times)}"
        writes = [
            (author, "POST", "/v1/sheets", {"text": sheet_text(name)}),
            (reviewer, "POST", f"/v1/sheets/{name}/reviews", {"verdict": "FIT", **ANSWERS}),
        ]
        read = (author, "GET", f"/v1/{chance.choice(READS)}", None)
        for wire, *request in writes if chance.random() < 0.1 else [read]:
            began = time.perf_counter()
            wire.json(*request)
            times.append(time.perf_counter() - began)
    return times


def release(lab: Lab, number: int, until: float) -> list[str]:
    names = (f"trained-{number}-{turn}" for turn in itertools.count())
    in_time = itertools.takewhile(lambda _: time.monotonic() < until, names)
    return [lab.decide(sheet_text(name, checkpoints=[50, 100, 150]))["name"] for name in in_time]


def measure(lab: Lab, clients: int, workers: int, seconds: float) -> str:
    lab.add_dataset()
    for _ in range(workers):
        lab.start_worker()
    lab.decide(sheet_text("first"))
    until = time.monotonic() + seconds
    with ThreadPoolExecutor(clients + workers) as pool:
        asking = [pool.submit(client, lab, number, until) for number in range(clients)]
        releasing = [pool.submit(release, lab, number, until) for number in range(workers)]
    times, decided = ([each for job in jobs for each in job.result()] for jobs in (asking, releasing))
    for worker in lab.workers:
        worker.check_alive()
    if '"level": "error"' in lab.service.output() or any(run["attempt"] != 1 for run in lab.owner.runs()):
        raise click.ClickException(f"an error was logged, or a run lost an attempt\n{lab.logs()}")
    verify_ledger(lab.owner.download("/v1/ledger/export").splitlines(), lab.owner_key)
    median, slow = (1000 * statistics.quantiles(times, n=100)[place] for place in (49, 98))
    return (
        f"no error in {len(times):,} requests, {len(times) / seconds:.0f} a second; "
        f"median {median:.0f} ms, 99th percentile {slow:.0f} ms, {slow / median:.1f}x; "
        f"{len(decided)} sheets decided; peak memory {peak_megabytes(lab.service.process.pid):.0f} MB"
    )


@contextlib.contextmanager
def lab_on(database: str, **settings: object) -> Iterator[Lab]:
    """PostgreSQL comes with Redis."""
    with contextlib.ExitStack() as stack:
        servers = []
        if database == "PostgreSQL":
            postgres = stack.enter_context(Postgres(durable=True))
            servers = [postgres.url(postgres.new_database()), stack.enter_context(Redis()).url]
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        yield stack.enter_context(Lab(folder, *servers, **settings))


@click.command(help=__doc__)
@click.option("--database", "databases", type=click.Choice(DATABASES), multiple=True, default=DATABASES)
@click.option("--clients", default=32, show_default=True)
@click.option("--workers", default=4, show_default=True)
@click.option("--seconds", default=60.0, show_default=True)
def main(databases: tuple[str, ...], clients: int, workers: int, seconds: float) -> None:
    for database in databases:
        with lab_on(database, max_pods=workers) as lab:
            click.echo(f"{database}: {measure(lab, clients, workers, seconds)}")


if __name__ == "__main__":
    main()
