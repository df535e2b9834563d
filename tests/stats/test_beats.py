"""`beats` as a lab meets it: in a sheet, with a file of results."""

import json
import random
from dataclasses import replace
from fractions import Fraction

import pytest

from keepgate.fitness.report import assess, check_sheet
from keepgate.rules.results_file import judge_files
from keepgate.sheet import beats
from keepgate.sheet.beats import level_of
from keepgate.sheet.diff import diff_sheets
from keepgate.sheet.schema import json_schema
from tests.support.sheets import COMMAND, DATASET, LAST, problems, sheet_text, staged

DECLARED = COMMAND | {"metrics": {"acc": {"better": "higher"}, "loss": {"better": "lower"}}}
AGAINST_B = {"arms": {"A": {"kept_cells": 16}, "B": {}}, "controls": ["B"], "seeds": [1, 2, 3], "noise": None}
ROWS, DOCUMENTS = 600, 30


def judged(scores, file=(), **keys):
    """`scores` gives an arm's numbers on a seed, on the panel and on the slice alike."""
    keys = AGAINST_B | {"bars": {"ahead": "beats(B)"}} | keys
    runs = [
        {"arm": arm, "seed": seed, "model": f"{arm}{seed}", "checkpoints": {LAST: found}, "fresh": found}
        for arm in keys["arms"]
        for seed in keys["seeds"]
        for found in [scores(arm, seed)]
    ]
    return judge_files(sheet_text(**keys), json.dumps({"runs": runs, **dict(file)}))


def hits(arm, seed, chance):
    draw = random.Random(f"{arm}{seed}").random
    marks = "".join("01"[draw() < chance(row)] for row in range(ROWS))
    return {"top1": marks.count("1"), "hits": marks}


def test_among_sixty_arms_with_no_effect_only_the_real_one_is_kept():
    arms = {f"null{n}": {"n": n} for n in range(60)} | {"real": {"n": 60}, "B": {}}

    def scores(arm, seed):
        return {"acc": random.Random(f"{arm} {seed}").gauss(0.7 + 0.1 * (arm == "real"), 0.01)}

    judgement = judged(scores, trainer=DECLARED, arms=arms, seeds=[1, 2, 3, 4, 5])
    assert [name for name, arm in judgement.arms.items() if arm.verdict == "KEEP"] == ["real"]
    assert len(judgement.effects) == 61
    assert {effect.unit for effect in judgement.effects} == {"seed"}
    assert [caveat.code for caveat in judgement.caveats] == [
        "panel_only",
        "no_test",
        "self_reported",
        "code_unpinned",
    ]


def test_a_large_effect_by_row_is_confirmed_with_three_seeds_and_named():
    judgement = judged(
        lambda arm, seed: hits(arm, seed, lambda _: 0.7 if arm == "A" else 0.4), fresh={"f": "beats(B)"}
    )
    (effect,) = judgement.effects
    assert (judgement.standing, judgement.caveats, effect.basis, effect.unit) == (
        "confirmed",
        [],
        "fresh",
        "document",
    )
    assert 0 < effect.low < 0.3 * ROWS < effect.high
    assert (
        f"confirmed KEEP on 1 of 1 arm; for A, it beats `B` on top1 by {effect.words[1:]}" in judgement.reason
    )


def test_a_lead_that_rests_on_two_documents_is_no_lead():
    def scores(arm, seed):
        return hits(arm, seed, lambda row: 1 if arm == "A" and row < 2 * ROWS / DOCUMENTS else 0.001)

    assert judged(scores).verdict == "KEEP"
    judgement = judged(scores, {"units": [row * DOCUMENTS // ROWS for row in range(ROWS)]})
    assert judgement.verdict == "negative"
    assert "its lead over `B` on top1 is" in judgement.reason
    assert judgement.rules[0].value == judgement.effects[0].low < 0


def test_a_lucky_seed_is_no_lead_however_many_rows_show_it():
    luck = {1: 0.9, 2: 0.62, 3: 0.6}
    assert (
        judged(lambda arm, seed: hits(arm, seed, lambda _: luck[seed] if arm == "A" else 0.5)).verdict
        == "negative"
    )


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("beats(B, loss)", "KEEP"),
        ("beats(B, loss, 0.4)", "KEEP"),
        ("beats(B, loss, 0.5)", "negative"),
        ("beats(B, acc)", "negative"),
        ("beats(B, acc, -0.1)", "KEEP"),
        ("beats(B, acc, -0.001)", "negative"),
    ],
)
def test_a_margin_is_a_lead_in_the_better_direction(rule, verdict):
    def scores(arm, seed):
        return {
            "acc": 0.8 + seed / 500 * (arm == "B"),
            "loss": (2.5 if arm == "B" else 2) + seed**2 / 300 * (arm == "A"),
        }

    assert judged(scores, trainer=DECLARED, bars={"ahead": rule}).verdict == verdict


@pytest.mark.parametrize("form", [sum, lambda rows: sum(rows) / ROWS, lambda rows: (sum(rows) / ROWS) ** 0.5])
def test_losses_by_row_give_an_interval_in_the_metrics_own_units(form):
    def scores(arm, seed):
        draw = random.Random(arm).expovariate
        rows = [draw(1.5 if arm == "A" else 1) + seed * 1e-9 for _ in range(ROWS)]
        return {"loss": form(rows), "by_row": {"loss": rows}}

    trainer = COMMAND | {"metrics": {"loss": {"better": "lower"}}}
    (effect,) = judged(scores, trainer=trainer).effects
    # Two exponentials' difference has a standard deviation of 1.2, and a mean of a third.
    assert (effect.high - effect.low) / 2 / -effect.estimate == pytest.approx(
        1.648 * 1.2 / ROWS**0.5 * 3, rel=0.3
    )


def test_rows_that_do_not_give_the_score_block_the_test():
    def scores(arm, seed):
        return hits(arm, seed, lambda _: 0.5) | ({"top1": 590 + seed} if arm == "A" else {})

    judgement = judged(scores)
    assert (judgement.verdict, "do not add up" in judgement.reason) == ("blocked", True)


@pytest.mark.parametrize(("early", "late", "verdict"), [(0.7, 0.2, "KEEP"), (0.2, 0.7, "negative")])
def test_a_checkpoint_is_tested_against_a_baseline_as_a_last_step_is(early, late, verdict):
    def judge(metric, chances):
        runs = [
            {"arm": "A", "seed": seed, "model": str(seed), "checkpoints": by_step}
            for seed in (1, 2, 3)
            for by_step in [{step: hits("A", seed, lambda _, p=p: p) for step, p in chances.items()}]
        ]
        file = {"runs": runs, "baselines": {"unigram": hits("unigram", 0, lambda _: 0.4)}}
        text = sheet_text(seeds=[1, 2, 3], checkpoints=[50], bars={"b": f"beats(unigram, {metric})"})
        assert not assess(staged(text), DATASET).findings
        judgement = judge_files(text, json.dumps(file))
        return judgement.verdict, judgement.rules[0].value

    found = judge("top1@50", {50: early, LAST: late})
    assert (found, found[0]) == (judge("top1", {LAST: early}), verdict)


def test_a_subset_is_tested_on_its_own_rows():
    def scores(arm, seed):
        return hits(arm, seed, lambda row: 0.9 if (row < 200) == (arm == "A") else 0.4)

    file = {"subsets": {"novel": "1" * 200 + "0" * 400}}
    assert judged(scores, file, bars={"ahead": "beats(B, top1[novel])"}).verdict == "KEEP"
    assert judged(scores, file).verdict == "negative"


@pytest.mark.parametrize(("rows", "value"), [(100, 102), ("rows[novel]", 4)])
def test_a_let_called_rows_is_not_the_size_of_a_subset(rows, value):
    keys = {"trainer": COMMAND, "let": {"rows": rows}, "bars": {"b": "rows + rows[novel] > 0"}}
    judgement = judged(lambda *_: {"top1": 2, "hits": "101"}, {"subsets": {"novel": "110"}}, **keys)
    assert judgement.rules[0].value == value


@pytest.mark.parametrize(
    ("rule", "share", "is_test"),
    [
        ("beats(unigram) and beats(trigram)", 2, True),
        ("beats(unigram) or beats(trigram)", 4, True),
        ("not (not beats(unigram) and not other)", 4, True),
        ("beats(unigram) or top1 > 900", 2, False),
        ("not beats(unigram)", 2, False),
    ],
)
def test_alpha_is_shared_among_arms_and_alternatives(rule, share, is_test):
    arms = {"A": {}, "B": {"kept_cells": 16}}
    sheet = staged(arms=arms, alpha=0.01, let={"other": "beats(successor)"}, fresh={"f": rule})
    assert level_of(sheet) == Fraction(1, 100 * share)
    assert assess(sheet, DATASET).outlook.can_be_confirmed == is_test


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bars": {"b": "beats(unigrm)"}}, "did you mean `unigram`"),
        ({"bars": {"b": "beats(unigram, 5)"}}, "a metric before its margin"),
        ({"bars": {"b": "beats(unigram, noise)"}}, "`noise` is not a metric"),
        ({"bars": {"b": "beats(unigram.top1)"}}, "after a comma"),
        ({"bars": {"b": "beats(start)"}}, "needs an arm or a baseline"),
        ({"bars": {"b": "beats(unigram) > 0"}}, "true or false, not a number"),
        ({**AGAINST_B, "bars": {"b": "beats(B, cells)"}}, "cannot test `cells`"),
        ({**AGAINST_B, "trainer": COMMAND, "bars": {"b": "beats(B, loss)"}}, "which way `loss` is better"),
        ({"checkpoints": [50], "stops": {"s": "beats(unigram)"}}, "a stop rule cannot use `beats`"),
        ({"bars": {"b": "beats(unigram, top1@50)"}}, "add 50 to `checkpoints`"),
        ({"fresh": {"f": "beats(unigram, top1@0)"}}, "only the final models"),
        ({"alpha": 0.95}, "alpha"),
        ({"alpha": 0}, "alpha"),
    ],
)
def test_a_test_that_makes_no_sense_is_refused_at_staging(keys, message):
    assert message in "\n".join(map(str, problems(**keys)))


@pytest.mark.parametrize(
    ("keys", "facts", "kind"),
    [
        ({"seeds": [1]}, {}, "cannot_be_met"),
        ({}, {"panel_units": 1}, "cannot_be_met"),
        ({"bars": {"b": "beats(unigram, top1, 900)"}}, {}, "cannot_be_met"),
        ({"bars": {"b": "beats(unigram, top1@0, 900)"}}, {}, "cannot_be_met"),
        ({"bars": {"b": "beats(A)"}}, {}, "cannot_be_met"),
        ({"bars": {"b": "beats(unigram, top1, -101)"}}, {}, "cannot_be_missed"),
        ({"bars": {"b": "beats(unigram, top1, 899)"}}, {}, None),
    ],
)
def test_the_fitness_report_refuses_a_test_that_cannot_decide(keys, facts, kind):
    report = assess(staged(**{"bars": {"b": "beats(unigram)"}} | keys), replace(DATASET, **facts))
    assert [finding.kind for finding in report.findings if finding.refuses] == ([kind] if kind else [])


@pytest.mark.parametrize(
    ("panel", "fresh", "warned"),
    [(5, 10, ["bars"]), (10, 9, ["fresh"]), (10, None, []), (2, 2, ["bars", "fresh"])],
)
def test_the_fitness_report_warns_of_a_test_on_few_documents(panel, fresh, warned):
    sheet = staged(bars={"b": "beats(unigram)", "plain": "top1 > 200"}, fresh={"f": "beats(unigram)"})
    report = assess(sheet, replace(DATASET, panel_units=panel, slice_units=fresh))
    assert [finding.section for finding in report.findings if finding.kind == "few_documents"] == warned
    assert not report.refused


def test_spellings_of_a_test_and_of_alpha_hash_alike_and_a_change_shows():
    plain = staged(bars={"b": "beats(unigram, top1)"})
    assert staged(bars={"b": "beats( unigram,top1, 0.0 )"}, alpha="5e-2").digest == plain.digest
    changed = staged(bars={"b": "beats(unigram, top1)"}, alpha=0.01)
    assert list(map(str, diff_sheets(plain, changed))) == ["~ alpha: 0.05 → 0.01"]
    assert "alpha" in json_schema()["properties"]


def test_an_arm_that_is_tested_against_itself_is_not_confirmed():
    judgement = judged(
        lambda arm, seed: hits(arm, seed, lambda _: 0.7 if arm == "A" else 0.4),
        fresh={"f": "beats(A, top1, -10)"},
    )
    assert [caveat.code for caveat in judgement.caveats] == ["no_test"]


LAB_CODE = {"trainer": {"code": "./x", "train": "./train", "predict": "./predict"}, "config": None}


@pytest.mark.parametrize(
    ("keys", "control", "metric"),
    [
        (LAB_CODE, "majority", "accuracy"),
        (LAB_CODE, "mean", "rmse"),
        ({"trainer": "ngram", "config": None}, "trigram", "top1"),
    ],
)
def test_a_baseline_is_tested_on_a_metric_that_it_has(keys, control, metric):
    _, report = check_sheet(sheet_text(**keys, controls=[control], bars={"b": f"beats({control})"}))
    assert report.outlook.detectable[0].metric == metric


ERRORS = {"err": {"better": "lower"}}


@pytest.mark.parametrize(
    ("keys", "pairing", "metric"),
    [
        ({"trainer": COMMAND | {"metrics": {"top1": None} | ERRORS}}, "wins(err, B.err)", "err"),
        ({"trainer": COMMAND | {"metrics": ERRORS}}, "losses(B)", "err"),
        ({"trainer": "ngram", "config": None, "arms": {"A": {}, "B": {}}}, "wins(bits, B)", "bits"),
        (LAB_CODE, "wins(mean)", "rmse"),
        (LAB_CODE, "wins(majority.log_loss)", "log_loss"),
    ],
)
def test_errors_are_not_counted_as_hits(keys, pairing, metric):
    (problem,) = problems(**AGAINST_B | keys, bars={"b": f"{pairing} > 1"})
    assert f"`beats(CONTROL, {metric})`" in problem.suggestion


@pytest.mark.parametrize("metrics", [ERRORS | {"top1": None}, ["bpb"]])
def test_hits_are_counted_though_the_main_metric_is_a_cost(metrics):
    assert staged(trainer=COMMAND | {"metrics": metrics}, bars={"b": "wins(unigram) > 1"}).needs_hits


def test_a_labs_code_is_judged_offline_on_the_main_metric_of_its_kind_of_data():
    def scores(arm, seed):
        return {"rmse": (2 if arm == "A" else 3) + seed / 100}

    judgement = judged(scores, **LAB_CODE)
    assert (judgement.verdict, judgement.effects[0].metric, judgement.effects[0].estimate) == (
        "KEEP",
        "rmse",
        -1,
    )


@pytest.mark.parametrize(
    ("keys", "metric"), [(LAB_CODE, "macro_f1"), ({"trainer": "ngram", "config": None}, "bpb")]
)
def test_a_metric_that_is_no_sum_over_rows_is_refused(keys, metric):
    keys = keys | {
        "arms": {"A": {"order": 3}, "B": {}},
        "controls": ["B"],
        "bars": {"b": f"beats(B, {metric})"},
    }
    assert f"cannot test `{metric}`" in problems(**keys)[0].message


def test_more_seeds_detect_less():
    def detectable(seeds):
        _, report = check_sheet(sheet_text(seeds={"draw": seeds}, fresh={"f": "beats(unigram)"}))
        return report.outlook.detectable[0].seed_deviations

    # From the tables of the noncentral t: a power of 0.8 at a one-sided 0.05.
    assert (detectable(5), detectable(10)) == pytest.approx((1.36, 0.85), rel=0.1)


@pytest.mark.parametrize(
    ("margin", "is_test"),
    [
        ("-max(5, spread(top1))", True),
        ("rows / 100 - unigram.top1 / 50", True),
        ("lead - 150", False),
        ("losses(unigram) - 150", False),
        ("(seed - 2) * -1000", False),
    ],
)
def test_a_margin_that_follows_the_result_makes_no_test(margin, is_test):
    sheet = staged(let={"lead": "mean(top1) - unigram.top1"}, fresh={"f": f"beats(unigram, top1, {margin})"})
    assert beats.tests_in(sheet, "A", "fresh").is_needed == is_test
