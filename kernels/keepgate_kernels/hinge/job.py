"""The float hinge trainer's `Job`: all of its runs share each launch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy

from keepgate_kernels import exported
from keepgate_kernels.device import Device, Halt, never
from keepgate_kernels.errors import ModelError
from keepgate_kernels.hinge.kernels import AXES
from keepgate_kernels.hinge.launch import HingeRun, train
from keepgate_kernels.hinge.table import FloatTable
from keepgate_kernels.job import Run, Score, check_step
from keepgate_kernels.model import load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.starts import start_model
from keepgate_kernels.tensors import MALFORMED, to_file

SNAPSHOT_FORMAT = 1


class HingeJob:
    KERNELS = ()
    load = exported.ExportedModel

    def __init__(self, device: Device, training: Corpus, runs: Sequence[Run]) -> None:
        self._device = device
        self._training = training
        self._states = [_state_of(device, run, training) for run in runs]
        self.steps = [state.step for state in self._states]
        self.faults: dict[int, str] = {}

    def advance(self, until: Mapping[int, int], halt: Halt = never) -> None:
        for run, step in until.items():
            check_step(step, self._states[run].config)
        behind = {
            run: stop for run, stop in until.items() if self.steps[run] < stop and run not in self.faults
        }
        states = [self._states[run] for run in behind]
        if not behind or halt():
            return
        train(self._device, self._training, states, list(behind.values()), halt)
        for run, state in zip(behind, states, strict=True):
            self.steps[run] = state.step
            if state.fault:
                self.faults[run] = state.fault

    def score(self, run: int, panel: Corpus) -> Score:
        score = self.load(self._device, self.export(run)).score(panel)
        float_top1 = int(self._states[run].table.hits(panel).sum())
        floats = {"float_top1": float_top1, "export_gap": float_top1 - score.metrics["top1"]}
        return replace(score, metrics=score.metrics | floats)

    def export(self, run: int) -> bytes:
        return self._states[run].table.snapped().export()

    def snapshot(self, run: int) -> bytes:
        table = self._states[run].table
        return to_file(
            {
                "format": np.array([SNAPSHOT_FORMAT]),
                "step": np.array([self.steps[run]]),
                "model": np.frombuffer(self.export(run), np.uint8),
                "weights": table.download(table.weights),
                "squares": table.download(table.squares),
            }
        )


def _state_of(device: Device, run: Run, training: Corpus) -> HingeRun:
    config = run.config.resolve(training.vocabulary, len(training))
    start = start_model(config, training.vocabulary, run.seed, run.start, training)
    if run.snapshot is None:
        return HingeRun(config, run.seed, FloatTable(device, start, config.straight_through))
    try:
        tensors = safetensors.numpy.load(run.snapshot)
        if (version := tensors["format"].item()) != SNAPSHOT_FORMAT:
            raise ValueError(f"it has format {version}, and this version reads format {SNAPSHOT_FORMAT}")
        step, model = int(tensors["step"].item()), load_model(tensors["model"].tobytes())
        floats = tensors["weights"], tensors["squares"]
    except MALFORMED as error:
        raise ModelError(f"not a snapshot of a float hinge run: {error}") from error
    shape = (training.vocabulary, config.blocks, AXES)
    if (
        (model.config, model.vocabulary) != (start.config, training.vocabulary)
        or any(table.shape != shape or table.dtype != np.float32 for table in floats)
        or not 0 <= step <= config.batches
    ):
        raise ModelError("the snapshot is of a run with other settings")
    return HingeRun(config, run.seed, FloatTable(device, model, config.straight_through, *floats), step)
