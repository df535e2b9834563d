"""No row of a dataset holds the label of a sealed one."""

import random

import numpy as np
import pyarrow as pa
import pytest

from keepgate_service.datasets.recipe import DatasetError
from keepgate_service.datasets.table import cells
from keepgate_service.datasets.table.lags import find_lags
from keepgate_service.datasets.table.rows import Rows
from tests.service.datasets.corpus import make
from tests.service.datasets.test_tables import as_csv, in_given_splits

DAYS = 400


def series(values, *lags):
    """Rows whose labels are drawn from `values`, with a column for each lag."""
    chance = random.Random(0)
    labels = {day: chance.choice(values) for day in range(-99, DAYS + 99)}
    return [
        {"day": day, "x": chance.random(), "like": chance.choice(values), "y": labels[day]}
        | {f"lag{lag}": labels[day - lag] if day >= lag else None for lag in lags}
        for day in range(DAYS)
    ]


def days_by_split(made):
    splits = [made.manifest["training"], made.manifest["panel"], made.manifest["practice"]]
    readable = {day for split in filter(None, splits) for day in made.table(split)["day"].to_pylist()}
    return readable, [set(made.table(split)["day"].to_pylist()) for split in made.manifest["sealed"]]


def lags_of(columns):
    table = pa.table(columns)
    rows = Rows(table.schema, "y", np.array([0, DAYS]), lambda _, names: table.select(names))
    return find_lags(rows, table["y"], [DAYS])


def mixed(rows):
    return random.Random(0).sample(rows, len(rows))


@pytest.mark.parametrize(
    ("values", "lags", "arrange"),
    [
        (range(300), (1, -7, 90), list),
        (["rain", "dry"], (1,), list),
        ([0.5, 1.5, 2], (1, 2), in_given_splits),
        (range(10**9), (1,), mixed),
    ],
)
def test_rows_that_hold_a_sealed_label_are_left_out(tmp_path, values, lags, arrange):
    rows = arrange(series(values, *lags))
    data = {"splits": rows} if arrange is in_given_splits else {"files": {"a.csv": as_csv(rows)}}
    made = make(tmp_path, **data, label="y")
    readable, slices = days_by_split(made)
    sealed, names = set().union(*slices), ", ".join(f"lag{lag}" for lag in lags)
    assert not {day + lag for day in sealed for lag in lags} & (readable | sealed)
    assert len(readable) > DAYS / 2 and all(len(days) >= 10 for days in slices)
    assert f"labels are in {names}, so" in made.manifest["warnings"][0]
    lost = made.built.left_out[f"rows that hold a sealed row's label, in {names}"]
    assert lost == DAYS - len(readable | sealed)


WINDOWS = {
    "a rolling mean": (range(1, 8), lambda labels: round(np.mean(labels), 2)),
    "a centred sum": (range(-1, 2), sum),
    "a difference": ((1, 2), lambda labels: labels[0] - labels[1]),
    "a rescaled lag": ((3,), lambda labels: (labels[0] - 50) / 7),
}


def in_two_shops(chance):
    return [chance.gauss(100 if day < DAYS / 2 else 900, 20) + day % 7 * 30 for day in range(DAYS)]


@pytest.mark.parametrize("labelled", [in_two_shops, lambda chance: chance.choices([0, 1], k=DAYS)])
@pytest.mark.parametrize(("lags", "summary"), WINDOWS.values(), ids=WINDOWS)
def test_each_row_of_a_window_is_found_to_hold_a_label(labelled, lags, summary):
    labels = labelled(random.Random(0))
    # Each half is a series of its own, whose first and last rows have shorter windows.
    within = [
        [min(max(day - lag, day // 200 * 200), day // 200 * 200 + 199) for lag in lags] for day in range(DAYS)
    ]
    window = [summary([labels[day] for day in days]) for days in within]
    found = lags_of({"window": window, "weekday": [day % 7 for day in range(DAYS)], "y": labels})
    assert {name: sorted(holders(50)) for name, holders in found.items()} == {
        "window": [50 + lag for lag in lags if lag]
    }


@pytest.mark.parametrize("values", [range(50), [0, 1]])
@pytest.mark.parametrize(("lags", "extreme"), [(range(1, 4), max), (range(-2, 1), min)])
def test_each_row_of_a_rolling_extreme_is_found_to_hold_a_label(values, lags, extreme):
    labels = random.Random(0).choices(values, k=DAYS)
    window = [extreme(labels[(day - lag) % DAYS] for lag in lags) for day in range(DAYS)]
    assert sorted(lags_of({"window": window, "y": labels})["window"](50)) == [50 + lag for lag in lags if lag]


def test_a_count_of_rainy_days_gives_no_sealed_day_away(tmp_path):
    rows = [
        {"day": row["day"], "x": row["x"], "y": row["y"], "wet": [*row.values()][4:].count("rain")}
        for row in series(["rain", "dry"], 1, 2, 3)
    ]
    made = make(tmp_path, {"a.csv": as_csv(rows)}, label="y")
    readable, slices = days_by_split(made)
    sealed = set().union(*slices)
    assert sealed and not {day + lag for day in sealed for lag in (1, 2, 3)} & (readable | sealed)


@pytest.mark.parametrize(("values", "kind"), [(range(-5, 300), cells.WHOLE), (["rain", "dry"], cells.TEXT)])
@pytest.mark.parametrize(("start", "sign", "delay"), [(0, 1, 0), (0, 1, 1), (10**6, -1, 1)])
def test_a_running_total_is_refused_by_name(values, kind, start, sign, delay):
    labels = random.Random(0).choices(values, k=DAYS)
    amounts = [label == "dry" if isinstance(label, str) else label for label in labels]
    # It begins again halfway.
    totals = [start + sign * sum(amounts[day // 200 * 200 : day + 1 - delay]) for day in range(DAYS)]
    with pytest.raises(DatasetError, match="add up to so_far from row to row"):
        lags_of({"day": range(DAYS), "so_far": totals, "y": pa.array(labels, kind)})


def test_numbered_groups_that_each_end_in_an_event_are_no_running_total(tmp_path):
    chance = random.Random(0)
    rows = [
        {"patient": patient, "x": chance.random(), "y": "well" if days_left else "ill"}
        for patient in range(100)
        for days_left in reversed(range(chance.randrange(2, 7)))
    ]
    assert not make(tmp_path, {"a.csv": as_csv(rows)}, label="y", group="patient").built.left_out


def test_many_lags_leave_fewer_slices_and_too_many_are_refused_by_name(tmp_path):
    made = make(tmp_path, {"a.csv": as_csv(series(range(99), *range(1, 26)))}, label="y")
    readable, (sealed,) = days_by_split(made)
    assert not {day + lag for day in sealed for lag in range(1, 26)} & (readable | sealed)
    with pytest.raises(DatasetError, match=r"labels are in lag1, lag2, .* drop some of those columns"):
        make(tmp_path, {"a.csv": as_csv(series(range(99), *range(1, 80)))}, label="y")


LABELS_WITHOUT_LAGS = {
    "noise": lambda n, chance: chance.randrange(2),
    "rare": lambda n, chance: int(chance.random() < 0.05),
    "seldom": lambda n, chance: int(chance.random() < 0.08),
    "nearly always": lambda n, chance: int(chance.random() > 0.08),
    "mostly zero": lambda n, chance: chance.choice([0, 0, 0, chance.randrange(40)]),
    "sorted": lambda n, chance: n // 10,
    "sorted, nearly": lambda n, chance: n // 10 + chance.randrange(2),
    "a cycle": lambda n, chance: n % 3,
    "a cycle that repeats a label": lambda n, chance: n % 7 // 2,
    "a count": lambda n, chance: n,
    "a trend with a season": lambda n, chance: n + 40 * np.sin(n / 5) + chance.random(),
    "all different": lambda n, chance: round(chance.uniform(0, 50), 2),
}


@pytest.mark.parametrize("label", LABELS_WITHOUT_LAGS.values(), ids=LABELS_WITHOUT_LAGS)
def test_columns_that_are_only_like_the_label_are_no_lags(label):
    chance = random.Random(0)
    columns = {f"x{shift}": [label(n + 10 * shift, chance) for n in range(DAYS)] for shift in range(30)}
    labels = [label(n, chance) for n in range(DAYS)]
    noisy = [each + chance.gauss(0, 0.1) for each in labels]
    assert lags_of(columns | {"y": labels, "copy": labels, "noisy": noisy, "row": range(DAYS)}) == {}


def test_a_flag_that_equals_a_common_label_is_no_lag(tmp_path):
    chance = random.Random(0)
    rows = [
        {"x": chance.random(), "flag": int(day % 50 == 0), "y": chance.random() * (chance.random() > 0.07)}
        for day in range(DAYS)
    ]
    assert not make(tmp_path, {"a.csv": as_csv(rows)}, label="y").built.left_out


def test_rows_with_no_label_hide_no_lag_of_rare_labels(tmp_path):
    rows = [row | {"y": None} if row["day"] % 25 == 0 else row for row in series(range(10**9), 7)]
    made = make(tmp_path, {"a.csv": as_csv(rows)}, label="y")
    readable, slices = days_by_split(made)
    sealed = set().union(*slices)
    assert sealed and not {day + 7 for day in sealed} & (readable | sealed)
