"""How a lab's `predict` is asked about text, and how its answers are scored."""

import base64
import json
import struct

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


def test_text_is_handed_over_one_token_at_a_time_with_documents_side_by_side(text, paper):
    paper.manifest["panel"] |= {"file": paper.split([0, 2, 3, 4, 1, 0, 7, 1]), "rows": 6}
    end = predict_text(text, "token + 1")
    given = [json.loads(line[6:].replace(b"None", b"null")) for line in end.log.splitlines()]
    assert given == [[0, 0], [2, 7], [3, None], [4, None]]
    assert end.checkpoint.metrics == {"top1": 2, "top8": 2, "rows": 6}
    assert list(end.checkpoint.columns["top1"]) == [False, True, True, False, False, False]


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
