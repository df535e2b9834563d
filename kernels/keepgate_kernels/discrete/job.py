"""The discrete trainer's `Job`: all of its runs share each launch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy

from keepgate_kernels import exported
from keepgate_kernels.device import Device, Halt, never
from keepgate_kernels.discrete.capacity import capacity
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.discrete.launch import PROGRESS, DiscreteRun, train, training_rows
from keepgate_kernels.discrete.schedule import plan
from keepgate_kernels.errors import ModelError
from keepgate_kernels.evaluation import evaluate
from keepgate_kernels.job import Run, Score, check_step
from keepgate_kernels.jump.launch import JUMP, TARGETS, Jumper
from keepgate_kernels.model import load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array
from keepgate_kernels.starts import start_model
from keepgate_kernels.tensors import MALFORMED, to_file

# Bounds the memory of a launch's plans, however large the dose.
LAUNCH_BATCHES = 2**17
COUNTERS = ("accepted", "refused", "audits", "rollbacks")


class DiscreteJob:
    KERNELS = (TRAIN, JUMP, TARGETS, *exported.KERNELS)
    load = exported.ExportedModel

    def __init__(self, device: Device, training: Corpus, runs: Sequence[Run]) -> None:
        self._device = device
        self._training = training
        self._jumper = Jumper(device, training)
        self._states = [_state_of(run, training) for run in runs]
        self.steps = [state.step for state in self._states]
        self.faults: dict[int, str] = {}

    def advance(self, until: Mapping[int, int], halt: Halt = never) -> None:
        for run, step in until.items():
            check_step(step, self._states[run].config)
        while not halt():
            behind = [run for run, step in until.items() if self.steps[run] < step and run not in self.faults]
            if not behind:
                return
            if jumping := [run for run in behind if self._states[run].config.rule == "jump"]:
                self._jumper.step([self._states[run] for run in jumping], halt)
            else:
                stretches = [(self._states[run].config, self.steps[run], until[run]) for run in behind]
                plans = {stretch: self._plan(*stretch) for stretch in set(stretches)}
                states = [self._states[run] for run in behind]
                train(self._device, self._training, states, [plans[each] for each in stretches], halt)
            for run in behind:
                state = self._states[run]
                self.steps[run] = state.step
                if state.progress["corrupt"][0]:
                    self.faults[run] = "a committed move did not read back from the device"

    def score(self, run: int, panel: Corpus) -> Score:
        state, model = self._states[run], load_model(self.export(run))
        score = evaluate(self._device, model, panel)
        if state.config.capacity:
            table = capacity(self._device, model, self._training, panel)
            score = replace(score, metrics=score.metrics | table.metrics, by_row=score.by_row | table.by_row)
        progress = state.progress[0]
        counters = {name: int(progress[name]) for name in COUNTERS}
        return replace(score, metrics=score.metrics | counters)

    def export(self, run: int) -> bytes:
        return self._states[run].model.export()

    def snapshot(self, run: int) -> bytes:
        state = self._states[run]
        tensors = {name: state.progress[name].copy() for name in PROGRESS.names or ()}
        tensors["model"] = np.frombuffer(state.model.export(), np.uint8)
        if state.config.guard:
            tensors["passed"] = np.frombuffer(state.passed.export(), np.uint8)
        return to_file(tensors)

    def _plan(self, config: DiscreteConfig, first: int, until: int) -> Array:
        rows = training_rows(config, self._training)
        return plan(config, self._training.vocabulary, rows, first, min(until, first + LAUNCH_BATCHES))


def _state_of(run: Run, training: Corpus) -> DiscreteRun:
    config = run.config.resolve(training.vocabulary, len(training))
    start = start_model(config, training.vocabulary, run.seed, run.start, training)
    state = DiscreteRun(config, start)
    if run.snapshot is None:
        return state
    try:
        tensors = safetensors.numpy.load(run.snapshot)
        for name in PROGRESS.names or ():
            state.progress[name] = tensors[name]
        model = load_model(tensors["model"].tobytes())
        passed = load_model(tensors["passed"].tobytes()) if config.guard else model
    except MALFORMED as error:
        raise ModelError(f"not a snapshot of a discrete run: {error}") from error
    if any((kept.config, kept.vocabulary) != (start.config, training.vocabulary) for kept in (model, passed)):
        raise ModelError("the snapshot is of a run with other settings")
    state.set_models(model, passed)
    return state
