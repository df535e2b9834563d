"""Each step of an arm's verdict, with the later steps made true as well, so that the order is tested."""

import pytest

from keepgate.rules.explain import judge
from keepgate.rules.results import Scores
from keepgate.rules.verdict import decide, runs_to_confirm
from tests.support.sheets import results, run, staged

GOOD = {"top1": 500, "cells": 50, "accepted": 50}
MISS = GOOD | {"top1": 109}
BROKEN = {"cells": 1}
WEAK = {"accepted": 0}
STOPPED = {50: {"admitted": 0}}
GUARDED = {
    "checks": {"works": "cells > 1"},
    "power": {"moved": "accepted > 1"},
    "stops": {"lost": "admitted < 1"},
    "checkpoints": [50],
}
VERSUS = GUARDED | {
    "arms": {"A": {}, "C": {"objective": "R"}},
    "controls": ["C"],
    "bars": {"b": "top1 > C.top1"},
}
FRESH = {"fresh": {"holds_up": "top1 >= unigram.top1 + noise"}, "noise": "spread(top1) + 10"}
ON_SLICE = {"unigram": Scores({"top1": 200})}


@pytest.mark.parametrize(
    ("first", "second", "verdict", "words"),
    [
        (run("A", 1, MISS | BROKEN | WEAK), run("A", 2, earlier=STOPPED), "blocked", "check works"),
        (run("A", 1, MISS | WEAK), run("A", 2, earlier=STOPPED), "diagnostic_stop", "stop rule lost"),
        (run("A", 1, GOOD), run("A", 2, GOOD, earlier=STOPPED), "diagnostic_stop", "at step 50"),
        (run("A", 1, MISS), run("A", 2, GOOD | WEAK), "inconclusive", "power rule moved"),
        (run("A", 1), run("A", 2, MISS), "negative", "bar beats (109 >= 110) is false on seed 2"),
        (run("A", 1, halted=True), run("A", 2, MISS), "negative", "seed 2"),
        (run("A", 1, MISS, model="m"), run("A", 2, GOOD, model="m"), "negative", "seed 1"),
        (run("A", 1, {"top1": 0, "cells": 50}), run("A", 2, GOOD), "blocked", "accepted was not reported"),
        (run("A", 1, GOOD), run("A", 2), "blocked", "did not reach step 100"),
        (run("A", 1, GOOD), run("A", 2, halted=True), "diagnostic_stop", "the owner stopped"),
        (run("A", 1, GOOD, model="m"), run("A", 2, GOOD, model="m"), "inconclusive", "two different models"),
        (run("A", 1, GOOD), run("A", 2, GOOD, model=None), "inconclusive", "stored no model"),
        (run("A", 1, GOOD | {"top1": 110}), run("A", 2, GOOD, halted=True), "KEEP", "development panel"),
        (run("A", 1, MISS), run("A", 2, GOOD | {"loss": "NaN"}), "blocked", "loss is not finite"),
        (run("A", 1, GOOD), run("A", 2, GOOD | {"top1": "Infinity"}), "blocked", "top1 is not finite"),
        (run("A", 1, GOOD), run("A", 2, GOOD, earlier={50: {"loss": "NaN"}}), "blocked", "at step 50"),
        (run("A", 1, MISS), run("A", 2, fault="the loss overflowed"), "blocked", "overflowed"),
    ],
)
def test_the_first_step_that_applies_decides(first, second, verdict, words):
    decision = decide(staged(**GUARDED), results(first, second))
    assert (decision.verdict, decision.arms["A"].verdict) == (verdict, verdict)
    assert words in decision.reason


@pytest.mark.parametrize(
    ("control", "verdict"),
    [
        (run("C", 2, MISS), "KEEP"),
        (run("C", 2, MISS | WEAK), "KEEP"),
        (run("C", 2, GOOD), "negative"),
        (run("C", 2, GOOD | BROKEN), "blocked"),
        (run("C", 2, MISS | {"loss": "NaN"}), "blocked"),
        (run("C", 2), "blocked"),
        (run("C", 2, earlier=STOPPED), "diagnostic_stop"),
        (run("C", 2, halted=True), "diagnostic_stop"),
    ],
)
def test_what_befalls_an_arm_that_the_rules_read(control, verdict):
    decision = decide(
        staged(**VERSUS), results(run("A", 1, GOOD), run("A", 2, GOOD), run("C", 1, MISS), control)
    )
    assert {name: arm.verdict for name, arm in decision.arms.items()} == {"A": verdict}


def test_a_failed_check_blocks_only_the_arms_that_read_its_arm():
    bars = {"own": "top1 > 200", "through_let": {"rule": "top1 > floor_", "arms": ["reader"]}}
    sheet = staged(
        **GUARDED, arms=dict.fromkeys(["alone", "bad", "reader"]), let={"floor_": "bad.cells"}, bars=bars
    )
    runs = [run(arm, seed, GOOD | (BROKEN if arm == "bad" else {})) for arm, seed in sheet.runs("")]
    assert [arm.verdict for arm in decide(sheet, results(*runs)).arms.values()] == [
        "KEEP",
        "blocked",
        "blocked",
    ]


def test_a_run_that_never_finished_cannot_keep_even_if_the_bars_hold_without_it():
    sheet = staged(bars={"b": "top1 > 200 or start.top1 < 5"})
    assert decide(sheet, results(run("A", 1, GOOD), run("A", 2))).verdict == "blocked"
    assert decide(sheet, results()).verdict == "blocked"


def test_one_seed_cannot_keep():
    assert decide(staged(seeds=[1]), results(run("A", 1, GOOD), seeds=[1])).verdict == "inconclusive"


def test_the_sheet_takes_the_first_verdict_that_an_arm_has():
    arms = {
        "KEEP": {"final": GOOD},
        "blocked": {"final": GOOD | BROKEN},
        "inconclusive": {"final": GOOD | WEAK},
        "diagnostic_stop": {"earlier": STOPPED},
        "negative": {"final": MISS},
    }
    for first in list(arms):
        sheet = staged(**GUARDED, arms={name: {} for name in arms})
        decision = decide(sheet, results(*(run(arm, seed, **arms[arm]) for arm, seed in sheet.runs(""))))
        assert (decision.verdict, decision.arms_judged, decision.arms_kept) == (
            first,
            len(arms),
            first == "KEEP",
        )
        del arms[first]


@pytest.mark.parametrize(
    ("on_slice", "verdict"),
    [
        (({"top1": 215}, {"top1": 220}), "KEEP"),
        (({"top1": 215}, {"top1": 221}), "negative"),
        (({"top1": 215}, None), "blocked"),
        (({"top1": 215}, {"top1": 215, "loss": "NaN"}), "blocked"),
    ],
)
def test_fresh_rules_use_the_slices_own_metrics_baselines_and_noise(on_slice, verdict):
    runs = [run("A", seed, GOOD, fresh=scores) for seed, scores in enumerate(on_slice, 1)]
    decision = decide(staged(**FRESH), results(*runs, fresh_baselines=ON_SLICE))
    assert (decision.verdict, decision.basis) == (verdict, "fresh")


def test_a_slice_is_opened_only_for_arms_that_would_keep_and_those_they_read():
    sheet = staged(arms=dict.fromkeys("ABC"), controls=["C"], fresh={"f": "top1 > C.top1"})

    def outcome(final):
        return results(*(run(arm, seed, final if arm == "A" else MISS) for arm, seed in sheet.runs("")))

    assert runs_to_confirm(sheet, outcome(GOOD)) == [("A", 1), ("A", 2), ("C", 1), ("C", 2)]
    assert runs_to_confirm(sheet, outcome(MISS)) == []
    assert decide(sheet, outcome(MISS)).basis == "panel"
    assert runs_to_confirm(staged(), results(run("A", 1, GOOD), run("A", 2, GOOD))) == []


def test_no_keep_rests_on_a_slice_that_was_never_scored():
    sheet = staged(fresh={"f": "top1 > 200 or 1 < 2"})
    assert decide(sheet, results(run("A", 1, GOOD), run("A", 2, GOOD))).verdict == "blocked"


def test_a_rehearsal_is_marked_and_rests_on_the_practice_slice():
    runs = [run("A", seed, GOOD, fresh=GOOD) for seed in (1, 2)]
    decision = decide(staged(**FRESH, device="host"), results(*runs, fresh_baselines=ON_SLICE))
    assert (decision.verdict, decision.rehearsal, decision.basis) == ("KEEP", True, "practice")
    assert "rehearsal" in decision.reason


def test_the_outcome_is_the_first_label_that_holds_on_every_seed():
    labels = {"on_one_seed": "top1 > 200", "unknown": "codes > 1", "both": "top1 > 50", "later": "top1 > 1"}
    sheet = staged(outcomes=[{"label": label, "when": when} for label, when in labels.items()])
    assert decide(sheet, results(run("A", 1, GOOD), run("A", 2, MISS))).arms["A"].outcome == "both"


@pytest.mark.parametrize(
    ("bar", "gap", "verdict"),
    [
        ("top1 > 200", 30, "KEEP"),
        ("top1 > 200", 31, "negative"),
        ("float_top1 > 200 and top1 > 200", 0, "KEEP"),
        ("float_top1 > 200", 0, "inconclusive"),
        ("top1 + export_gap > 200", 0, "inconclusive"),
        ("float_top1 > 200 or top1 > 900", 0, "inconclusive"),
    ],
)
def test_a_float_arm_needs_a_small_export_gap_and_an_integer_bar(bar, gap, verdict):
    sheet = staged(trainer="float_hinge", noise=1000, bars={"b": bar})
    finals = [{"top1": top1, "float_top1": top1 + gap, "export_gap": gap} for top1 in (500, 530)]
    assert decide(sheet, results(run("A", 1, finals[0]), run("A", 2, finals[1]))).verdict == verdict


def test_the_gap_bar_goes_to_the_float_arms_of_a_sheet_with_two_trainers():
    arms = {"one": {}, "eight": {"rivals": 8}, "moves": {"trainer": "discrete"}}
    sheet = staged(trainer="float_hinge", config={"batches": 9, "coordinates": 8}, arms=arms)
    assert sheet.bars["export_gap_band"].arms == ("eight", "one")
    assert (sheet.arm("moves").trainer, sheet.arm("moves").config["coordinates"]) == ("discrete", 8)
    assert "coordinates" not in sheet.arm("one").config
    assert sheet.arm("moves").code_digest != sheet.arm("one").code_digest


def test_a_judgement_gives_value_threshold_and_margin_by_arm_and_seed():
    bars = {"above": "unigram.top1 + 0.5 <= top1", "below": "cells < 40", "either": "top1 > 1 or cells > 1"}
    rules = judge(staged(bars=bars), results(run("A", 1, GOOD), run("A", 2))).rules
    assert [(r.name, r.seed, r.holds, r.value, r.comparison, r.threshold, r.margin) for r in rules] == [
        ("above", 1, True, 500, ">=", 100.5, 399.5),
        ("above", 2, None, None, ">=", 100.5, None),
        ("below", 1, False, 50, "<", 40, -10),
        ("below", 2, None, None, "<", 40, None),
        ("either", 1, True, None, None, None, None),
        ("either", 2, None, None, None, None, None),
    ]
