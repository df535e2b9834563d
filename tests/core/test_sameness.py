import pytest

from keepgate.sheet.sameness import experiment
from tests.support.sheets import staged

BAR = "top1 >= unigram.top1 + noise"
SHEET = {"bars": {"beats": BAR}, "noise": 4, "controls": ["unigram"], "config": {"batches": 100}}
MINE = {"command": "mine", "digest": "1" * 64, "metrics": ["top1"]}
COMMAND = {"trainer": MINE}


def is_same(earlier, later, lab="lab-a"):
    theirs, ours = experiment(staged(**SHEET | earlier), "lab-a"), experiment(staged(**SHEET | later), lab)
    return ours.is_same_as(theirs)


@pytest.mark.parametrize(
    "disguise",
    [
        {"name": "other", "question": "In  other words?", "tags": ["new"], "seeds": [7, 8, 9]},
        {"arms": {"renamed": {}}, "bars": {"renamed": BAR}},
        {"arms": {"A": {}, "padding": {"kept_cells": 9}}},
        {"bars": {"beats": "top1 - unigram.top1 + 0 * top8 >= 3 + 1"}},
        {"bars": {"beats": "-(2 * top1) <= -unigram.top1 / 0.5 - 8"}},
        {"bars": {"beats": "4 + unigram.top1 <= top1"}},
        {"let": {"floor": "unigram.top1 + noise"}, "bars": {"beats": "(top1 >= floor)"}},
        {"bars": {"beats": f"top8 > 0 and {BAR}"}},
        {"bars": {"beats": BAR, "padding": "top8 > 0"}, "checks": {"padding": "rows > 0"}},
        {"bars": {"beats": BAR, "one": "top8 > 0", "two": "cells > 1"}},
        {"config": {"batches": 100, "kept_cells": 8}},
        {"config": {"batches": 100, "sweeps": 3}, "arms": {"A": {}, "B": {"read": "relation"}}},
    ],
)
def test_names_wording_and_padding_make_no_other_experiment(disguise):
    assert is_same({}, disguise, "lab-b")
    assert is_same(disguise, {}, "lab-b")


@pytest.mark.parametrize(
    "change",
    [
        {"noise": 5},
        {"seeds": [1, 2, 3]},
        {"bars": {"beats": "top8 >= unigram.top8 + noise"}},
        {"bars": {"beats": "top1 + noise >= unigram.top1"}},
        {"config": {"batches": 101}},
        {"arms": {"A": {}, "B": {"kept_cells": 9}}, "controls": ["unigram", "A"]},
    ],
)
def test_another_bar_or_another_training_does(change):
    assert not is_same({}, change)


def test_outside_code_is_the_same_under_another_name_a_stray_key_or_its_labs_edit():
    earlier = COMMAND | {"config": {"batches": 100, "optimiser": {"rate": 1}}}
    assert is_same(earlier, earlier | {"trainer": MINE | {"command": "alias"}}, "lab-b")
    assert is_same(earlier, COMMAND | {"config": {"batches": 100, "x": 1, "optimiser": {"rate": 1, "y": 2}}})
    for rate in (1.0, "1"):
        assert is_same(earlier, COMMAND | {"config": {"batches": 100, "optimiser": {"rate": rate}}})
    edited = earlier | {"trainer": MINE | {"digest": "2" * 64}}
    assert is_same(earlier, edited)
    assert not is_same(earlier, edited, "lab-b")
    assert not is_same(earlier, COMMAND | {"config": {"batches": 100, "optimiser": {"rate": 2}}})
    assert not is_same(earlier, COMMAND | {"config": {"batches": 100, "optimiser": "plain"}})
