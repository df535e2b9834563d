"""The sentence that each cause is shown as."""

import pytest

from keepgate.rules.verdict import decide
from tests.core.test_verdict import BROKEN, FRESH, GOOD, GUARDED, MISS, ON_SLICE, STOPPED, WEAK
from tests.support.sheets import results, run, staged

UNKNOWN = "bar b is unknown on seed 1, as "


def reason(sheet, second):
    runs = run("A", 1, GOOD, fresh=GOOD), run("A", 2, **second)
    return decide(staged(**sheet), results(*runs, fresh_baselines=ON_SLICE)).arms["A"].reason


def bar(rule):
    return {"bars": {"b": rule}}


@pytest.mark.parametrize(
    ("sheet", "second", "sentence"),
    [
        (GUARDED, {"final": GOOD | BROKEN}, "check works (1 > 1) is false on seed 2 of A"),
        (GUARDED, {"earlier": STOPPED}, "stop rule lost ended A on seed 2 at step 50"),
        (GUARDED, {"final": GOOD | WEAK}, "power rule moved (0 > 1) is false on seed 2"),
        ({}, {"final": MISS}, "bar beats (109 >= 110) is false on seed 2"),
        (bar("top1 / 3 > 1000.5"), {}, "bar b (166.66667 > 1,000.5) is false on seed 1"),
        (bar("top1 - 1e-20 >= 500"), {}, "bar b (500 >= 500, by 1e-20) is false on seed 1"),
        (bar("1 < top1 <= 400"), {}, "bar b (top1 <= 400: 500 <= 400) is false on seed 1"),
        ({}, {}, "bar beats is unknown on seed 2, as A on seed 2 did not reach step 100"),
        ({}, {"halted": True}, "bar beats is unknown on seed 2, as the owner stopped A on seed 2"),
        ({}, {"fault": "overflow"}, "the trainer reported a fault in A on seed 2 (overflow)"),
        ({}, {"final": GOOD | {"loss": "NaN"}}, "loss is not finite at step 100 of A on seed 2"),
        (bar("top8 > 1"), {}, UNKNOWN + "top8 was not reported"),
        (bar("1 / (top1 - 500) > 1"), {}, UNKNOWN + "it divides by zero"),
        (bar("ceil_sqrt(-top1) > 1"), {}, UNKNOWN + "it takes the root of a negative number"),
        (
            bar("wins(unigram) > 1"),
            {},
            UNKNOWN + "wins(unigram) lacks the hits of both sides on the same rows",
        ),
        (
            {},
            {"final": GOOD, "model": "A-1"},
            "every bar holds, but the seeds gave fewer than two different models",
        ),
        ({}, {"final": GOOD}, "every bar holds on 2 seeds, resting on the development panel"),
        (
            FRESH,
            {"final": GOOD, "fresh": GOOD},
            "every bar and fresh rule holds on 2 seeds, resting on a fresh slice",
        ),
        (
            FRESH,
            {"final": GOOD},
            "fresh rule holds_up is unknown on seed 1, as A on seed 2 was not scored on the slice",
        ),
        (FRESH, {"final": GOOD, "fresh": {"top1": "NaN"}}, "top1 is not finite on the slice for A on seed 2"),
    ],
)
def test_an_arms_cause_is_worded(sheet, second, sentence):
    assert reason(sheet, second) == sentence


def test_a_sheets_reason_names_the_arm_that_decides():
    runs = [run(arm, seed, GOOD if arm == "B" else MISS, fresh=GOOD) for arm in "AB" for seed in (1, 2)]
    sheet = staged(**FRESH, device="host", arms={"A": {}, "B": {}})
    assert decide(sheet, results(*runs, fresh_baselines=ON_SLICE)).reason == (
        "provisional KEEP (rehearsal) on 1 of 2 arms; for B, every bar and fresh rule holds on 2 seeds, "
        "resting on the practice slice."
    )
