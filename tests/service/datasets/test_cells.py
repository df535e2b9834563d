"""Cells get one type and one value, however they are read."""

import itertools

import pyarrow as pa
import pytest

from keepgate_service.datasets.table import cells
from keepgate_service.datasets.table.plain_numbers import plain_numbers

WHOLE = [None, "0", "-0", "12", "007", "-007", "9007199254740993"]
REAL = ["0.5", "-0.0", "12.0", "00.5", "1e3", "0e0", "nan", "inf", "12345678901234567890"]


@pytest.mark.parametrize(("spellings", "decimal"), [(WHOLE + REAL, "."), (WHOLE, ",")])
def test_columns_that_are_read_together_are_what_each_would_be_alone(spellings, decimal):
    columns = [pa.array(pair, pa.string()) for pair in itertools.product(spellings, repeat=2)]
    together = plain_numbers([pa.chunked_array([column]) for column in columns], decimal)
    read = [(column, numbers) for column, numbers in zip(columns, together, strict=True) if numbers]
    assert len(read) > len(columns) / 3
    for column, numbers in read:
        alone = cells.typed(column, decimal)
        assert (numbers.type, str(numbers.to_pylist())) == (alone.type, str(alone.to_pylist())), column


@pytest.mark.parametrize(
    "pair", [("007", "1.5"), ("12345678901234567890", "1e30"), ("1", "true"), ("10²", "5")]
)
def test_one_cell_that_is_no_number_makes_a_column_text_wherever_it_lies(pair):
    for first, second in (pair, pair[::-1]):
        assert cells.typed(pa.array([first] * 70 + [second]), ".").type == cells.TEXT
