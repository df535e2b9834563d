"""Times a float hinge step beside the same step in plain array operations:
`python -m benchmarks.hinge TEXT --device cuda`. The arrays are CuPy's, or NumPy's on `host`.

Both sides do the read, the loss, its gradient, the update and the snap, on the same batch and table, and
their losses and gradients are checked to agree first. The kernel's figure is the wall-clock time of the
call that a worker makes, divided by its steps. The arrays' is the median of single steps.
"""

import importlib
import statistics
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.texts import splits
from keepgate_kernels.device import Device, never, open_device
from keepgate_kernels.geometry import geometry, kernel_tables
from keepgate_kernels.hinge.config import HingeConfig
from keepgate_kernels.hinge.job import HingeJob
from keepgate_kernels.hinge.launch import HingeRun, loss_and_gradient, train
from keepgate_kernels.hinge.table import FloatTable
from keepgate_kernels.job import Run
from keepgate_kernels.rows import Corpus
from keepgate_kernels.starts import start_model

SECONDS_EACH = 0.1
WARM_STEPS = 20
BASE: dict[str, Any] = {"batches": 10**6, "batch_rows": 256, "rivals": 8}
COMPARED: list[dict[str, Any]] = [
    *({"batch_rows": rows, "rivals": rivals} for rows in (64, 256, 1024, 4096) for rivals in (1, 8)),
    {"rivals": 64},
    {"rival_set": "all"},
]
ALONE: list[dict[str, Any]] = [
    {"rival_set": "random"},
    {"straight_through": True},
    {"start": "sixteen"},
    {"batch_rows": 65536},
]


class Plain:
    """A step with the highest or all rivals, and every frame at 0, as one would first write it."""

    def __init__(self, xp: Any, state: HingeRun, training: Corpus) -> None:
        self.xp, self.config, self.rivals = xp, state.config, state.rivals
        table, base = state.table, geometry()
        self.weights, self.squares = (xp.asarray(table.download(b)) for b in (table.weights, table.squares))
        self.roots, self.frames = (xp.asarray(array, np.float32) for array in (base.roots, base.frames))
        lengths, codes = np.minimum(training.lengths, self.config.context), table.snapped().tables["codes"]
        self.tokens, self.positions, self.lengths, self.codes, self.routes = (
            xp.asarray(array, np.int64)
            for array in (training.tokens, training.positions, lengths, codes, routes())
        )
        self.blocks = xp.arange(self.config.blocks)

    def loss_and_gradient(self, step: int) -> tuple[Any, Any]:
        xp, weights, rows = self.xp, self.weights, self.config.batch_rows
        batch = xp.arange(step * rows, (step + 1) * rows) % len(self.positions)
        ends, each = self.positions[batch], xp.arange(rows)
        targets = self.tokens[ends]
        route = self.routes[self.lengths[batch][:, None], self.codes[self.tokens[ends - 1]]]
        sources, frames = self.tokens[ends[:, None] - route[..., 0]], self.frames[route[..., 1]]
        queries = (frames * weights[sources, self.blocks][:, :, None]).sum(-1)

        differences = queries[:, None] - weights
        scores = -xp.abs(differences).mean((2, 3))
        own, toward = scores[each, targets], xp.sign(differences[each, targets])
        scores[each, targets] = -np.inf
        gradient = xp.zeros_like(weights)
        if self.config.rival_set != "all":
            one = self.rivals == 1
            rivals = (
                scores.argmax(1)[:, None] if one else xp.argsort(-scores, 1, kind="stable")[:, : self.rivals]
            )
            scores, differences = scores[each[:, None], rivals], differences[each[:, None], rivals]
        hinges = xp.maximum(float(self.config.margin) - own[:, None] + scores, 0)
        active = (hinges > 0).astype(np.float32)[:, :, None, None]
        away, toward = active * xp.sign(differences), active.sum(1) * toward
        if self.config.rival_set == "all":
            gradient += away.sum(0)
        else:
            xp.add.at(gradient, rivals, away)
        xp.add.at(gradient, targets, -toward)
        xp.add.at(gradient, (sources, self.blocks), (frames * (toward - away.sum(1))[..., None]).sum(-2))
        return hinges.sum(1) / self.rivals, gradient / (rows * self.rivals * weights[0].size)

    def step(self, step: int) -> None:
        xp = self.xp
        _, gradient = self.loss_and_gradient(step)
        self.squares += gradient**2
        done = step / (self.config.batches or 1)
        rate, pull = float(self.config.learning_rate) * (1 - done), float(self.config.pull) * done
        self.weights -= rate * gradient / xp.sqrt(self.squares + 1e-30)
        self.weights += pull * gradient.any(-1, keepdims=True) * (self.roots[self.codes] - self.weights)
        self.codes = xp.abs(self.weights[:, :, None] - self.roots).sum(-1).argmin(-1)


def routes() -> Any:
    """By row length and last root: how far back the route ends, and its frame. This spares the arrays a
    loop over the stages."""
    base, tables = geometry(), kernel_tables()[0]
    found = np.zeros((244, 16, 2), np.int64)
    for length, root in np.ndindex(243, 16):
        digits = np.base_repr(length + 1, 3)
        widths = [
            3**level for level, n in zip(range(len(digits))[::-1], digits, strict=True) for _ in range(int(n))
        ]
        here = int(tables["first_port"][len(widths), root])
        back, width, frame = sum(widths[here:]), widths[here], base.carry[0, here]
        while width := width // 3:
            port = int(tables["next_port"][here, root])
            there = base.branch[here, port]
            back, frame, here = back - port * width, base.compose[base.carry[here, there], frame], there
        found[length + 1, root] = back, frame
    return found


def kernel_seconds(device: Device, training: Corpus, config: HingeConfig, runs: int = 1) -> float:
    """A step of each run. The steps of a call double until it lasts long enough to time."""
    job = HingeJob(device, training, [Run(config, seed) for seed in range(runs)])
    job.advance(dict.fromkeys(range(runs), 1))  # the first call also allocates
    steps, seconds = 1, 0.0
    while seconds < SECONDS_EACH:
        steps *= 2
        started = time.perf_counter()
        job.advance(dict.fromkeys(range(runs), job.steps[0] + steps))
        seconds = time.perf_counter() - started
    assert not job.faults
    return seconds / steps


def plain_seconds(device: Device, training: Corpus, config: HingeConfig) -> float:
    xp = importlib.import_module("cupy" if device.kind == "cuda" else "numpy")
    state = HingeRun(config, 1, FloatTable(device, start_model(config, training.vocabulary, 1), False))
    train(device, training, [state], [WARM_STEPS], never)
    # On a grid of binary fractions sums are exact, so both sides break the same ties.
    weights = np.round(state.table.download(state.table.weights) * 1024) / 1024
    state.table = FloatTable(device, state.table.snapped(), False, weights)
    plain = Plain(xp, state, training)
    ours, theirs = loss_and_gradient(device, training, state), plain.loss_and_gradient(state.step)
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.any()
        np.testing.assert_allclose(mine, other.tolist(), rtol=1e-4, atol=1e-9)

    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < SECONDS_EACH:
        started = time.perf_counter()
        plain.step(state.step + len(times))
        plain.codes[0, 0].item()  # waits for the card
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


@click.command()
@click.argument("text", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--device", "kind", type=click.Choice(["cuda", "host"]), default="cuda")
def main(text: Path, kind: str) -> None:
    device = open_device(kind)
    training, panel = splits(text)
    print(device.describe(), BASE)
    for settings in COMPARED + ALONE:
        config = HingeConfig(**BASE | settings)
        # The arrays go first, which also builds the kernel.
        plain = plain_seconds(device, training, config) if settings in COMPARED else None
        ours = kernel_seconds(device, training, config)
        beside = f"  arrays {plain * 1e6:9.0f} µs  {plain / ours:6.1f}x" if plain else ""
        print(f"{settings!s:52} {ours * 1e6:9.1f} µs{beside}")
    config = HingeConfig(**BASE)
    together = kernel_seconds(device, training, config, runs=128)
    print(f"128 runs, a step of each: {together * 1e6:.0f} µs")
    job = HingeJob(device, training, [Run(config, 1)])
    job.score(0, panel)
    started = time.perf_counter()
    job.score(0, panel)
    print(f"a checkpoint of {len(panel)} rows: {(time.perf_counter() - started) * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
