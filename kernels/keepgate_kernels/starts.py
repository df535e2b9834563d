"""The model at step 0."""

import numpy as np

from keepgate_kernels.errors import ModelError
from keepgate_kernels.model import LEGAL, Model, load_model, unpack_codes
from keepgate_kernels.model_settings import LearningConfig
from keepgate_kernels.placements import CELLS, a8, prime_zeta
from keepgate_kernels.rows import Corpus
from keepgate_kernels.seeds import draws
from keepgate_kernels.source import Array


def start_model(
    config: LearningConfig,
    vocabulary: int,
    seed: int,
    earlier: bytes | None = None,
    training: Corpus | None = None,
) -> Model:
    if config.start == "distinct":
        return _fresh(config, distinct(vocabulary, config.blocks, seed), seed)
    if config.start == "sixteen":
        return _fresh(config, sixteen(vocabulary, config.blocks, seed), seed)
    if config.start == "prime_zeta":
        return _fresh(config, prime_zeta(vocabulary, config.blocks), seed)
    if config.start == "a8":
        assert training, "start: a8 is counted from the training split"
        return _fresh(config, a8(training, config.blocks), seed)
    if earlier is None:
        raise ModelError("the config starts from an earlier arm, but that arm's model was not given")
    return _continued(config, vocabulary, seed, load_model(earlier))


def sixteen(vocabulary: int, blocks: int, seed: int) -> Array:
    z = np.arange(vocabulary * blocks, dtype=np.uint32) ^ np.uint32((seed ^ 0x9E3779B9) & 0xFFFFFFFF)
    z ^= z << 13
    z ^= z >> 17
    z ^= z << 5
    return (z & 15).reshape(vocabulary, blocks)


def distinct(vocabulary: int, blocks: int, seed: int) -> Array:
    """Deals shuffled tokens round the shuffled cells. Each cell hands out the shuffled inner codes from its
    own offset and at its own odd stride, so it repeats none."""
    inners = 16 ** (blocks - 2)
    turn, seat = np.divmod(_shuffle(vocabulary, seed, stream=0), CELLS)
    offset, stride = (draws(CELLS, seed, stream)[seat] % inners for stream in (1, 2))
    inner = _shuffle(inners, seed, stream=3)[(offset.astype(int) + turn * (stride.astype(int) | 1)) % inners]
    return unpack_codes(_shuffle(CELLS, seed, stream=4)[seat] << 8 | inner << 4 * (4 - blocks), blocks)


def _shuffle(count: int, seed: int, stream: int) -> Array:
    return np.argsort(draws(count, seed, stream))


def _fresh(config: LearningConfig, codes: Array, seed: int) -> Model:
    """A port read starts as the `last` read, with seeded ports and frames."""
    model = Model.of_codes(config, codes)
    tables = model.tables
    if "queries" in tables:
        tables["queries"][:] = model.pack()["codes"][0, : len(codes), None]
    for stream, name in enumerate(("ports", "look_frames"), 5):
        if name in tables:
            tables[name].flat[:] = draws(tables[name].size, seed, stream) % len(LEGAL[name])
    return model


def _continued(config: LearningConfig, vocabulary: int, seed: int, earlier: Model) -> Model:
    """Takes the codes, and as much of each table as both reads have. The rest starts afresh."""
    if earlier.tables["codes"].shape != (vocabulary, config.blocks):
        raise ModelError(
            f"the start model has {earlier.vocabulary} tokens of {earlier.config.blocks} blocks, "
            f"but this run has {vocabulary} of {config.blocks}"
        )
    model = _fresh(config, earlier.tables["codes"], seed)
    for name in model.tables.keys() & earlier.tables.keys():
        both = tuple(map(slice, map(min, model.tables[name].shape, earlier.tables[name].shape)))
        model.tables[name][both] = earlier.tables[name][both]
    return model
