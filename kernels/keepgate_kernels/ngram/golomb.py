"""Arrays of whole numbers in an exponential Golomb code.

A compression library's output changes between its versions, and a model's digest must not.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from keepgate_kernels.source import Array

POWERS = 1 << np.arange(40)
# An array opens with its length and its shift, in this many bits each.
HEADER_BITS = 32
SAMPLE = 4096


def coded_bytes(arrays: Sequence[Array]) -> int:
    return -(-sum(2 * HEADER_BITS + _cost(array, _best_shift(array)) for array in arrays) // 8)


def encode(arrays: Sequence[Array]) -> Array:
    """For each array: the header, each number's width in unary, and then their bits, a place at a time."""
    bits = [np.zeros(0, np.uint8)]
    for array in arrays:
        shift = _best_shift(array)
        raised, widths = array + POWERS[shift], _widths(array, shift)
        unary = np.zeros((widths - shift + 1).sum(), np.uint8)
        unary[(widths - shift + 1).cumsum() - 1] = 1
        bits += [np.unpackbits(np.array([len(array), shift], ">u4").view(np.uint8)), unary]
        bits += [
            (raised[widths > place] >> place & 1).astype(np.uint8) for place in range(widths.max(initial=0))
        ]
    return np.packbits(np.concatenate(bits))


def decode(code: Array) -> Iterator[Array]:
    """Raises ValueError or IndexError if the code is cut short or malformed."""
    bits = np.unpackbits(code)
    while len(bits) >= 2 * HEADER_BITS:
        length, shift = np.packbits(bits[: 2 * HEADER_BITS]).view(">u4").tolist()
        bits = bits[2 * HEADER_BITS :]
        ends = np.r_[0, np.flatnonzero(bits[: length * len(POWERS)])[:length] + 1]
        widths, bits = np.diff(ends) - 1 + shift, bits[ends[length] :]
        raised = POWERS[widths]
        for place in range(widths.max(initial=0)):
            taken = np.flatnonzero(widths > place)
            raised[taken] |= bits[: len(taken)].astype(np.int64) << place
            bits = bits[len(taken) :]
        yield raised - POWERS[shift]


def _widths(array: Array, shift: int) -> Array:
    return np.asarray(np.searchsorted(POWERS, array + POWERS[shift], "right") - 1)


def _cost(array: Array, shift: int) -> int:
    return int(2 * _widths(array, shift).sum()) + (1 - shift) * len(array)


def _best_shift(array: Array) -> int:
    sample = array[:: len(array) // SAMPLE + 1]
    return min(range(16), key=lambda shift: _cost(sample, shift))
