"""A verdict rests on one whole, possible result for each run."""

import json
from dataclasses import replace

import pytest

from keepgate.rules.explain import judge
from keepgate.rules.results import RunResult, Scores
from keepgate.rules.verdict import Decision, decide, disagreement, runs_to_confirm, without_words
from keepgate.sheet import format_1
from keepgate.sheet.model import load_sheet
from keepgate.structs import as_json, from_json
from tests.core.test_verdict import FRESH, GOOD, MISS, ON_SLICE, VERSUS
from tests.support.sheets import COMMAND, LAST, results, run, staged

RANGED = COMMAND | {
    "metrics": {"acc": {"min": 0, "max": 1, "better": "higher"}, "val/loss": {"better": "lower"}}
}
WITH_CONTROL = {"arms": {"A": {}, "C": {"kept_cells": 4}}, "controls": ["C", "unigram"]}


def bare(seed, top1, model, **more):
    return RunResult("A", seed, {LAST: Scores({"top1": top1} | more.pop("metrics", {}))}, model, **more)


def judged(*runs, **keys):
    seeds = [each.seed for each in runs]
    return decide(staged(seeds=seeds, **keys), replace(results(*runs, seeds=seeds), rows=1000))


@pytest.mark.parametrize(
    ("keys", "metrics", "words"),
    [
        ({"trainer": COMMAND}, {"top1": 10**9}, "top1 is 1,000,000,000, above its greatest value of 1,000"),
        ({"trainer": COMMAND}, {"top1": "1000.0000000000000000000001"}, "above its greatest"),
        ({"trainer": COMMAND | {"metrics": {"top1": {"better": "higher"}}}}, {"top1": 10**9}, "of 1,000"),
        ({"trainer": COMMAND}, {"top1": -1}, "below its least value of 0"),
        ({}, {"top8[novel]": 5000}, "is 5,000, above its greatest value of 1,000"),
        ({"trainer": COMMAND}, {"rows[novel]": 5000}, "rows[novel] is 5,000"),
        ({"trainer": COMMAND}, {"top1[novel]": 50, "rows[novel]": 10}, "of 10"),
        ({"trainer": COMMAND}, {"top1[novel]": 501}, "of 500"),
        ({}, {"top8": 499}, "top1 is above top8"),
        ({}, {"rows": 999}, "rows is 999"),
        ({}, {"accepted": LAST + 1}, "accepted is 101"),
        ({"trainer": RANGED, "bars": {"b": "`val/loss` < 2"}}, {"acc": "1.5", "val/loss": 1}, "acc is 1.5"),
    ],
)
def test_an_impossible_value_blocks_the_verdict_and_takes_its_label(keys, metrics, words):
    runs = bare(1, 501, "a", metrics={"val/loss": 1}), bare(2, 500, "b", metrics=metrics)
    decision = judged(*runs, **keys, outcomes=[{"label": "any"}])
    assert (decision.verdict, decision.outcome) == ("blocked", None)
    assert words in decision.reason


def test_an_impossible_score_of_a_control_on_the_slice_blocks_the_verdict():
    sheet = staged(**VERSUS, fresh={"f": "top1 > C.top1"})
    runs = [
        run(arm, seed, GOOD if arm == "A" else MISS, fresh={"top1": 5 if arm == "A" else -5})
        for arm, seed in sheet.runs("")
    ]
    assert decide(sheet, results(*runs)).verdict == "blocked"


def test_declared_metrics_keep_their_order_and_a_plain_list_takes_the_datasets_ranges():
    ranged, plain = (
        staged(trainer=RANGED, bars={"b": "acc > 0.5"}).facts("A"),
        staged(trainer=COMMAND).facts("A"),
    )
    assert (ranged.main, ranged.metrics["acc"].max, ranged.metrics["val/loss"].better) == ("acc", 1, "lower")
    assert (plain.main, plain.metrics["top1"].max, plain.metrics["loss"].max) == ("top1", "rows", None)


def test_a_control_that_never_reports_what_a_check_reads_blocks_the_verdict():
    runs = [run(arm, seed, GOOD if arm == "A" else {"top1": 5}) for arm in "AC" for seed in (1, 2)]
    decision = decide(staged(**VERSUS), results(*runs))
    assert decision.verdict == "blocked"
    assert "in C, check works is unknown on seed 1, as cells was not reported" in decision.reason
    assert decide(staged(**VERSUS), replace(results(*runs), format=1)).verdict == "KEEP"


@pytest.mark.parametrize(
    ("runs", "verdict", "words"),
    [
        (
            [bare(1, 500, "a", weights="w"), bare(2, 501, "b", weights="w")],
            "inconclusive",
            "two different models",
        ),
        ([bare(1, 500, "a"), bare(2, "500.0", "b")], "inconclusive", "the same results"),
        (
            [bare(seed, 500, str(seed), metrics={"tokens_per_second": seed}) for seed in (1, 2)],
            "inconclusive",
            "the same results",
        ),
        ([bare(1, 501, "a"), *(bare(seed, 500, "b") for seed in (2, 16, 35, 50))], "KEEP", "on 2 seeds"),
        (
            [bare(seed, 500 + seed, None if seed > 2 else str(seed)) for seed in range(1, 6)],
            "KEEP",
            "on 2 seeds",
        ),
    ],
)
def test_equal_runs_count_once_and_a_run_with_no_model_not_at_all(runs, verdict, words):
    decision = judged(*runs)
    assert decision.verdict == verdict
    assert words in decision.reason


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        ([bare(1, 100, "a"), *(bare(seed, 600, "b") for seed in (2, 3, 4))], "negative"),
        ([bare(1, 100, "a"), bare(2, 600, "b"), bare(3, 900, None)], "negative"),
        ([bare(1, 500, "a"), bare(2, 600, "b"), bare(3, 0, None)], "inconclusive"),
    ],
)
def test_neither_repeats_nor_missing_models_lift_a_mean(runs, verdict):
    assert judged(*runs, bars={"b": "mean(top1) >= 400"}).verdict == verdict


def test_no_slice_is_opened_for_a_run_that_has_no_model_to_score():
    sheet = staged(**FRESH, seeds=[1, 2, 3])
    found = results(bare(1, 500, "a"), bare(2, 501, "b"), bare(3, 502, None), seeds=(1, 2, 3))
    assert (decide(sheet, found).verdict, runs_to_confirm(sheet, found)) == ("blocked", [])


@pytest.mark.parametrize(("halted", "verdict"), [(False, "blocked"), (True, "diagnostic_stop")])
def test_no_slice_is_opened_while_a_control_that_it_needs_has_not_finished(halted, verdict):
    sheet = staged(**WITH_CONTROL, fresh={"again": "top1 > C.top1"})
    found = results(bare(1, 500, "a"), bare(2, 501, "b"), run("C", 1, MISS), run("C", 2, halted=halted))
    decision = decide(sheet, found)
    assert (decision.verdict, decision.basis, runs_to_confirm(sheet, found)) == (verdict, "panel", [])


@pytest.mark.parametrize(
    "bar", ["top1 > mean(C.top1)", "mean(top1 - C.top1) > 0", "not any_seed(top1 < C.top1)"]
)
def test_a_deterministic_arm_is_held_to_every_seed_of_its_control(bar):
    sheet = staged(**WITH_CONTROL, deterministic=True, bars={"b": bar})
    controls = run("C", 1, {"top1": 400}), run("C", 2, {"top1": 600})
    assert decide(sheet, results(bare(1, 450, "a"), bare(2, 450, "a"), *controls)).verdict == "negative"


@pytest.mark.parametrize(("top1", "verdict"), [(500, "KEEP"), (50, "negative")])
def test_no_label_rests_on_a_control_with_a_fault(top1, verdict):
    sheet = staged(
        **WITH_CONTROL, outcomes=[{"label": "ahead", "when": "top1 > C.top1", "verdict": "measured"}]
    )
    controls = run("C", 1, {"top1": 0}), run("C", 2, {"top1": -5})
    decision = decide(sheet, results(bare(1, top1, "a"), bare(2, top1 + 1, "b"), *controls))
    assert (decision.verdict, decision.outcome) == (verdict, None)


@pytest.mark.parametrize(("second", "verdict"), [(500, "KEEP"), (501, "blocked")])
def test_a_deterministic_sheet_needs_the_same_results_on_every_seed(second, verdict):
    assert judged(bare(1, 500, "a"), bare(2, second, "a"), deterministic=True).verdict == verdict


@pytest.mark.parametrize(("loss", "verdict"), [(0, "negative"), (1, "blocked"), (None, "blocked")])
def test_a_fresh_check_that_fails_blocks_where_a_fresh_rule_would_be_negative(loss, verdict):
    scores = {"top1": 5} | ({} if loss is None else {"loss": loss})
    runs = [run("A", seed, GOOD, fresh=scores) for seed in (1, 2)]
    sheet = staged(**FRESH, fresh_checks={"works": "loss == 0"})
    assert decide(sheet, results(*runs, fresh_baselines=ON_SLICE)).verdict == verdict


@pytest.mark.parametrize(("top1", "verdict"), [(500, "KEEP"), (50, "measured")])
def test_an_outcomes_verdict_replaces_a_negative_but_never_a_keep(top1, verdict):
    outcomes = [{"label": "seen", "when": "top1 > 1", "verdict": "measured"}]
    decision = judged(bare(1, 501, "a"), bare(2, top1, "b"), outcomes=outcomes)
    assert (decision.verdict, decision.outcome) == (verdict, "seen")


def test_with_no_bars_a_label_needs_every_earlier_one_to_be_known():
    outcomes = [{"label": "first", "when": "cells > 5"}, {"label": "other"}]
    assert judged(bare(1, 5, None), bars=None, outcomes=outcomes).verdict == "blocked"
    decision = judged(bare(1, 5, None, metrics={"cells": 5}), bars=None, outcomes=outcomes)
    assert (decision.verdict, decision.outcome) == ("measured", "other")


@pytest.mark.parametrize(
    "rules",
    [
        {"bars": None, "outcomes": [{"label": "ahead", "when": "top1 > C.top1"}]},
        {"bars": {"b": "top1 > 1"}, "power": {"p": "C.top1 > 1"}},
    ],
)
def test_an_arm_has_an_effect_against_its_own_copy_of_a_control_whichever_rule_reads_it(rules):
    sheet = staged(arms={"A": {}, "C": {"objective": "R"}}, grid={"context": [3, 9]}, controls=["C"], **rules)
    decision = decide(sheet, results(*(run(arm, seed, GOOD) for arm, seed in sheet.runs(""))))
    pairs = [(effect.arm, effect.against) for effect in decision.effects]
    assert pairs == [("A_context_3", "C_context_3"), ("A_context_9", "C_context_9")]


def test_the_reason_says_how_many_runs_the_owner_stopped():
    decision = decide(staged(), results(run("A", 1, MISS), run("A", 2, halted=True)))
    assert decision.reason.endswith("is false on seed 1. 1 run was stopped by the owner.")


def test_each_comparison_of_a_longer_rule_has_its_value_and_margin():
    sheet = staged(let={"wide": "cells >= 60"}, bars={"b": "400 < top1 <= 600 and wide"})
    [rule, _] = judge(sheet, results(run("A", 1, GOOD), run("A", 2, GOOD))).rules
    assert [
        (part.measure, part.value, part.comparison, part.margin, part.holds) for part in rule.comparisons
    ] == [
        ("top1", 500, ">", 100, True),
        ("top1", 500, "<=", 100, True),
        ("cells", 50, ">=", -10, False),
    ]


def test_a_recorded_verdict_is_held_to_its_codes_and_not_to_words_or_later_keys():
    decision = judged(bare(1, 500, "a"), bare(2, 5, "b"))
    recorded = without_words(as_json(decision))
    assert "is false" not in json.dumps(recorded)
    assert from_json(recorded, Decision).reason == decision.reason
    older = {key: recorded[key] for key in recorded.keys() - {"outcome", "deciding_arm"}}
    assert disagreement(older | {"reason": "Other words."}, decision) is None
    recorded["arms"]["A"]["cause"]["seed"] = 1
    assert disagreement(recorded, decision) == "arms"


def test_a_sheet_staged_in_format_1_gets_that_formats_facts_and_no_stop_at_its_last_step():
    stored = json.loads(staged(trainer="float_hinge", checkpoints=[LAST], stops={"s": "top1 < 5"}).canonical)
    sheet = load_sheet(json.dumps({key: stored[key] for key in stored.keys() - {"trainers", "terms"}}))
    assert (sheet.kind, sheet.terms, sheet.facts("A").proxies) == (
        "built_in",
        format_1.TERMS,
        {"float_top1", "export_gap"},
    )
    assert not sheet.stops_at("A", LAST)
