"""Array helpers that every kind of dataset uses."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

SEARCHED_AT_ONCE = 2**12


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


def pieces(count: int, size: int) -> Iterator[slice]:
    """Of an array with this many values."""
    return (slice(start, start + size) for start in range(0, count, size))


def places_in(ordered: Array, wanted: Array) -> Indices:
    """`searchsorted` for values that are nearly in order. A few at a time keep to one cached stretch."""
    return joined(ordered.searchsorted(wanted[some]) for some in pieces(len(wanted), SEARCHED_AT_ONCE))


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
