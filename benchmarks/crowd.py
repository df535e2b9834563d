"""Many clients at once, beside MLflow's server: `python -m benchmarks.crowd --mlflow PROGRAM`.

Each client in turn reads a finished run and reports a checkpoint of ten metrics to its own run, and never
pauses. Both servers are one process on the same kind of database, and take the crowd in alternating bursts.
PROGRAM is `mlflow` in an environment of its own, with psycopg2 for PostgreSQL.
"""

import contextlib
import itertools
import json
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click

from benchmarks.labs import join_request
from benchmarks.load import DATABASES, lab_on
from benchmarks.peer import API, Peer, as_metrics, mlflow_server
from benchmarks.timing import Wire
from tests.support.lab import Lab
from tests.support.servers import Postgres
from tests.support.small import sheet_text

STEPS = range(1, 1000)
Client = Iterator[tuple[Wire, str, str, Any]]


def our_clients(lab: Lab, count: int, point: dict[str, Any]) -> list[Client]:
    settings = {
        "seeds": list(range(count)),
        "config": {"batches": len(STEPS) + 1},
        "checkpoints": list(STEPS),
    }
    lab.launch(sheet_text("crowd", **settings))
    wire, pod = Wire(lab.port, lab.tokens["local-worker"]), join_request("crowd")
    wire.send("POST", "/v1/pods", pod.model_dump_json().encode())
    claim = wire.json("POST", "/v1/claims", {"id": uuid.uuid4().hex, "pod": pod.id})

    def client(run: int) -> Client:
        reader, worker = (Wire(lab.port, lab.tokens[member]) for member in ("lab-a", "local-worker"))
        for step in STEPS:
            yield reader, "GET", "/v1/runs/1", None
            part = {"run": run, "checkpoints": [{"step": step, "metrics": point["metrics"]}]}
            yield worker, "POST", f"/v1/claims/{claim['id']}/report", {"runs": [part]}

    return [client(run["id"]) for run in claim["runs"]]


def their_clients(peer: Peer, count: int, sample: dict[str, Any], point: dict[str, Any]) -> list[Client]:
    # MLflow drops a connection after five idle seconds.
    peer.wire.close()
    finished = peer.copy(sample)

    def client(run: str) -> Client:
        wire = Wire(peer.port)
        for step in itertools.count():
            yield wire, "GET", f"{API}/runs/get?run_id={finished}", None
            yield (
                wire,
                "POST",
                f"{API}/runs/log-batch",
                {"run_id": run, "metrics": as_metrics(point | {"step": step})},
            )

    return [client(peer.create_run()) for _ in range(count)]


def burst(clients: list[Client], seconds: float) -> tuple[int, float]:
    """How many requests were answered, and in how long."""

    def ask(client: Client) -> int:
        answered, wires = 0, set()
        while time.monotonic() < began + seconds:
            wire, method, path, body = next(client)
            wire.send(method, path, body and json.dumps(body).encode())
            answered += 1
            wires.add(wire)
        for wire in wires:
            wire.close()
        return answered

    began = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        return sum(pool.map(ask, clients)), time.monotonic() - began


def measure(lab: Lab, peer: Peer, count: int, rounds: int, seconds: float) -> str:
    lab.add_dataset()
    lab.start_worker()
    lab.decide(sheet_text("first", checkpoints=[100]))
    lab.stop_workers()
    sample = lab.owner.run(1)
    point = {"metrics": dict(list(sample["checkpoints"][-1]["metrics"].items())[:10])}
    crowds = our_clients(lab, count, point), their_clients(peer, count, sample, point)
    # The first round warms both up.
    bursts = [[burst(crowd, seconds) for crowd in crowds] for _ in range(rounds + 1)][1:]
    ours, theirs = (sum(n for n, _ in each) / sum(s for _, s in each) for each in zip(*bursts, strict=True))
    return f"Keepgate {ours:.0f} and MLflow {theirs:.0f} requests a second, {ours / theirs:.1f}x"


@click.command(help=__doc__)
@click.option("--mlflow", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--database", "databases", type=click.Choice(DATABASES), multiple=True, default=DATABASES)
@click.option("--clients", default=32, show_default=True)
@click.option("--rounds", default=4, show_default=True)
@click.option("--seconds", default=3.0, show_default=True, help="Of each burst.")
def main(mlflow: Path, databases: tuple[str, ...], clients: int, rounds: int, seconds: float) -> None:
    for database in databases:
        with lab_on(database, lease_seconds=3600) as lab, contextlib.ExitStack() as stack:
            store = "sqlite:///mlflow.db"
            if database == "PostgreSQL":
                postgres = stack.enter_context(Postgres(durable=True))
                store = postgres.url(postgres.new_database()).replace(":", "+psycopg2:", 1)
            peer = stack.enter_context(mlflow_server(mlflow, lab.folder / "mlflow", store))
            click.echo(f"{database}: {measure(lab, peer, clients, rounds, seconds)}")


if __name__ == "__main__":
    main()
