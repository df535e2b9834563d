"""Array helpers that every kind of dataset uses."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

# Each thread holds a batch and its temporary arrays, so more of them cost memory.
THREADS = min(os.cpu_count() or 1, 8)


def in_threads[Given, Made](work: Callable[[Given], Made], batches: Iterable[Given]) -> Iterator[Made]:
    """`map`, in order, with only a few batches in memory. NumPy and Arrow let other threads run."""
    batches = iter(batches)
    if len(first := list(islice(batches, 2))) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        waiting: deque[Future[Made]] = deque()
        for batch in chain(first, batches):
            waiting.append(pool.submit(work, batch))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def joined(parts: Iterable[Array], dtype: type = np.int64) -> Array:
    """`np.concatenate`, which also takes no parts at all."""
    return np.concatenate([np.empty(0, dtype), *parts])


def bounds_of(sizes: Array) -> Indices:
    """Where each of these things begins if they are laid end to end, and where the last one ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def ranks(sizes: Array) -> Indices:
    """0 to size - 1 for each size in turn."""
    bounds = bounds_of(sizes)
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], sizes)


def is_first(ordered: Array) -> Flags:
    """Where each run of equal values begins."""
    flags = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=flags[1:])
    return flags


def count_distinct(values: Array) -> int:
    return int(np.count_nonzero(is_first(np.sort(values))))


def first_seen(keys: Array) -> Indices:
    """The places of the keys that are no copy of an earlier one, in order."""
    # `np.unique` would hold one more copy, and 100 MB of text can be 50 million documents.
    order = np.argsort(keys, kind="stable")
    return np.sort(order[is_first(keys[order])])
