"""What the mixture's second stage knows: tokens' classes, and which classes follow which contexts."""

from dataclasses import dataclass

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.ngram.grouping import CLASSES, FEW_CLASSES, TABLE_REACH, TRAITS, Excerpt, tally
from keepgate_kernels.ngram.kernels import SCORE_ROWS
from keepgate_kernels.source import Array

TABLES, TOPIC_CLUE, BY_TOPIC, HABITS, SHARE_BITS = map(
    SCORE_ROWS.constant, ("TABLES", "TOPIC_CLUE", "BY_TOPIC", "HABITS", "SHARE_BITS")
)
CLUES_SHAPE = SCORE_ROWS.struct("ClueFactors")["of"].shape
UNSCALED = 1 << SCORE_ROWS.constant("FACTOR_BITS")
PAIRED_CLASSES = CLASSES, FEW_CLASSES, CLASSES
# For a ratio in 256ths: its half-octaves above a sixteenth.
LEVELS = np.searchsorted(2 ** np.arange(9, 29), np.arange(2**14 + 1) ** 2, "right").astype(np.uint8)


@dataclass(frozen=True)
class Classes:
    """The `Classes` struct of scales.cuh, as a model's file has it."""

    traits: Array
    """The bytes of each token's `Traits`."""
    levels: Array
    clue_factors: Array

    def fits(self, vocabulary: int) -> bool:
        """Whether a kernel can use these as indexes."""
        if [(table.shape, table.dtype) for table in vars(self).values()] != _layout(vocabulary):
            return False
        traits = self.traits.view(TRAITS)
        return bool(
            max(traits["classes"].max(), traits["as_context"].max()) < CLASSES
            and traits["classes"][..., 1].max() < FEW_CLASSES
            and traits["habit"].max() < HABITS
            and self.levels.max() <= LEVELS[-1]
        )

    def placed(self, device: Device, frequencies: Array) -> dict[str, Buffer]:
        traits = self.traits.view(TRAITS).ravel()
        uses = np.zeros(CLASSES, np.int64)
        np.add.at(uses, traits["classes"][:, BY_TOPIC], frequencies.astype(np.int64))
        tables = {
            "traits": self.traits,
            "steps": _steps(traits).transpose(2, 0, 1).astype(np.uint32, order="C"),
            "levels": self.levels,
            "shares": ((uses << SHARE_BITS) // max(1, int(uses.sum()))).astype(np.uint32),
            "factors": self.clue_factors,
        }
        return {name: device.upload(table) for name, table in tables.items()}


def stored_bytes(vocabulary: int) -> int:
    return sum(rows * columns * kind.itemsize for (rows, columns), kind in _layout(vocabulary))


def counted_classes(traits: Array, excerpt: Excerpt) -> Classes:
    """Its factors change nothing."""
    tables, first = [], 0
    for table, (steps, size) in enumerate(zip(_steps(traits), _table_rows(len(traits)), strict=True)):
        rows = np.sum(list(map(np.take, steps, excerpt.olders)), axis=0) - first
        foretold = traits["classes"][:, max(0, table - (TOPIC_CLUE - BY_TOPIC))]
        tables.append(_levels(tally(rows, foretold.take(excerpt.targets), (size, CLASSES))))
        first += size
    factors = np.full(CLUES_SHAPE, UNSCALED, np.uint16)
    return Classes(traits.view(np.uint8).reshape(len(traits), -1), np.concatenate(tables), factors)


def _levels(counts: Array) -> Array:
    """Each count over what chance would give, with a half added to both."""
    shares = (counts.sum(axis=0) << 24) // max(1, counts.sum())
    totals = counts.sum(axis=1)
    levels, seen = np.full(counts.shape, LEVELS[256]), totals > 0
    chance = (totals[seen, None] * shares >> 16) + 128
    levels[seen] = LEVELS.take(((counts[seen] << 16) + 2**15) // chance, mode="clip")
    return levels


def _table_rows(vocabulary: int) -> list[int]:
    """A table for the token at each distance, and then three for the classes of the last two tokens."""
    return [vocabulary] * TABLE_REACH + [count**2 for count in PAIRED_CLASSES]


def _steps(traits: Array) -> Array:
    """By table, distance and token: what it adds to the number of the row, among those of all tables."""
    vocabulary = len(traits)
    steps = np.zeros((TABLES, TABLE_REACH, vocabulary), np.int32)
    for back in range(TABLE_REACH):
        steps[back, back] = np.arange(vocabulary)
    pairs = traits["classes"][:, 0], traits["classes"][:, 1], traits["as_context"]
    for table, (classes, count) in enumerate(zip(pairs, PAIRED_CLASSES, strict=True), TABLE_REACH):
        steps[table, :2] = np.outer([count, 1], classes)
    steps[1:, 0] += np.cumsum(_table_rows(vocabulary)[:-1])[:, None]
    return steps


def _layout(vocabulary: int) -> list[tuple[tuple[int, ...], np.dtype[np.generic]]]:
    shapes = (vocabulary, TRAITS.itemsize), (sum(_table_rows(vocabulary)), CLASSES), CLUES_SHAPE
    return list(zip(shapes, map(np.dtype, ("u1", "u1", "u2")), strict=True))
