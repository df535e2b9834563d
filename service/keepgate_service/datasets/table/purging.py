"""Leaving out the rows in which code could look up a sealed row's label, in training or in a slice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from keepgate.wording import listed

from ..arrays import Flags, Indices
from ..lanes import UNSEALED, Plan
from ..recipe import DatasetError
from .lags import Holders

# The slices are made smaller before they cost the other splits more than this share of all rows.
MOST_LEFT_OUT = 1 / 3
# A slice is too little if it has under this many rows, and under this share of those that it would have had.
FEW_ROWS, SMALL_SHARE = 10, 0.2


def purged(plan: Plan, keys: Indices, lags: Mapping[str, Holders], most_rows: int) -> tuple[Plan, int]:
    """A plan in which no row holds a sealed row's label, and how many rows that left out."""
    slices = plan.candidates[UNSEALED:]
    is_kept, is_out = _choose(slices, len(keys), list(lags.values()), most_rows)
    if not plan.is_given:
        # What a slice does not take would go to training, and a unit stays in one split.
        is_out |= ~is_kept & np.isin(keys, keys[is_kept])
    unsealed = [items[~is_out[items]] for items in plan.candidates[:UNSEALED]]
    sealed = [items[is_kept[items]] for items in slices]
    is_little = (
        len(kept) < min(FEW_ROWS, most_rows, SMALL_SHARE * len(items))
        for kept, items in zip(sealed, slices, strict=True)
    )
    if not len(unsealed[0]) or any(is_little):
        if len(slices) > 1 and not plan.is_given:
            return purged(replace(plan, candidates=plan.candidates[:-1]), keys, lags, most_rows)
        raise DatasetError(
            f"other rows' labels are in {listed(lags, 8)}, and too little is left without the rows "
            "that would give a sealed label away; drop some of those columns, or give more rows"
        )
    plan = replace(plan, training=plan.training[~is_out[plan.training]], candidates=unsealed + sealed)
    return plan, int(is_out.sum())


def _choose(slices: Sequence[Indices], size: int, lags: list[Holders], most_rows: int) -> tuple[Flags, Flags]:
    """The slices take rows in turn. Gives those that they keep, and those that must then be left out."""
    slice_of, is_kept, is_out = np.full(size, -1, np.int8), np.zeros(size, bool), np.zeros(size, bool)
    for number, items in enumerate(slices):
        slice_of[items] = number
    room, spare = [most_rows] * len(slices), size * MOST_LEFT_OUT
    for row in chain.from_iterable(zip_longest(*slices)):
        if spare <= 0 or not any(room):
            break
        if row is None or is_out[row] or not room[slice_of[row]]:
            continue
        holders = list({holder for lag in lags for holder in lag(row)})
        if is_kept[holders].any():
            is_out[row] = True
            continue
        spare -= int(((slice_of[holders] < 0) & ~is_out[holders]).sum())
        is_kept[row], is_out[holders] = True, True
        room[slice_of[row]] -= 1
    return is_kept, is_out
