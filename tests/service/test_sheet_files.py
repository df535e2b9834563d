"""Getting a sheet's file back, comparing two sheets, and staging without a record."""

import json
from importlib.resources import files

import pytest
import yaml

from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.pin import resolved, stored_sheet
from keepgate.sheet.rewriting import rewritten
from tests.support.desk import code, ok
from tests.support.small import sheet_text

SIZES = 4096, 500_000
COMMAND = {"command": "mine", "digest": "ab" * 32, "metrics": ["top1"]}


def staged(text):
    draft = parse_sheet(text)
    return stored_sheet(draft, resolved(draft, *SIZES), "cd" * 32)


@pytest.mark.parametrize(
    "text",
    [
        sheet_text("derived", config={"coordinates": 64}, arms={"a": {}, "b": {"coordinates": 32}}),
        sheet_text("own", trainer=COMMAND, config={"batches": 3, "rate": 0.5, "name": "010", "on": "no"}),
        sheet_text("mixed", arms={"a": {}, "f": {"trainer": "float_hinge", "batches": 7}}, seeds={"draw": 3}),
        files("keepgate_sheets").joinpath("guard.yaml").read_text(),
    ],
    ids=["derived", "command", "two trainers", "example"],
)
def test_a_sheet_with_no_file_on_record_is_written_again_without_derived_values(text):
    sheet = staged(text)
    again = rewritten(sheet, *SIZES)
    assert staged(again).digest == sheet.digest
    if sheet.name == "derived":
        assert "batches" not in again and yaml.safe_load(again)["arms"]["b"] == {"coordinates": 32}


def test_a_dry_run_answers_as_staging_would_and_leaves_nothing(desk):
    desk.launch()
    before, notes = desk.export(), list(desk.notes)
    amended = sheet_text("s", noise=9)
    assert code(desk.post("lab-a", "sheets", text=amended, dry_run=True)) == "needs_reason"
    tried = ok(desk.post("lab-a", "sheets", text=amended, reason="wider", dry_run=True))
    ok(desk.post("lab-a", "sheets", text=sheet_text("new"), dry_run=True))
    assert (desk.export(), desk.notes, desk.sheet()["state"]) == (before, notes, "released")
    assert ok(desk.post("lab-a", "sheets", text=amended, reason="wider"))["digest"] == tried["digest"]


def test_a_copy_of_a_sheets_file_has_its_length_worked_out_anew(desk):
    first = ok(desk.stage(config={"coordinates": 64}))
    copy = json.loads(desk.send("viewer", "GET", "sheets/s/file").text)
    copy |= {"name": "copy", "parent": "s", "config": copy["config"] | {"coordinates": 16}}
    second = ok(desk.post("lab-a", "sheets", text=json.dumps(copy)))
    assert second["sheet"]["config"]["batches"] > 3 * first["sheet"]["config"]["batches"]
    changed = [change["key"] for change in desk.get("sheets/s/diff/copy")["changes"]]
    assert changed == ["config.batches", "config.coordinates", "parent"]

    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/copy/invites"))["token"]
    assert desk.send("guest", "GET", "sheets/copy/file").is_success
    for path in ("s/file", "copy/diff/s", "s/diff/copy"):
        assert code(desk.send("guest", "GET", f"sheets/{path}"), 403)


def test_a_second_reviewer_is_shown_all_that_changed_since_the_first(desk):
    desk.fit()
    assert desk.sheet()["since_review"] is None
    ok(desk.stage(reason="wider", noise=9))
    sheet = ok(desk.stage(reason="more seeds", noise=9, seeds=[1, 2, 3]))
    assert [change["key"] for change in sheet["since_review"]["changes"]] == ["seeds", "noise"]
