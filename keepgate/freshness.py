"""When held-out data is fresh. The service and the verifier both ask here.

A slice is fresh only if no lab could have read it through Keepgate, and no model that is scored on it has
trained on it. Labs can read every training split, so the first covers the second. A panel is read by design,
and only the second applies to it.
"""

from collections.abc import Container, Iterable

from keepgate.sheet.facts import Frozen

# Unrelated data shares a stock line here and there, so less than this share of the rows counts as none.
MOST_SHARED = 1 / 20


class Overlap(Frozen):
    """Some rows of a held-out split are also in another split. Each is named by its file."""

    split: str
    rows: int
    other: str
    shared: int
    is_readable: bool
    """Whether labs can read the other."""


def is_much(overlaps: Iterable[Overlap]) -> bool:
    """Whether these overlaps of one split are too much, taking it that no two are of the same rows."""
    shares: dict[str, float] = {}
    for overlap in overlaps:
        shares[overlap.other] = max(shares.get(overlap.other, 0), overlap.shared / overlap.rows)
    return sum(shares.values()) >= MOST_SHARED


def is_spent(split: str, overlaps: Iterable[Overlap], opened: Container[str]) -> bool:
    """Of a sealed slice, given its overlaps and the slices that have been opened."""
    return split in opened or is_much(each for each in overlaps if each.is_readable or each.other in opened)


def was_trained_on(split: str, overlaps: Iterable[Overlap], trainings: Container[str]) -> bool:
    """Of a panel or practice slice, given the training splits of a model and of all that it started from."""
    return split in trainings or is_much(each for each in overlaps if each.other in trainings)
