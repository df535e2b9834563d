"""The n-gram trainer through a real service and worker."""

from decimal import Decimal

import pytest

from keepgate.errors import KeepgateError
from keepgate.sheet.datasets import DatasetFacts
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.pin import pin
from keepgate_workers.replay import generate, replay
from tests.support.small import sheet_text

ARMS = {"plain": {"experts": []}, "mixture": {}, "small": {"max_bytes": 40_000}}


def test_a_sheet_is_judged_on_bits_and_its_models_replay_and_generate(working_lab):
    lab = working_lab
    rules = {
        "bars": {"learns": "bits[novel] < start.bits[novel]"},
        "fresh": {"again": "bpb < 2 and beats(unigram, top8)"},
    }
    sheet = lab.decide(
        sheet_text("n", trainer="ngram", config={}, arms=ARMS, controls=["plain", "unigram"], **rules)
    )
    assert (sheet["verdict"], sheet["judgement"]["basis"]) == ("KEEP", "practice"), sheet["judgement"]
    runs = lab.runs("n")
    for arm in ("plain", "small"):
        assert replay(lab.author, runs[arm, 1]["id"])["matches"]
        assert len(generate(lab.author, runs[arm, 1]["id"], "ba", 5)["token_ids"]) == 5
    small = lab.author.download(f"/v1/runs/{runs['small', 1]['id']}/model")
    metrics = runs["small", 1]["metrics"]
    assert metrics["model_bytes"] == len(small) <= 40_000
    assert 0 <= Decimal(metrics["bits"]) / 4096 / metrics["bytes"] - Decimal(metrics["bpb"]) < Decimal("1e-6")


def test_bits_per_byte_are_refused_where_there_are_no_bytes():
    def staged(rule):
        draft = parse_sheet(sheet_text("n", trainer="ngram", config={}, bars={"low": rule}))
        return pin(draft, DatasetFacts("0" * 64, 300, 1000, 100, {}, has_tokenizer=False))

    assert staged("bits < 9").arm("a").last_step == 1
    with pytest.raises(KeepgateError, match="`bpb` needs a tokenizer"):
        staged("bpb < 2")
