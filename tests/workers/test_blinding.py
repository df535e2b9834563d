"""A sealed row's label is not to be had from its place or its id, however the slice was stored."""

from types import SimpleNamespace

import numpy as np
import pytest

from keepgate_workers.programs.blinding import blinded
from tests.workers.lab_code import parquet

ROWS = 600
SORTED = np.arange(ROWS) * 2 // ROWS


def given(group=None, classes=("0", "1"), identifiers=(), **columns):
    """The columns as `predict` gets them, and where each stored row went."""
    manifest = SimpleNamespace(label="y", classes=classes, group=group, identifiers=identifiers)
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


FEW = np.arange(20)
HALVES, LAST = FEW // 10, np.arange(ROWS) // (ROWS - 1)


@pytest.mark.parametrize(
    ("name", "ids", "y", "facts"),
    [
        ("id", 20 * FEW, HALVES, {}),
        ("id", np.arange(ROWS), LAST, {}),
        ("id", np.arange(ROWS), np.arange(ROWS) // 2 % 2, {"identifiers": ["id"]}),
        ("id", [None, *range(1, ROWS)], SORTED, {}),
        ("sample", FEW, HALVES, {}),
        ("patient_id", np.repeat(20 * FEW, 10), np.repeat(HALVES, 10), {"group": "patient_id"}),
        ("patient", 20 * FEW, HALVES, {"group": "patient"}),
        ("patient", [f"{n:02}.png" for n in FEW], HALVES, {"group": "patient"}),
        ("patient", [f"{'case' if n < 10 else 'control'}_{n}" for n in FEW], HALVES, {"group": "patient"}),
        ("patient", [f"p{n:02}" for n in FEW], FEW / 3, {"group": "patient", "classes": ()}),
    ],
)
def test_ids_are_dealt_anew_where_no_test_could_clear_them(name, ids, y, facts):
    rows, places = given(**facts, **{name: ids, "y": y})
    assert np.mean(rows[name][places] == np.array(ids)) < 0.3


@pytest.mark.parametrize(
    ("columns", "facts"),
    [
        ({"user_id": np.random.default_rng(0).permutation(ROWS), "size": 5 * np.arange(ROWS)}, {}),
        ({"day": np.arange(ROWS), "y": np.arange(ROWS) / 3}, {"classes": (), "group": "day"}),
        ({"age": FEW * 3 // 2, "y": HALVES}, {}),
        ({"question": [f"is {n} a large number" for n in FEW], "y": HALVES}, {"group": "question"}),
    ],
)
def test_real_inputs_stay_with_their_rows(columns, facts):
    rows, places = given(**facts, **columns)
    assert all(np.array_equal(rows[name][places], values) for name, values in columns.items())


@pytest.mark.parametrize("name", ["dose", "user_id"])
def test_a_missing_value_stays_missing(name):
    for value in range(8):
        rows, places = given(**{name: [value, value + 1, *[None] * (ROWS - 2)]})
        assert np.isnan(rows[name][places][2:]).all()
