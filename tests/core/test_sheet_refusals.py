import pytest

from keepgate.sheet.datasets import CLASSES, TEXT
from keepgate.sheet.document import Code
from keepgate.sheet.limits import MAX_PROBLEMS, MAX_RUNS, MAX_SHEET_BYTES
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.problems import SheetError
from tests.support.sheets import COMMAND, problems, sheet_text, staged

TWO = {"A": {}, "B": {"objective": "R"}}
GRID = {"grid": {"kept_cells": [8, 16]}}
MIXED = {"arms": {"A": {}, "C": {"trainer": "ngram"}}, "controls": ["C"], "config": None}
EARLIER = {"start": {"sheet": "before", "arm": "A"}}


def test_every_problem_comes_at_once_with_file_line_key_and_suggestion():
    text = sheet_text(config={"kept_cels": 8}, seeds=[1, "two"], bars={"b": "top_1 > 3", "c": [1]}, cots=1)
    with pytest.raises(SheetError) as refusal:
        parse_sheet(text, "mine.yaml")
    lines = str(refusal.value).splitlines()
    assert lines[0] == "mine.yaml:6: config.kept_cels: unknown key; did you mean `kept_cells`?"
    assert [(problem.line, problem.key) for problem in refusal.value.problems] == [
        (6, "config.kept_cels"),
        (8, "seeds[1]"),
        (11, "bars.c"),
        (11, "bars.b"),
        (14, "cots"),
    ]
    assert all(problem.suggestion for problem in refusal.value.problems)


def test_a_message_shows_a_control_character_as_its_escape():
    assert "a\\x1bb" in str(problems(**{"a\x1bb": 1})[0])


def test_a_list_that_is_left_blank_is_empty():
    assert staged(sheet_text() + "tags:\ncheckpoints:\n") == staged()


def test_a_fresh_check_need_not_suit_a_control_that_stays_off_the_slice():
    assert staged(**MIXED, fresh={"f": "top1 > 1"}, fresh_checks={"k": "cells > 1"}).fresh_checks


@pytest.mark.parametrize(
    ("keys", "free", "taken"),
    [
        ({"let": {"accuracy": "top1 / rows"}, "bars": {"b": "accuracy > 0.3"}}, TEXT, CLASSES),
        ({"let": {"top1": "accuracy * rows"}, "bars": {"b": "top1 > 3"}}, CLASSES, TEXT),
        (GRID | {"arms": {"unigram": {}, "B": {}}}, CLASSES, TEXT),
        ({"controls": [{"sheet": "old", "arm": "majority"}]}, TEXT, CLASSES),
    ],
)
def test_a_name_is_taken_only_on_the_kind_of_data_that_has_it(keys, free, taken):
    code = {"trainer": {"code": ".", "train": "t", "predict": "p"}, "arms": TWO, "controls": ["B"]}
    draft = parse_sheet(sheet_text(**code | {"bars": {"b": "rows > 1"}} | keys))
    draft.on(free)
    with pytest.raises(SheetError, match="already has a meaning"):
        draft.on(taken)


def test_a_shared_setting_need_serve_only_one_arm():
    sheet = staged(config={"sweeps": 3}, arms={"A": {}, "B": {"read": "relation"}})
    assert sheet.arm("B").config["sweeps"] == 3


@pytest.mark.parametrize(
    ("typed", "seeds"),
    [
        ("[4,096]", None),
        ("[1,500]", None),
        ("[5, 12,500]", None),
        ("[64,128]", (64, 128)),
        ("[1, 500]", (1, 500)),
    ],
)
def test_a_comma_that_may_group_thousands_is_refused_in_a_list(typed, seeds):
    text = sheet_text().replace("[1, 2]", typed)
    if seeds:
        assert staged(text).seeds == seeds
    else:
        assert "one number or two" in problems(text)[0].message


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"format": 2}, "", "format 2 is unknown"),
        ({"name": "../x"}, "name", "not a slug"),
        ({"question": None}, "question", "missing"),
        ({"question": "a\x1b[2Jb"}, "question", "control character"),
        ({"trainer": "discreet"}, "trainer", "did you mean `discrete`"),
        ({"trainer": "python train.py"}, "trainer", "not a built-in"),
        ({"trainer": COMMAND | {"args": "-x"}}, "trainer.args", "unknown key"),
        ({"trainer": COMMAND | {"command": "sh -c x"}}, "trainer.command", "not a slug"),
        ({"trainer": COMMAND | {"metrics": {"top1": {"min": 2, "max": 1}}}}, "trainer.metrics.top1", "swap"),
        ({"trainer": COMMAND | {"metrics": ["top1", "a`b"]}}, "trainer.metrics[1]", "backticks"),
        (
            {"trainer": COMMAND | {"metrics": ["top1", "val/acc"]}, "let": {"x": "val + 1"}},
            "let.x",
            "backticks round val/acc",
        ),
        ({"trainer": COMMAND | {"digest": "abc"}}, "trainer.digest", "SHA-256"),
        ({"trainer": COMMAND, "config": {"batches": "many"}}, "config.batches", "last step"),
        ({"trainer": COMMAND, "config": {}, "checkpoints": [5]}, "checkpoints", "add `batches"),
        ({"trainer": COMMAND, "config": {}, "bars": {"b": "loss < start.loss"}}, "bars", "add `batches"),
        (
            {"trainer": COMMAND | {"metrics": ["top1", "top1@100"]}, "let": {"x": "top1@100"}},
            "let.x",
            "backticks",
        ),
        ({"device": {"a": 1}}, "device", "but found a mapping"),
        ({"noise": None}, "noise", "a rule reads it"),
        ({"controls": None}, "controls", "missing"),
        ({"decides": {"keep": "Go on."}}, "decides.negative", "missing"),
        ({"bars": None}, "bars", "`outcomes`"),
        ({"bars": {"b": "top1@50 > 1"}}, "bars", "add 50 to `checkpoints`"),
        ({"bars": {"b": "top1@101 > 1"}}, "bars", "past the last step"),
        ({"bars": {"b": "top1 > unigram.top1@0"}}, "bars.b", "no steps"),
        ({"bars": {"b": "top1[novl] > 1"}}, "bars.b", "did you mean `novel`"),
        ({"bars": {"b": "cells[novel] > 1"}}, "bars.b", "no results by row"),
        ({"bars": {"b": "any_seed(top1)"}}, "bars.b", "needs true or false"),
        ({"bars": {"b": "wins(A[novel], unigram[other]) > 1"}}, "bars.b", "the same rows"),
        ({"fresh": {"f": "top1 > top1@0"}}, "fresh.f", "only the final models"),
        ({"bars": None, "outcomes": [{"label": "x"}], "fresh": {"f": "top1 > 1"}}, "fresh", "opens no slice"),
        ({"fresh_checks": {"f": "rows > 0"}}, "fresh_checks", "without `fresh`"),
        ({"stops": {"s": "any_seed(top1 < 1)"}}, "stops.s", "cannot read `any_seed"),
        ({"outcomes": [{"label": "x"}, {"label": "y"}]}, "outcomes[0].when", "only the last"),
        ({"outcomes": [{"label": "x", "verdict": "KEEP"}]}, "outcomes[0].verdict", "'measured'"),
        ({"grid": {"kept_cells": [8, 8]}}, "grid", "each value once"),
        ({"grid": {"kept_cells": [8, 300]}}, "grid.kept_cells[1]", "at most 256"),
        ({"grid": {"kept_cells": 8}}, "grid.kept_cells", "a list"),
        ({"trainer": COMMAND, "bars": {"b": "top8 > 3"}}, "bars.b", "unknown name `top8`"),
        ({"trainer": COMMAND, "fresh": {"f": "loss < start.loss"}}, "fresh.f", "not give `start.loss`"),
        ({"device": "cpu"}, "device", "'cuda' or 'host'"),
        ({"config": {"blocks": True}}, "config.blocks", "whole number"),
        ({"config": {"batches": 1.5}}, "config.batches", "whole number"),
        ({"config": {"batches": "16,404"}}, "config.batches", "14_287"),
        ({"config": {"batches": "1e999999999"}}, "config.batches", "30 digits"),
        ({"config": {"blocks": 5}}, "config.blocks", "at most 4"),
        ({"config": {"start": {"sheet": "x"}}}, "config.start.arm", "missing"),
        ({"config": {"frozen": ["read", "vectors"]}}, "arms.A", "nothing is left to learn"),
        ({"config": {"blocks": 2}}, "arms.A", "more blocks"),
        ({"config": EARLIER, "seeds": {"draw": 2}}, "seeds", "no earlier run"),
        ({"config": EARLIER, "name": "before"}, "config.start", "from itself"),
        ({"arms": {"unigram": {}, "A": {}}}, "arms.unigram", "already has a meaning"),
        ({"arms": {"a b": {}}}, "arms.a b", "cannot have this name"),
        ({"arms": {"A": {"trainer": "other"}}}, "arms.A.trainer", "not a built-in"),
        ({"seeds": []}, "seeds", "empty"),
        ({"seeds": 2}, "seeds", "{draw"),
        ({"seeds": [1, 1]}, "seeds", "repeated"),
        ({"seeds": [-1]}, "seeds[0]", "at least 0"),
        ({"seeds": {"draw": 0}}, "seeds.draw", "at least 1"),
        ({"controls": []}, "controls", "empty"),
        ({"controls": ["succesor"]}, "controls[0]", "`successor`"),
        ({"controls": ["A"]}, "controls", "every arm is a control"),
        ({"checkpoints": [101]}, "checkpoints", "the last is 100"),
        ({"config": {}, "checkpoints": [20_000]}, "checkpoints", "the last is 16,404"),
        ({"cost": {"gpu_minutes": 1, "usd": "nan"}}, "cost.usd", "a number"),
        ({"parent": "trial"}, "parent", "itself"),
        ({"after": {"sheet": "x", "verdict": "keep"}}, "after.verdict", "`KEEP`"),
        ({"noise": "top1 > 3"}, "noise", "must be a number"),
        ({"let": {"a b": "3"}}, "let.a b", "could not read this name"),
        ({"let": {"top1": "3"}}, "let.top1", "already has a meaning"),
        ({"let": {"a": "b", "b": "a"}}, "let.b", "a → b → a"),
        ({"noise": "noise + 1"}, "noise", "defined by itself"),
        ({"bars": {}}, "bars", "empty"),
        ({"bars": {"b": "top1"}}, "bars.b", "not true or false"),
        ({"bars": {"b": "top1 > 1 and 3"}}, "bars.b", "is a number"),
        ({"bars": {"b": "(top1 > 1) + 1 > 0"}}, "bars.b", "not a number"),
        ({"bars": {"b": "top1 = 3"}}, "bars.b", "`==`"),
        ({"bars": {"b": "top1 > 14,287"}}, "bars.b", "14_287"),
        ({"bars": {"b": "admitted >= min(4,894, rows)"}}, "bars.b", "4_894"),
        ({"arms": {"A": {}, "B": {"sweeps": 3}}}, "arms.B.sweeps", "unless `read` is relation"),
        ({"config": {"crowd": 3}, "arms": TWO}, "config.crowd", "unless `objective` is occupancy"),
        (
            {"trainer": "float_hinge", "config": {"rival_set": "all", "rivals": 2}},
            "config.rivals",
            "does nothing",
        ),
        ({"bars": {"b": "top1 > 5%"}}, "bars.b", "0.05 * rows"),
        ({"bars": {"b": "__import__(os) > 1"}}, "bars.b", "no function"),
        ({"bars": {"b": "top1 > unigram.cells"}}, "bars.b", "unknown name"),
        ({"bars": {"b": "wins(start) > 1"}}, "bars.b", "not an arm or a baseline"),
        ({"bars": {"b": "float_top1 > 1"}}, "bars.b", "unknown name"),
        (
            {"arms": {"A": {}, "B": {"trainer": "float_hinge"}}, "bars": {"b": "float_top1 > top1"}},
            "bars.b",
            "arm A has no `float_top1`",
        ),
        ({"bars": {"b": "start.tokens_per_second > 1"}}, "bars.b", "only at the last"),
        ({"bars": {"b": {"rule": "top1 > 1", "arms": ["A", "a"]}}}, "bars.b.arms[1]", "did you mean `A`"),
        ({"arms": TWO, "bars": {"b": {"rule": "top1 > 1", "arms": ["A"]}}}, "bars", "no bar applies to B"),
        ({"arms": TWO, "stops": {"s": "top1 < B.top1"}}, "stops.s", "cannot read `B.top1`"),
        ({"arms": TWO, "stops": {"s": "wins(B) < 1"}}, "stops.s", "cannot read `wins(B)`"),
        ({"noise": "spread(top1)", "stops": {"s": "top1 < noise"}}, "stops.s", "cannot read `spread"),
        ({"fresh": {"f": "top1 > start.top1"}}, "fresh.f", "does not give `start.top1`"),
        (
            {"noise": "spread(accepted)", "fresh": {"f": "top1 > noise"}},
            "fresh.f",
            "does not give `accepted`",
        ),
        ({"outcomes": [{"label": "x", "when": "cels > 1"}]}, "outcomes[0].when", "`cells`"),
        (GRID | {"controls": [{"sheet": "old", "arm": "A"}]}, "controls[0]", "another with `as:`"),
        (GRID | {"arms": {"A": {}, "unigram": {}}}, "arms.unigram", "already has a meaning"),
        (GRID | {"arms": {"start": {}}}, "arms.start", "already has a meaning"),
        (GRID | {"arms": {"A": {}, "A_kept_cells_8": {}}}, "arms.A_kept_cells_8", "to another arm"),
        ({"let": {"x": 1}, "bars": {"b": "x@0 > 1"}}, "bars.b", "`x@0` is not a metric"),
        ({"let": {"x": 1}, "bars": {"b": "A.x > 1"}}, "bars.b", "unknown name `A.x`"),
        ({"trainer": COMMAND, "bars": {"b": "beats(unigram, rows[novel])"}}, "bars.b", "the same `rows`"),
        ({"bars": {"b": "wins(rows, unigram)[novel] > 1"}}, "bars.b", "the same `rows`"),
        (
            {"arms": {"A": {"guard.rows": 50}}, "grid": {"guard": [False, True]}},
            "arms.A.guard.rows",
            "switched off",
        ),
        ({"grid": {"guard": [False, True], "guard.rows": [5]}}, "grid.guard.rows[0]", "an arm of its own"),
        ({"config": {"guard": None, "guard.rows": 5}}, "config.guard.rows", "a part of `guard`"),
        (
            GRID | {"arms": {"A": {}, "D": {"kept_cells": 4}}, "checks": {"c": "A.top1 > 0"}},
            "grid",
            "arm D is not",
        ),
        (
            MIXED | {"fresh": {"f": "beats(C)"}, "fresh_checks": {"k": "cells > 1"}},
            "fresh_checks.k",
            "C has no",
        ),
        (
            MIXED | {"fresh": {"f": "top1 > 1"}, "fresh_checks": {"k": "cells > C.top1"}},
            "fresh_checks.k",
            "C has no",
        ),
        (
            {"arms": TWO, "grid": {"capacity": [True, False]}, "power": {"p": "B.code_top1 > 1"}},
            "power.p",
            "B_capacity_false has no",
        ),
    ],
)
def test_a_mistake_gets_one_message_that_names_it(keys, key, words):
    [problem] = problems(**keys)
    assert problem.key == key
    assert words in str(problem)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (sheet_text() + "name: other\n", 14, "first given on line 2"),
        (sheet_text() + "let: {a: &x 1, b: *x}\n", 14, "aliases"),
        (sheet_text() + "parent: !!python/object:os.system x\n", 14, "tags"),
        (sheet_text() + "checkpoints: [1,096]\n", 14, "one number or two"),
        (sheet_text() + "let:\n\ta: 1\n", 15, "not tabs"),
        (sheet_text() + "parent: a: b\n", 14, "put quotes"),
        (sheet_text() + "parent: é\0\n", 14, "control character"),
        (sheet_text() + "---\nname: second\n", 15, "second document"),
        (sheet_text(question="café").encode("latin-1"), 3, "UTF-8"),
        (sheet_text().replace("Go on.", "Go on, then stop."), 13, "put quotes"),
        ("```yaml\n" + sheet_text(), 1, "Markdown fence"),
        (sheet_text().replace("format: ", "format:\u00a0"), 2, "no-break space"),
        (sheet_text() + "let:\n  x: `a/b` + 1\n", 15, "starts with a backtick"),
        (sheet_text() + "parent: 'a\x85b'\n", 14, "control character"),
        (sheet_text(controls=None) + "controls: null\n", 13, "this is empty"),
        (sheet_text(seeds=None) + "seeds: ~\n", 13, "this is empty"),
        (sheet_text(arms=None, **GRID) + "arms: null\n", 14, "this is empty"),
        (sheet_text(grid={"kept_cells": None}), 14, "this is empty"),
        (sheet_text(trainer=COMMAND | {"metrics": None}), 4, "this is empty"),
        ("\n", 1, "sheet new"),
        ("- a list\n", 1, "mapping"),
    ],
)
def test_a_broken_file_gets_the_line_and_the_cause(text, line, words):
    [problem] = problems(text)
    assert problem.line == line
    assert words in str(problem)


SQUARES = {"v0": "top1"} | {f"v{n}": f"v{n - 1} * v{n - 1}" for n in range(1, 40)}
CHAIN = {f"v{n}": f"v{n + 1} + 1" for n in range(2000)} | {"v2000": "1"}
LONG = " and ".join(["max(" + ", ".join(["top1"] * 30) + ") > 1"] * 10)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * (MAX_SHEET_BYTES + 1), "larger than 256 KiB"),
        ("a: " + "[" * 50, "nested more than"),
        (sheet_text(seeds={"draw": MAX_RUNS}, arms=TWO), "8,192 runs"),
        (sheet_text(bars={"b": "top1 > " + "1 + " * 600 + "1"}), "over 2,000 characters"),
        (sheet_text(bars={"b": "(" * 900 + "top1" + ")" * 900}), "operations deep"),
        (sheet_text(bars={"b": "top1 > " + "-" * 1500 + "1"}), "operations deep"),
        (sheet_text(bars={"b": "top1 > 1e999999999"}), "30 digits"),
        (sheet_text(bars={"b": "0<abs(" * 30 + "top1" + ")<2" * 30}), "has true or false in it"),
        (sheet_text(bars={"b": "top1 > 1e-31"}), "30 digits"),
        (sheet_text(let=SQUARES), "4,096 bits"),
        (sheet_text(let=CHAIN), "operations deep"),
        (sheet_text(seeds={"draw": MAX_RUNS}, bars={"b": LONG}), "1,000,000 terms"),
        (
            sheet_text(trainer=COMMAND, config={"x": "y" * 50_000}, arms={f"a{n}": {} for n in range(1000)}),
            "too large",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_input_past_a_limit_is_refused(text, words):
    assert words in str(problems(text)[0])


def test_a_sheet_of_a_thousand_and_twenty_four_runs_is_allowed():
    arms = {f"k{k}": {"kept_cells": k} for k in range(1, 257)}
    assert staged(arms=arms, seeds=[1, 2, 3, 4]).run_count == 1024


def test_a_flood_of_problems_is_cut_short():
    assert len(problems(**{f"key{n}": 1 for n in range(5000)})) == MAX_PROBLEMS


def test_a_message_sends_no_control_character_to_the_terminal():
    [problem] = problems(**{"\x1b[2J": 1})
    assert "\\x1b[2J" in str(problem)


@pytest.mark.parametrize(
    "words", ["--sep=';'", 'layers="(64,32)"', '--re="a|b"', '--note="a \'b"', r"--sep=\;", r'--a="\";"']
)
def test_a_command_may_quote_what_a_shell_would_act_on_but_not_leave_it_bare(words):
    Code(code=".", train=f"python t.py {words}", predict="p")
    with pytest.raises(ValueError, match="with no shell"):
        Code(code=".", train=f"python t.py {words}>log {words}", predict="p")
