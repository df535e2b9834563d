"""The numbers that rules are worked out on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from keepgate.canonical import decimal_text
from keepgate.errors import KeepgateError
from keepgate.numbers import Exact, NumberTooLong, read_number
from keepgate.wording import brief

Metric = int | str
"""A whole number, a decimal's text, "NaN" or "[-]Infinity": all survive JSON and any database unchanged."""

# Room for every 64-bit float.
METRIC_DIGITS = 350
_SPELLINGS = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "infinity": "Infinity"}
_SPELLINGS |= {"-inf": "-Infinity", "-infinity": "-Infinity"}


@dataclass(frozen=True, slots=True)
class Scores:
    metrics: Mapping[str, Metric]
    hits: bytes | None = None
    """A bit for each row, the first row in the highest bit, padded with zeros."""
    other_hits: Mapping[str, bytes] = field(default_factory=dict)
    """The same for each further metric that counts right rows."""


@dataclass(frozen=True, slots=True)
class RunResult:
    arm: str
    seed: int
    checkpoints: Mapping[int, Scores]
    model: str | None = None
    halted: bool = False
    """The owner stopped it."""
    fault: str | None = None
    """The trainer found its own arithmetic at fault. A run that merely died only lacks its last step."""
    fresh: Scores | None = None
    weights: str | None = None
    """A digest of the model's weights alone, where that is not the digest of its file."""


@dataclass(frozen=True, slots=True)
class Results:
    seeds: Sequence[int]
    runs: Sequence[RunResult]
    baselines: Mapping[str, Scores]
    fresh_baselines: Mapping[str, Scores] = field(default_factory=dict)
    rows: int | None = None
    fresh_rows: int | None = None
    subsets: Mapping[str, bytes] = field(default_factory=dict)
    """The panel's rows in each subset, packed like hits."""
    fresh_subsets: Mapping[str, bytes] = field(default_factory=dict)
    format: int = 2
    """The ledger format whose rules judge them."""


def metric_value(value: object) -> Metric:
    """The stored form of a reported number. A float is taken as the decimal that it prints as."""
    if type(value) is int and abs(value) < 2**53:
        return value
    text = str(value)
    if spelling := _SPELLINGS.get(text.lower().removeprefix("+")):
        return spelling
    number = read_number(text, METRIC_DIGITS)
    if number is None:
        raise KeepgateError(f"a metric must be a number, not `{brief(text)}`")
    return number if isinstance(number, int) and abs(number) < 2**53 else decimal_text(Decimal(number))


def exact(metric: Metric) -> Exact | None:
    """The metric's value; None unless it is finite, which takes being within the range of a float."""
    if isinstance(metric, int):
        return metric
    try:
        number = read_number(metric, METRIC_DIGITS)
    except NumberTooLong:
        return None
    return Fraction(number) if isinstance(number, Decimal) else number


def pack_hits(rows: str) -> bytes:
    """`Scores.hits` from a 0 or 1 for each row."""
    size = -(-len(rows) // 8)
    return int(rows.ljust(8 * size, "0") or "0", 2).to_bytes(size)
