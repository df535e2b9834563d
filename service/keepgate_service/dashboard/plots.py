"""Scales for the plots that templates draw as SVG: intervals, gauges and the best so far."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

MOST_TICKS = 4


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    def place(self, value: float, *, upwards: bool = False) -> str:
        """How far along the axis a value lies."""
        part = (value - self.low) / (self.high - self.low or 1)
        return f"{100 * (1 - part if upwards else part):.2f}%"

    @property
    def ticks(self) -> list[float]:
        """Round values, 1, 2 or 5 times a power of ten apart."""
        least = (self.high - self.low) / MOST_TICKS
        if not 0 < least < math.inf:
            return []
        step = next(
            each for digit in (1, 2, 5, 10) if (each := digit * 10 ** math.floor(math.log10(least))) >= least
        )
        return [
            number * step for number in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


def scale_over(values: Iterable[float | None], margin: float = 0.08) -> Scale:
    known = [value for value in values if value is not None] or [0]
    room = margin * (max(known) - min(known) or abs(known[0]) or 1)
    return Scale(min(known) - room, max(known) + room)
