"""Times the discrete trainer: `python -m benchmarks.trainer TEXT [SECOND_TEXT] --device cuda`.

Every figure is the median wall-clock time of the library call that a worker makes, so it includes the
schedule, the uploads, the launch, every commit and the download. Kernels are built beforehand.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.texts import splits
from keepgate_kernels.device import Device, open_device
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.job import DiscreteJob
from keepgate_kernels.discrete.step import step
from keepgate_kernels.evaluation import evaluate
from keepgate_kernels.generation import tokens_per_second
from keepgate_kernels.job import Run
from keepgate_kernels.model import Model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Source
from keepgate_kernels.starts import start_model

SCAN = Source(Path(__file__).with_name("scan.cu"))
SECONDS_EACH = 0.3
K16 = {"start": "sixteen", "kept_cells": 16}
PASSES: dict[str, dict[str, Any]] = {
    "route": {},
    "route, guard": {"guard": True},
    "route, guard that never rolls back": {"guard": {"slack": 3847}},
    "route, BVG-64": {"coordinates": 64},
    "route, objective R": {"objective": "R"},
    "route, occupancy": {"objective": "occupancy"},
    "route, K = 16": {"kept_cells": 16},
    "route, K = 256": {"kept_cells": 256},
    "route, sixteen, K = 16, A": K16,
    "route, sixteen, K = 16, R": K16 | {"objective": "R"},
    "route, 65,536 rows": {"batch_rows": 65536, "batches": 200},
    "flock, gates not zero": {"read": "flock"},
    "relation, gates not zero": {"read": "relation"},
    "relation, 3 sweeps": {"read": "relation", "sweeps": 3},
    "relation, BVG-64": {"read": "relation", "coordinates": 64},
}


def median_seconds(prepare: Callable[[], Callable[[], object]]) -> float:
    """Of three to nine calls, after one that is not counted. `prepare` is outside the timing."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 10 and sum(times) < SECONDS_EACH):
        work = prepare()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def start_for(config: DiscreteConfig, vocabulary: int, seed: int = 1) -> Model:
    """Gates at zero would make flock and relation as cheap as `last`, so here every gate is 1 or -1."""
    model = start_model(config, vocabulary, seed)
    signs = np.random.default_rng(seed).choice([-1, 1], 64)
    return model.with_read_values(signs) if "gates" in model.tables else model


def time_pass(device: Device, training: Corpus, name: str, seeds: int = 1, **settings: Any) -> None:
    config = DiscreteConfig(**settings).resolve(training.vocabulary, len(training))
    batches = config.batches or 0
    continued = DiscreteConfig(**dict(config) | {"start": {"sheet": "benchmark", "arm": "start"}})
    runs = [
        Run(continued, n, start_for(config, training.vocabulary, n).export()) for n in range(1, seeds + 1)
    ]
    jobs: list[DiscreteJob] = []

    def prepare() -> Callable[[], None]:
        jobs[:] = [DiscreteJob(device, training, runs)]
        return lambda: jobs[0].advance(dict.fromkeys(range(seeds), batches), halt=lambda: False)

    seconds = median_seconds(prepare)
    metrics = jobs[0].score(0, Corpus.of_rows([[0]], [1], training.vocabulary)).metrics
    counts = ", ".join(f"{metrics[key]} {key}" for key in ("accepted", "rollbacks", "cells") if metrics[key])
    click.echo(
        f"{name:38}{seconds * 1e3:10.2f} ms{seconds / batches / seeds * 1e6:10.3f} us a batch  {counts}"
    )


def time_scoring(device: Device, training: Corpus, panel: Corpus, read: str) -> None:
    model = start_for(DiscreteConfig.model_validate({"read": read}), training.vocabulary)
    seconds = median_seconds(lambda: lambda: evaluate(device, model, panel))
    click.echo(f"{f'{read}, evaluate {len(panel):,} rows':38}{seconds * 1e3:10.2f} ms")
    click.echo(f"{f'{read}, generate':38}{tokens_per_second(device, model, panel):10,} tokens a second")

    full = np.flatnonzero(training.lengths >= model.config.context)[:64]
    rows = [training.row(index) for index in full]
    batch = Corpus.of_rows(rows, training.tokens[training.positions[full]].tolist(), training.vocabulary)
    coordinate = rows[0][-1] * model.config.blocks
    expected = step(device, model, batch, coordinate).losses
    placed = {"model": device.upload(model.pack()), "rows": batch.on(device, with_repeats=True)}
    for rung, lanes in (("ordinary", 1), ("row-parallel", len(batch))):
        losses = device.zeros(len(batch) * 16 * 4)
        fields = placed | {"losses": losses, "coordinate": coordinate, "lanes": lanes}
        seconds = median_seconds(lambda: lambda: device.launch(SCAN, lanes, **fields))  # noqa: B023
        scanned = device.download(losses, np.int32).reshape(-1, 16)
        eligible = scanned[scanned[:, 0] >= 0]
        if [None if move.min() < 0 else move.sum() for move in eligible.T] != expected:
            raise click.ClickException(f"the {rung} rung's losses differ from the trainer's")
        click.echo(f"{f'{read}, {rung} rung':38}{seconds * 1e3:10.2f} ms a batch, with equal losses")


@click.command()
@click.argument("text", type=click.Path(exists=True, path_type=Path))
@click.argument("second", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--device", "kind", type=click.Choice(["cuda", "host"]), default="cuda")
def main(text: Path, second: Path | None, kind: str) -> None:
    device = open_device(kind)
    click.echo(device.describe())
    training, panel = splits(text)
    for name, settings in PASSES.items():
        if kind == "cuda" or "read" not in settings:
            time_pass(device, training, name, **settings)
    for vocabulary in (512, 8192):
        time_pass(device, splits(text, vocabulary)[0], f"route, V = {vocabulary:,}")
    if second:
        time_pass(device, splits(second)[0], "route, second text")
    for read in ("route", "relation"):
        time_scoring(device, training, panel, read)
    if kind == "cuda":
        import cupy

        time_pass(device, training, "route, 128 runs", seeds=128)
        time_pass(device, training, "route, sixteen, K = 16, 128 runs", seeds=128, **K16)
        free, total = cupy.cuda.runtime.memGetInfo()
        click.echo(f"GPU memory in use, with the CUDA context and CuPy's pool: {(total - free) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
