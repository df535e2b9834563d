from dataclasses import replace

import pytest

from keepgate.fitness.report import assess, check_sheet
from keepgate.rules.results import Scores
from keepgate.sheet.problems import SheetError
from tests.support.sheets import COMMAND, DATASET, sheet_text, staged

VERSUS = {"arms": {"A": {}, "C": {"objective": "R"}}, "controls": ["C"]}
SOUND = "top1 >= 200"


def report(*bars, **keys):
    return assess(staged(bars={f"b{n}": bar for n, bar in enumerate(bars)}, **keys), DATASET)


def findings(*bars, **keys):
    return {(finding.kind, finding.refuses) for finding in report(*bars, **keys).findings}


@pytest.mark.parametrize(
    "bars",
    [
        ["top1 > rows"],
        ["top1 >= 1001"],
        ["top1 >= 3 * successor.top1"],
        ["top1 / rows > 1"],
        ["top1 > top8"],
        ["top1 > A.top1"],
        ["top1 >= trigram.top1 + max(501, spread(top1))"],
        ["top1 == 0.5"],
        ["mean(top1) > 1000"],
        ["wins(successor) - losses(successor) > 600"],
        ["top1 / 0 > 1"],
        ["top1[novel] > rows[novel]"],
        ["top1[novel] > top1"],
        ["top1@0 > start.top1"],
        ["top1@100 > top1"],
        ["wins(A, top1) > 0"],
        ["wins(successor, A) > 400"],
        ["any_seed(top1 > rows)"],
        ["seed == 1 and top1 > 200"],
        [SOUND, "cells > 256"],
        [SOUND, "accepted > 100"],
        [SOUND, "top1 < 200"],
        ["top1 - top8 < 0 and 2 * top1 - top8 > 1000"],
    ],
    ids=str,
)
def test_bars_that_cannot_be_met_are_refused(bars):
    assert ("cannot_be_met", True) in findings(*bars)


@pytest.mark.parametrize(
    "bars",
    [
        ["top1 >= 0"],
        ["top1 <= rows", "loss >= 0"],
        ["top8 >= top1"],
        ["top1 >= unigram.top1 - 100"],
        ["successor.top1 > unigram.top1"],
        ["top1 > 300 or top1 <= 300"],
        ["spread(top1) >= 0"],
        ["all_seeds(top8 >= top1)"],
        ["seed == 1 or seed == 2"],
        ["top1@0 <= rows"],
        ["wins(unigram)[novel] >= 0"],
    ],
    ids=str,
)
def test_bars_that_cannot_be_missed_are_refused(bars):
    assert findings(*bars) == {("cannot_be_missed", True)}


@pytest.mark.parametrize(
    "bar",
    [
        "top1 >= rows",
        "top1 >= 1",
        "top1 >= unigram.top1 + noise",
        "wins(successor) - losses(successor) >= 600",
        "losses(unigram.top8) > 150",
        "wins(trigram.top8, top1) < 600",
        "top1 > mean(top1) + 400",
        "top1 > 900 and mean(top1) < 500",
        "top1 / admitted > 0.9",
        "top1 * top1 > 999_999",
        "top1 - top8 > -5 and 2 * top1 - top8 > 900",
        "abs(top1 - 900) > 500",
    ],
)
def test_a_bar_that_some_result_meets_and_some_misses_is_not_refused(bar):
    assert not report(bar).refused


@pytest.mark.parametrize(
    ("bars", "keys", "kind"),
    [
        ([SOUND, "top8 >= 0"], {}, "cannot_be_missed"),
        ([SOUND, "top1 < 900"], {}, "perfect_model_misses"),
        ([SOUND, "top1 < 900"], {}, "no_hits_passes"),
        (["cells >= 32"], {}, "no_hits_passes"),
        (["top1 >= 109"], {}, "within_noise"),
        (["top1 > unigram.top1"], {"noise": "spread(top1)"}, "within_noise"),
        (["top1 >= C.top1 + 9"], VERSUS, "within_noise"),
        (["wins(C) > losses(C)"], VERSUS, "within_noise"),
        ([SOUND], {"fresh": {"f": "top1 >= 0"}}, "cannot_decide"),
        ([SOUND], {"seeds": [1]}, "one_seed"),
        ([SOUND], {"arms": {"A": {}, "B": {"blocks": 4}}}, "same_arms"),
        ([SOUND], {"checks": {"c": "rows == 14_287"}}, "cannot_decide"),
        ([SOUND], {"power": {"p": "accepted > 100"}}, "cannot_decide"),
        ([SOUND], {"stops": {"s": "top1 >= 0"}, "checkpoints": [50]}, "cannot_decide"),
        ([SOUND], {"stops": {"s": "top1 < 5"}}, "cannot_decide"),
        ([SOUND, "top1 < 900"], {"trainer": COMMAND}, "perfect_model_misses"),
        ([SOUND], {"outcomes": [{"label": "never", "when": "top1 > rows"}]}, "cannot_decide"),
    ],
    ids=str,
)
def test_a_doubtful_sheet_gets_a_warning_and_no_refusal(bars, keys, kind):
    found = report(*bars, **keys)
    assert kind in [finding.kind for finding in found.findings] and not found.refused


@pytest.mark.parametrize(
    ("bar", "keys"),
    [("top1 >= 110", {}), ("top1 >= C.top1 + noise", VERSUS), ("loss < 0", {"trainer": COMMAND})],
)
def test_a_sound_sheet_gets_no_warning_about_its_bar(bar, keys):
    assert not [finding for finding in report(bar, **keys).findings if finding.bar]


@pytest.mark.parametrize(
    ("bar", "needs", "threshold"),
    [
        ("top1 > successor.top1 + 0.05 * rows", "top1 >= 451", 451),
        ("0.1234 <= top1 / rows", "top1 >= 124", 124),
        ("top1 - unigram.top1 >= max(24, spread(top1))", "top1 >= 124 at the least", 124),
        ("2 * loss < 5000", "loss <= 2,499", 2499),
        ("top1 > C.top1 + noise and cells >= 32", "top1 >= C.top1 + 11 and cells >= 32", None),
        ("top1 > 5 or top8 > 50", None, None),
    ],
)
def test_each_bar_is_given_as_a_number_on_this_panel(bar, needs, threshold):
    [found] = report(bar, **VERSUS).bars
    assert (found.needs, found.threshold) == (needs, threshold)


@pytest.mark.parametrize(
    "bars",
    [
        ["float_top1 > 200"],
        ["float_top1 > 200", "top1 >= 0"],
        ["float_top1 > 200", "cells >= 2"],
        ["float_top1 > 200 or top1 > 200"],
    ],
)
def test_a_float_sheet_needs_a_real_bar_on_the_exported_model(bars):
    assert ("float_scores_alone", True) in findings(*bars, trainer="float_hinge")
    assert not report(*bars, SOUND, trainer="float_hinge").refused


def test_an_arm_cannot_keep_on_a_float_controls_score():
    mixed = {"arms": {"a": {}, "b": {"trainer": "float_hinge"}}, "controls": ["b"]}
    assert ("float_scores_alone", True) in findings("b.float_top1 > 200", **mixed)
    assert not report("top1 > b.float_top1 + 200", **mixed).refused


def test_the_added_gap_bar_is_shown_but_makes_no_sheet_a_test():
    assert findings("top1 >= 0", trainer="float_hinge") == {("cannot_be_missed", True)}
    assert [bar.bar for bar in report(SOUND, trainer="float_hinge").bars] == ["b0", "export_gap_band"]


def test_a_finding_names_the_arms_that_it_is_true_of():
    [refusal] = [
        f for f in report("accepted > 50", arms={"A": {}, "short": {"batches": 9}}).findings if f.refuses
    ]
    assert refusal.arms == ("short",)
    assert str(refusal).startswith("for short, bar b0 (accepted >= 51) cannot be met")


def test_arms_beyond_the_budget_are_refused_as_not_examined(monkeypatch):
    monkeypatch.setattr("keepgate.fitness.report._MOST_TERMS", 3000)
    arms = {f"a{n}": {"batches": 100 + n} for n in range(100)}
    bar = "top1 >= max(" + "200, " * 100 + "accepted)"
    [passed_over] = report(bar, arms=arms, seeds=[1, 2]).findings
    assert (passed_over.kind, passed_over.refuses) == ("not_examined", True)
    assert 0 < len(passed_over.arms) < 100
    assert not report(bar.replace("accepted", "1"), arms=arms).findings


@pytest.mark.parametrize(
    "bar",
    [
        " and ".join(f"(top8 > {number} or top8 <= {number})" for number in range(30)),
        " or ".join(f"top1 == {number}" for number in range(40)) + " or top1 >= 40",
        "max(top1, top8) >= top8",
        "top1 * top8 >= top8 * top1",
        "top1 / (top8 + 1) <= 1",
        "ceil(top1 / 2) * 2 >= top1",
        "top1 + spread(top1) >= mean(top1)",
        "any_seed(top1 >= mean(top1))",
        "beats(unigram) or not beats(unigram)",
    ],
    ids=lambda bar: bar[:30],
)
def test_a_bar_that_nothing_misses_is_refused_though_no_proof_is_found(bar):
    findings = assess(staged(bars={"b": bar}), DATASET).findings
    assert [finding.kind for finding in findings if finding.refuses] == ["not_examined"]
    assert not assess(staged(bars={"b": f"({bar}) and top1 > unigram.top1"}), DATASET).refused


def test_an_ordinary_bar_can_be_staged_on_a_tiny_panel():
    tiny = replace(
        DATASET, vocabulary=260, panel_rows=40, baselines={"unigram": Scores({"top1": 6, "top8": 20})}
    )
    assert not assess(staged(dataset=tiny, noise="max(24, spread(top1))", device="host"), tiny).refused


def test_a_check_with_no_dataset_refuses_only_what_no_panel_could_save():
    assert not check_sheet(sheet_text(bars={"b": "top1 >= 5e6"}))[1].findings
    with pytest.raises(SheetError, match=r"s\.yaml:11: bars\.b: bar b .* cannot be met on any panel"):
        check_sheet(sheet_text(bars={"b": "top1 > rows"}), "s.yaml")
    with pytest.raises(SheetError, match=r"fresh\.f: fresh rule f cannot be met"):
        check_sheet(sheet_text(fresh={"f": "top1 > rows"}))
