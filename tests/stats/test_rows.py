import random
from fractions import Fraction

import numpy as np
import pytest

from keepgate.rows.columns import BadRows, bits_by_numpy, pack, unpack
from keepgate.rows.forms import Form, on_part
from keepgate.rows.hits import bits_of, hits_in
from keepgate.rows.split import SplitRows
from keepgate.rules.results import Scores
from keepgate.rules.row_reader import RowReader, Side, subsets_read
from keepgate.sheet.parse import parse_sheet
from tests.support.sheets import COMMAND, sheet_text


def test_columns_come_back_as_they_were_given():
    given = {"hit": [True, False], "bits": [196_608, 0], "lead": [-1, 128], "loss": [0.1, 1e-300]}
    assert {name: list(column) for name, column in unpack(pack(given), 2).items()} == given
    assert pack({"a": np.arange(6)[::2]}) == pack({"a": np.array([0, 2, 4], np.uint8)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0110", "not a safetensors file"),
        (b"", "not a safetensors file"),
        (pack({"top1": [1, 0]})[:-1], "not a safetensors file"),
        (pack({"top1": [1, 0]}).replace(b"U8", b"F8"), "not a safetensors file"),
        (pack({"top1": [1, 0]}).replace(b"[0,2]", b'"0,2"'), "not a safetensors file"),
        (b"\2\0\0\0\0\0\0\0[]", "not a safetensors file"),
        (pack({"top1": [1, 0, 1]}), "must be 2 whole numbers"),
        (pack({"loss": [1.0, float("nan")]}), "not finite on row 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message):
    with pytest.raises(BadRows, match=message):
        unpack(content, 2)


def test_a_column_is_read_wherever_it_lies_in_memory():
    shifted = memoryview(b" " + pack({"bits": [196_608, 7]}))[1:]
    assert list(unpack(shifted, 2)["bits"]) == [196_608, 7]


@pytest.mark.parametrize(
    ("value", "whole", "part", "known", "expected"),
    [
        ("70", (70, 100), (20, 20), Form.SUM, 20),
        ("70", (70, 100), (20, 20), None, None),
        ("70", (140, 200), (20, 20), None, 100),
        ("1", (4.0, 4), (0.5, 2), None, None),
        ("1", (4.0, 4), (0.5, 2), Form.ROOT_MEAN, 0.5),
        ("1", (4, 4), (2, 2), None, 1),
        # To the digits given, each is both the mean and its root.
        ("0.99", (990, 1000), (25, 100), None, 0.25),
        ("0.99", (985.5, 1000), (25.0, 100), None, 0.5),
        ("3", (3, 10), (0, 0), None, 0),
        ("0.3", (3, 10), (0, 0), None, None),
        ("0.8", (3, 10), (1, 5), None, None),
    ],
)
def test_a_subset_takes_the_nearest_form_and_none_in_a_tie(value, whole, part, known, expected):
    assert on_part(Fraction(value), whole, part, known) == expected


def test_the_form_is_known_for_a_count_and_for_what_keepgate_scores():
    def forms(trainer, *metrics, control="unigram"):
        bars = {name: f"{name}[part] < 2" for name in metrics}
        text = sheet_text(trainer=trainer, config=None, controls=[control], noise=None, bars=bars)
        found = subsets_read(parse_sheet(text))
        return [found[name, "part"] for name in metrics]

    assert forms("ngram", "top1", "bits") == [Form.SUM, Form.SUM]
    assert forms(COMMAND, "top1", "loss") == [Form.SUM, None]
    code = {"code": ".", "train": "sh t.sh", "predict": "sh p.sh"}
    assert forms(code, "rmse", "mae", control="mean") == [Form.ROOT_MEAN, Form.MEAN]


def test_a_group_is_one_unit_wherever_its_rows_lie():
    columns = {"unit": [7, 7, 3, 7, 9], "subset/odd": [1, 0, 1, 1, 0], "mean/val/mae": [1, 2, 4, 8, 16]}
    split = SplitRows.from_columns(5, unpack(pack(columns), 5))
    errors = split.baselines["mean"]["val/mae"]
    assert (split.unit_sizes(), split.unit_totals(errors)) == ([3, 1, 1], [11, 4, 16])
    assert (split.unit_sizes("odd"), split.unit_totals(errors, "odd")) == ([2, 1, 0], [9, 4, 0])
    assert (split.size("odd"), split.total(errors, "odd")) == (3, 13)


by_either_packing = pytest.mark.parametrize("packing", [bits_of, bits_by_numpy])


@by_either_packing
@pytest.mark.parametrize("rows", [2, 8, 9, 203])
@pytest.mark.parametrize("seeds", [2, 3, 8])
@pytest.mark.parametrize("subset", ["", "some"])
def test_hits_compared_as_bits_give_what_they_give_row_by_row(rows, seeds, subset, packing):
    chance = random.Random(rows * seeds)
    some, *files = (bytes(chance.random() < 0.7 for _ in range(rows)) for _ in range(1 + 2 * seeds))
    chosen = [row for row in range(rows) if some[row] or not subset]
    metric = f"top1[{subset}]" if subset else "top1"
    scores = [Scores({metric: sum(hits[row] for row in chosen)}, hits.hex()) for hits in files]

    def reader(units):
        split = SplitRows(rows, units, {"some": some})
        return RowReader(lambda: split, lambda name: {"top1": bytes.fromhex(name)}, "top1", packing)

    sides = scores[:seeds], scores[seeds:], "top1", subset
    assert reader(None).spread(*sides) == reader(range(rows)).spread(*sides)
    leads = [files[0][row] - files[1][row] for row in chosen]
    found = reader(None).wins(Side(scores[0], ""), Side(scores[1], ""), subset)
    assert found == (leads.count(1), leads.count(-1))


@by_either_packing
@pytest.mark.parametrize("other", [2, ord("1"), 255])
def test_a_column_with_any_other_value_holds_no_hits(other, packing):
    assert hits_in(bytes([1, 0, other, 1]), packing) is None
