"""Small sheets and made-up results, for tests that need no service."""

import pytest
import yaml

from keepgate.rules.results import Results, RunResult, Scores
from keepgate.sheet.datasets import TEXT, DatasetFacts
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.pin import pin
from keepgate.sheet.problems import SheetError

BASELINES = {
    "unigram": Scores({"top1": 100, "top8": 300}),
    "successor": Scores({"top1": 400, "top8": 700}),
    "trigram": Scores({"top1": 500, "top8": 800}),
}
DATASET = DatasetFacts(
    "d" * 64, 4096, 900_000, 1000, BASELINES, TEXT.model_copy(update={"subsets": ("novel",)})
)
COMMAND = {"command": "counter", "digest": "ab" * 32, "metrics": ["top1", "loss"]}
LAST = 100
_LINES = {}


def sheet_text(**keys):
    """One top-level key a line, in the order below. A key given as None is left out."""
    sheet = {
        "format": 1,
        "name": "trial",
        "question": "Does it beat the unigram table?",
        "trainer": "discrete",
        "dataset": "text",
        "config": {"batches": LAST},
        "arms": {"A": {}},
        "seeds": [1, 2],
        "controls": ["unigram"],
        "noise": 10,
        "bars": {"beats": "top1 >= unigram.top1 + noise"},
        "cost": {"gpu_minutes": 1, "usd": 0.05},
        "decides": {"keep": "Go on.", "negative": "Stop."},
    } | keys
    return "".join(_line(key, value) for key, value in sheet.items() if value is not None)


def _line(key, value):
    """Most are the same in every sheet, and YAML is slow to write."""
    if (known := (key, repr(value))) not in _LINES:
        flow = {"default_flow_style": True, "width": 10**9, "allow_unicode": True, "sort_keys": False}
        _LINES[known] = yaml.dump({key: value}, Dumper=_Plain, **flow).strip()[1:-1] + "\n"
    return _LINES[known]


class _Plain(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def staged(text=None, dataset=DATASET, **keys):
    return pin(parse_sheet(text or sheet_text(**keys)), dataset)


def problems(text=None, **keys):
    with pytest.raises(SheetError) as refusal:
        staged(text, **keys)
    return refusal.value.problems


def run(arm, seed, final=None, *, earlier=None, hits=None, fresh=None, **fields):
    """A run that finished with these metrics, or with `final=None` did not finish. Seeds differ at step 0."""
    steps = {0: {"rows": 1000, "top1": 0, "candidates": seed}} | (earlier or {})
    checkpoints = {step: Scores(metrics) for step, metrics in steps.items()}
    if final is not None:
        checkpoints[LAST] = Scores({"rows": 1000} | final, hits)
    fields.setdefault("model", f"{arm}-{seed}")
    return RunResult(arm, seed, checkpoints, fresh=fresh and Scores(fresh), **fields)


def results(*runs, seeds=(1, 2), baselines=BASELINES, fresh_baselines=None):
    return Results(seeds, runs, baselines, fresh_baselines or {})
