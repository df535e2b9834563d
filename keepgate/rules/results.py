"""The numbers that rules are worked out on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, cast

from msgspec.structs import replace

from keepgate.canonical import decimal_text
from keepgate.errors import KeepgateError
from keepgate.numbers import Exact, NumberTooLong, read_number
from keepgate.structs import Struct
from keepgate.wording import brief

if TYPE_CHECKING:
    from keepgate.rules.row_reader import RowReader

Metric = int | str
"""A whole number, a decimal's text, "NaN" or "[-]Infinity": all survive JSON and any database unchanged."""

# Room for every 64-bit float.
METRIC_DIGITS = 350
_SPELLINGS = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "infinity": "Infinity"}
_SPELLINGS |= {"-inf": "-Infinity", "-infinity": "-Infinity"}


INLINE = "hits:"
"""Format 1 held a bit for each row in the ledger. Those are named by this and their Base64."""

Pairing = tuple[int, int | str] | Literal["no_rows", "rows_disagree", "one_unit"]
"""Wins and losses; or the effective number of units and their variance, as text; or why there is neither."""


class Scores(Struct, gc=False):
    metrics: Mapping[str, Metric]
    by_row: str | None = None
    """What names its results by row: the digest of a run's file, or a baseline's own name."""
    pairings: Mapping[str, Pairing] = {}
    """Those that the stop rules read at this checkpoint."""


class Pairings(Struct):
    """What rules need of the rows of one panel or slice, by names that say what is compared."""

    recorded: Mapping[str, Pairing] = {}
    reader: "RowReader | None" = None
    new: dict[str, Pairing] = {}  # noqa: RUF012
    """Those that the reader gave, which are not yet on record."""

    def get(self, name: str, work_out: Callable[..., Pairing], *arguments: object) -> Pairing | None:
        """`work_out` is a method of the reader. None if it is not on record, and the rows are not at hand."""
        found = self.recorded.get(name) or self.new.get(name)
        if found is None and self.reader:
            found = self.new[name] = work_out(self.reader, *arguments)
        return found


class RunResult(Struct):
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


@dataclass(slots=True)
class Results:
    seeds: Sequence[int]
    runs: Sequence[RunResult]
    baselines: Mapping[str, Scores]
    fresh_baselines: Mapping[str, Scores] = field(default_factory=dict)
    rows: int | None = None
    fresh_rows: int | None = None
    pairings: Pairings = field(default_factory=Pairings)
    fresh_pairings: Pairings = field(default_factory=Pairings)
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


def finite_values(metrics: Mapping[str, Metric]) -> Mapping[str, Exact]:
    """Those that have an `exact` value."""
    if str not in map(type, metrics.values()):
        return cast(Mapping[str, int], metrics)
    return {name: value for name, metric in metrics.items() if (value := exact(metric)) is not None}


def pack_hits(rows: str) -> bytes:
    """A bit for each row, the first row in the highest bit, from a 0 or 1 for each."""
    size = -(-len(rows) // 8)
    return int(rows.ljust(8 * size, "0") or "0", 2).to_bytes(size)


def as_control(run: RunResult, name: str, seed: int) -> RunResult:
    """An earlier sheet's run, under the name and seed that a later sheet sets it against."""
    return replace(run, arm=name, seed=seed, halted=False, fresh=None)
