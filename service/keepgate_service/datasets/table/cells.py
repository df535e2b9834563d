"""One type and one value for every spelling of a cell, whatever file it came from."""

import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array

TEXT, BYTES, WHOLE, REAL, TRUTH, TIME = (
    pa.large_string(),
    pa.large_binary(),
    pa.int64(),
    pa.float64(),
    pa.bool_(),
    pa.timestamp("us"),
)
NAMES = {TEXT: "text", BYTES: "bytes", WHOLE: "integer", REAL: "float", TRUTH: "boolean", TIME: "time"}
# In a column that is not text, these mean that there is no value.
MISSING = pa.array(
    [
        *("", "-", "?", "na", "n/a", "nan", "nat", "null", "none"),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    ],
    TEXT,
)
# Stands for a batch of just such words, which fits any type but would have to be read again as text.
ONLY_MISSING = pa.int8()
LONGEST_NUMBER, SAMPLE_CELLS = 400, 64
LARGEST_WHOLE = 2.0**53
"""From here on a float cannot hold every whole number."""
NUMBER_LIKE = r"^[-+−(]?[$€£]?-?\s?[\d.,'\p{Zs}]*\d[\d.,]*([eE][-+]?\d+)?\p{Zs}?[$€£%]?[-)]?$"

Reading = Callable[[pa.Array, str], pa.Array]
"""Turns text into one type, given the decimal mark, or raises ArrowInvalid."""


def name_of(kind: pa.DataType) -> str:
    return f"list of {name_of(kind.value_type)}" if pa.types.is_large_list(kind) else NAMES.get(kind, "empty")


def typed(column: pa.Array, decimal: str, *, as_text: bool = False) -> pa.Array:
    """In the narrowest type that holds all of these cells."""
    if column.type == pa.uuid():
        column = pa.array([each and str(each) for each in column.to_pylist()], TEXT)
    if pa.types.is_decimal(column.type):
        decimal = "."
    column = column.cast(plain_type(column.type), safe=not pa.types.is_temporal(column.type))
    if as_text and column.type != BYTES:
        return _tidy(column.cast(TEXT))
    if column.type == TEXT:
        column = _read(column, decimal)
    if column.type in (WHOLE, REAL) and pc.all(pc.is_null(column, nan_is_null=True)).as_py():
        return pa.nulls(len(column), ONLY_MISSING)
    if column.type == REAL:
        numbers = column.to_numpy(zero_copy_only=False)
        is_missing = np.isnan(numbers)
        present = numbers[~is_missing] if is_missing.any() else numbers
        if _is_whole(present[:SAMPLE_CELLS]) and _is_whole(present):
            return pa.array(np.where(is_missing, 0, numbers).astype(np.int64), mask=is_missing)
        # Adding zero turns -0.0 into 0.0.
        return pa.array(numbers + 0.0, mask=is_missing)
    return column


def _is_whole(numbers: Array) -> bool:
    return bool(((np.floor(numbers) == numbers) & (np.abs(numbers) < LARGEST_WHOLE)).all())


def widest(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The type that holds cells of all these types."""
    kinds = {kind for kind in kinds if kind not in (pa.null(), ONLY_MISSING)}
    if kinds and all(map(pa.types.is_large_list, kinds)):
        return pa.large_list(widest(kind.value_type for kind in kinds))
    return kinds.pop() if len(kinds) == 1 else REAL if kinds <= {WHOLE, REAL} else TEXT


@lru_cache(maxsize=64)
def plain_type(kind: pa.DataType) -> pa.DataType:
    """Which of our few types stands for one of Arrow's many."""
    types = pa.types
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        # A list's items are not read again from text.
        item = kind.value_type
        return pa.large_list(
            WHOLE if types.is_uint64(item) else REAL if types.is_decimal(item) else plain_type(item)
        )
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    for plain, tests in (
        (kind, (types.is_null, types.is_boolean)),
        # These are exact only as text, from which they are read again.
        (TEXT, (types.is_uint64, types.is_decimal, types.is_time)),
        (TEXT, (types.is_string, types.is_large_string, types.is_string_view)),
        (BYTES, (types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary)),
        (WHOLE, (types.is_integer, types.is_duration)),
        (REAL, (types.is_floating,)),
        (TIME, (types.is_timestamp, types.is_date)),
    ):
        if any(test(kind) for test in tests):
            return plain
    raise pa.ArrowNotImplementedError(f"a table cannot hold {kind}")


def _read(text: pa.Array, decimal: str) -> pa.Array:
    if text.null_count == len(text):
        return pa.nulls(len(text))
    # Nearly all columns of numbers are plain, and need no tidying.
    if (numbers := _first_to_fit([_whole, _real] if decimal == "." else [_whole], text, decimal)) is not None:
        return numbers
    text = _tidy(text)
    if text.null_count == len(text):
        return pa.nulls(len(text))
    if pc.max(pc.binary_length(text)).as_py() >= LONGEST_NUMBER:
        return text
    present = pc.if_else(is_missing_word(text), None, text)
    read = _first_to_fit([_whole, _truth, _dressed, _time], present, decimal)
    return text if read is None else read


def _first_to_fit(readings: list[Reading], text: pa.Array, decimal: str) -> pa.Array | None:
    """A sample goes first, since a cast that fails on every cell is slow."""
    sample = (text.drop_null() if text.null_count else text)[:SAMPLE_CELLS]
    for reading in readings:
        try:
            with suppress(pa.ArrowInvalid):
                reading(sample, decimal)
                return reading(text, decimal)
        except _Codes:
            return None
    return None


class _Codes(Exception):
    """Digits that are no number, such as 007, or more of them than a number holds."""


def _whole(text: pa.Array, _: str) -> pa.Array:
    numbers = text.cast(WHOLE)
    if pc.any(has_leading_zero(text)).as_py():
        raise _Codes
    return numbers


def _real(text: pa.Array, _: str) -> pa.Array:
    """One code is enough, so that a column's type does not depend on how its cells fall into batches."""
    numbers = text.cast(REAL)
    if pc.any(is_digits := pc.ascii_is_decimal(text)).as_py():
        is_odd = pc.or_(has_leading_zero(text), pc.greater_equal(numbers, LARGEST_WHOLE))
        if pc.any(pc.and_(is_digits, is_odd)).as_py():
            raise _Codes
    if (pc.min(numbers).as_py() or 0) <= -(2.0**63) and pc.any(
        pc.match_substring_regex(text, r"^-\d{19,}$")
    ).as_py():
        raise _Codes
    return numbers


def has_leading_zero(text: pa.Array) -> pa.Array:
    return pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))


def _truth(text: pa.Array, _: str) -> pa.Array:
    if pc.any(pc.ascii_is_decimal(text)).as_py():
        raise pa.ArrowInvalid("Arrow would take 0 and 1 for false and true")
    return text.cast(TRUTH)


def _dressed(text: pa.Array, decimal: str) -> pa.Array:
    """Numbers as a spreadsheet shows them: with thousands marked, a currency, a percent sign or brackets."""
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            _real(text.drop_null()[:SAMPLE_CELLS], decimal)
            return _real(text, decimal)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        if pc.any(pc.match_substring_regex(text, r"\p{No}")).as_py():
            raise pa.ArrowInvalid("normalising would turn 10² into 102")
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    thousands = "," if decimal == "." else "."
    if pc.any(pc.match_substring_regex(text, rf"[^-+\deE{decimal}]|-$")).as_py():
        digits = rf"(\d*|[1-9]\d{{0,2}}([{thousands}' ]\d{{3}})+)([{decimal}]\d*)?([eE][-+]?\d+)?"
        if not pc.all(
            pc.match_substring_regex(text, rf"^([-+(]?[$€£]?|[$€£][-(]) ?{digits} ?[$€£%]?[-)]?$")
        ).as_py():
            raise pa.ArrowInvalid("not numbers")
        for pattern, plain in (rf"[{thousands}' $€£]", ""), (r"^\((.*)\)$|^(.*)-$", r"-\1\2"), ("%$", "e-2"):
            text = pc.replace_substring_regex(text, pattern, plain)
    return _real(pc.replace_substring(text, decimal, "."), ".")


def _time(text: pa.Array, _: str) -> pa.Array:
    """In ISO 8601 only, since 01/02/2024 means two things. A time with a zone becomes UTC."""
    has_zone = pc.any(pc.match_substring_regex(text[:SAMPLE_CELLS], r":\d\d(\.\d+)?(Z|[-+][\d:]+)$")).as_py()
    return text.cast(pa.timestamp("us", "UTC") if has_zone else TIME).cast(TIME)


def is_missing_word(text: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(text), MISSING)


def _tidy(text: pa.Array) -> pa.Array:
    """Without blanks around it, and with one kind of line end and of accent. An empty cell is missing."""
    text = pc.utf8_trim_whitespace(text)
    if pc.any(pc.match_substring(text, "\r")).as_py():
        text = pc.replace_substring_regex(text, "\r\n?", "\n")
    if pc.any(accented := pc.invert(pc.string_is_ascii(text)).fill_null(False)).as_py():
        # PyArrow 25's own function takes accents apart in place of composing them.
        composed = [unicodedata.normalize("NFC", cell) for cell in text.filter(accented).to_pylist()]
        text = pc.replace_with_mask(text, accented, pa.array(composed, text.type))
    return pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)
