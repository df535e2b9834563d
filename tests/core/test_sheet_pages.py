"""What people read and start from: examples, the template, the editor's schema, diffs and Markdown."""

import json
import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from markdown_it import MarkdownIt

from keepgate.fitness.report import assess, check_sheet
from keepgate.markdown import report_page, sheet_page
from keepgate.rules.explain import judge
from keepgate.sheet.diff import diff_sheets
from keepgate.sheet.model import load_sheet
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.parts import CodePins
from keepgate.sheet.pin import pin
from keepgate.sheet.problems import SheetError
from keepgate.sheet.schema import json_schema
from keepgate.sheet.template import new_sheet
from tests.support.sheets import COMMAND, DATASET, results, run, sheet_text, staged

EXAMPLES = {
    path.name: path.read_text() for path in files("keepgate_sheets").iterdir() if path.suffix == ".yaml"
}
EDITOR = jsonschema.Draft202012Validator(json_schema())
FULL_SIZE = replace(DATASET, panel_rows=14_287)


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_an_example_can_be_staged_and_satisfies_an_editor(name):
    assert not assess(staged(EXAMPLES[name], FULL_SIZE), FULL_SIZE).refused
    EDITOR.validate(yaml.safe_load(EXAMPLES[name]))


def test_the_sheet_in_the_reference_can_be_staged():
    page = (Path(__file__).parents[2] / "docs" / "sheets.md").read_text()
    assert not assess(staged(re.search(r"```yaml\n(format.*?)```", page, re.DOTALL)[1]), DATASET).findings


def test_a_new_sheet_passes_its_check_even_with_every_option_switched_on():
    draft, report = check_sheet(new_sheet("mine", "my: texts", "host"))
    assert (draft.name, draft.dataset, draft.rehearsal, report.findings) == ("mine", "my: texts", True, [])
    draft, _ = check_sheet(re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", new_sheet()))
    assert draft.after and draft.stops and draft.fresh and "spread_out" in draft.bars
    with pytest.raises(SheetError, match="not a slug"):
        new_sheet("two words")


def test_the_schema_flags_what_staging_would():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    assert EDITOR.is_valid(yaml.safe_load(sheet_text(trainer=COMMAND, config={"batches": 1, "any": "thing"})))
    assert EDITOR.is_valid(
        yaml.safe_load(sheet_text(config={"batches": "7e3", "guard": True}, arms={"A": None}))
    )
    earlier = {"sheet": "x", "arm": "A"}
    right = [
        {"arms": {"A": {"guard.rows": 5}}, "grid": {"kept_cells": [8, 9]}, "deterministic": True},
        {
            "seeds": {"from": "x"},
            "controls": [earlier | {"as": "before"}],
            "config": {"start": earlier | {"step": 5}},
        },
        {
            "bars": None,
            "outcomes": [{"label": "x", "verdict": "measured"}],
            "after": {"sheet": "x", "outcome": "y"},
        },
        {"trainer": COMMAND | {"metrics": {"val/acc": {"min": 0, "max": 0.5, "better": "higher"}}}},
    ]
    assert [keys for keys in right if EDITOR.is_valid(yaml.safe_load(sheet_text(**keys)))] == right
    assert EDITOR.is_valid({"name": "y", "extends": "x", "config": {"any": 1}, "bars": {"old": None}})
    wrong = [
        {"grid": {"kept_cells": [300]}},
        {"cost": None},
        {"config": {"blocks": 9}},
        {"arms": {"A": {"blcks": 2}}},
        {"trainer": "x"},
        {"bars": None},
        {"x": 1},
    ]
    assert not [keys for keys in wrong if EDITOR.is_valid(yaml.safe_load(sheet_text(**keys)))]


def changes(old, new):
    return [str(change) for change in diff_sheets(old, new)]


def test_a_diff_names_each_change_once_in_the_sheets_own_keys():
    old = staged(arms={"A": {}, "B": {}, "gone": {}}, let={"x": 1})
    new = staged(
        config={"batches": 200},
        arms={"A": {}, "B": {"kept_cells": 16}},
        seeds=[1, 2, 3],
        bars={"beats": "top1 > unigram.top1 + noise", "more": {"rule": "top8 > 5", "arms": ["B"]}},
    )
    assert changes(old, new) == [
        "~ config.batches: 100 → 200",
        "~ arms.B.kept_cells: 8 → 16",
        "- arms.gone: {}",
        "~ seeds: [1, 2] → [1, 2, 3]",
        "- let.x: 1",
        "~ bars.beats: top1 >= unigram.top1 + noise → top1 > unigram.top1 + noise",
        "+ bars.more: {arms: [B], rule: top8 > 5}",
    ]
    assert changes(old, old) == []


def test_a_diff_covers_what_a_sheet_declares_and_takes_from_earlier_ones():
    def sheet(most, arm, **keys):
        trainer = COMMAND | {"metrics": {"top1": {"max": most}}}
        return staged(trainer=trainer, controls=[{"sheet": "x", "arm": arm, "as": "before"}], **keys)

    more = {"seeds": {"from": "x"}, "deterministic": True, "after": {"sheet": "x", "outcome": "law"}}
    assert changes(
        sheet(9, "A"), sheet(99, "B", outcomes=[{"label": "y", "verdict": "measured"}], **more)
    ) == [
        "~ declared.metrics.top1.max: 9 → 99",
        "~ seeds: [1, 2] → {from: x, count: 2}",
        "~ deterministic: false → true",
        "~ controls.before: arm A of x → arm B of x",
        "~ outcomes: [] → [{label: y, verdict: measured}]",
        "~ after: null → {sheet: x, outcome: law}",
    ]


def test_after_an_upgrade_of_the_trainer_the_diff_is_only_the_pin():
    new = staged(arms={"A": {}, "B": {"objective": "R"}})
    old = load_sheet(new.canonical.replace(new.code["discrete"].encode(), b"older"))
    assert changes(old, new) == [f"~ code.discrete: older → {new.code['discrete']}"]


def test_a_diff_tells_a_number_from_its_text():
    old, new = (staged(trainer=COMMAND, config={"batches": 1, "id": value}) for value in (7, "7"))
    assert changes(old, new) == ['~ config.id: 7 → "7"']


@pytest.mark.parametrize(
    ("text", "other"), [("false", False), ("null", None), ("7", 7), ("[]", []), (["a, b"], ["a", "b"])]
)
def test_a_page_and_a_diff_tell_text_from_what_it_spells(text, other):
    sheet = staged(trainer=COMMAND, arms={"A": {"aug": text}, "B": {"aug": other}})
    assert len(set(re.findall("`aug: .*`", sheet_page(sheet)))) == 2
    assert f"+ arms.A: {{aug: {json.dumps(text)}}}" in changes(staged(trainer=COMMAND, arms={"B": {}}), sheet)


def test_a_built_in_trainers_decimals_are_shown_as_numbers():
    assert "`pull: 0.001`" in sheet_page(staged(trainer="float_hinge"))


def test_the_pages_give_the_promise_and_how_it_went():
    sheet = staged(device="host")
    assert "| beats | `top1 >= unigram.top1 + noise` | all | `top1 >= 110` |" in sheet_page(
        sheet, assess(sheet, DATASET)
    )
    judgement = judge(sheet, results(run("A", 1, {"top1": 500}), run("A", 2, {"top1": 90})))
    page = report_page(sheet, judgement, {"Reviewer": "lab-b"})
    assert page.startswith("# trial: negative (rehearsal)")
    for line in ("| A | bars.beats | 2 | 90 | `>= 110` | -20 | **false** |", "Stop.", "lab-b", sheet.digest):
        assert line in page


def test_a_report_of_many_seeds_shows_the_worst():
    sheet = staged(seeds=list(range(9)))
    judgement = judge(sheet, results(*(run("A", n, {"top1": 115 - n}) for n in range(9)), seeds=range(9)))
    assert "| 8 (holds on 6 of 9) | 107 |" in report_page(sheet, judgement)


@pytest.mark.parametrize(
    "text",
    ["<script>x</script>", "![a](b) [c](d)", "a | b \\| c", "`a` *b* _c_ ~~d~~", "# a &amp; <b >", "<a@b.c>"],
)
def test_users_text_stays_text(text):
    sheet = staged(
        question=text,
        trainer=COMMAND,
        arms={"_A_": {text: text}, "B": {}},
        bars={text: "top1 > 101"},
        outcomes=[{"label": text, "when": "top1 > 1"}],
        decides={"keep": text, "negative": text},
    )
    judgement = judge(sheet, results(*(run(arm, seed, {"top1": 5}) for arm, seed in sheet.runs(""))))
    for page in (sheet_page(sheet, assess(sheet, DATASET)), report_page(sheet, judgement, {text: text})):
        blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
        spans = [span for block in blocks for span in block.children or ()]
        assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
        assert sum(text in span.content for span in spans) >= 5


def test_the_page_shows_the_commands_and_weights_of_a_labs_code():
    trainer = {"code": ".", "train": "python a.py 'b c'", "predict": "./p", "weights": {"base": "w.pt"}}
    pins = CodePins(archive="a" * 64, python="3.15", weights={"base": "b" * 64})
    page = sheet_page(pin(parse_sheet(sheet_text(trainer=trainer)), DATASET, pins))
    for shown in ("python a.py 'b c'", "./p", f"base: {'b' * 12}", "keepgate sheet code trial"):
        assert f"`{shown}`" in page
