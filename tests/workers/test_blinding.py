"""A sealed row's label is not to be had from its place or its id, however the slice was stored."""

from types import SimpleNamespace

import numpy as np
import pytest

from keepgate_workers.programs.blinding import blinded
from tests.workers.lab_code import parquet

ROWS = 600
SORTED = np.arange(ROWS) * 2 // ROWS


def given(group=None, classes=("0", "1"), **columns):
    """The columns as `predict` gets them, and where each stored row went."""
    manifest = SimpleNamespace(label="y", classes=classes, group=group)
    rows, places = blinded(manifest, parquet(**{"y": SORTED} | columns))
    return {name: rows[name].to_numpy() for name in rows.column_names}, places


@pytest.mark.parametrize(
    ("name", "ids", "group"),
    [
        ("id", 7 * np.arange(ROWS), None),
        ("sample", np.arange(ROWS), None),
        ("patient", np.array([f"p{n // 3:03}" for n in range(ROWS)]), "patient"),
    ],
)
def test_neither_places_nor_ids_tell_the_labels_of_a_sorted_file(name, ids, group):
    rows, places = given(group, **{name: ids})
    for guess in (SORTED, rows[name] >= ids[ROWS // 2]):
        assert abs(np.mean(guess == rows["y"]) - 0.5) < 0.12
    assert np.array_equal(rows["y"][places], SORTED)
    assert len(set(zip(ids, rows[name][places], strict=True))) == len(set(rows[name])) == len(set(ids))


def test_real_inputs_and_ids_that_tell_nothing_stay_with_their_rows():
    sized = {"id": np.random.default_rng(0).permutation(ROWS), "size": 5 * np.arange(ROWS)}
    trend = {"day": np.arange(ROWS), "y": np.arange(ROWS) / 3}
    for columns, classes in ((sized, ("0", "1")), (trend, ())):
        rows, places = given(classes=classes, **columns)
        assert all(np.array_equal(rows[name][places], values) for name, values in columns.items())
