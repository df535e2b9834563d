"""A panel's or slice's rows, from its dataset's files."""

from collections.abc import Callable

from keepgate.manifest import HeldOut
from keepgate.rows.columns import unpack
from keepgate.rows.split import SplitRows, baseline_hits
from keepgate.tensors import tensors_in


def split_rows(split: HeldOut, read: Callable[[str], bytes | memoryview]) -> SplitRows:
    """`read` gives a file by its digest."""
    if split.by_row:
        return SplitRows.from_columns(split.rows, unpack(read(split.by_row), split.rows))
    # A dataset of format 1 shows each row's document only by the start markers among its tokens.
    arrays = tensors_in(read(split.file))
    documents = (arrays["tokens"] == 0).cumsum()[arrays["is_target"] != 0].tolist()
    return SplitRows(split.rows, documents, {}, baseline_hits(str(read(split.baselines), "utf-8")))
