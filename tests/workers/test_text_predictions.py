"""How a lab's `predict` is asked about text, and how its answers are scored."""

import base64
import json
import struct
from itertools import pairwise

import pytest

from keepgate.tables import BadPredictions
from keepgate_workers.programs.conversation import cost_of, outcome_of


def predict_text(bench, expression):
    source = f"""
from keepgate.trainer import current
run = current()
for tokens in run.turns():
    print("given", tokens)
    run.answer([None if token is None else {expression} for token in tokens])
"""
    return bench.train({"predict.py": source}, trainer={"predict": "python predict.py"})


def turns_given(end):
    return [json.loads(line[6:].replace(b"None", b"null")) for line in end.log.splitlines()]


def test_text_is_handed_over_one_token_at_a_time_with_documents_side_by_side(text, paper):
    paper.manifest["panel"] |= {"file": paper.split([0, 2, 3, 4, 1, 0, 7, 1]), "rows": 6}
    end = predict_text(text, "token + 1")
    assert set(zip(*turns_given(end), strict=True)) == {(0, 2, 3, 4), (0, 7, None, None)}
    assert end.checkpoint.metrics == {"top1": 2, "top8": 2, "rows": 6}
    assert list(end.checkpoint.columns["top1"]) == [False, True, True, False, False, False]


def test_a_document_s_lane_says_nothing_of_its_place_in_a_sorted_file(text, paper):
    firsts = sorted([*range(2, 16)] * 10)
    tokens = [token for first in firsts for token in (0, first, 1)]
    paper.manifest["panel"] |= {"file": paper.split(tokens), "rows": 280}
    end = predict_text(text, "5")
    by_lane = turns_given(end)[1]
    assert sorted(by_lane) == firsts
    assert sum(one == other for one, other in pairwise(by_lane)) < 25
    assert list(end.checkpoint.columns["top1"][::2]) == [first == 5 for first in firsts]


def test_even_masses_cost_four_bits_a_token_and_greater_ones_are_a_fault(text):
    metrics = predict_text(text, "[2**44] * 16").checkpoint.metrics
    assert (metrics["bits"], metrics["top1"], metrics["top8"]) == (4 * 4 * 4096, 0, 4)
    end = predict_text(text, "[2**44 + 1] * 16")
    assert end.outcome == "fault" and "more than the whole" in end.reason


@pytest.mark.parametrize(
    "masses", [[2**44] * 16, {}, {"3": 2**44}, base64.b64encode(struct.pack("<Q", 2**44) * 16).decode()]
)
def test_every_form_gives_the_same_masses_with_ties_to_the_lowest_token(masses):
    assert outcome_of(masses, 5, 16, 0) == (5, 2**44)


@pytest.mark.parametrize(
    ("prediction", "words"),
    [
        ([2**62] * 16, "more than the whole"),
        ({"2": 2**48}, "more than the whole"),
        ({"2": 1, "02": 1}, "neither a token"),
        ([0] + [1] * 15, "below 1"),
        ([1 / 16] * 16, "neither a token"),
        (16, "row 1 has 16"),
        (None, "is missing"),
    ],
)
def test_impossible_masses_are_refused(prediction, words):
    with pytest.raises(BadPredictions, match=words):
        outcome_of(prediction, 5, 16, 0)


def test_bits_are_counted_in_4096ths():
    assert [cost_of(mass) for mass in (2**48, 2**36, 1, 3 * 2**46)] == [0, 49_152, 196_608, 1700]
