"""The hash split.

A document's hash puts it in one of five lanes and gives it a place there. The panel, the practice slice and
the sealed slices are each the head of one lane. So with another vocabulary or more text a slice is still made
of much the same documents, which is how it is recognised, and no sealed document moves into a panel.
"""

from dataclasses import dataclass

import numpy as np

from .documents import Indices, Split
from .recipe import SEALED_SLICES, DatasetError

LANES = 2 + SEALED_SLICES
# The most of a small corpus that is held out, as one part in this many.
PANEL_SHARE, SLICE_SHARE = 10, 20


@dataclass(frozen=True)
class HeldOut:
    split: Split
    fingerprints: Indices


def candidates(fingerprints: Indices, sizes: Indices) -> list[Indices]:
    """For the panel and then each slice, the documents that it may take, in order."""
    if len(fingerprints) < 2:
        raise DatasetError(
            f"a dataset needs two or more different documents with something to predict, and this has "
            f"{len(fingerprints)}; add text, or choose smaller documents (--by line or --by paragraph)"
        )
    total, held = sizes.sum(), 0
    heads: list[Indices] = []
    for lane in range(LANES):
        # A few large documents could leave training with nothing; only the panel is worth that risk.
        room = total // 2 - held if heads else total
        members = np.flatnonzero((fingerprints % LANES == lane) & (sizes <= room))
        members = members[np.argsort(fingerprints[members])]
        before = np.cumsum(sizes[members]) - sizes[members]
        head = members[before * (SLICE_SHARE if heads else PANEL_SHARE) < total][: len(sizes) - 1]
        head = head[np.cumsum(sizes[head]) <= room]
        if len(head):
            heads.append(head)
            held += int(sizes[head].sum())
        elif len(heads) == 1:
            # The next lane would become the practice slice, and another dataset may have it sealed.
            break
    return heads


def hold_out(
    corpus: Split, fingerprints: Indices, heads: list[Indices], rows: int
) -> tuple[Split, list[HeldOut]]:
    """The training split, which gets every candidate that was not needed, and the held-out splits."""
    trains = np.ones(corpus.documents, bool)
    held = []
    for head in heads:
        split = corpus.gather(head, rows)
        taken = head[: split.documents]
        trains[taken] = False
        held.append(HeldOut(split, fingerprints[taken]))
    return corpus.only(trains), held
