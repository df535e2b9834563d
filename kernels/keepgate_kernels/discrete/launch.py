"""One launch of the training kernel, for any number of runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keepgate_kernels.device import Buffer, Device, Halt
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.discrete.teams import formation, reads_beforehand
from keepgate_kernels.model import Model, read_scratch
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array

NEVER = 2**62
MODEL, PROGRESS, EXCHANGE, READINGS = map(TRAIN.struct, ("Model", "Progress", "Exchange", "Readings"))


@dataclass
class DiscreteRun:
    """All of a run, between launches."""

    config: DiscreteConfig
    model: Model
    passed: Model
    """The last model that passed the guard."""
    progress: Array
    """The `Progress` struct of run.cuh."""

    @property
    def step(self) -> int:
        return int(self.progress["step"][0])


def first_state(config: DiscreteConfig, model: Model) -> DiscreteRun:
    progress = TRAIN.pack("Progress", next_audit=0 if config.guard else NEVER, unaudited=True)
    return DiscreteRun(config, model, model, progress)


def training_rows(config: DiscreteConfig, corpus: Corpus) -> int:
    return len(corpus) - (config.guard.rows if config.guard else 0)


def train(
    device: Device, corpus: Corpus, states: Sequence[DiscreteRun], plans: Sequence[Array], halt: Halt
) -> Buffer:
    """Takes each state through its plan, or part of it if halted. Returns the teams' `Exchange` structs."""
    share = max(1, device.team_blocks(TRAIN) // len(states))
    formations = [formation(state.config, share) for state in states]
    models = device.upload(np.concatenate([_pack_models(state) for state in states]))
    progress = device.upload(np.concatenate([state.progress for state in states]))
    exchanges = device.zeros(len(states) * EXCHANGE.itemsize)
    uploaded = {key: device.upload(plan) for key, plan in {id(plan): plan for plan in plans}.items()}
    flags = [
        (s.config.coordinates > 1) * f.window * s.config.batch_rows
        for s, f in zip(states, formations, strict=True)
    ]
    eligible = device.zeros(sum(flags))
    readings = [
        device.empty(READINGS.itemsize) if reads_beforehand(s.config, f) else 0
        for s, f in zip(states, formations, strict=True)
    ]

    teams = np.zeros(len(states), TRAIN.struct("Team"))
    for number, (state, plan) in enumerate(zip(states, plans, strict=True)):
        config, rows = state.config, training_rows(state.config, corpus)
        teams[number] = TRAIN.pack(
            "Team",
            model=models.address + 2 * number * MODEL.itemsize,
            passed=models.address + (2 * number + 1) * MODEL.itemsize,
            progress=progress.address + number * PROGRESS.itemsize,
            exchange=exchanges.address + number * EXCHANGE.itemsize,
            plan=uploaded[id(plan)].address,
            eligible=eligible.address + sum(flags[:number]),
            readings=readings[number],
            stop=state.step + len(plan),
            last_step=config.batches or 0,
            training_rows=rows,
            reciprocal=(2**32 - 1) // rows,
            batch_rows=config.batch_rows,
            **{f"guard_{name}": value for name, value in config.guard or ()},
            **vars(formations[number]),
        )[0]
    members = np.concatenate([team.members(number) for number, team in enumerate(formations)])
    device.launch(
        TRAIN,
        len(members),
        halt=halt,
        together=share > 1,
        teams=device.upload(teams),
        members=device.upload(members),
        rows=corpus.on(device, with_repeats=any(state.config.read == "relation" for state in states)),
        scratch=read_scratch(device, (state.config for state in states), len(members)),
    )

    stored, reached = device.download(models, MODEL), device.download(progress, PROGRESS)
    for number, state in enumerate(states):
        state.progress = reached[number : number + 1]
        state.model = state.model.unpacked(stored[2 * number])
        state.passed = state.model.unpacked(stored[2 * number + 1]) if state.config.guard else state.model
    return exchanges


def _pack_models(state: DiscreteRun) -> Array:
    packed = state.model.pack()
    return np.concatenate([packed, packed if state.passed is state.model else state.passed.pack()])
