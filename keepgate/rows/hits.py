"""A column of 0s and 1s as the bits of one number, so that rows are compared a word at a time."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

from keepgate.rows.split import Column, as_bytes
from keepgate.structs import Struct


class Hits(Struct):
    bits: int
    """Columns of one length have their rows in the same places."""
    count: int
    is_whole: bool
    """Whether the column had whole numbers, and not floats."""

    def among(self, other: "Hits") -> "Hits":
        bits = self.bits & other.bits
        return Hits(bits, bits.bit_count(), self.is_whole)


def hits_in(column: Column) -> Hits | None:
    """None unless every row is 0 or 1."""
    if (marks := as_bytes(column)) is None:
        return None
    # Each eighth of the rows takes one bit of every byte.
    width = len(marks) // 8 + 1
    bits = seen = int.from_bytes(marks[:width], "little")
    for place in range(1, 8):
        eighth = int.from_bytes(marks[place * width : (place + 1) * width], "little")
        bits, seen = bits | eighth << place, seen | eighth
    if seen & _high_bits(width):
        return None
    return Hits(bits, bits.bit_count(), not (column and isinstance(column[0], float)))


@lru_cache(maxsize=2)
def _high_bits(width: int) -> int:
    return int.from_bytes(b"\xfe" * width)


def squared_leads(ours: Sequence[Hits], theirs: Sequence[Hits]) -> int:
    """The sum over the rows of (our hits on the row - theirs)²."""
    # Each row's count is kept in binary, so that many seeds take only a few numbers.
    digits = [
        (sign << place, bits) for sign, side in ((1, ours), (-1, theirs)) for place, bits in _counts(side)
    ]
    alone = sum([weight**2 * bits.bit_count() for weight, bits in digits])
    return alone + 2 * sum(
        [a * b * (one & other).bit_count() for (a, one), (b, other) in combinations(digits, 2)]
    )


def _counts(side: Sequence[Hits]) -> list[tuple[int, int]]:
    """Each binary place of a row's number of hits, with the rows that have a 1 there."""
    places = [0] * len(side).bit_length()
    for hits in side:
        carry = hits.bits
        for place, bits in enumerate(places):
            places[place], carry = (bits ^ carry, bits & carry) if bits else (carry, 0)
            if not carry:
                break
    return [(place, bits) for place, bits in enumerate(places) if bits]
