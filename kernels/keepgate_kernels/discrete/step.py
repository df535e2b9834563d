"""One learning step by itself, with each move's loss: for checks against references, and for study."""

from dataclasses import dataclass

from keepgate_kernels.device import Device, never
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.discrete.launch import EXCHANGE, DiscreteRun, train
from keepgate_kernels.errors import ModelError
from keepgate_kernels.model import Model
from keepgate_kernels.rows import Corpus

VOID_LOSS = 2 ** TRAIN.constant("VOID_BIT")


@dataclass(frozen=True)
class Step:
    losses: list[int | None]
    """By move; None for a void one."""
    move: int
    refused: bool
    model: Model
    """With the move made."""


def step(device: Device, model: Model, rows: Corpus, coordinate: int) -> Step:
    """Vector coordinates are numbered first, then the read's frames or gates. The batch is all the rows."""
    config = DiscreteConfig(**dict(model.config), batch_rows=len(rows), batches=1)
    vectors = config.vector_coordinates(model.vocabulary)
    if not 0 <= coordinate < vectors + config.read_coordinates or rows.vocabulary != model.vocabulary:
        raise ModelError(f"this model has no coordinate {coordinate}, or not the vocabulary of these rows")
    state = DiscreteRun(config, model)
    exchanges = train(device, rows, [state], [TRAIN.pack("Batch", coordinate=coordinate, count=1)], never)
    losses = device.download(exchanges, EXCHANGE)["boards"]["tallies"]["losses"][0, 0, 0].tolist()
    is_gate = coordinate >= vectors and config.read != "route"
    moves = TRAIN.constant("GATE_MOVES" if is_gate else "MOVES")
    return Step(
        losses=[loss if loss < VOID_LOSS else None for loss in losses[:moves]],
        move=int(state.progress["last_move"][0]),
        refused=bool(state.progress["refused"][0]),
        model=state.model,
    )
