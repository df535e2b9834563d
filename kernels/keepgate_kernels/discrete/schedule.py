"""Which rows and coordinates each batch takes. This depends on the step alone, never on the model."""

import numpy as np

from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.source import Array

INTERLEAVE = 8


def plan(config: DiscreteConfig, vocabulary: int, training_rows: int, first: int, stop: int) -> Array:
    """The `Batch` structs of run.cuh, for the steps from `first` up to `stop`."""
    width = config.coordinates
    vectors, reads = config.vector_coordinates(vocabulary), config.read_coordinates
    first_read = vocabulary * config.blocks
    vector_starts, read_starts = (
        np.arange(0, vectors, width),
        np.arange(first_read, first_read + reads, width),
    )
    starts = np.concatenate([vector_starts, read_starts])
    counts = np.minimum(width, np.where(starts < first_read, first_read, first_read + reads) - starts)

    steps = np.arange(first, stop)
    if config.schedule == "interleaved" and vectors and reads:
        read_turns, place = np.divmod(steps, INTERLEAVE)
        read_turn = len(vector_starts) + read_turns % len(read_starts)
        turn = np.where(place == INTERLEAVE - 1, read_turn, (steps - read_turns) % len(vector_starts))
    else:
        turn = steps % max(len(starts), 1)

    batches = np.empty(len(steps), TRAIN.struct("Batch"))
    batches["first_row"] = steps * config.batch_rows % training_rows
    batches["coordinate"] = starts[turn]
    batches["count"] = counts[turn]
    return batches
