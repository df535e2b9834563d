from fractions import Fraction

import pytest

from keepgate.errors import KeepgateError
from keepgate.rows.split import SplitRows, marked
from keepgate.rules.evaluate import Evaluator, Unknown
from keepgate.rules.results import INLINE, Pairings, Scores, metric_value
from keepgate.rules.row_reader import RowReader
from keepgate.rules.stops import stop_rule
from keepgate.sheet.reads import Names
from keepgate.sheet.syntax import parse_rule
from tests.support.sheets import BASELINES, LAST, staged

SCORES = {
    ("", 1): Scores({"top1": 5, "loss": "0.1", "bad": "NaN", "huge": "1e999"}, "111100001"),
    ("", 2): Scores({"top1": 8}),
    ("B", 1): Scores({"top1": 2}, "100010000"),
    ("short", 1): Scores({}, INLINE + "gA=="),
}


def value(rule):
    evaluator = Evaluator(
        Names({}, ["B", "short", "nobody"]),
        [1, 2],
        lambda _, owner, step: [SCORES.get((owner, seed), Unknown({})) for seed in (1, 2)],
        Pairings(reader=RowReader(lambda: SplitRows(9), lambda digits: {"top1": marked(digits)}, "top1")),
    )
    result = evaluator.value(parse_rule(rule), "A", 1)
    return None if isinstance(result, Unknown) else result


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("0.1 + 0.2 == 0.3", True),
        ("loss * 3 == 0.3", True),
        ("1 / 3 * 3", 1),
        ("2 + 3 * 4 - 6 / 4", Fraction(25, 2)),
        ("10 - 3 - 2", 5),
        ("-top1 * -2", 10),
        ("9007199254740993 > 9007199254740992", True),
        ("ceil(0.07 * 100)", 7),
        ("floor(-1 / 2) + ceil(-1 / 2) + abs(-3)", 2),
        ("min(3, 1, 2) + max(3, 1, 2)", 4),
        ("ceil_sqrt(0) + ceil_sqrt(16)", 4),
        ("ceil_sqrt(16.01)", 5),
        ("ceil_sqrt(1e28 + 1)", 10**14 + 1),
        ("spread(top1)", 3),
        ("mean(top1)", Fraction(13, 2)),
        ("spread(top1 - mean(top1))", 3),
        ("wins(B)", 4),
        ("losses(B)", 1),
        ("1 < top1 < 4", False),
        ("not 1 > 2 and 1 > 2 or 2 > 1", True),
        ("top1 / 0", None),
        ("ceil_sqrt(-1)", None),
        ("missing * 0", None),
        ("bad == bad", None),
        ("huge > 0", None),
        ("max(1, missing)", None),
        ("spread(B.top1)", None),
        ("wins(short)", None),
        ("not missing > 1", None),
        ("missing > 1 and 1 > 2", False),
        ("missing > 1 and 2 > 1", None),
        ("missing > 1 or 2 > 1", True),
        ("1 > 2 or missing > 1", None),
    ],
)
def test_a_rule_is_exact_and_has_three_truth_values(rule, expected):
    assert value(rule) == expected
    assert isinstance(value(rule), bool) == isinstance(expected, bool)


@pytest.mark.parametrize(
    ("reported", "stored"),
    [(3, 3), (3.0, 3), (0.1, "0.1"), (1e-7, "0.0000001"), (2**60, str(2**60)), (float("nan"), "NaN")],
)
def test_a_reported_number_has_one_stored_form(reported, stored):
    assert metric_value(reported) == stored
    assert type(metric_value(reported)) is type(stored)


@pytest.mark.parametrize("reported", [True, None, "high", [1], "1e99999999"])
def test_what_is_not_a_number_is_no_metric(reported):
    with pytest.raises(KeepgateError):
        metric_value(reported)


@pytest.mark.parametrize(
    ("step", "metrics", "fired"),
    [
        (50, {"top1": 9}, "fell"),
        (50, {"top1": 99}, "under"),
        (50, {"top1": 100}, None),
        (50, {}, None),
        (0, {"top1": 9}, None),
        (LAST, {"top1": 9}, None),
        (49, {"top1": 9}, None),
    ],
)
def test_a_stop_rule_ends_a_run_only_at_a_checkpoint_where_it_is_true(step, metrics, fired):
    sheet = staged(checkpoints=[50], stops={"fell": "top1 < start.top1", "under": "top1 < unigram.top1"})
    checkpoints = {0: Scores({"top1": 10}), step: Scores(metrics)}
    assert stop_rule(sheet, "A", step, checkpoints, BASELINES) == fired


@pytest.mark.parametrize("listed", [[0], [LAST], [0, 50, LAST]])
def test_a_stop_rule_applies_at_every_listed_step_with_the_first_and_the_last(listed):
    sheet = staged(checkpoints=listed, stops={"s": "top1 < 5"})
    assert [
        step for step in (0, 50, LAST) if stop_rule(sheet, "A", step, {step: Scores({"top1": 0})}, {})
    ] == listed
