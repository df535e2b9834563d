"""Numbers as people type them, read exactly."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from keepgate.errors import KeepgateError

MAX_DIGITS = 30
UNSIGNED = r"(?:\d+(?:_\d+)*(?:\.(?:\d+(?:_\d+)*)?)?|\.\d+(?:_\d+)*)(?:[eE][+-]?\d+)?"
_NUMBER = re.compile(rf"[+-]?{UNSIGNED}")
GROUPED = r"\d{1,3},\d{3}"
"""Messages and pages write numbers so. In a list, or inside `min` or `max`, one would pass for two."""

Exact = int | Fraction
_MOST_SHOWN = 10**300


class NumberTooLong(KeepgateError):
    pass


def read_number(text: str, digits: int = MAX_DIGITS) -> int | Decimal | None:
    """`14_287`, `7e3` and `010` are whole numbers; None if the text is no number at all."""
    if not _NUMBER.fullmatch(text):
        return None
    # Lengths come first, since `1e999999999` is short to write and endless to expand.
    if len(text) <= 4 * digits and len(text.lower().partition("e")[2]) <= 5:
        number = Decimal(text)
        top, bottom = number.as_integer_ratio()
        if abs(top) < bottom * 10**digits and 10**digits % bottom == 0:
            return top if bottom == 1 else number
    raise NumberTooLong(f"a number may have at most {digits} digits on either side of the point")


def one_or_two(written: str) -> tuple[str, str]:
    """What is wrong with a comma that may group thousands, and what to do about it."""
    advice = f"write {written.replace(',', '_')} for one, or put a space after the comma"
    return f"`{written}` could be one number or two", advice


def shown(number: Exact | Decimal) -> int | float:
    """A number for display and for JSON. Nothing is ever decided on it."""
    top, bottom = number.as_integer_ratio()
    if bottom == 1 and abs(top) < 2**63:
        return top
    if abs(top) > bottom * _MOST_SHOWN:
        return float(_MOST_SHOWN if top > 0 else -_MOST_SHOWN)
    return top / bottom


def magnitude(number: Exact) -> Exact:
    return -number if number < 0 else number


def spelled(number: int | float) -> str:
    return f"{number:,}" if isinstance(number, int) else f"{number:,.8g}"


def with_interval(figures: Mapping[str, Any]) -> str:
    """Such as `0.021 (0.009 to 0.033)`."""
    estimate, low, high = (figures[key] for key in ("estimate", "low", "high"))
    if low is None:
        return spelled(estimate)
    # Digits finer than a hundredth of the interval's width say nothing.
    places = 1 - math.floor(math.log10(high - low)) if high > low else 12
    estimate, low, high = (
        spelled(round(x, places) if places > 0 else round(x)) for x in (estimate, low, high)
    )
    return f"{estimate} ({low} to {high})"


def signed_with_interval(figures: Mapping[str, Any]) -> str:
    return ("+" if figures["estimate"] > 0 else "") + with_interval(figures)
