"""A self-contained model's grams: the most useful that fit in a given size.

A follower that is left out gives its whole count to its context's backoff, so the masses still sum to one.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keepgate_kernels.device import Device, Halt
from keepgate_kernels.ngram import golomb
from keepgate_kernels.ngram.counting import Halted, Level, Summary, levels_for, parts
from keepgate_kernels.ngram.text import Lists, Text
from keepgate_kernels.source import Array

# Every quarter of a power of two, for a logarithm in whole numbers.
QUARTER_POWERS = np.array([math.isqrt(math.isqrt(1 << (quarter + 32))) for quarter in range(4 * 33)])


@dataclass(frozen=True)
class Grams:
    """The contexts of one length, in order of parent and token, and their followers in order likewise."""

    parents: Array
    """For each context, the number of the one that lacks its oldest token."""
    olders: Array
    """For each context, its oldest token."""
    totals: Array
    """Its followers' counts, those left out included."""
    contexts: Array
    """For each follower, the number of its context."""
    tokens: Array
    counts: Array

    @property
    def pruned(self) -> Array:
        """For each context, the sum of the counts of the followers that were left out."""
        sums = np.r_[0, self.counts.cumsum()]
        return np.asarray(self.totals - np.diff(sums[_firsts(self.contexts, len(self.totals))]))


def prune(text: Text, summary: Summary, budget: int, halt: Halt) -> list[Grams]:
    """As many grams as take at most `budget` bytes."""
    # A context this rare would not be kept, and leaving it out at once bounds the memory.
    fewest = 1 if budget > 4 * text.count else max(2, text.count // (4 * budget))
    levels = _candidates(text, summary.order, fewest, halt)
    worths = list(_worths(levels, summary))
    limits = np.unique(np.concatenate([np.zeros(0, np.int64), *worths]))

    def above(place: int) -> list[Grams]:
        """The followers that are worth at least this limit, with their contexts."""
        return _kept(levels, [worth >= limits[place] for worth in worths]) if place < len(limits) else []

    def fits(place: int) -> bool:
        return golomb.coded_bytes(_columns(above(place))) <= budget

    return above(bisect.bisect_left(range(len(limits)), True, key=fits))


def _candidates(text: Text, order: int, fewest: int, halt: Halt) -> list[Grams]:
    """Parts have different last tokens, so their contexts are numbered on from one another's."""
    pieces: list[list[Grams]] = [[] for _ in range(order - 1)]
    for part in parts(text):
        first_parent = 0
        for found, level in zip(pieces, levels_for(text.rows(part), None, order, fewest), strict=False):
            if halt():
                raise Halted
            first = sum(len(piece.totals) for piece in found)
            found.append(_downloaded(text.device, level, first_parent, first, fewest // 4))
            first_parent = first
    columns = ([vars(piece).values() for piece in found] for found in pieces if found)
    return [Grams(*map(np.concatenate, zip(*level, strict=True))) for level in columns]


def _downloaded(device: Device, level: Level, first_parent: int, first: int, least_count: int) -> Grams:
    def owners(lists: Lists, entries: Array) -> Array:
        return np.asarray(np.searchsorted(device.download(lists.firsts, np.uint32), entries, "right") - 1)

    followers, counts = level.followers, level.followers.counts(device).astype(np.int64)
    kept = np.flatnonzero(counts >= least_count)
    return Grams(
        parents=owners(level.olders, np.arange(level.olders.entries)) + first_parent,
        olders=device.download(level.olders.tokens, np.uint16),
        totals=np.diff(np.r_[0, counts.cumsum()][device.download(followers.firsts, np.uint32)]),
        contexts=owners(followers, kept) + first,
        tokens=device.download(followers.tokens, np.uint16)[kept],
        counts=counts[kept],
    )


def _worths(levels: Sequence[Grams], summary: Summary) -> Iterator[Array]:
    """About what each follower saves: its discounted count, times its gain on the shorter context."""
    keys = np.arange(len(summary.unigram))
    shares = _quarter_log(summary.unigram) - _quarter_log(summary.unigram.sum(keepdims=True))
    for grams in levels:
        shorter = np.searchsorted(keys, grams.parents[grams.contexts] << 16 | grams.tokens)
        known = np.r_[shares, 0][shorter]
        keys = grams.contexts << 16 | grams.tokens
        shares = _quarter_log(grams.counts) - _quarter_log(grams.totals)[grams.contexts]
        # The last term parts followers of equal worth, so that the size can be met closely.
        yield (4 * grams.counts - 3) * np.maximum(1, shares - known + 4) << 8 | keys % 251


def _quarter_log(counts: Array) -> Array:
    return np.asarray(np.searchsorted(QUARTER_POWERS, np.asarray(counts, np.int64) << 8, "right"))


def _kept(levels: Sequence[Grams], chosen: Sequence[Array]) -> list[Grams]:
    """The chosen followers, with the contexts that they have or that lead to those."""
    needed, children = [], np.zeros(0, np.int64)
    for grams, followers in zip(reversed(levels), reversed(chosen), strict=True):
        needed.append(is_needed := np.zeros(len(grams.totals), bool))
        is_needed[grams.contexts[followers]] = is_needed[children] = True
        children = grams.parents[is_needed]
    kept, numbers = [], np.zeros(1, np.int64)
    for grams, followers, contexts in zip(levels, chosen, reversed(needed), strict=True):
        if contexts.any():
            parents, numbers = numbers[grams.parents[contexts]], contexts.cumsum() - 1
            by_follower = numbers[grams.contexts[followers]], grams.tokens[followers], grams.counts[followers]
            kept.append(Grams(parents, grams.olders[contexts], grams.totals[contexts], *by_follower))
    return kept


def _firsts(owners: Array, count: int) -> Array:
    """Where each of `count` lists begins, and where the last ends, given the list that owns each entry."""
    return np.asarray(np.r_[0, np.bincount(owners, minlength=count).cumsum()])


def _columns(levels: Sequence[Grams]) -> list[Array]:
    """Small numbers that code well: the lengths of the lists, and the gaps between their tokens."""
    columns, parents = [], 1
    for grams in levels:
        for owners, tokens, count in (
            (grams.parents, grams.olders, parents),
            (grams.contexts, grams.tokens, parents := len(grams.totals)),
        ):
            gaps = np.where(np.diff(owners, prepend=-1), tokens, np.diff(tokens, prepend=0) - 1)
            columns += [np.bincount(owners, minlength=count), gaps]
        columns += [grams.counts - 1, grams.pruned]
    return columns


def pack_grams(levels: Sequence[Grams]) -> Array:
    return golomb.encode(_columns(levels))


def unpack_grams(code: Array, vocabulary: int) -> list[Grams]:
    def lists(lengths: Array, gaps: Array, count: int) -> tuple[Array, Array]:
        if len(lengths) != count or lengths.sum() != len(gaps):
            raise ValueError("its lists of grams do not fit one another")
        owners, sums = np.repeat(np.arange(count), lengths), np.r_[0, (gaps + 1).cumsum()]
        tokens = sums[1:] - sums[_firsts(owners, count)[owners]] - 1
        if tokens.max(initial=0) >= vocabulary:
            raise ValueError("a gram has a token outside the vocabulary")
        return owners, tokens.astype(np.uint16)

    levels, parents = [], 1
    for children, olders, followers, tokens, counts, pruned in itertools.batched(golomb.decode(code), 6):
        by_context = lists(children, olders, parents)
        contexts, tokens = lists(followers, tokens, parents := len(olders))
        totals = pruned.copy()
        np.add.at(totals, contexts, counts + 1)
        if (len(totals), len(counts)) != (parents, len(tokens)) or totals.sum() >= 2**31:
            raise ValueError("its counts do not fit its grams")
        levels.append(Grams(*by_context, totals, contexts, tokens, counts + 1))
    return levels


def placed(device: Device, levels: Sequence[Grams]) -> list[Level]:
    """The grams on the device."""

    def lists(owners: Array, count: int, tokens: Array, counts: Array | None = None) -> Lists:
        before = None if counts is None else device.upload(np.r_[0, counts.cumsum()].astype(np.uint32))
        firsts = device.upload(_firsts(owners, count).astype(np.uint32))
        return Lists(firsts, device.upload(tokens), before, len(tokens))

    sizes = [1, *(len(grams.totals) for grams in levels)]
    return [
        Level(
            lists(grams.parents, parents, grams.olders),
            lists(grams.contexts, len(grams.totals), grams.tokens, grams.counts),
            device.upload(grams.pruned.astype(np.uint32)),
        )
        for grams, parents in zip(levels, sizes, strict=False)
    ]
