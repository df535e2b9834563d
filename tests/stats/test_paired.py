import math
import statistics
from decimal import Decimal
from fractions import Fraction

import pytest

from benchmarks.false_keeps import WORLDS, World, false_keep_rate, most_by_chance, power, run_deviation
from keepgate.stats.paired import paired_interval
from keepgate.stats.student import critical_value
from keepgate.stats.units import by_size, spread_of

FIVE_PERCENT = Fraction(1, 20)


@pytest.mark.parametrize(
    ("degrees", "level", "published"),
    [
        (1, "0.05", 6.314),
        (1, "0.001", 318.309),
        (2, "0.025", 4.303),
        (3, "0.01", 4.541),
        (4, "0.0025", 5.598),
        (9, "0.0005", 4.781),
        (30, "0.05", 1.697),
        (120, "0.005", 2.617),
        (7, "0.5", 0),
    ],
)
def test_critical_values_are_those_of_the_tables(degrees, level, published):
    assert float(critical_value(degrees, Fraction(level))) == pytest.approx(published, abs=0.0006)


def test_a_critical_value_is_rounded_up():
    assert critical_value(1, FIVE_PERCENT) == Fraction(math.ceil(math.tan(0.45 * math.pi) * 10_000), 10_000)
    assert critical_value(10**7, FIVE_PERCENT) > statistics.NormalDist().inv_cdf(0.95)


def test_with_one_number_a_run_it_is_the_paired_t_interval():
    ours, theirs = [110, 131, 118, 127], [100, 104, 111, 102]
    leads = [one - other for one, other in zip(ours, theirs, strict=True)]
    reach = 2.3534 * statistics.stdev(leads) / 2
    interval = paired_interval(ours, theirs, None, FIVE_PERCENT)
    low, high = interval.ends()
    assert (float(low), float(high)) == pytest.approx((17.25 - reach, 17.25 + reach), 1e-5)
    assert interval.is_above(Fraction(low))
    assert not interval.is_above(Fraction(low) + Fraction(1, 10_000))
    assert not interval.mirrored().is_above(0)


def test_the_spread_over_units_is_the_jackknife():
    differences, sizes = [12, -30, 7, 41, 0], [10, 80, 25, 60, 10]
    left_out = [
        (sum(differences) - d) / (sum(sizes) - n) / 2 for d, n in zip(differences, sizes, strict=True)
    ]
    whole = sum(differences) / sum(sizes) / 2
    spread = spread_of(by_size(differences, sizes), Fraction(1, sum(sizes)), seeds=2)
    assert float(spread.variance) == pytest.approx(
        4 / 5 * sum((one - whole) ** 2 for one in left_out) + 4 / sum(sizes) ** 2
    )
    assert spread.units == 3


@pytest.mark.parametrize("rows", [1, 173])
def test_seeds_that_tie_one_row_ahead_are_no_proof(rows):
    def scores(*hits):
        return [Fraction(Decimal(repr(count / rows))) for count in hits]

    assert not paired_interval(scores(150, 152), scores(149, 151), None, FIVE_PERCENT).is_above(0)
    assert paired_interval(scores(150, 152), scores(101, 103), None, FIVE_PERCENT).is_above(0)


def test_three_documents_that_each_gain_one_row_are_no_proof():
    spread = spread_of(by_size([2, 2, 2], [50, 50, 50]), Fraction(1), 2)
    assert not paired_interval([80, 80], [77, 77], spread, Fraction(1, 100)).is_above(0)


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.name)
def test_arms_with_no_effect_are_kept_no_more_often_than_alpha(world):
    rates = [false_keep_rate(world, seeds, arms, 150) for seeds, arms in ((2, 5), (3, 1), (5, 2))]
    assert statistics.mean(rates) <= most_by_chance(450)


def test_the_test_is_not_timid():
    by_seed = World("", 1, 10_000, 0.02, by_row=False)
    assert power(by_seed, 5, 20, 10 * run_deviation(by_seed), 100) >= 0.99
    assert power(WORLDS[0], 3, 20, 0.2, 20) == 1


@pytest.mark.parametrize("margin", [1, 2, 3, 4, 5])
def test_rare_losses_that_the_rows_happen_to_miss_do_not_prove_no_worse(margin):
    """The arm is worse by just the margin, in rows of 200. Its chance of passing is summed exactly."""
    rows, chance = 200, 0.0
    for lost in range(20):
        spread = spread_of(by_size([-2] * lost + [0] * (rows - lost), [1] * rows), Fraction(1), 2)
        if paired_interval([rows - lost] * 2, [rows] * 2, spread, FIVE_PERCENT).is_above(-margin):
            chance += math.comb(rows, lost) * (margin / rows) ** lost * (1 - margin / rows) ** (rows - lost)
    assert chance <= 0.05
