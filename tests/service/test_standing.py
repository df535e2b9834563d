"""Results by row and standing, from a worker's report to the ledger and `verify`."""

import json
import random

import pyarrow.parquet
import pytest

from keepgate.canonical import sha256_hex
from keepgate.manifest import read_manifest
from keepgate.rows.columns import pack, unpack
from keepgate.rules.results import pack_hits
from keepgate.tables import score_predictions
from keepgate.verify.ledger import VerifyError, verify_ledger
from keepgate_kernels.trainers import TRAINERS
from tests.service.datasets.corpus import add
from tests.support.desk import LAST, ROWS, code, ok, point
from tests.support.ledgers import rehashed
from tests.support.small import sample_text

TESTED = {
    "device": "cuda",
    "arms": {"a": {"kept_cells": 16}, "small": {}},
    "controls": ["small", "unigram"],
    "seeds": {"draw": 3},
    "noise": None,
    "bars": {"ahead": "beats(small) and wins(small) > losses(small)"},
    "fresh": {"ahead": "beats(small)"},
}


def scored(run, lead, rows=ROWS):
    draw = random.Random(f"{run['arm']} {run['id']} {lead}").random
    hits = [draw() < 0.4 + lead * (run["arm"] == "a") for _ in range(rows)]
    file = pack({"top1": hits})
    return {"metrics": point(0, sum(hits), rows=rows)["metrics"], "by_row": sha256_hex(file)}, file


def decide(desk, name="s", on_slice=0.4, **changes):
    desk.launch(name, **TESTED | changes)
    pod = desk.pod()
    claim = pod.claim()
    for run in claim["runs"]:
        (scores, file), model = scored(run, 0.5), f"{run}".encode()
        end = {"outcome": "finished", "model": sha256_hex(model)}
        ok(
            pod.report(
                claim,
                [{"run": run["id"], "checkpoints": [scores | {"step": LAST}], "end": end}],
                [file, model],
            )
        )
    if claim := pod.claim():
        split = read_manifest(claim["manifest"]).held(claim["release"]["release"]["slice"])
        pod.fetch(claim, split.file)
        scores, files = zip(*(scored(run, on_slice, split.rows) for run in claim["runs"]), strict=True)
        body = [each | {"run": run["id"]} for each, run in zip(scores, claim["runs"], strict=True)]
        path = f"claims/{claim['id']}"
        assert code(desk.post("pod-1", f"{path}/confirm", scores=body), 422) == "missing_file"
        for file in files:
            ok(desk.send("pod-1", "PUT", f"{path}/files/{sha256_hex(file)}", content=file))
        ok(desk.post("pod-1", f"{path}/confirm", scores=body))
    pod.leave()
    return desk.sheet(name)["judgement"]


def codes(judgement):
    return [caveat["code"] for caveat in judgement["caveats"]]


def forged(desk, kind, change):
    entries = list(map(json.loads, desk.export()))
    change([entry for entry in entries if entry["kind"] == kind][-1]["data"])
    with pytest.raises(VerifyError) as refusal:
        verify_ledger(rehashed(entries))
    return str(refusal.value)


def test_a_confirmed_keep_shows_everywhere_and_the_ledger_holds_no_rows(desk):
    desk.fit("first", **TESTED)
    outlook = desk.sheet("first")["fitness"]["outlook"]
    assert (outlook["can_be_confirmed"], outlook["slices_left"]) == (True, 3)
    assert 0 < outlook["detectable"][0]["effect"] < 0.4 * ROWS
    judgement = decide(desk)
    assert (judgement["standing"], judgement["tries"]) == ("confirmed", {"sheets": 1, "arms": 1, "slices": 1})
    assert [(one["against"], one["basis"], one["unit"]) for one in judgement["effects"]] == [
        ("small", "fresh", "document"),
        ("unigram", "fresh", "document"),
    ]
    assert judgement["arms"]["a"]["effects"] == judgement["effects"]
    assert {(run["arm"], run["standing"]) for run in desk.runs()} == {("a", "confirmed"), ("small", None)}
    run = desk.runs()[0]
    assert (
        sum(unpack(desk.send("viewer", "GET", f"runs/{run['id']}/rows").content, ROWS)["top1"])
        == run["metrics"]["top1"]
    )
    assert "s: confirmed KEEP" in desk.notes
    report = desk.send("viewer", "GET", "sheets/s/report").text
    assert report.count("KEEP") - report.count("**KEEP:**") == report.count("confirmed KEEP")
    assert verify_ledger(desk.export()).confirmed_keeps == 1
    for kind in ("record", "slice_scored", "compared"):
        assert all('"hits"' not in json.dumps(entry) for entry in desk.entries(kind))
    assert "records" in forged(desk, "compared", lambda data: data["slice"].clear())


def test_a_second_try_at_a_slice_is_provisional(desk):
    assert decide(desk, "first", on_slice=-0.1)["verdict"] == "negative"
    desk.fit("planned", **TESTED)
    assert codes(desk.sheet("planned")["fitness"]["outlook"]) == ["repeated"]
    again = decide(desk, "again")
    assert (again["standing"], codes(again)) == ("provisional", ["repeated"])
    assert "in first" in again["caveats"][0]["message"]

    def hide_caveats(verdict):
        for part in (verdict, verdict["arms"]["a"]):
            part.update(standing="confirmed", caveats=[])

    assert "do not give its" in forged(desk, "verdict", hide_caveats)
    assert "too few tries" in forged(desk, "verdict", lambda verdict: verdict["tries"].update(sheets=1))
    changed = decide(desk, "changed", arms={"a": {"kept_cells": 32}, "small": {}})
    assert (changed["standing"], changed["tries"]) == ("confirmed", {"sheets": 3, "arms": 3, "slices": 3})


def test_listed_seeds_that_were_rehearsed_are_seen(desk):
    assert codes(decide(desk, "rehearsed", device="host", seeds=[1, 2, 3])) == ["rehearsal"]
    assert codes(decide(desk, "same", seeds=[3, 4, 5])) == ["seeds_seen"]
    assert codes(decide(desk, "new", seeds=[6, 7, 8], fresh=None)) == ["panel_only", "no_test"]


def test_a_stop_rule_may_count_wins_from_plain_hits(desk):
    desk.launch(checkpoints=[100], stops={"behind": "losses(unigram) > wins(unigram)"})
    pod = desk.pod()
    claim = pod.claim()
    reports = [
        {"run": run["id"], "checkpoints": [point(100, ROWS * right) | {"hits": pack_hits(str(right) * ROWS)}]}
        for right, run in enumerate(claim["runs"])
    ]
    assert ok(pod.report(claim, reports))["stop"] == [claim["runs"][0]["id"]]
    ok(pod.report(claim, [{"run": claim["runs"][0]["id"], "end": {"outcome": "stopped"}}]))
    (record,) = desk.entries("record")
    assert desk.service.blobs.has(record["data"]["checkpoints"][0]["by_row"])


def test_a_subset_is_scored_from_the_rows_on_the_panel_and_on_the_slice(desk):
    rules = {"some": "beats(unigram, top1[successor_hit]) and rows[successor_hit] < rows"}
    assert decide(desk, bars=rules, fresh=rules)["standing"] == "confirmed"
    (on_slice,) = desk.entries("slice_scored")
    for metrics in (desk.runs()[0]["metrics"], on_slice["data"]["scores"][0]["metrics"]):
        assert 0 < metrics["top1[successor_hit]"] < metrics["top1"]
    assert desk.get("datasets/text/board", metric="top1[successor_hit]")["better"]["arms"] == "higher"


def test_a_tables_groups_are_the_units_of_a_test_on_rmse(desk, tmp_path):
    draw = random.Random(0).gauss
    lines = [f"p{n // 5},{(x := draw(0, 1)):.6f},{3 * x + draw(0, 1):.6f}" for n in range(3000)]
    files = {"t.csv": "\n".join(["patient,x,y", *lines])}
    stored = add(desk, "table", files, label="y", group="patient", task="regress").manifest
    manifest = read_manifest(stored)
    (tmp_path / "panel").write_bytes(desk.service.blobs.read(manifest.panel.file))
    inputs = pyarrow.parquet.read_table(tmp_path / "panel")["x"].to_pylist()

    trainer = {"command": "fit", "digest": "ab" * 32, "metrics": ["rmse"]}
    keys = {"config": None, "noise": None, "controls": ["mean"], "bars": {"b": "beats(mean)"}}
    desk.launch(trainer=trainer, dataset="table", seeds=[1, 2, 3], **keys)
    pod = desk.pod(trainers=[{"name": "fit", "code_digest": "ab" * 32, "most_runs": 3}])
    claim = pod.claim()
    for run in claim["runs"]:
        predictions = tmp_path / "predictions.csv"
        predictions.write_text("\n".join(["prediction", *(str(x * (3 + run["seed"] / 50)) for x in inputs)]))
        scores = score_predictions(manifest, tmp_path / "panel", predictions)
        file, model = pack(scores.by_row), f"{run}".encode()
        last = {"step": 0, "metrics": {"rmse": str(scores.metrics["rmse"])}, "by_row": sha256_hex(file)}
        end = {"outcome": "finished", "model": sha256_hex(model)}
        ok(pod.report(claim, [{"run": run["id"], "checkpoints": [last], "end": end}], [file, model]))
    judgement = desk.sheet()["judgement"]
    (effect,) = judgement["effects"]
    assert (judgement["verdict"], effect["unit"], effect["better"]) == ("KEEP", "document", "lower")
    assert effect["low"] < 1 - 10**0.5 < effect["high"] < -1.5
    ((units, _),) = desk.entries("compared")[0]["data"]["panel"].values()
    assert units == manifest.panel.groups == manifest.panel.rows / 5


def test_another_panel_does_not_shed_a_failure_on_the_same_slices(desk):
    sealed = {f"{seed}.txt": sample_text(80, seed) for seed in (8, 9)}
    for name, seed in (("one", 6), ("two", 7)):
        splits = {"training": {"t.txt": sample_text(200, 5)}, "panel": {"p.txt": sample_text(80, seed)}}
        add(desk, name, **splits, sealed=sealed, rows=ROWS, vocabulary=300, by="line")
    assert decide(desk, "first", on_slice=-0.1, dataset="one", seeds=[1, 2])["verdict"] == "negative"
    outlook = ok(desk.stage(**TESTED | {"dataset": "two", "seeds": [1, 2]}))["fitness"]["outlook"]
    assert codes(outlook) == ["seeds_seen", "repeated"]


def test_seeds_are_seen_through_the_models_of_another_trainer(desk):
    desk.launch("first", trainer="float_hinge", device="cuda", seeds=[1, 2, 3])
    offer = {"name": "float_hinge", "code_digest": TRAINERS["float_hinge"].code_digest, "most_runs": 8}
    ok((pod := desk.pod(trainers=[offer])).finish(pod.claim()))
    config = {"batches": LAST, "start": {"sheet": "first", "arm": "a"}}
    assert codes(ok(desk.stage(**TESTED | {"config": config, "seeds": [1, 3]}))["fitness"]["outlook"]) == [
        "seeds_seen"
    ]
