"""Kneser-Ney's counts for one row at a time, as generating needs them.

A context that is met for the first time costs a pass over the training split. Its counts are then kept,
for every model that refers to that split.
"""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from keepgate_kernels.ngram.pruning import Grams
from keepgate_kernels.ngram.text import Cursor, Lists, Text
from keepgate_kernels.rows import START_MARKER

# By a context's tokens, the latest first, and whether it is a model's longest. None if training lacks it.
_COUNTED: WeakKeyDictionary[Text, dict[tuple[tuple[int, ...], bool], Grams | None]] = WeakKeyDictionary()


def grams_after(training: Text, past: Sequence[int], order: int) -> Iterator[Grams]:
    """For each length, from 1, the one context that the row has, as long as training saw it."""
    counted, device = _COUNTED.setdefault(training, {}), training.device
    context: tuple[int, ...] = ()
    rows: Cursor | None = None
    for token in past[:-order:-1]:
        context += (int(token),)
        key = context, len(context) == order - 1
        if key not in counted:
            if rows and rows.length == len(context) - 1:
                rows = rows.lengthened(Lists.of_one(device, context[-1]))
            else:
                rows = training.rows_after_context(context)
            counted[key] = _grams(rows, context[-1], is_longest=key[1]) if rows.count else None
        if not (grams := counted[key]):
            return
        yield grams
        if token == START_MARKER:
            return


def _grams(rows: Cursor, oldest: int, is_longest: bool) -> Grams:
    followers = rows.followers(is_longest)
    counts = followers.counts(rows.text.device).astype(np.int64)
    return Grams(
        parents=np.zeros(1, np.int64),
        olders=np.array([oldest], np.uint16),
        totals=counts.sum(keepdims=True),
        contexts=np.zeros(len(counts), np.int64),
        tokens=rows.text.device.download(followers.tokens, np.uint16),
        counts=counts,
    )
