"""One launch of the training kernel, for any number of runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keepgate_kernels.device import Buffer, Device, Halt, never
from keepgate_kernels.hinge.config import HingeConfig
from keepgate_kernels.hinge.kernels import AXES, DESCEND, MAX_TILE_ROWS, turns
from keepgate_kernels.hinge.table import FloatTable
from keepgate_kernels.rows import Corpus
from keepgate_kernels.seeds import draws
from keepgate_kernels.source import Array

OUTCOME = DESCEND.struct("Outcome")
LANES, SHORTLIST, CUDA_THREADS = map(DESCEND.constant, ("LANES", "SHORTLIST", "CUDA_THREADS"))
# The starts use the streams below this one.
RIVAL_STREAM = 16
# A block reads the whole table once for each tile of rows. In a batch larger than this, tiles of one row
# would overload the L2 cache, so a tile has at least two.
LONE_ROWS = 128


@dataclass
class HingeRun:
    """All of a run, between launches."""

    config: HingeConfig
    seed: int
    table: FloatTable
    step: int = 0
    fault: str | None = None

    @property
    def rivals(self) -> int:
        others = self.table.vocabulary - 1
        return others if self.config.rival_set == "all" else min(self.config.rivals, others)

    @property
    def loss_scale(self) -> float:
        """From a sum of hinges on distances to a row's loss."""
        return 1 / (self.rivals * self.config.blocks * AXES)


def train(
    device: Device, corpus: Corpus, states: Sequence[HingeRun], stops: Sequence[int], halt: Halt
) -> None:
    """Takes each state to its stop, or part of the way if it is halted or meets a fault."""
    _launch(device, corpus, states, stops, halt, learning=True)


def loss_and_gradient(device: Device, corpus: Corpus, state: HingeRun) -> tuple[Array, Array]:
    """Each row's loss in the state's next batch, and the gradient of their mean. The state stays as it is."""
    [(losses, gradient)] = _launch(device, corpus, [state], [state.step + 1], never, learning=False)
    slopes = state.table.download(gradient, np.int32)
    return device.download(losses, np.float32), slopes * state.loss_scale / state.config.batch_rows


def formation(state: HingeRun, blocks: int) -> dict[str, int]:
    """The fields of `Descent` that share a run's work among its blocks. None of them changes a result."""
    config, vocabulary = state.config, state.table.vocabulary
    keys = state.rivals * -(-vocabulary // LANES) if config.rival_set == "highest" else 1
    most_rows = min(MAX_TILE_ROWS, SHORTLIST >> (keys - 1).bit_length())
    rounds = -(-config.batch_rows // (blocks * most_rows))
    tile_rows = max(-(-config.batch_rows // (blocks * rounds)), 1 + (config.batch_rows > LONE_ROWS))
    # Blocks with no rows still speed the update, until each thread has one vector.
    useful = max(-(-config.batch_rows // tile_rows), -(-config.blocks * vocabulary // CUDA_THREADS))
    return {"size": min(blocks, useful), "tile_rows": tile_rows, "row_bits": (tile_rows - 1).bit_length()}


def _launch(
    device: Device,
    corpus: Corpus,
    states: Sequence[HingeRun],
    stops: Sequence[int],
    halt: Halt,
    learning: bool,
) -> list[tuple[Buffer, Buffer]]:
    """Returns each run's losses and gradient. A halted batch's gradient is dropped with them."""
    share = max(1, device.team_blocks(DESCEND) // len(states))
    outcomes = device.zeros(len(states) * OUTCOME.itemsize)
    scratch = [(device.zeros(4 * state.config.batch_rows), state.table.zeros()) for state in states]
    descents = np.concatenate(
        [_descent(state, len(corpus), share, *own) for state, own in zip(states, scratch, strict=True)]
    )
    descents["stop"] = stops
    descents["outcome"] = outcomes.address + OUTCOME.itemsize * np.arange(len(states))
    descents["learning_rate"] *= learning
    # For each block, its run and its place in that run's team.
    seats = [(run, rank) for run, size in enumerate(descents["size"]) for rank in range(size)]
    device.launch(
        DESCEND,
        len(seats),
        halt=halt,
        together=share > 1,
        turns=turns(device),
        descents=device.upload(descents),
        seats=device.upload(np.array(seats, DESCEND.struct("Seat"))),
        rows=corpus.on(device),
    )
    for state, outcome in zip(states, device.download(outcomes, OUTCOME), strict=True):
        state.step = int(outcome["step"])
        if outcome["not_finite"]:
            state.fault = f"the loss of batch {state.step + 1} is not finite"
        elif outcome["diverged"]:
            state.fault = (
                f"batch {state.step + 1} drove the float table past 2^24, beyond which its loss is "
                "meaningless or not finite; lower learning_rate"
            )
    return scratch


def _descent(state: HingeRun, rows: int, blocks: int, losses: Buffer, gradient: Buffer) -> Array:
    config, table = state.config, state.table
    lead = float(config.margin * config.blocks * AXES)
    return DESCEND.pack(
        "Descent",
        table=table.pack(),
        objective=DESCEND.pack("Objective", gradient=gradient, lead=lead, rivals=state.rivals),
        weights=table.weights,
        squares=table.squares,
        losses=losses,
        seed=draws(1, state.seed, RIVAL_STREAM),
        step=state.step,
        batches=config.batches,
        first_row=state.step * config.batch_rows % rows,
        reciprocal=(2**32 - 1) // rows,
        batch_rows=config.batch_rows,
        rival_set=DESCEND.constant(f"RIVAL_SET_{config.rival_set.upper()}"),
        spacing=(table.vocabulary - 1) // state.rivals,
        loss_scale=state.loss_scale,
        learning_rate=float(config.learning_rate),
        address_term=config.address_term,
        pull=float(config.pull),
        **formation(state, blocks),
    )
