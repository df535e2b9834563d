"""Critical values of Student's t, in decimal arithmetic, which gives the same digits on every machine."""

from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache

# More degrees of freedom count as this many. That raises a critical value by under 1% at a level of 0.0001.
MOST_DEGREES = 500
# A critical value is rounded up to a multiple of this.
STEP = Fraction(1, 10_000)

_CONTEXT = Context(prec=40)
_PI = Decimal("3.141592653589793238462643383279502884197")


def critical_value(degrees: int, level: Fraction) -> Fraction:
    """The least multiple of `STEP` that t exceeds with a chance of at most `level`, which is at most 1/2."""
    return _critical_value(min(degrees, MOST_DEGREES), *level.as_integer_ratio())


@lru_cache(maxsize=4096)
def _critical_value(degrees: int, *ratio: int) -> Fraction:
    level = Fraction(*ratio)

    def is_enough(steps: int) -> bool:
        return upper_tail(degrees, steps * STEP) <= level

    low, high = -1, STEP.denominator
    while not is_enough(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high * STEP


def upper_tail(degrees: int, t: Fraction) -> Fraction:
    """The chance of exceeding t >= 0, by the finite series in the angle whose tangent is t / √degrees."""
    with localcontext(_CONTEXT):
        tangent = Decimal(t.numerator) / t.denominator / Decimal(degrees).sqrt()
        cosine_squared = 1 / (1 + tangent * tangent)
        is_odd = degrees % 2
        series, term = Decimal(0), Decimal(1)
        for place in range(1 + is_odd, degrees, 2):
            series += term
            term *= cosine_squared * place / (place + 1)
        if is_odd:
            within = (_arctangent(tangent) + tangent * cosine_squared * series) * 2 / _PI
        else:
            within = tangent * cosine_squared.sqrt() * series
        return Fraction((1 - within) / 2)


def _arctangent(x: Decimal) -> Decimal:
    # Halving the angle four times brings its tangent under 0.1, where 20 terms give 40 digits.
    for _ in range(4):
        x /= 1 + (1 + x * x).sqrt()
    total, power = Decimal(0), x
    for place in range(1, 41, 2):
        total += power / place
        power *= -x * x
    return 16 * total
