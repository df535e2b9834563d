"""One launch of the training kernel, for any number of runs."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from keepgate_kernels.device import Buffer, Device, Halt
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.discrete.teams import Formation, formation, members, reads_beforehand
from keepgate_kernels.model import Model, read_scratch
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array, fill

NEVER = 2**62
BOARDS = TRAIN.constant("BOARDS")
MODEL, PROGRESS, TEAM = map(TRAIN.struct, ("Model", "Progress", "Team"))
EXCHANGE, READINGS = map(TRAIN.struct, ("Exchange", "Readings"))
# What goes to the device and back for a run. Models are aligned to 16 bytes.
STORED = np.dtype(
    [("model", MODEL), ("passed", MODEL), ("progress", PROGRESS), ("", f"V{-PROGRESS.itemsize % 16}")]
)


class DiscreteRun:
    """All of a run. Between launches it stays as the kernel has it."""

    def __init__(self, config: DiscreteConfig, model: Model) -> None:
        self.config = config
        self.stored = np.zeros(1, STORED)
        fill(self.progress, next_audit=0 if config.guard else NEVER, unaudited=True)
        self.set_models(model, model)

    def set_models(self, model: Model, passed: Model) -> None:
        self._template = model  # for its settings, and the tables that are not in `stored`
        fill(self.stored, model=model.pack(), passed=passed.pack())

    @property
    def model(self) -> Model:
        return self._template.unpacked(self.stored["model"][0])

    @property
    def passed(self) -> Model:
        """The last model that passed the guard."""
        return self._template.unpacked(self.stored["passed"][0])

    @property
    def progress(self) -> Array:
        """The `Progress` struct of run.cuh."""
        return self.stored["progress"]

    @property
    def step(self) -> int:
        return int(self.progress["step"][0])


def training_rows(config: DiscreteConfig, corpus: Corpus) -> int:
    return len(corpus) - (config.guard.rows if config.guard else 0)


def train(
    device: Device, corpus: Corpus, states: Sequence[DiscreteRun], plans: Sequence[Array], halt: Halt
) -> Buffer:
    """Takes each state through its plan, or part of it if halted. Returns the teams' `Exchange` structs."""
    share = max(1, device.team_blocks(TRAIN) // len(states))
    formations = tuple(formation(state.config, share) for state in states)
    exchanges = device.zeros(len(states) * EXCHANGE.itemsize)
    notes = [_notes(device, state.config, team) for state, team in zip(states, formations, strict=True)]

    # A copy takes as long as two rounds, so all that the kernel is told goes in one, with the runs first.
    teams = np.zeros(len(states), TEAM)
    parts = {id(part): part for part in (*(state.stored for state in states), teams, *plans)}
    sent = device.empty(sum(part.nbytes for part in parts.values()))
    starts = accumulate((part.nbytes for part in parts.values()), initial=sent.address)
    address = dict(zip(parts, starts, strict=False))
    for number, (state, plan) in enumerate(zip(states, plans, strict=True)):
        config, rows = state.config, training_rows(state.config, corpus)
        own = address[id(state.stored)]
        fill(
            teams[number],
            model=own,
            passed=own + MODEL.itemsize,
            progress=own + 2 * MODEL.itemsize,
            exchange=exchanges.address + number * EXCHANGE.itemsize,
            plan=address[id(plan)],
            **notes[number],
            stop=state.step + len(plan),
            last_step=config.batches or 0,
            training_rows=rows,
            reciprocal=(2**32 - 1) // rows,
            batch_rows=config.batch_rows,
            **{f"guard_{name}": value for name, value in config.guard or ()},
            **vars(formations[number]),
        )
    device.write(sent, np.concatenate([part.view(np.uint8) for part in parts.values()]))
    blocks = sum(team.size for team in formations)
    device.launch(
        TRAIN,
        blocks,
        halt=halt,
        together=share > 1,
        teams=address[id(teams)],
        members=members(device, formations),
        rows=corpus.on(device, with_repeats=any(state.config.read == "relation" for state in states)),
        scratch=read_scratch(device, (state.config for state in states), blocks),
    )

    reached = device.download(sent, STORED, count=len(states))
    for number, state in enumerate(states):
        state.stored = reached[number : number + 1]
    return exchanges


def _notes(device: Device, config: DiscreteConfig, team: Formation) -> dict[str, Buffer]:
    """The working memory that only a BVG-K run needs."""
    sizes = {
        "eligible": (config.coordinates > 1) * BOARDS * team.window * config.batch_rows,
        "readings": reads_beforehand(config, team) * READINGS.itemsize,
    }
    return {name: device.empty(size) for name, size in sizes.items() if size}
