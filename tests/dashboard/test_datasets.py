"""A table, from its page to a sheet's fitness report."""

from tests.service.datasets.corpus import add
from tests.service.datasets.test_slices import FRESH
from tests.service.datasets.test_tables import as_csv, records
from tests.support.desk import code, ok

COMMAND = {"command": "mine", "digest": "0" * 64, "metrics": ["accuracy"]}
ON_A_TABLE = {"dataset": "pets", "config": None, "controls": ["majority"], "noise": None}


def test_a_datasets_page_says_what_it_holds_and_who_has_its_slices(desk, visit):
    desk.launch("taker", **FRESH)
    rows = [row | {"<b>copy": row["y"]} for row in records(200)] + [
        records(1, 1)[0] | {"y": "", "<b>copy": ""}
    ]
    add(desk, "pets", {"a.csv": as_csv(rows)}, label="y", subset=["large=size>2000"])
    viewer = visit("viewer")
    assert "pets table 140 20 3 lab-a" in viewer.read("/datasets")
    assert "Sealed slice 1 500" in (page := viewer.read("/datasets/text"))
    assert "reserved by taker" in page
    page = viewer.read("/datasets/pets")
    for said in (
        "classes cat, dog",
        "<b>copy gives the label away",
        "1 rows with no y",
        "size>2000",
        "majority",
    ):
        assert said in page
    assert "<b>copy" not in viewer.get("/datasets/pets").text
    assert viewer.get("/datasets/nothing").status_code == 404

    bars = {"better": "accuracy > majority.accuracy"}
    findings = ok(desk.stage(trainer=COMMAND, bars=bars, **ON_A_TABLE))["fitness"]["findings"]
    assert [each["message"][:18] for each in findings if each["kind"] == "dataset"] == ["the column <b>copy"]
    refusal = desk.stage("built-in", dataset="pets")
    assert code(refusal, 422)
    assert "pets is no text" in refusal.text
