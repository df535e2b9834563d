import csv
import datetime
import gzip
import io
import json
import math
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keepgate_service.datasets.recipe import DatasetError
from keepgate_service.datasets.table import delimited, formats, subsets
from tests.service.datasets.corpus import make


def records(count=200, seed=0):
    chance = random.Random(seed)
    return [
        {
            "name": chance.choice(["Zoë", "Bo, b", 'the "third"', "two\nlines"]),
            "code": f"{chance.randrange(1000):04}",
            "size": chance.randrange(5000),
            "price": None if n == 7 else round(chance.uniform(-2000, 2000), 2),
            "ok": chance.random() < 0.5,
            "day": f"2024-01-{chance.randint(1, 28):02}",
            "y": chance.choice(["cat", "cat", "dog"]),
        }
        for n in range(count)
    ]


def as_csv(rows, cell=lambda value: value, **dialect):
    writer = csv.writer(text := io.StringIO(), **dialect)
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()


def as_parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def german(value):
    if isinstance(value, bool | str | None):
        return "#N/A" if value is None else str(value).upper() if isinstance(value, bool) else value
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def splits_of(made):
    return [made.table(split).to_pylist() for split in [made.manifest["training"], *made.held]]


ROWS = records()
CLEAN = as_csv(ROWS)
TYPED = [row | {"size": float(row["size"]), "day": datetime.date.fromisoformat(row["day"])} for row in ROWS]
SPELLINGS = {
    "excel.csv": "\ufeffsep=;\r\nA title\r\n;;\r\n" + as_csv(ROWS, german, delimiter=";") + ";;;;;;\r\n",
    "quoted.tsv": as_csv(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "thousands.csv": as_csv(ROWS, lambda cell: f"${cell:,}" if type(cell) in (int, float) else cell),
    "units.csv": CLEAN.replace("\r\n", "\r\n,,cm,USD,,,\r\n", 1),
    "pandas.csv": as_csv([{"": n} | row for n, row in enumerate(ROWS)]),
    "joined.txt": as_csv(ROWS[:90]) + "  \r\n" + as_csv(ROWS[90:]),
    "padded.csv": as_csv(ROWS, delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "typed.parquet": as_parquet(TYPED, row_group_size=30),
    "lines.jsonl": "\n".join(map(json.dumps, ROWS)),
    "mixed.jsonl": "\n".join(map(json.dumps, [ROWS[0] | {"size": str(ROWS[0]["size"])}, *ROWS[1:]])),
    "array.json": json.dumps(ROWS, indent=1),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make(tmp_path_factory.mktemp("table"), {"a.csv": CLEAN}, label="y")


def test_every_row_is_in_one_split_with_its_values_and_types(made):
    types = ["text", "text", "integer", "float", "boolean", "time"]
    assert made.manifest["columns"] == [list(pair) for pair in zip(ROWS[0], types, strict=False)]
    assert (made.manifest["task"], made.manifest["classes"]) == ("classify", ["cat", "dog"])
    assert [split["rows"] for split in made.held] == [20, 10, 10, 10, 10]
    found = [row | {"day": row["day"].date().isoformat()} for split in splits_of(made) for row in split]
    assert sorted(map(repr, found)) == sorted(map(repr, ROWS))


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_has_one_digest(made, tmp_path, name):
    assert make(tmp_path, {name: SPELLINGS[name]}, label="Y").manifest == made.manifest


@pytest.mark.parametrize("column_bytes", [1, 300])
def test_neither_files_nor_batches_change_the_digest(made, tmp_path, monkeypatch, column_bytes):
    monkeypatch.setattr(formats, "COLUMN_BYTES", column_bytes)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    monkeypatch.setattr(formats, "BATCH_BYTES", 500)
    files = {"a.csv": as_csv(ROWS[:70]).encode("cp1252"), "b.parquet": as_parquet(ROWS[70:])}
    assert make(tmp_path, files, label="y", encoding="cp1252").manifest == made.manifest


def test_a_column_takes_the_type_that_holds_its_last_cell_too(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    monkeypatch.setattr(formats, "COLUMN_BYTES", 1)
    rows = [{"a": n, "b": f"{n}.50", "c": "NA", "y": n % 2} for n in range(99)]
    made = make(
        tmp_path, {"a.csv": as_csv([*rows, {"a": 0.5, "b": "none of these", "c": "x", "y": 1}])}, label="y"
    )
    assert made.manifest["columns"] == [["a", "float"], ["b", "text"], ["c", "text"]]
    assert {"a": 3.0, "b": "3.50", "c": "NA", "y": 1} in sum(splits_of(made), [])  # noqa: RUF017
    assert "among its numbers it has `none of these`" in str(made.manifest["warnings"])


def test_a_column_of_missing_values_has_one_spelling_and_a_label_is_no_list(tmp_path):
    digests = {
        make(
            tmp_path, {"a.csv": as_csv([{"x": n, "z": word, "y": n % 2} for n in range(9)])}, label="y"
        ).built.manifest
        for word in ("", "NA", "nan")
    }
    assert len(digests) == 1
    with pytest.raises(DatasetError, match="classes or numbers, not list of integer"):
        make(tmp_path, {"a.json": '{"x": [1, 2], "y": [1, 2]}'}, label="y")


def test_lists_and_nested_fields_are_kept(tmp_path):
    rows = [{"at": {"x": n}, "vector": [n, 0.5], "y": n % 2} for n in range(40)]
    made = make(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, rows))}, label="y")
    assert made.manifest["columns"] == [["at.x", "integer"], ["vector", "list of float"]]
    assert made.manifest == make(tmp_path, {"a.parquet": as_parquet(rows)}, label="y").manifest


def test_copies_and_groups_stay_in_one_split_and_are_one_unit(tmp_path):
    rows = [row | {"patient": f"p{n // 3}"} for n, row in enumerate(records(600))]
    rows += [row | {"patient": f"p{199 - n}", "y": "dog"} for n, row in enumerate(rows[:90:3])]
    rows = [{"id": n} | row for n, row in enumerate(rows)]
    made = make(tmp_path, {"a.csv": as_csv(rows)}, label="y", group="patient")
    splits = splits_of(made)
    assert (made.built.duplicates, sum(map(len, splits))) == (30, 630)
    for key in (lambda row: row["patient"]), (lambda row: (row["code"], row["size"], row["price"])):
        assert set(Counter(value for split in splits for value in set(map(key, split))).values()) == {1}
    units = made.by_row(made.manifest["panel"])["unit"]
    assert len(set(units)) == made.manifest["panel"]["groups"] < 25
    patients = [row["patient"] for row in splits[1]]
    assert len(set(zip(units, patients, strict=True))) == len(set(patients))


def test_given_splits_lose_rows_that_an_earlier_one_has_and_their_order(tmp_path):
    rows = sorted((row | {"site": n // 10} for n, row in enumerate(ROWS)), key=lambda row: row["site"])
    panel = sorted(rows[95:150], key=lambda row: row["y"])
    sealed = [*rows[150:], rows[0] | {"site": 99}]
    splits = [{"a.csv": as_csv(rows[:95])}, {"b.parquet": as_parquet(panel)}, {}, {"c.csv": as_csv(sealed)}]
    made = make(tmp_path, splits=splits, label="y", group="site")
    assert [split["rows"] for split in made.held] == [50, 50]
    assert list(made.built.left_out.values()) == [5, 1]
    labels = made.table(made.manifest["panel"])["y"].to_pylist()
    assert labels != sorted(labels)


def test_the_majority_baseline_and_subsets(tmp_path):
    made = make(tmp_path, {"a.csv": CLEAN}, label="y", subset=["large=size>=2500", "zoe=name=Zoë"])
    training, panel, *_ = splits_of(made)
    is_cat, is_large = (
        np.array(each) for each in zip(*((r["y"] == "cat", r["size"] >= 2500) for r in panel), strict=True)
    )
    share = (sum(row["y"] == "cat" for row in training) + 1) / (len(training) + 2)
    scores = {key: float(value) for key, value in made.baselines(made.manifest["panel"])["majority"].items()}
    assert scores["accuracy"] == is_cat.mean()
    assert scores["accuracy[large]"] == is_cat[is_large].mean()
    assert scores["log_loss"] == pytest.approx(-np.log(np.where(is_cat, share, 1 - share)).mean())
    assert scores["rows[zoe]"] == sum(row["name"] == "Zoë" for row in panel)
    assert np.array_equal(made.by_row(made.manifest["panel"])["majority/accuracy"], is_cat)


@pytest.mark.parametrize(
    ("cells", "test", "chosen"),
    [
        (["00", "05", "06", "23"], "<6", [0, 1]),
        (["7", "70", "100", "unknown", None], ">=65", [1, 2]),
        (["007", "7"], "=7", [1]),
        (["2023-12", "2024-01"], ">='2024'", [1]),
        (np.float32([0.05, 0.1, 0.2]).tolist(), "<=0.1", [0, 1]),
        (np.float32([0.6, 0.7, 0.8]).tolist(), "=0.7", [1]),
        ([0.5, 0.1, 0.100000001], ">0.1", [0, 2]),
        ([0.5, 1700000128.0], ">1700000100", [1]),
    ],
)
def test_a_subset_compares_numbers_as_numbers(cells, test, chosen):
    assert np.flatnonzero(subsets.select(pa.table({"x": cells}), "s", f"x{test}")).tolist() == chosen


def test_a_subset_does_not_guess_at_a_cell_that_is_nearly_a_number():
    with pytest.raises(DatasetError, match=r"age has `90\+`, which is no number"):
        subsets.select(pa.table({"age": ["7", "90+"]}), "old", "age>=65")


@pytest.mark.parametrize("label", ["price", "size"])
def test_numbers_are_regressed_against_their_mean(tmp_path, label):
    made = make(tmp_path, {"a.csv": CLEAN}, label=label)
    training, panel = ([row[label] for row in split] for split in splits_of(made)[:2])
    rmse = math.sqrt(np.mean((np.array(panel) - np.mean(training)) ** 2))
    assert float(made.baselines(made.manifest["panel"])["mean"]["rmse"]) == pytest.approx(rmse)
    assert made.built.left_out == ({"rows with no price": 1} if label == "price" else {})


def test_a_lacking_class_and_a_column_that_gives_the_label_away_are_warned_of(made, tmp_path):
    assert made.manifest["warnings"] == []
    chance = random.Random(0)
    rows = [
        row | {"weight": chance.random() + (row["y"] == "dog"), "tag": f"{chance.randrange(9)}-{row['y']}"}
        for row in ROWS
    ]
    warnings = make(tmp_path, {"a.csv": as_csv([*rows, rows[0] | {"size": 1, "y": "eel"}])}, label="y")
    warnings = warnings.manifest["warnings"]
    assert sum("has no row of the class eel" in each for each in warnings) == 5
    typed = make(tmp_path, {"a.csv": as_csv([*ROWS, ROWS[0] | {"y": "Cat."}])}, label="y")
    assert "the classes Cat., cat may be one" in typed.manifest["warnings"]
    rows = [row | {"twice": 2 * row["size"] + 0.5} for row in rows]
    for label, columns in ("y", ["weight", "tag"]), ("size", ["twice"]):
        warnings = make(tmp_path, {"a.csv": as_csv(rows)}, label=label).manifest["warnings"]
        assert [each.split()[2] for each in warnings if "gives the label away" in each] == columns


def in_given_splits(rows):
    return [
        {"a.csv": as_csv(rows[:200])},
        {"b.csv": as_csv(rows[200:300])},
        {},
        {"c.csv": as_csv(rows[300:])},
    ]


def test_ids_that_follow_the_labels_of_one_held_out_file_are_warned_of(tmp_path):
    chance = random.Random(0)
    rows = [
        {"id": n, "x": chance.random(), "y": chance.randrange(2) if n < 300 else int(n >= 350)}
        for n in range(400)
    ]
    (warning,) = make(tmp_path, splits=in_given_splits(rows), label="y").manifest["warnings"]
    assert warning.startswith("the column id numbers the rows of sealed slice 1 in the order")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "a.csv is empty"),
        ("x,y\n", {}, "no rows"),
        ("x,label\n1,2\n", {"label": "lable"}, "no column lable.*label"),
        ("x,y\n1,2\n3,4,5\n", {}, "row 3 has 3 fields"),
        ("x, y\n1, 2\n3\n", {}, "line 3 has 1 fields"),
        ('y,x\n1,2\n3,"4\n5,6\n', {}, "never closed"),
        ("x,x,y\n1,2,3\n", {}, "two columns called x"),
        ("x;y\n1,234;a\n2;b\n", {}, "1,234 could be .* --decimal"),
        ("x,y\né,a\n".encode("cp1252"), {}, "not UTF-8 .* --encoding"),
        ("x,y\na,1\nb,2\nTotal,3\n", {}, "row of totals"),
        ("x,y\n1,a\n2,\n3,\n", {}, "2 of 3 rows have no y"),
        ("x,y\n1,a\n2,a\n", {}, "same y"),
        ("x,y\n1,a\n1,b\n", {}, "two or more rows with different inputs"),
        ("y\n1\n2\n", {}, "no column but y"),
        ("x,y\n1,2\n2,about 3\n", {"task": "regress"}, "has `about 3`"),
        ("x,y\n1,2\n2,inf\n", {}, "finite"),
        ("x,y\n1,a\n2,b\n", {"group": "patient"}, "no column patient"),
        ("x,y\n1,a\n2,b\n", {"group": "y"}, "--group names the label"),
        ("x,y\n1,a\n2,b\n", {"subset": ["s=z>1"]}, "no column z"),
        ("x,y\n1,a\n2,b\n", {"subset": ["s=x>one"]}, "one is no value of x"),
        ("x,y\n1,a\n2,b\n", {"by": "line"}, "--by does not apply"),
    ],
    ids=range(21),
)
def test_a_bad_table_names_the_cause(tmp_path, content, options, cause):
    with pytest.raises(DatasetError, match=cause):
        make(tmp_path, {"a.csv": content}, **{"label": "y"} | options)


def test_files_must_have_the_same_columns(tmp_path):
    with pytest.raises(DatasetError, match=r"b\.csv lacks z"):
        make(tmp_path, {"a.csv": "x,z,y\n1,2,a\n", "b.csv": "x,y\n2,b\n"}, label="y")


PHOTOS = {f"photos/{'cat' if n % 2 else '007'}/{n}.png": random.Random(n).randbytes(50) for n in range(60)}


def test_a_folder_of_classes_becomes_a_table_in_which_names_play_no_part(tmp_path):
    made = make(tmp_path, PHOTOS | {"photos/README": "about", "photos/cat/empty.png": b""})
    assert (made.manifest["kind"], made.manifest["classes"]) == ("files", ["007", "cat"])
    assert made.built.left_out == {"files that are empty, or in no class's folder": 2}
    found = {row["content"]: row["label"] for split in splits_of(made) for row in split}
    assert found == {content: name.split("/")[1] for name, content in PHOTOS.items()}
    renamed = {f"{name.split('/')[1]}/{n}": PHOTOS[name] for n, name in enumerate(reversed(PHOTOS))}
    assert make(tmp_path, renamed).manifest == made.manifest


def test_folders_of_splits_are_not_taken_for_classes(tmp_path):
    with pytest.raises(DatasetError, match="test, train look like splits"):
        make(tmp_path, {"photos/train/cat/1.png": "a", "photos/test/cat/2.png": "b"})


@pytest.mark.parametrize("dog", ["dogs/2024/2.png", "dogs/2.png"])
def test_several_folders_with_subfolders_leave_the_classes_in_doubt(tmp_path, dog):
    with pytest.raises(DatasetError, match="the folders cats, dogs, or the subfolders 2023"):
        make(tmp_path, {"cats/2023/1.png": "a", dog: "b"})


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("group", ["site", None])
def test_a_place_among_a_group_or_among_copies_says_nothing_of_the_label(tmp_path, group, is_given):
    def sorted_by_label(sites):
        inputs = [{"site": site, "x": n / 7 if group else 0.5} for site in sites for n in range(20)]
        return as_csv([row | {"x": row["x"] + y * bool(group) * 9, "y": y} for y in (0, 1) for row in inputs])

    parts = [{"a.csv": sorted_by_label(range(first, first + 6))} for first in (0, 10, 20, 30)]
    data = {"splits": parts} if is_given else {"files": {"a.csv": sorted_by_label(range(60))}}
    made = make(tmp_path, **data, label="y", group=group)
    labels = np.concatenate([made.table(split)["y"] for split in made.held]).reshape(-1, 40)
    assert (labels.sum(axis=1) == 20).all()
    assert 0.4 < labels[:, 20:].mean() < 0.6
