"""Seeded fuzzing: any input gives a sheet or a SheetError, and what fitness rules out never happens."""

import random
import re
from importlib.resources import files
from itertools import groupby

import pytest

from keepgate.fitness.bounds import can_be
from keepgate.fitness.ranges import Ranges
from keepgate.fitness.report import assess
from keepgate.markdown import report_page, sheet_page
from keepgate.rules.explain import judge
from keepgate.rules.trial import Trial
from keepgate.sheet.model import load_sheet
from keepgate.sheet.problems import SheetError
from keepgate.sheet.syntax import RuleError, parse_rule
from tests.support.sheets import COMMAND, DATASET, results, run, sheet_text, staged

SAMPLES = [path.read_text() for path in sorted(files("keepgate_sheets").iterdir()) if path.suffix == ".yaml"]
SAMPLES += [
    sheet_text(trainer=COMMAND, config={"batches": 5, "deep": {"rate": [0.5]}}, parent="p", tags=["t"])
]
VERSUS = {"arms": {"A": {}, "C": {}}, "controls": ["C"]}
SPLINTERS = [
    *"[]{}:,-#&*!|>'\"\\?%@`~\t\n\0é٣(). ",
    *("null", "{}", "[]", "[[]]", "{a: 1}", "1e400", "-1", "0", "0.5", "true", ".nan", "<<", '"\\ud800"'),
    *("noise", "start", "top1", "rule", "arms", "trainer", "float_hinge", "draw", "[key]", "\n  ", ": "),
]
TOKENS = [
    *"+-*/()<>.,",
    "[A]",
    "@2",
    "`a/b`",
    "<=",
    "==",
    "and",
    "or",
    "not",
    "top1",
    "A",
    "max",
    "wins",
    "1",
    "2.5",
    "1e9",
    "_",
    "²",
]


def test_a_mangled_sheet_is_staged_whole_or_refused_with_a_message():
    chance, accepted = random.Random(0), {}
    for _ in range(500):
        parts = re.findall(
            r"\{[^{}]*\}|\[[^\]]*\]|\w+|.|\n" if chance.random() < 0.5 else r"\w+|.|\n",
            chance.choice(SAMPLES),
        )
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(parts))
            parts[place : place + chance.choice((0, 1, 1, 1, 5))] = [
                chance.choice(chance.choice((SPLINTERS, parts)))
            ]
        try:
            sheet = staged("".join(parts))
        except SheetError as refusal:
            assert all(problem.line and str(problem).isprintable() for problem in refusal.problems)
            continue
        accepted[sheet.digest] = sheet
    for sheet in accepted.values():
        assert load_sheet(sheet.canonical.decode()) == sheet
        assert sheet.digest in sheet_page(sheet, assess(sheet, DATASET))
        assert ": blocked" in report_page(sheet, judge(sheet, results(seeds=sheet.seeds_for("n"))))
    assert len(accepted) > 20


def shape(node):
    return (node.op, node.value, node.owner, node.name, node.subset, node.step, *map(shape, node.args))


def test_a_rule_is_refused_or_reads_back_from_its_canonical_text():
    chance, accepted = random.Random(1), 0
    soups = (
        chance.choice((" ", "")).join(chance.choices(TOKENS, k=chance.randint(1, 7))) for _ in range(20_000)
    )
    for text in (*soups, *(truth(chance, 3) for _ in range(300))):
        try:
            rule = parse_rule(text)
        except RuleError:
            continue
        accepted += 1
        assert shape(parse_rule(rule.text)) == shape(rule)
    assert accepted > 1000


def number(chance, depth):
    if depth == 0 or chance.random() < 0.3:
        leaves = [
            "top1",
            "top1",
            "top8",
            "admitted",
            "C.top1",
            "rows",
            "unigram.top1",
            "cells",
            "seed",
            "top1[novel]",
            "rows[novel]",
            "top1@0",
            "C.top1@100",
        ]
        return chance.choice([*leaves, "0", "1", "2", "0.5", "256", "500", "1000"])
    left, right = number(chance, depth - 1), number(chance, depth - 1)
    return chance.choice(
        [f"({left} {op} {right})" for op in "++--*/"]
        + [f"{name}({left}, {right})" for name in ("min", "max")]
        + [f"{name}({left})" for name in ("abs", "ceil", "floor", "ceil_sqrt", "spread", "mean", "-")]
    )


def truth(chance, depth):
    if depth == 0 or chance.random() < 0.5:
        op = chance.choice(["<", "<=", ">", ">=", "==", "!="])
        return f"{number(chance, chance.randint(0, 3))} {op} {number(chance, chance.randint(0, 1))}"
    left, right = truth(chance, depth - 1), truth(chance, depth - 1)
    return chance.choice(
        [
            f"({left} and {right})",
            f"({left} or {right})",
            f"(not {left})",
            f"any_seed({left})",
            f"all_seeds({left})",
        ]
    )


def possible_scores(chance):
    counts = sorted(chance.choice((0, 1, 100, 500, 999, 1000, chance.randint(0, 1000))) for _ in range(3))
    return dict(zip(("top1", "top8", "admitted"), counts, strict=True)) | {
        "cells": chance.choice((1, 2, 256)),
        "rows[novel]": 500,
        "top1[novel]": chance.choice((max(0, counts[0] - 500), min(500, counts[0]))),
    }


@pytest.mark.parametrize("seed", range(2))
def test_what_fitness_proves_impossible_never_happens(seed):
    chance = random.Random(seed)
    bars = {f"b{n}": truth(chance, 2) for n in range(300)}
    sheet = staged(**VERSUS, bars=bars)
    panels = [Ranges(sheet, "A", dataset) for dataset in (DATASET, None)]
    impossible = {
        (name, wanted)
        for name, rule in sheet.rules("bars", "A").items()
        for wanted in (True, False)
        if not all(can_be(wanted, [rule], ranges) for ranges in panels)
    }
    assert len(impossible) > 50
    # Of the other bars nothing was claimed.
    sheet = staged(**VERSUS, bars={name: bars[name] for name, _ in sorted(impossible)})
    for _ in range(60):
        trial = Trial(
            sheet, results(*(run(arm, seed, possible_scores(chance)) for arm, seed in sheet.runs("")))
        )
        values = {
            name: [one.value for one in rulings]
            for name, rulings in groupby(trial.rulings("bars", "A"), lambda one: one.name)
        }
        happened = {(name, True) for name in values if values[name] == [True, True]}
        happened |= {(name, False) for name in values if False in values[name]}
        assert not [bars[name] for name, _ in happened & impossible]
