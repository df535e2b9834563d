"""The count-table baselines: unigram, successor and trigram.

A row's key is its context above its target. A context is the last token above the one before it. The start
marker is never a target, so in a list of likely targets it stands for an empty place.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from keepgate.progress import Progress, unwatched
from keepgate_service.threads import in_threads

from ..arrays import Array, Flags, Indices, is_first, joined, pieces, places_in, ranks
from .counting import Counts, Tally, summed
from .tokens import START, Tokens

# A table's place here is how many earlier tokens it looks at.
BASELINES = ("unigram", "successor", "trigram")
LIST_LENGTH = 8
BLOCK_TOKENS = 2**20
# As many tokens or keys as stay near the processor from one operation to the next.
IN_CACHE = 2**17
SAMPLES, SAMPLE_TOKENS = 256, 2**12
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
    with ThreadPoolExecutor(1) as aside:
        held_out = aside.submit(_held_out_rows, splits, bits)
        triples = _count(training, bits, scratch, progress)
    targets, rows = held_out.result()
    results = np.zeros(len(rows), np.uint8)
    cuts = [*rows.searchsorted(np.array(triples.bounds[:-1], np.uint64) << np.uint64(32)), len(rows)]
    ranges = [rows[start:stop] for start, stop in pairwise(cuts)]

    def rank(number: int) -> tuple[list[Array], tuple[Indices, Indices]]:
        """The trigram's lists for the range's rows, and the range's counts of pairs."""
        tally, lists = triples.of_range(number), []
        for contexts, places in _unpacked(ranges[number]):
            lists.append(_lists_from(tally, contexts[is_first(contexts)], bits))
            wanted = contexts << bits | targets[places]
            rare = np.flatnonzero(~_is_among(wanted, tally.often))
            results[places[rare[~_is_among(wanted[rare], tally.once)]]] = NOVEL
        return lists, _pairs(tally, bits)

    trigrams = []

    def pairs() -> Iterator[tuple[Indices, Indices]]:
        for lists, counted in in_threads(rank, range(len(ranges))):
            trigrams.append(lists)
            progress("scoring baselines", len(trigrams), len(ranges))
            yield counted

    unigram, successor = _shorter_tables(pairs(), bits)

    def score(number: int) -> None:
        for (contexts, places), trigram in zip(_unpacked(ranges[number]), trigrams[number], strict=True):
            firsts, theirs, result = is_first(contexts), targets[places], results[places]
            _fill(trigram, successor[contexts[firsts] >> bits])
            lists = unigram, successor.take(contexts >> bits, 0), trigram.take(np.cumsum(firsts) - 1, 0)
            for depth, listed in enumerate(lists):
                is_there = listed == theirs[:, None]
                result |= is_there[:, 0].view(np.uint8) << 2 * depth
                result |= (is_there.view(np.uint64)[:, 0] != 0).view(np.uint8) << 2 * depth + 1
            results[places] = result

    list(in_threads(score, range(len(ranges))))
    return results


def _pairs(tally: Tally, bits: int) -> tuple[Indices, Indices]:
    """How often each last token had each target."""
    parts = [
        summed(keys[some] >> 2 * bits << bits | keys[some] & (2**bits - 1), counts[some])
        for keys, counts in tally.parts
        for some in pieces(len(keys), IN_CACHE)
    ]
    return summed(joined(keys for keys, _ in parts), joined(counts for _, counts in parts))


def _shorter_tables(pairs: Iterable[tuple[Indices, Indices]], bits: int) -> tuple[Array, Array]:
    """The unigram's list and the successor's lists, from counts of pairs whose first tokens ascend."""
    successor, singles = np.zeros((2**bits, LIST_LENGTH), np.uint16), np.zeros(2**bits)
    keys = counts = np.empty(0, np.int64)
    for more_keys, more_counts in pairs:
        singles += np.bincount(more_keys & (2**bits - 1), more_counts, 2**bits)
        keys, counts = summed(np.append(keys, more_keys), np.append(counts, more_counts))
        contexts = (keys >> bits)[is_first(keys >> bits)]
        successor[contexts] = _lists(keys, counts, contexts, bits)
        # The last token's pairs may go on in the next range.
        start = keys.searchsorted(contexts[-1] << bits) if len(keys) else 0
        keys, counts = keys[start:], counts[start:]
    seen = np.flatnonzero(singles)
    unigram = _lists(seen, singles[seen].astype(np.int64), np.zeros(1, np.int64), bits)
    _fill(successor, np.repeat(unigram, len(successor), axis=0))
    return unigram, successor


def _unpacked(rows: Array) -> Iterator[tuple[Indices, Indices]]:
    """The contexts and numbers of these rows, some at a time."""
    for some in pieces(len(rows), BLOCK_TOKENS):
        yield (rows[some] >> np.uint64(32)).view(np.int64), rows[some].view(np.int64) & (2**32 - 1)


def _grams(split: Tokens, block: slice, bits: int) -> tuple[Array, Array]:
    """For each token of the block: itself if it is a target, else 0; and its context."""
    ids, is_target = split.block(max(block.start - 2, 0), block.stop)
    if lacking := max(2 - block.start, 0):
        ids, is_target = np.pad(ids, (lacking, 0)), np.pad(is_target, (lacking, 0))
    last = ids[1:-1]
    contexts = last.astype(np.uint32) << bits
    # A context stops at its document's start marker.
    contexts |= ids[:-2] * (last != START)
    return ids[2:] * is_target[2:], contexts


def _held_out_rows(splits: Sequence[Tokens], bits: int) -> tuple[Array, Array]:
    """Every row's target; and each row's context above its number, in order."""
    count = sum(int(split.rows.sum()) for split in splits)
    targets, rows, done = np.empty(count, np.uint16), np.empty(count, np.uint64), 0
    for split in splits:
        for block in pieces(split.ids.count, BLOCK_TOKENS):
            ids, contexts = _grams(split, block, bits)
            wanted = np.flatnonzero(ids)
            some = slice(done, done := done + len(wanted))
            targets[some] = ids[wanted]
            rows[some] = contexts[wanted].astype(np.uint64) << np.uint64(32)
            rows[some] |= np.arange(some.start, some.stop, dtype=np.uint64)
    rows.sort()
    return targets, rows


def _count(training: Tokens, bits: int, scratch: Path, progress: Progress) -> Counts:
    total = training.ids.count
    starts = range(0, total, max(total // SAMPLES, SAMPLE_TOKENS))
    sample = joined(_grams(training, slice(start, start + SAMPLE_TOKENS), bits)[1] for start in starts)
    triples = Counts(scratch / "triples", bits, sample, total)

    def count(block: slice) -> None:
        stop = min(block.stop, total)
        parts = (slice(start, min(start + IN_CACHE, stop)) for start in range(block.start, stop, IN_CACHE))
        triples.add(_grams(training, part, bits) for part in parts)

    for done, _ in enumerate(in_threads(count, pieces(total, BLOCK_TOKENS)), 1):
        progress("counting baselines", min(done * BLOCK_TOKENS, total), total)
    return triples


def _spans(keys: Indices, contexts: Indices, bits: int) -> Indices:
    """Where each context's keys start and stop, less the start marker's, which stands for no target."""
    limits = np.stack([(contexts << bits) + 1, (contexts + 1) << bits], axis=1)
    return places_in(keys, limits.ravel()).reshape(-1, 2)


def _lists_from(tally: Tally, contexts: Indices, bits: int) -> Array:
    """As `_lists`. Targets that were seen once are in their order already."""
    lists = _lists(tally.often, tally.counts, contexts, bits)
    short = np.flatnonzero(lists[:, -1] == START)
    starts, stops = _spans(tally.once, contexts[short], bits).T
    taken = np.count_nonzero(lists[short], axis=1)
    more = np.minimum(stops - starts, LIST_LENGTH - taken)
    nth = ranks(more)
    targets = tally.once[np.repeat(starts, more) + nth] & (2**bits - 1)
    lists.ravel()[np.repeat(short * LIST_LENGTH + taken, more) + nth] = targets
    return lists


def _lists(keys: Indices, counts: Indices, contexts: Indices, bits: int) -> Array:
    """The likeliest targets after each of these contexts, which ascend. Ties go to the lowest id."""
    spans = _spans(keys, contexts, bits)
    sizes, lists = spans[:, 1] - spans[:, 0], np.zeros((len(contexts), LIST_LENGTH), np.uint16)
    # Each count above its distance from the end, so that a span's maximum also tells where it is.
    ranked = np.arange(len(keys), -1, -1, dtype=np.uint64)
    ranked[:-1] |= counts.view(np.uint64) << np.uint64(32)
    for place in range(LIST_LENGTH):
        if not len(left := np.flatnonzero(sizes > place)):
            break
        best = np.maximum.reduceat(ranked, spans.take(left, 0).ravel())[::2]
        where = len(keys) - (best.view(np.int64) & (2**32 - 1))
        lists[left, place], ranked[where] = keys[where] & (2**bits - 1), 0
    return lists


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
    if not len(keys):
        return np.zeros(len(wanted), bool)
    return np.asarray(keys.take(places_in(keys, wanted), mode="clip") == wanted)
