"""A column of 0s and 1s as the bits of one number, so that rows are compared a word at a time."""

from collections.abc import Callable, Sequence
from itertools import combinations

from keepgate.rows.split import Column, as_bytes
from keepgate.structs import Struct


class Hits(Struct):
    bits: int
    """Columns of one length and packing have their rows in the same places."""
    count: int
    is_whole: bool
    """Whether the column had whole numbers, and not floats."""

    def among(self, other: "Hits") -> "Hits":
        bits = self.bits & other.bits
        return Hits(bits, bits.bit_count(), self.is_whole)


Packing = Callable[[bytes], int | None]
"""Gives a bit for each byte, or None unless each is 0 or 1."""
_AS_DIGITS = b"01".ljust(256, b"?")


def bits_of(marks: bytes) -> int | None:
    digits = marks.translate(_AS_DIGITS)
    return None if b"?" in digits else int(b"0" + digits, 2)


def hits_in(column: Column, packing: Packing = bits_of) -> Hits | None:
    """None unless every row is 0 or 1."""
    if (marks := as_bytes(column)) is None or (bits := packing(marks)) is None:
        return None
    return Hits(bits, bits.bit_count(), not (column and isinstance(column[0], float)))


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
