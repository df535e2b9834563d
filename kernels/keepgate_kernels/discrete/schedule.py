"""Which rows and coordinates each batch takes. This depends on the step alone, never on the model."""

from functools import lru_cache

import numpy as np

from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.source import Array

INTERLEAVE = 8


def plan(config: DiscreteConfig, vocabulary: int, training_rows: int, first: int, stop: int) -> Array:
    """The `Batch` structs of run.cuh, for the steps from `first` up to `stop`."""
    vectors, reads = config.vector_coordinates(vocabulary), config.read_coordinates
    turns = _turns(vectors, vocabulary * config.blocks, reads, config.coordinates)
    vector_turns = -(-vectors // config.coordinates)
    steps = np.arange(first, stop)
    if config.schedule == "interleaved" and vectors and reads:
        read_turns, place = np.divmod(steps, INTERLEAVE)
        read_turn = vector_turns + read_turns % (len(turns) - vector_turns)
        turn = np.where(place == INTERLEAVE - 1, read_turn, (steps - read_turns) % vector_turns)
    else:
        turn = steps % max(len(turns), 1)

    batches = turns.take(turn)
    batches["first_row"] = steps * config.batch_rows % training_rows
    return batches


@lru_cache(maxsize=64)
def _turns(vectors: int, first_read: int, reads: int, width: int) -> Array:
    """The coordinates of each batch of one pass: the vectors', then the read's."""
    starts = np.concatenate([np.arange(0, vectors, width), np.arange(first_read, first_read + reads, width)])
    turns = np.zeros(len(starts), TRAIN.struct("Batch"))
    turns["coordinate"] = starts
    turns["count"] = np.minimum(width, np.where(starts < first_read, first_read, first_read + reads) - starts)
    return turns
