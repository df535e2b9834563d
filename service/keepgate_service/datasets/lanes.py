"""Which items each split may take.

Unless the user gave the splits, a unit's key, which is a hash of its content, puts it in one of five lanes
and gives it a place there. The panel, the practice slice and the sealed slices are each the head of one lane.
So with other options or more data a slice is still made of much the same items, and none moves into a panel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Indices, bounds_of, is_first
from .inputs import Inputs
from .recipe import SEALED_SLICES, DatasetError

UNSEALED = 2
LANES = UNSEALED + SEALED_SLICES
# The most of a small dataset that is held out, as one part in this many.
PANEL_SHARE, SLICE_SHARE = 10, 20


@dataclass(frozen=True)
class Plan:
    training: Indices
    """In order. Whatever a held-out split takes is then removed."""
    candidates: list[Indices]
    """For the panel, the practice slice and each sealed slice, the items that it may take, in order."""
    is_given: bool


def given(sizes: Sequence[int], inputs: Inputs) -> Plan:
    """From how many items each given split has, in the order in which they were read."""
    for place, (part, size) in enumerate(zip(inputs.splits, sizes, strict=False)):
        if part and not size:
            raise DatasetError(f"{inputs.name_of(place)} holds nothing to predict")
    training, *candidates = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return Plan(training, candidates, is_given=True)


def by_hash(items: Indices, keys: Indices, sizes: Indices, too_few: str) -> Plan:
    """`keys` and `sizes` are those of `items`. `too_few` is the refusal if they are all one unit."""
    if not len(keys) or keys.min() == keys.max():
        raise DatasetError(too_few)
    total, held = int(sizes.sum()), 0
    lanes = (keys % LANES).astype(np.uint8)
    heads: list[Indices] = []
    for lane in range(LANES):
        members = np.flatnonzero(lanes == lane)
        members = members[np.argsort(keys[members], kind="stable")]
        bounds = np.append(np.flatnonzero(is_first(keys[members])), len(members))
        unit_sizes = np.diff(bounds_of(sizes[members])[bounds])
        # A few large units could leave training with nothing; only the panel is worth that risk.
        room = total // 2 - held if heads else total - 1
        units = np.flatnonzero(unit_sizes <= room)
        ends, share = np.cumsum(unit_sizes[units]), SLICE_SHARE if heads else PANEL_SHARE
        units = units[((ends - unit_sizes[units]) * share < total) & (ends <= room)]
        if len(units):
            is_taken = np.zeros(len(unit_sizes), bool)
            is_taken[units] = True
            heads.append(items[members[np.repeat(is_taken, np.diff(bounds))]])
            held += int(unit_sizes[units].sum())
        elif len(heads) == 1:
            # The next lane would become the practice slice, and another dataset may have it sealed.
            break
    return Plan(items, heads, is_given=False)
