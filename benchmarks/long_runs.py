"""One sheet of 200 runs with 1,000 checkpoints each, judged by `wins`: `python -m benchmarks.long_runs`.

It gives the longest that another write waits, and the peak memory of the service and of the commands that
read the ledger. The scores are made up, and a claim's runs all end in one report, which is the worst case.
"""

import statistics
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import numpy as np

from benchmarks.labs import join_request
from benchmarks.load import DATABASES, lab_on
from benchmarks.timing import Wire, peak_megabytes, run_command
from keepgate import protocol
from keepgate.canonical import sha256_hex
from keepgate.rows.columns import pack
from keepgate_kernels.trainers import TRAINERS
from tests.support.lab import Lab
from tests.support.small import sample_text, sheet_text

ARMS, SEEDS, ROWS = 25, 8, 14_287
STEPS_IN_A_REPORT = 20


@contextmanager
def writes_beside(lab: Lab, label: str) -> Iterator[None]:
    """Another pod's heartbeats, each of which takes the write lock."""
    wire, pod = Wire(lab.port, lab.tokens["local-worker"]), join_request("idle")
    wire.json("POST", "/v1/pods", pod.model_dump(mode="json"))
    waits, done, began = [], threading.Event(), time.perf_counter()

    def beat() -> None:
        while not done.wait(0.02):
            sent = time.perf_counter()
            wire.json("POST", f"/v1/pods/{pod.id}/heartbeat", {})
            waits.append(time.perf_counter() - sent)

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    wire.send("DELETE", f"/v1/pods/{pod.id}")
    seconds, peak = time.perf_counter() - began, peak_megabytes(lab.service.process.pid)
    typical, longest = 1000 * statistics.median(waits), 1000 * max(waits)
    print(f"{label:28} {seconds:6.1f} s   service {peak:4.0f} MB", end="   ")
    print(f"{len(waits):,} other writes: median {typical:.0f} ms, longest {longest:.0f} ms")


class MadeUpPod:
    def __init__(self, lab: Lab, last_step: int) -> None:
        self.wire, self.last_step = Wire(lab.port, lab.tokens["local-worker"]), last_step
        pod = join_request("busy")
        self.wire.json("POST", "/v1/pods", pod.model_dump(mode="json"))
        self.claims = [
            self.wire.json("POST", "/v1/claims", {"id": uuid.uuid4().hex, "pod": pod.id}) for _ in range(2)
        ]
        hits = {seed: np.random.default_rng(seed).random(ROWS) < 0.9 for seed in range(SEEDS)}
        self.top1 = {seed: int(column.sum()) for seed, column in hits.items()}
        self.files = {seed: pack({"top1": column}) for seed, column in hits.items()}
        self.digests = {seed: sha256_hex(file) for seed, file in self.files.items()}

    def _point(self, seed: int, step: int) -> dict[str, Any]:
        metrics = dict.fromkeys(TRAINERS["discrete"].measured("training"), step)
        metrics |= {"rows": ROWS, "top1": self.top1[seed], "top8": ROWS - 1, "admitted": ROWS - 1}
        metrics |= {"loss": 10**6 - step, "cells": 200, "flips": step}
        return {"step": step, "metrics": metrics, "by_row": self.digests[seed]}

    def _send(self, claim: Any, runs: list[dict[str, Any]], files: list[bytes]) -> None:
        body = protocol.Report(runs=runs, files=files).model_dump_json().encode()
        self.wire.send("POST", f"/v1/claims/{claim['id']}/report", body)

    def train(self) -> None:
        for first in range(0, self.last_step + 1, STEPS_IN_A_REPORT):
            steps = range(first, min(first + STEPS_IN_A_REPORT, self.last_step + 1))
            for claim in self.claims:
                runs = [
                    {"run": run["id"], "checkpoints": [self._point(run["seed"], step) for step in steps]}
                    for run in claim["runs"]
                ]
                self._send(claim, runs, [] if first else list(self.files.values()))

    def finish(self) -> None:
        for claim in self.claims:
            models = {run["id"]: f"model {run['id']}".encode() for run in claim["runs"]}
            runs = [
                {"run": run, "end": {"outcome": "finished", "model": sha256_hex(model)}}
                for run, model in models.items()
            ]
            self._send(claim, runs, list(models.values()))


@click.command(help=__doc__)
@click.option("--checkpoints", default=1000, show_default=True)
@click.option("--database", type=click.Choice(DATABASES), default=DATABASES[0], show_default=True)
def main(checkpoints: int, database: str) -> None:
    with lab_on(database, lease_seconds=600) as lab:
        lab.add_dataset(text=sample_text(12_000), rows=ROWS)
        lab.launch(
            sheet_text(
                "long",
                config={"batches": checkpoints - 1},
                arms={f"k{number}": {"kept_cells": number + 1} for number in range(ARMS)},
                seeds=list(range(SEEDS)),
                checkpoints=list(range(1, checkpoints - 1)),
                bars={"paired": "wins(unigram) > losses(unigram) + noise"},
            )
        )
        pod = MadeUpPod(lab, checkpoints - 1)
        with writes_beside(lab, "reporting"):
            pod.train()
        with writes_beside(lab, "records and verdict"):
            pod.finish()
            verdict = lab.owner.wait("long")["judgement"]["reason"]
        print(verdict)
        export, variables = lab.folder / "ledger.jsonl", {"KEEPGATE_URL": lab.url}
        variables["KEEPGATE_TOKEN"] = lab.tokens["owner"]
        for words in (
            "ledger list --limit 1000",
            f"ledger export {export}",
            f"verify {export}",
            "ledger list --json",
        ):
            ran = run_command(*words.split(), variables=variables)
            print(
                f"{words.removesuffix(str(export)):28} {ran.seconds:6.1f} s   "
                f"service {peak_megabytes(lab.service.process.pid):4.0f} MB   command {ran.megabytes:.0f} MB"
            )
        print(f"The ledger has {export.stat().st_size >> 20} MB.")


if __name__ == "__main__":
    main()
