"""Puts tokens in classes, by the company that they keep in a sample of the training split."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt

import numpy as np

from keepgate_kernels.device import Device
from keepgate_kernels.ngram.kernels import LIKEST, SCORE_ROWS, blocks_for
from keepgate_kernels.ngram.text import Text
from keepgate_kernels.rows import START_MARKER, Corpus
from keepgate_kernels.source import Array

TRAITS = SCORE_ROWS.struct("Traits")
CLASSES, TABLE_REACH = map(SCORE_ROWS.constant, ("CLASSES", "TABLE_REACH"))
FEW_CLASSES = CLASSES // 2
# The sample is the beginning of each of some equal parts of the split.
PARTS, PART_TOKENS = 128, 2**13
ROUNDS = 10
SQUARES = np.arange(1, 1025) ** 2
# Searching this gives a logarithm, in sixteenths of a bit.
SIXTEENTHS = np.array([isqrt(isqrt(isqrt(isqrt(1 << step)))) for step in range(16 * 48)])


@dataclass(frozen=True)
class Excerpt:
    """Some rows of the training split."""

    targets: Array
    olders: list[Array]
    """The tokens 1, 2 and 3 places back, with the start marker for what a document lacks."""
    parts: Array


def excerpt_of(corpus: Corpus, text: Text) -> Excerpt:
    """The text says which of the corpus's tokens are targets."""
    bounds = np.arange(PARTS + 1) * text.count // PARTS
    places = bounds[:-1, None] + np.arange(min(PART_TOKENS, text.count // PARTS + 1))
    inside = (places > 0) & (places < bounds[1:, None])
    parts, places = inside.nonzero()[0], places[inside]
    is_row = text.has_targets_at(places) & (corpus.tokens[places] != START_MARKER)
    parts, places = parts[is_row], places[is_row]
    tokens: list[Array] = [corpus.tokens[places].astype(np.int32)]
    for back in range(1, TABLE_REACH + 1):
        tokens.append(
            corpus.tokens[(places - back).clip(0)] * (tokens[-1] != START_MARKER) * (places >= back)
        )
    return Excerpt(tokens[0], tokens[1:], parts)


def tally(rows: Array, columns: Array, shape: tuple[int, int], amounts: Array | int = 1) -> Array:
    table = np.zeros(shape, np.int64)
    np.add.at(table.reshape(-1), rows.astype(np.int64) * shape[1] + columns, amounts)
    return table


def traits_from(device: Device, excerpt: Excerpt, vocabulary: int) -> Array:
    """The `Traits` struct of scales.cuh, for each token."""
    pairs, counts = np.unique(excerpt.olders[0].astype(np.int64) << 16 | excerpt.targets, return_counts=True)
    firsts, seconds, amounts = pairs >> 16, pairs & 0xFFFF, _root(counts)
    by_part = tally(excerpt.targets, excerpt.parts, (vocabulary, PARTS))
    ranks = np.argsort(np.argsort(-by_part.sum(axis=1), kind="stable"))

    def before(classes: Array) -> Array:
        return tally(seconds, classes[firsts], (vocabulary, CLASSES), amounts)

    def after(classes: Array) -> Array:
        return tally(firsts, classes[seconds], (vocabulary, CLASSES), amounts)

    def around(classes: Array) -> Array:
        return np.hstack([before(classes), after(classes)])

    def settle(classes: Array, company: Array | Callable[[Array], Array]) -> Array:
        for _ in range(ROUNDS):
            classes = _likest(device, company(classes) if callable(company) else company, classes)
        return classes

    main = settle(np.minimum(ranks, CLASSES - 1), around)
    coarse = settle(ranks % FEW_CLASSES, around)
    as_target = settle(ranks % CLASSES, before(main))
    topic = settle(ranks % FEW_CLASSES, _root(by_part))
    traits = np.zeros(vocabulary, TRAITS)
    traits["classes"] = np.column_stack([main, coarse, as_target, topic])
    traits["as_context"] = settle(ranks % CLASSES, after(main))
    traits["habit"] = _habits(by_part)
    return traits


def _root(counts: Array) -> Array:
    """Square roots keep a few frequent pairs from deciding everything."""
    return np.searchsorted(SQUARES, counts, "right")


def _likest(device: Device, profiles: Array, classes: Array) -> Array:
    """A round of k-means, in which a class's distance is the bits that it needs for a token's company."""
    tokens, width = profiles.shape
    sums = np.stack([profiles[classes == number].sum(axis=0) for number in range(classes.max() + 1)])
    smoothed = 256 * sums + 160  # five eighths of a count
    costs = np.searchsorted(SIXTEENTHS, smoothed.sum(axis=1, keepdims=True)) - np.searchsorted(
        SIXTEENTHS, smoothed
    )
    likest = device.empty(tokens)
    device.launch(
        LIKEST,
        blocks_for(device, LIKEST, tokens),
        profiles=device.upload(np.minimum(profiles, 2**13).astype(np.int16)),
        costs=device.upload(costs.astype(np.int16)),
        likest=likest,
        tokens=tokens,
        classes=len(costs),
        width=width,
    )
    return device.download(likest, np.uint8)


def _habits(by_part: Array) -> Array:
    """Six steps of rarity, by four of how much more often than by chance two uses share a part."""
    uses = by_part.sum(axis=1)
    rarities = np.searchsorted(2 ** np.array([8, 11, 13, 14, 15]), uses.sum() // (uses + 1))
    bursts = 2 * PARTS * (by_part * (by_part - 1)).sum(axis=1) // (uses * (uses - 1) + 1)
    return np.asarray(4 * rarities + np.searchsorted([3, 8, 32], bursts))
