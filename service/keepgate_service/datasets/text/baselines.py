"""The count-table baselines: unigram, successor and trigram.

A row's key is its context above its target. A context is the last token above the one before it. The start
marker is never a target, so in a list of likely targets it stands for an empty place.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keepgate.progress import Progress, unwatched

from ..arrays import Array, Flags, Indices, bounds_of, in_threads, is_first, joined, ranks
from .counting import Counts
from .tokens import START, Tokens

# A table's place here is how many earlier tokens it looks at.
BASELINES = ("unigram", "successor", "trigram")
LIST_LENGTH = 8
BLOCK_TOKENS = 2**22
SIEVE_BITS = 26
# What is known of a row takes one byte: a bit for each table's top1, one for each top8, and this.
NOVEL = 1 << 2 * len(BASELINES)


def score_baselines(
    training: Tokens, splits: Sequence[Tokens], scratch: Path, progress: Progress = unwatched
) -> Iterator[dict[str, Flags]]:
    """For each split: `TABLE/top1` and `TABLE/top8` by row, and `novel` where training lacks its trigram."""
    names = [f"{name}/{metric}" for name in BASELINES for metric in ("top1", "top8")]
    cuts = np.cumsum([split.rows.sum() for split in splits])[:-1]
    for result in np.split(_results(training, splits, scratch, progress), cuts):
        yield {name: result & (1 << bit) > 0 for bit, name in enumerate([*names, "novel"])}


def _results(training: Tokens, splits: Sequence[Tokens], scratch: Path, progress: Progress) -> Array:
    """A byte for each row of each split."""
    bits = (training.spelling.vocabulary - 1).bit_length()
    targets, rows = _held_out_rows(splits, bits)
    sieve = np.zeros(2 ** min(2 * bits, SIEVE_BITS), bool)
    for some in _steps(len(rows)):
        sieve[(rows[some] >> np.uint64(32)).view(np.int64) & (len(sieve) - 1)] = True
    singles, pairs, triples = _count(training, bits, sieve, scratch, progress)

    singles[START] = 0
    seen = np.flatnonzero(singles)
    unigram = _lists(seen, singles[seen], np.zeros(1, np.int64), bits)
    successor = np.zeros((2**bits, LIST_LENGTH), np.uint16)
    for low, high in pairs.ranges(bits):
        contexts = np.arange(low >> bits, min(high >> bits, len(successor)))
        successor[contexts] = _lists(*pairs.between(low, high), contexts, bits)
    _fill(successor, np.repeat(unigram, len(successor), axis=0))
    results = np.zeros(len(rows), np.uint8)

    def score_range(limits: tuple[int, int]) -> None:
        low, high = (min(limit >> bits << 32, 2**64 - 1) for limit in limits)
        mine = rows[rows.searchsorted(np.uint64(low)) : rows.searchsorted(np.uint64(high))]
        if not len(mine):
            return
        keys, counts = triples.between(*limits)
        for some in _steps(len(mine)):
            contexts, places = (part.view(np.int64) for part in np.divmod(mine[some], np.uint64(2**32)))
            firsts, theirs = is_first(contexts), targets[places]
            trigram = _lists(keys, counts, contexts[firsts], bits)
            _fill(trigram, successor[contexts[firsts] >> bits])
            lists = unigram, successor[contexts >> bits], trigram[np.cumsum(firsts) - 1]
            result = ~_is_among(contexts << bits | theirs, keys) * np.uint8(NOVEL)
            for depth, listed in enumerate(lists):
                is_there = listed == theirs[:, None]
                result |= is_there[:, 0].view(np.uint8) << 2 * depth
                result |= (is_there.view(np.uint64)[:, 0] != 0).view(np.uint8) << 2 * depth + 1
            results[places] = result

    ranges = list(triples.ranges(bits))
    for done, _ in enumerate(in_threads(score_range, ranges), 1):
        progress("scoring baselines", done, len(ranges))
    return results


def _steps(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_TOKENS) for start in range(0, count, BLOCK_TOKENS))


def _grams(split: Tokens, block: slice, bits: int) -> tuple[Array, Array, Array]:
    """For each token of the block: itself if it is a target, else 0; the token before; and its context."""
    ids, is_target = split.block(max(block.start - 2, 0), block.stop)
    if lacking := max(2 - block.start, 0):
        ids, is_target = np.pad(ids, (lacking, 0)), np.pad(is_target, (lacking, 0))
    last = ids[1:-1]
    contexts = last.astype(np.uint32) << bits
    # A context stops at its document's start marker.
    contexts |= ids[:-2] * (last != START)
    return ids[2:] * is_target[2:], last, contexts


def _held_out_rows(splits: Sequence[Tokens], bits: int) -> tuple[Array, Array]:
    """Every row's target; and each row's context above its number, in order."""
    count = sum(int(split.rows.sum()) for split in splits)
    targets, rows, done = np.empty(count, np.uint16), np.empty(count, np.uint64), 0
    for split in splits:
        for block in _steps(split.ids.count):
            ids, _, contexts = _grams(split, block, bits)
            wanted = np.flatnonzero(ids)
            some = slice(done, done := done + len(wanted))
            targets[some] = ids[wanted]
            rows[some] = contexts[wanted].astype(np.uint64) << np.uint64(32)
            rows[some] |= np.arange(some.start, some.stop, dtype=np.uint64)
    rows.sort()
    return targets, rows


def _count(
    training: Tokens, bits: int, sieve: Flags, scratch: Path, progress: Progress
) -> tuple[Indices, Counts, Counts]:
    """Of single targets, of pairs, and of the triples whose context the sieve lets through."""
    pairs, triples = Counts(scratch / "pairs"), Counts(scratch / "triples")
    low_bits = np.uint64(2**bits - 1)

    def is_wanted(keys: Array) -> Flags:
        is_held_out = sieve.take((keys.view(np.int64) >> bits) & (len(sieve) - 1))
        return np.asarray(is_held_out & (keys & low_bits != START))

    def count(block: slice) -> Indices:
        targets, last, contexts = _grams(training, block, bits)
        keys = last.astype(np.uint32) << bits
        keys |= targets
        pairs.add(keys, lambda keys: keys & low_bits != START)
        keys = contexts.astype(np.uint64)
        keys <<= np.uint64(bits)
        keys |= targets
        triples.add(keys, is_wanted)
        return np.bincount(targets, minlength=2**bits)

    singles, total = np.zeros(2**bits, np.int64), training.ids.count
    for done, more in enumerate(in_threads(count, _steps(total)), 1):
        singles += more
        progress("counting baselines", min(done * BLOCK_TOKENS, total), total)
    return singles, pairs, triples


def _lists(keys: Indices, counts: Indices, contexts: Indices, bits: int) -> Array:
    """The likeliest targets after each of these contexts, which ascend. Ties go to the lowest id."""
    starts, stops = keys.searchsorted(contexts << bits), keys.searchsorted((contexts + 1) << bits)
    sizes = stops - starts
    wanted = np.repeat(starts, sizes) + ranks(sizes)
    counts = counts[wanted]
    # One sort orders by context, count and target. For all three to fit, a large count becomes its rank.
    large = np.flatnonzero(counts >= 2**16)
    counts[large] = 2**16 + np.unique(counts[large], return_inverse=True)[1]
    order = np.repeat(np.arange(len(contexts)) << 36, sizes)
    order |= (2**20 - 1 - counts) << 16
    order |= keys[wanted] & (2**bits - 1)
    order.sort()
    places = bounds_of(sizes)[:-1, None] + np.arange(LIST_LENGTH)
    is_filled = np.arange(LIST_LENGTH) < sizes[:, None]
    return joined([order.astype(np.uint16), np.zeros(LIST_LENGTH, np.uint16)], np.uint16)[places] * is_filled


def _fill(lists: Array, shorter: Array) -> None:
    """Fill each list's empty places from that of the next shorter table."""
    short = np.flatnonzero(lists[:, -1] == START)
    own, shorter = lists[short], shorter[short]
    filled, sizes = own.copy(), np.count_nonzero(own, axis=1)
    for offered in shorter.T:
        is_new = (own == offered[:, None]).view(np.uint64)[:, 0] == 0
        taking = np.flatnonzero(is_new & (sizes < LIST_LENGTH))
        filled[taking, sizes[taking]] = offered[taking]
        sizes[taking] += 1
    lists[short] = filled


def _is_among(wanted: Indices, keys: Indices) -> Flags:
    return np.asarray(np.append(keys, -1)[keys.searchsorted(wanted)] == wanted)
