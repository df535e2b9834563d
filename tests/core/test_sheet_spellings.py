"""However a sheet is typed or saved, it has one digest; and any real change gives another."""

import json
import subprocess
import sys

import pytest
import yaml

from keepgate.errors import KeepgateError
from keepgate.sheet.links import OtherSheets
from keepgate.sheet.model import load_sheet
from keepgate.sheet.parse import parse_sheet
from keepgate_kernels.trainers import TRAINERS
from tests.support.sheets import COMMAND, DATASET, sheet_text, staged

CLEAN = """\
format: 1
name: spelling
question: Is café 🙂 one text?
trainer: discrete
dataset: text
config: {batches: 7000, kept_cells: 10}
arms:
  "ON": {guard: true}
  "NO": {guard: false}
seeds: [1, 2]
controls: ["NO", unigram]
checkpoints: [1000, 2000]
noise: max(24, spread(top1))
bars:
  ahead: top1 >= NO.top1 + 0.05 * rows
  enough: admitted < 14287
cost: {gpu_minutes: 1, usd: 0.05}
decides: {keep: Go on., negative: Stop.}
"""


@pytest.mark.parametrize(
    ("clean", "other"),
    [
        ("7000", "7e3"),
        ("7000", "7_000"),
        ("7000", "7000.0"),
        ("7000", '"7000"'),
        ("kept_cells: 10", "kept_cells: 010"),
        ("kept_cells: 10", "kept_cells: 10, blocks: 4, token_margin: 32"),
        ("14287", "14_287"),
        ("14287", "1.4287E4"),
        ("14287", "١٤٢٨٧"),
        ("usd: 0.05", "usd: 5e-2"),
        ("usd: 0.05", "usd: .0500"),
        ('"ON"', "ON"),
        ('"NO"', "NO"),
        ("guard: true", "guard: on"),
        ("guard: true", "guard: {every: 64}"),
        ("{guard: false}", ""),
        ("[1, 2]", "\n  - 2\n  - 1"),
        ("[1000, 2000]", "[2000, 1000, 7000]"),
        ('["NO", unigram]', "[unigram, NO]"),
        ("top1 >= NO.top1 + 0.05 * rows", "(top1)≥NO . top1+(5e-2*rows)"),
        ("top1 >= NO.top1 + 0.05 * rows", ">\n    top1 >=\n    NO.top1 + 0.05 * rows"),
        ("admitted < 14287", "{rule: admitted < 14287, arms: [ON]}"),
        ("café", "cafe\u0301"),
        ("one text?", "one\u00a0text?  # a comment"),
        ("format: 1", "# A title\n\n---\nformat: 1\ndevice: cuda\nlet:\ntags: []\nparent: null"),
        ("Stop.}\n", "Stop.}\n\n---\n"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "  \n\n"),
    ],
)
def test_a_spelling_does_not_change_the_digest(clean, other):
    assert clean in CLEAN
    assert staged(CLEAN.replace(clean, other)).canonical == staged(CLEAN).canonical


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_encoding_does_not_change_the_digest(encoding):
    assert staged(CLEAN.encode(encoding)).digest == staged(CLEAN).digest == staged("\ufeff" + CLEAN).digest


@pytest.mark.parametrize("layout", [{}, {"indent": "\t", "sort_keys": True}, {"separators": (",", ":")}])
def test_json_gives_the_digest_of_the_same_yaml(layout):
    assert staged(json.dumps(yaml.safe_load(CLEAN), **layout)).digest == staged(CLEAN).digest


def test_a_setting_means_the_same_in_config_and_in_every_arm():
    shared = staged(config={"blocks": 4, "context": 9}, arms={"A": {}, "B": {"context": 27}})
    apart = staged(config=None, arms={"B": {"context": 27}, "A": {"context": 9}})
    assert shared.digest == apart.digest


@pytest.mark.parametrize(
    ("clean", "other"),
    [
        ("7000", "7001"),
        (">=", ">"),
        ("NO.top1 + 0.05", "(NO.top1 + 0.05)"),
        ("[1, 2]", "[1, 3]"),
        ("Go", "go"),
    ],
)
def test_a_real_change_gives_another_digest(clean, other):
    assert staged(CLEAN.replace(clean, other)).digest != staged(CLEAN).digest


def test_staging_fills_every_default_and_pins_dataset_and_code():
    sheet = staged(config={}, checkpoints=[4096])
    arm, trainer = sheet.arm("A"), TRAINERS["discrete"]
    assert arm.config.keys() == trainer.config.model_fields.keys()
    assert arm.steps == (0, 4096, 16_404)
    assert (arm.code_digest, sheet.dataset_digest) == (trainer.code_digest, DATASET.digest)


def test_an_arm_overrides_one_part_of_a_nested_setting():
    sheet = staged(config={"guard": {"rows": 50}}, arms={"A": {"guard": {"every": 8}}, "B": {"guard": False}})
    assert sheet.arm("A").config["guard"] == {"rows": 50, "every": 8, "slack": 24}
    assert sheet.arm("B").config["guard"] is None


def test_a_commands_settings_are_typed_as_json_would_type_them():
    def command(settings):
        return staged(sheet_text(trainer=COMMAND, config="HERE").replace("HERE", settings))

    sheet = command("{batches: 3e6, rate: 1e-4, mode: ON, id: '12', deep: {flags: [true, 1, null]}}")
    assert json.dumps(sheet.arm("A").config, sort_keys=True) == (
        '{"batches": 3000000, "deep": {"flags": [true, 1, null]}, "id": "12", "mode": "ON", "rate": 0.0001}'
    )
    assert (sheet.arm("A").trainer, sheet.arm("A").code_digest) == ("counter", "ab" * 32)
    assert command("{batches: 3e6, rate: 1e-4}").digest == command("{rate: 0.00010, batches: 3000000}").digest


def test_a_command_gets_its_settings_as_they_were_written():
    shared = {"limit": 1.0, "optim": {"lr": 0.1, "name": "adam"}, "trainer": {"precision": 16}, "a.b": 1}
    arms = {"A": {}, "B": {"optim.lr": 0.5, "a.b": 2}}
    sheet = staged(trainer=COMMAND, config=shared, arms=arms)
    assert json.dumps(sheet.arm("A").config) == json.dumps(sheet.arm("A").config | shared)
    assert sheet.arm("B").config == shared | {"optim": {"lr": 0.5, "name": "adam"}, "a.b": 2}
    assert (sheet.arm("B").trainer, sheet.arm("B").steps) == ("counter", (0,))


def test_a_grids_arms_have_one_name_however_its_numbers_are_spelled():
    def gridded(values):
        return staged(sheet_text(trainer=COMMAND, grid="HERE").replace("HERE", f"{{rate: [{values}]}}"))

    assert list(gridded("1e-3, -2").arms) == ["A_rate_0_001", "A_rate_neg_2"]
    assert gridded("1e-3, -2").digest == gridded("-02, 0.0010").digest


def test_an_arms_dotted_key_outlasts_a_grid_over_the_whole_mapping():
    sheet = staged(trainer=COMMAND, arms={"A": {"optim.lr": 5}}, grid={"optim": [{"lr": 1, "wd": 2}]})
    assert sheet.config["optim"] == {"lr": 5, "wd": 2}


@pytest.mark.parametrize(
    ("keys", "on", "off"),
    [
        ({}, {"guard": True}, False),
        ({}, {}, None),
        ({"trainer": COMMAND, "config": {"guard": {"rows": 5}}}, {}, None),
    ],
)
def test_a_grid_over_a_part_leaves_an_arm_that_has_the_whole_off(keys, on, off):
    sheet = staged(**keys, arms={"A": on, "B": {"guard": off}}, grid={"guard.rows": [10]})
    assert sheet.arm("B").config["guard"] is None
    assert sheet.arm("A_guard_rows_10").config["guard"]["rows"] == 10


def test_a_commands_dotted_key_is_no_part_of_a_plain_setting():
    sheet = staged(trainer=COMMAND, config=None, arms={"A": {"model": "vit"}}, grid={"model.depth": [6]})
    assert sheet.config == {"model": "vit", "model.depth": 6}


def test_a_dotted_key_sets_a_built_in_trainers_nested_setting():
    assert staged(arms={"A": {"guard.rows": 50}}).digest == staged(arms={"A": {"guard": {"rows": 50}}}).digest


def extending(parent, **keys):
    text = json.dumps({"name": "child", "extends": "trial", **keys})
    return parse_sheet(text, others=OtherSheets(written=lambda _: sheet_text(**parent)))


@pytest.mark.parametrize("shared", [{"guard.rows": 50}, {"guard": {"rows": 50}}])
@pytest.mark.parametrize(
    ("own", "rows"),
    [
        ({"guard": {"rows": 10}}, 10),
        ({"guard.rows": 10}, 10),
        ({"guard": {"every": 8}}, 50),
        ({"guard": None}, None),
    ],
)
def test_an_override_wins_however_either_side_spells_a_nested_setting(shared, own, rows):
    for keys in ({"config": own}, {"arms": {"A": own}}):
        guard = extending({"config": shared}, **keys).config["guard"]
        assert (guard and guard["rows"]) == rows


def test_an_empty_section_changes_nothing_that_is_inherited_and_null_removes_it():
    parent = {"checks": {"c": "top1 > 0"}, "power": {"p": "top1 > 0"}}
    child = extending(parent, config={}, checks={}, power=None)
    assert (child.config["batches"], child.checks, child.power) == (100, parent["checks"], {})


@pytest.mark.parametrize("char", "\x85\u2028\u2029")
def test_a_json_sheet_keeps_what_yaml_takes_for_a_line_break(char):
    sheet = yaml.safe_load(sheet_text(trainer=COMMAND)) | {"config": {"separator": f"a {char} b"}}
    assert staged(json.dumps(sheet, ensure_ascii=False)).config == {"separator": f"a {char} b"}


def test_a_command_may_have_a_built_in_trainers_name():
    sheet = staged(trainer=COMMAND | {"command": "discrete"}, device="host", config={"any": "thing"})
    assert (sheet.kind, sheet.rehearsal, sheet.code) == ("command", False, {"discrete": COMMAND["digest"]})


def test_a_grid_gives_each_arm_every_combination():
    grid = {"kept_cells": [8, 16], "context": [9, 27]}
    arms = {"A": {}, "C": {"objective": "R", "context": 3}}
    sheet = staged(grid=grid, arms=arms, controls=["C"], bars={"b": {"rule": "top1 > C.top1", "arms": ["A"]}})
    assert sheet.controls == ("C_kept_cells_16", "C_kept_cells_8")
    settings = {
        (sheet.arm(arm).config["context"], sheet.arm(arm).config["kept_cells"])
        for arm in sheet.bars["b"].arms
    }
    assert settings == {(9, 8), (9, 16), (27, 8), (27, 16)}
    assert sheet.arms_read("A_context_27_kept_cells_16", "bars") == {"C_kept_cells_16"}
    assert list(staged(arms=None, grid={"kept_cells": [8, 9]}).arms) == ["kept_cells_8", "kept_cells_9"]


def test_an_arm_that_reads_no_copy_need_not_be_varied():
    arms, bars = {"A": {}, "C": {"objective": "R"}, "D": {"kept_cells": 4}}, {"b": "beats(C) and beats(D)"}
    sheet = staged(arms=arms, grid={"kept_cells": [8, 16]}, controls=["C", "D"], bars=bars)
    assert sheet.arms_read("A_kept_cells_8", "bars") == {"C_kept_cells_8", "D"}


def test_true_and_one_are_different_settings_for_a_command():
    sheet = staged(trainer=COMMAND, arms={"A": {"x": True}, "B": {"x": 1}})
    assert [type(sheet.arm(name).config["x"]) for name in "AB"] == [bool, int]


def test_drawn_seeds_follow_from_the_nonce_alone():
    sheet = staged(seeds={"draw": 3})
    assert sheet.seeds_for("00" * 32) == (624781781, 1153706114, 1955173223)
    assert not set(sheet.seeds_for("01" * 32)) & set(sheet.seeds_for("00" * 32))
    assert len(set(staged(seeds={"draw": 4096}).runs("00"))) == 4096


def test_a_stored_sheet_loads_and_is_judged_with_no_trainer_schema():
    stored = staged().canonical.replace(b'"blocks":', b'"retired_setting":').replace(b"discrete", b"retired")
    script = (
        "import sys; sys.modules['keepgate_kernels'] = None\n"
        "import keepgate.verify.ledger\n"
        "from keepgate.rules.results import Results\n"
        "from keepgate.rules.verdict import decide\n"
        "from keepgate.sheet.model import load_sheet\n"
        "print(decide(load_sheet(sys.stdin.read()), Results([1, 2], [], {})).verdict)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=stored) == b"blocked\n"


def test_the_digest_of_a_stored_sheet_is_of_the_stored_bytes():
    sheet = staged()
    assert load_sheet(sheet.canonical.decode()).digest == sheet.digest
    assert load_sheet(sheet.canonical + b" ").digest != sheet.digest
    with pytest.raises(KeepgateError, match="not a staged sheet"):
        load_sheet(b'{"format": 2}')
