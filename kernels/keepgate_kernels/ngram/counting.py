"""Kneser-Ney's counts.

A corpus of two billion tokens has more grams than a card has memory, so no table of them all is ever made.
Rows are taken in parts, by their last token, and a part's contexts are grown a token at a time: a sort lists
each context's followers, and another the tokens that come before it. One walk over the parts finds the
discounts. To score a panel, a second walk grows only the contexts that the panel's rows have.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keepgate_kernels.device import Buffer, Device, Halt, never
from keepgate_kernels.ngram.kernels import BACKOFFS, RARITIES, blocks_for
from keepgate_kernels.ngram.text import Cursor, Lists, Text
from keepgate_kernels.source import Array

WHOLE_MASS = 1 << BACKOFFS.constant("MASS_BITS")
RARE = RARITIES.constant("RARE")
# A row takes about 40 bytes while its part is counted. No result depends on these.
PART_ROWS = {"cuda": 2**27, "host": 2**24}


class Halted(Exception):
    """Counting was asked to stop."""


@dataclass(frozen=True)
class Summary:
    """All that Kneser-Ney needs to know of the whole corpus, beyond the counts of a row's own contexts."""

    discounts: Array
    """D1, D2 and D3, for each length of gram."""
    unigram: Array
    """Each token's count after the empty context."""
    frequencies: Array
    """How many rows end in each token."""
    distinct: Array
    """How many different grams there are of each length."""

    @property
    def order(self) -> int:
        return len(self.discounts)

    def unigram_masses(self) -> Array:
        # Python's integers, since a count times the whole mass can pass 64 bits.
        counts, total = self.unigram.astype(object), int(self.unigram.sum())
        uniform = WHOLE_MASS // len(counts)
        if not total:
            return np.full(len(counts), uniform, np.uint64)
        taken = np.array([0, *self.discounts[0].tolist()], object)[np.minimum(self.unigram, 3)]
        backoff = taken.sum() // total
        return np.array((counts * WHOLE_MASS - taken) // total + backoff * uniform // WHOLE_MASS, np.uint64)


@dataclass(frozen=True)
class Level:
    """The contexts of one length, on a device."""

    olders: Lists
    """For each context that is a token shorter, the tokens before it that make it one of these."""
    followers: Lists
    pruned: Buffer | None = None
    """For each context, the sum of the counts of the followers that were left out."""


def discounts_from(rarities: Sequence[int]) -> list[int]:
    """From how many grams of one length have the counts 1, 2, 3 and 4."""
    n = [0, *rarities]
    if all(rarities):
        s = n[1] + 2 * n[2]
        found = [WHOLE_MASS * (i * n[i] * s - (i + 1) * n[1] * n[i + 1]) // (n[i] * s) for i in (1, 2, 3)]
        if min(found) >= 0:
            return found
    return [i * WHOLE_MASS // 2 for i in (1, 2, 3)]


def parts(text: Text, wanted: Array | None = None) -> Iterator[range]:
    """Runs of token ids that few enough rows end in, or single ids. Each begins and ends with a wanted id."""
    sums = np.r_[0, text.rows_after.cumsum()]
    left = np.flatnonzero(text.rows_after if wanted is None else wanted)
    while len(left):
        fit = max(
            1, int(np.searchsorted(sums[left + 1], sums[left[0]] + PART_ROWS[text.device.kind], "right"))
        )
        yield range(int(left[0]), int(left[fit - 1]) + 1)
        if len(left := left[fit:]):
            text.device.trim()  # the next part's arrays have other sizes


def summarise(text: Text, order: int, halt: Halt = never) -> Summary:
    device = text.device
    unigram = np.zeros(text.vocabulary, np.int64)
    # For each length, how many grams have each of the counts 1 to RARE.
    rarities = np.zeros((order, RARE), np.int64)
    grams = np.zeros(order, np.int64)
    # A row whose context occurs once is dropped: that gram of its, and each longer one, has the count 1.
    dropped = np.array([text.rows_with(length) for length in range(order)])
    for part in parts(text):
        cursor = text.rows(part)
        while cursor.count:
            if halt():
                raise Halted
            length = cursor.length
            followers = cursor.followers(is_longest=length == order - 1)
            dropped[length] -= cursor.count
            if length:
                rarities[length] += _rarities(device, followers)
                grams[length] += followers.entries
            else:
                unigram[device.download(followers.tokens, np.uint16)] += followers.counts(device)
            del followers
            if length == order - 1:
                break
            cursor = cursor.lengthened(cursor.olders(fewest=2))
    rarities[0] = [np.count_nonzero(unigram == i + 1) for i in range(RARE)]
    grams[0] = np.count_nonzero(unigram)
    rarities[:, 0] += dropped
    discounts = np.array([discounts_from(row) for row in rarities.tolist()], np.uint64)
    return Summary(
        discounts,
        unigram.astype(np.uint32),
        text.rows_after.astype(np.uint32),
        (grams + dropped).astype(np.uint32),
    )


def levels_for(training: Cursor, wanted: Cursor | None, order: int, fewest: int = 1) -> Iterator[Level]:
    """The counts of the contexts that the wanted rows have, or else of all that occur `fewest` times."""
    while training.length < order - 1:
        olders = (wanted or training).olders(fewest)
        training = training.lengthened(olders)
        if not training.count:
            return
        wanted = wanted and wanted.lengthened(olders)
        yield Level(olders, training.followers(is_longest=training.length == order - 1))


def _rarities(device: Device, lists: Lists) -> Array:
    found = device.zeros(8 * RARE)
    blocks = blocks_for(device, RARITIES, lists.entries)
    device.launch(RARITIES, blocks, lists=lists.pack(), found=found, entries=lists.entries)
    return device.download(found, np.int64)


class Tables:
    """The `Counts` struct of kneser_ney.cuh, and the memory that it points to."""

    def __init__(self, device: Device, summary: Summary, unigram: Buffer, levels: Sequence[Level]) -> None:
        packed = np.zeros(len(levels), BACKOFFS.struct("Level"))
        self._held: list[object] = [unigram, levels]
        for index, level in enumerate(levels):
            contexts = level.olders.entries
            self._held.append(backoffs := device.empty(8 * contexts))
            packed[index] = BACKOFFS.pack(
                "Level",
                olders=level.olders.pack(),
                followers=level.followers.pack(),
                pruned=level.pruned or 0,
                backoffs=backoffs,
                discounts=summary.discounts[index + 1],
            )[0]
            device.launch(
                BACKOFFS, blocks_for(device, BACKOFFS, contexts), level=packed[index], contexts=contexts
            )
        self._held.append(placed := device.upload(packed))
        self.fields = {
            "unigram": unigram,
            "levels": placed,
            "vocabulary": len(summary.unigram),
            "longest": len(levels),
        }
