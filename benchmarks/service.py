"""Times the service beside MLflow's: `python -m benchmarks.service LABS --mlflow PROGRAM`.

LABS is a folder that keeps the labs of 1,000 and 100,000 records, and MLflow's 1,000 runs; whichever is
missing is made. PROGRAM is `mlflow` in an environment of its own. Both servers are one process on SQLite.
They get their requests in alternating bursts, from the same client, and each figure is a median.
"""

import contextlib
import itertools
import json
import random
import statistics
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from benchmarks import labs
from benchmarks.peer import API, as_metrics, mlflow_server
from benchmarks.timing import Wire, cpu_seconds, run_command
from tests.support.lab import ANSWERS, PASSPHRASE
from tests.support.small import sheet_text

ROUNDS = 10
BURST = 40
LIST_BURST = 10
STEPS = range(1, 11)
STARTS = 5
SIZES = ("small", "large")

Request = tuple[str, str, Any]


@dataclass
class Contender:
    wire: Wire
    pid: int
    requests: Iterator[Request]
    times: list[float] = field(default_factory=list)
    cpu: float = 0

    def burst(self, count: int) -> None:
        batch = [
            (*where, body and json.dumps(body).encode())
            for *where, body in itertools.islice(self.requests, count)
        ]
        before = cpu_seconds(self.pid)
        for request in batch:
            began = time.perf_counter()
            self.wire.send(*request)
            self.times.append(time.perf_counter() - began)
        self.cpu += cpu_seconds(self.pid) - before


def race(work: str, burst: int, contenders: dict[str, Contender]) -> None:
    for turn in range(ROUNDS + 1):
        for contender in contenders.values():
            contender.burst(burst)
            if turn == 0:
                contender.times, contender.cpu = [], 0
    peer = statistics.median(contenders["MLflow"].times)
    for name, contender in contenders.items():
        median, cpu = statistics.median(contender.times), contender.cpu / len(contender.times)
        click.echo(
            f"{work:20} {name:18} {1000 * median:7.2f} ms {peer / median:6.1f}x  CPU {1000 * cpu:6.2f} ms"
        )


def checkpoints(lab: labs.Served, sample: dict[str, Any]) -> Iterator[Request]:
    """Each request adds one checkpoint to one run, with its 256 cell counts."""
    seeds = list(range((ROUNDS + 1) * BURST // len(STEPS)))
    with lab.client("lab-a") as author, lab.client("reviewer") as reviewer, lab.client("owner") as owner:
        phrase = author.stage(sheet_text("timed", seeds=seeds, checkpoints=list(STEPS)))["phrase"]
        reviewer.review("timed", "FIT", **ANSWERS)
        owner.release("timed", phrase, PASSPHRASE)
    wire, pod = lab.wire("local-worker"), labs.join_request("timed")
    wire.send("POST", "/v1/pods", pod.model_dump_json().encode())
    claim = wire.json("POST", "/v1/claims", {"id": uuid.uuid4().hex, "pod": pod.id})
    for step, run in itertools.product(STEPS, claim["runs"]):
        part = {"run": run["id"], "checkpoints": [sample | {"step": step}]}
        yield "POST", f"/v1/claims/{claim['id']}/report", {"runs": [part]}


def time_requests(ours: dict[str, labs.Served], program: Path, folder: Path) -> None:
    chance = random.Random(0)
    run = next(iter(ours.values())).wire("viewer").json("GET", "/v1/runs/1")
    point = run["checkpoints"][-1] | {"metrics": dict(list(run["checkpoints"][-1]["metrics"].items())[:10])}
    with mlflow_server(program, folder) as peer:
        click.echo(f"start                MLflow {peer.start_seconds:19.2f} s")
        peer.fill(run)
        ids, logged = peer.run_ids(), peer.create_run()

        def contest(work: str, burst: int, member: str, theirs: Iterator[Request], requests: Any) -> None:
            contenders = {
                name: Contender(lab.wire(member), lab.child.process.pid, requests(lab))
                for name, lab in ours.items()
            }
            race(work, burst, {"MLflow": Contender(peer.wire, peer.pid, theirs)} | contenders)

        def any_run(lab: labs.Served) -> Iterator[Request]:
            last = lab.wire("viewer").json("GET", "/v1/runs?limit=1")["items"][0]["id"]
            return (("GET", f"/v1/runs/{chance.randint(1, last)}", None) for _ in itertools.count())

        gets = (("GET", f"{API}/runs/get?run_id={chance.choice(ids)}", None) for _ in itertools.count())
        contest("get a run", BURST, "viewer", gets, any_run)
        search = "POST", f"{API}/runs/search", {"experiment_ids": ["0"], "max_results": 100}
        page = "GET", "/v1/runs?limit=100", None
        contest(
            "list 100 runs", LIST_BURST, "viewer", itertools.repeat(search), lambda _: itertools.repeat(page)
        )
        batches = (
            {"run_id": logged, "metrics": as_metrics(point | {"step": step})} for step in itertools.count()
        )
        logs = (("POST", f"{API}/runs/log-batch", batch) for batch in batches)
        contest("report a checkpoint", BURST, "local-worker", logs, lambda lab: checkpoints(lab, point))
        peer.wire.json("POST", f"{API}/runs/delete", {"run_id": logged})


def time_starts(name: str, folder: Path) -> None:
    times = []
    for _ in range(STARTS):
        began = time.perf_counter()
        with labs.served(folder) as lab:
            lab.wire("viewer").send("GET", "/v1/runs/1")
            times.append(time.perf_counter() - began)
    click.echo(f"start                {name:18} {statistics.median(times):7.2f} s")


def time_commands(lab: labs.Served) -> None:
    for words in (["--help"], ["sheet", "check", files("keepgate_sheets") / "k16.yaml"]):
        seconds = statistics.median(run_command(*words).seconds for _ in range(2 * STARTS))
        click.echo(f"{'keepgate ' + ' '.join(map(str, words[:2])):39} {seconds:7.2f} s")
    export = lab.home.parent / "ledger.jsonl"
    with lab.client("viewer") as viewer:
        viewer.export_ledger(export)
        entries = viewer.ledger_head()["seq"]
    ran = run_command("verify", export, "--owner-key", lab.owner_key)
    click.echo(
        f"{f'verify {entries:,} entries':39} {ran.seconds:7.2f} s   CPU {ran.cpu_seconds:.2f} s; "
        f"{ran.seconds * 100_000 / entries:.2f} s for each 100,000"
    )


@click.command(help=__doc__)
@click.argument("folder", metavar="LABS", type=click.Path(file_okay=False, path_type=Path))
@click.option("--mlflow", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--requests-only", is_flag=True, help="Leave out start-up, the commands and `verify`.")
@click.option("--size", "sizes", type=click.Choice(SIZES), multiple=True, default=SIZES, help="Of the lab.")
def main(folder: Path, mlflow: Path, requests_only: bool, sizes: tuple[str, ...]) -> None:
    with contextlib.ExitStack() as stack:
        copies = {
            f"{10 * labs.SIZES[size]:,} records": stack.enter_context(labs.copy_of(folder, size))
            for size in sizes
        }
        if not requests_only:
            for name, copy in copies.items():
                time_starts(name, copy)
        ours = {
            name: stack.enter_context(labs.served(copy, lease_seconds=3600)) for name, copy in copies.items()
        }
        time_requests(ours, mlflow, folder / "mlflow")
        if not requests_only:
            time_commands(list(ours.values())[-1])


if __name__ == "__main__":
    main()
