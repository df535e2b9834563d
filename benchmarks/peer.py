"""MLflow's tracking server, to measure against. It lives in an environment of its own."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.timing import Wire
from keepgate.local import free_port

API = "/api/2.0/mlflow"
RUNS = 1000
START_SECONDS = 300
# It must not call home, and its job runners would take the cores that both servers need.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


@dataclass
class Peer:
    wire: Wire
    port: int
    pid: int
    start_seconds: float

    def create_run(self) -> str:
        return str(
            self.wire.json("POST", f"{API}/runs/create", {"experiment_id": "0"})["run"]["info"]["run_id"]
        )

    def run_ids(self) -> list[str]:
        found = self.wire.json("POST", f"{API}/runs/search", {"experiment_ids": ["0"], "max_results": RUNS})
        return [run["info"]["run_id"] for run in found.get("runs", [])]

    def copy(self, sample: dict[str, Any]) -> str:
        """Of one of our runs: its checkpoints as metrics, and its config as params."""
        metrics = [each for point in sample["checkpoints"] for each in as_metrics(point)]
        params = [{"key": key, "value": str(value)} for key, value in sample["config"].items()]
        run = self.create_run()
        self.wire.json("POST", f"{API}/runs/log-batch", {"run_id": run, "metrics": metrics, "params": params})
        return run

    def fill(self, sample: dict[str, Any]) -> None:
        for _ in range(RUNS - len(self.run_ids())):
            self.copy(sample)


def as_metrics(point: dict[str, Any]) -> list[dict[str, Any]]:
    when = {"step": point["step"], "timestamp": int(1000 * time.time())}
    return [{"key": key, "value": float(value), **when} for key, value in point["metrics"].items()]


@contextlib.contextmanager
def mlflow_server(program: Path, folder: Path, store: str = "sqlite:///mlflow.db") -> Iterator[Peer]:
    """As one process. On SQLite, its runs stay in the folder for the next time."""
    folder.mkdir(exist_ok=True)
    port, began = free_port(), time.perf_counter()
    options = ["--backend-store-uri", store, "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [program.absolute(), "server", *options, "--workers", "1"],
            cwd=folder,
            env=os.environ | QUIET,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    try:
        wire = Wire(port)
        wire.wait_for("/health", START_SECONDS)
        yield Peer(wire, port, process.pid, time.perf_counter() - began)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
