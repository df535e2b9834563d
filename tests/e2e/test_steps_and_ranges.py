"""Steps, ranges and earlier sheets, through a real service and worker."""

import json

import pytest

from keepgate.canonical import sha256_hex
from keepgate_workers.replay import replay
from tests.support.small import sheet_text

# It prints the `lines` of its config, with SEED replaced.
PRINTS = """#!/bin/sh
seed=$(grep -o '"seed": [0-9]*' run.json | cut -d' ' -f2)
echo $seed > outputs/model
grep -o '<[^>]*>' config.json | tr "<>'" '{}"' | sed "s/SEED/$seed/; s/(/{/; s/)/}/"
"""
NINES = "0." + "9" * 90


@pytest.fixture(scope="module")
def lab(shared_lab, tmp_path_factory):
    program = tmp_path_factory.mktemp("prints") / "prints"
    program.write_text(PRINTS)
    program.chmod(0o755)
    with shared_lab.start_worker(commands=f"discrete={program}"):
        yield shared_lab


def printing(name, reports, batches=200, **changes):
    """A command that has a built-in trainer's name."""
    lines = [f"<'step': {step}, 'metrics': ({metrics})>" for step, metrics in reports.items()]
    metrics = ["top1", "val/acc"]
    trainer = {"command": "discrete", "digest": sha256_hex(PRINTS.encode()), "metrics": metrics}
    config = {"lines": lines} | ({} if batches is None else {"batches": batches})
    return sheet_text(name, trainer=trainer, config=config, **changes)


@pytest.mark.parametrize(
    ("name", "batches", "metrics", "verdict", "words"),
    [
        ("last-only", 200, "'top1': 40SEED, 'val/acc': 1", "KEEP", "on 2 seeds"),
        ("no-steps", None, "'top1': 40SEED, 'val/acc': 1", "KEEP", "on 2 seeds"),
        ("too-high", 200, "'top1': 100000000SEED, 'val/acc': 1", "blocked", "greatest value of 500"),
        ("nines", 200, f"'top1': 40SEED, 'val/acc': {NINES}", "negative", "whole"),
    ],
)
def test_a_commands_last_report_is_never_rounded_or_out_of_range(lab, name, batches, metrics, verdict, words):
    bars = (
        {"whole": "`val/acc` >= 1 and top1 > unigram.top1"}
        if name != "nines"
        else {"whole": "`val/acc` >= 1"}
    )
    judgement = lab.decide(printing(name, {200: metrics}, batches, bars=bars))["judgement"]
    assert (judgement["verdict"], judgement["rehearsal"]) == (verdict, False)
    assert words in judgement["reason"]


def test_stop_rules_apply_at_the_first_step_and_the_last(lab):
    stops = {"first": "seed == 1", "last": "seed == 2 and accepted > 0"}
    sheet = lab.decide(sheet_text("ends", checkpoints=[0, 200], stops=stops, seeds=[1, 2, 3]))
    runs = [(run["record"]["stop_rule"], run["step"]) for run in lab.runs("ends").values()]
    assert (sheet["verdict"], runs) == ("diagnostic_stop", [("first", 0), ("last", 200), (None, 200)])


def test_a_sweep_starts_from_checkpoints_and_reproduces_the_earlier_run(lab):
    lab.decide(sheet_text("stepped", checkpoints=[0, 50], seeds={"draw": 2}))
    arms = {f"at{step}": {"start": {"sheet": "stepped", "arm": "a", "step": step}} for step in (0, 50, 200)}
    sweep = {
        "extends": "stepped",
        "name": "sweep",
        "config": {"batches": 0},
        "arms": arms,
        # All 256 cells admit every row, so the outcome holds whatever seeds were drawn.
        "grid": {"kept_cells": [8, 256]},
        "seeds": {"from": "stepped"},
        "controls": [{"sheet": "stepped", "arm": "a", "as": "before"}],
        "checks": {arm: f"{arm}_kept_cells_8.loss == before.loss@{arm[2:]}" for arm in arms},
        "outcomes": [{"label": "wider", "when": "admitted > before.admitted"}, {"label": "same"}],
        **dict.fromkeys(("bars", "checkpoints")),
    }
    sheet = lab.decide(json.dumps(sweep))
    assert (sheet["verdict"], sheet["judgement"]["outcome"]) == ("measured", "wider")
    assert sheet["arms"]["at200_kept_cells_8"]["outcome"] == "same"
    earlier, runs = lab.runs("stepped"), lab.runs("sweep")
    for (arm, seed), run in runs.items():
        models = {
            f"at{point['step']}": point.get("model") or earlier["a", seed]["model_digest"]
            for point in earlier["a", seed]["record"]["checkpoints"]
        }
        assert run["record"]["start_digest"] == models[arm.partition("_")[0]]
    assert len(runs) == 12 and replay(lab.author, run["id"])["matches"]


def test_rules_read_the_rows_of_subsets_checkpoints_other_metrics_and_earlier_sheets(lab):
    lab.decide(sheet_text("shorter", config={"batches": 50}))
    checks = {
        "subsets": "top1[successor_hit] + top1[successor_miss] == top1 and rows[novel] < rows",
        "baseline": "successor.top1[successor_hit] == rows[successor_hit]",
        "within": "wins(unigram)[novel] - losses(unigram)[novel] == top1[novel] - unigram.top1[novel]",
        "steps": "wins(top1, top1@0) - wins(top1@0, top1) == top1 - start.top1",
        "capacity": "wins(code_top1, unigram) - losses(code_top1, unigram) == code_top1 - unigram.top1",
        "earlier": "wins(before) - losses(before) == top1 - before.top1",
    }
    sheet = sheet_text(
        "by-row",
        config={"batches": 200, "capacity": True},
        controls=[{"sheet": "shorter", "arm": "a", "as": "before"}],
        checks=checks,
        bars={"no_worse": "beats(before, top1, -200)"},
    )
    judgement = lab.decide(sheet)["judgement"]
    assert [(rule["name"], rule["why_unknown"]) for rule in judgement["rules"] if not rule["holds"]] == []
    assert (judgement["verdict"], judgement["effects"][0]["unit"]) == ("KEEP", "document")
