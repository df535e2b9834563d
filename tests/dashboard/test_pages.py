"""What the pages say."""

import csv
import html
import json
import re

import pytest

from keepgate.canonical import sha256_hex
from keepgate.fitness.report import assess
from keepgate.ledger import Kind
from keepgate_service.dashboard import events
from keepgate_service.dashboard.cell_maps import cell_map
from keepgate_service.dashboard.curves import Mark
from keepgate_service.dashboard.pages import history
from keepgate_service.dashboard.rulings import bar_marks
from tests.dashboard.visitor import words
from tests.support.desk import LAST, ROWS, ok, point
from tests.support.sheets import COMMAND, DATASET, staged


def scored(step, top1, **more):
    return {"step": step, "metrics": {"rows": ROWS, "top1": top1}} | more


def test_an_empty_lab_says_what_to_do_and_bad_addresses_say_why(visit):
    viewer = visit("viewer")
    for path, advice in {
        "/": "sheet stage",
        "/sheets": "sheet stage",
        "/runs": "released",
        "/compare": "Tick",
    }.items():
        assert advice in viewer.read(path)
    for path, status in {
        "/nothing": 404,
        "/sheets/none": 404,
        "/runs/7": 404,
        "/ledger/999": 404,
        "/compare?run=99999999999999999999": 422,
        "/runs?cursor=x": 422,
        "/runs?q=%00": 422,
        "/sheets?lab=a+b": 422,
        "/ledger?kind=x": 422,
    }.items():
        response = viewer.get(path)
        assert response.status_code == status and 'role="alert"' in response.text, path


def test_a_result_has_each_bar_by_seed_and_curves_with_their_marks(desk, visit):
    desk.launch(device="cuda", checkpoints=[100], bars={"high": "top1 >= 300 + noise"})
    pod, viewer = desk.pod(), visit("viewer")
    assert "Nothing has run" in viewer.read("/sheets/s/result")
    claim = pod.claim()
    parts = [
        {"run": run["id"], "checkpoints": [point(0, 0), point(100, 100 * run["seed"])]}
        for run in claim["runs"]
    ]
    ok(pod.report(claim, parts))
    page = viewer.read("/sheets/s/result")
    assert "No verdict yet" in page and "50% of its steps" in page and "pending" in page
    chart = viewer.charts("/sheets/s/result")["top1"]
    assert chart["lines"][0]["rows"] == [[0, 0, 0, 0], [100, 150, 100, 200]]
    unigram = desk.get("datasets/text")["baselines"]["unigram"]["top1"]
    assert {mark["label"]: mark["value"] for mark in chart["marks"]} == {"bar high": 304, "unigram": unigram}

    ok(pod.finish(claim | {"runs": claim["runs"][1:]}, 310))
    assert "holds on 1 of 2, 1 pending" in viewer.read("/sheets/s/result")
    ok(pod.finish(claim | {"runs": claim["runs"][:1]}, 290))
    page = viewer.read("/sheets/s/result")
    assert desk.sheet()["judgement"]["reason"] in page and "Follows, as registered: Stop." in page
    assert "a 1 290 ≥ 304 −14 ✗ false a 2 310 ≥ 304 +6 ✓ holds" in page
    assert "ehearsal" not in page
    ok(desk.post("owner", "ledger/corrections", entry=desk.entries("verdict")[0]["seq"], text="See s2."))
    assert "See s2." in viewer.read("/sheets/s/result")


@pytest.mark.parametrize("metric", ["loss", "val/loss", "val loss"])
def test_a_bar_is_drawn_before_any_run_is_judged_whatever_its_metrics_name(metric):
    trainer = COMMAND | {"metrics": ["top1", metric]}
    sheet = staged(trainer=trainer, bars={"low": f"`{metric}` < 2.5", "gap": f"top1 - `{metric}` > 500"})
    fitness = assess(sheet, DATASET).model_dump(mode="json")
    assert bar_marks(sheet, [], fitness, ["A"]) == [Mark(metric, "bar low", 2.5, is_bar=True)]


def test_a_sheet_that_only_measures_shows_its_outcomes_and_what_it_builds_on(desk, visit):
    desk.decide("first")
    outcomes = [{"label": "level", "when": "300 < top1 <= before.top1"}, {"label": "other"}]
    earlier = {"seeds": {"from": "first"}, "controls": [{"sheet": "first", "arm": "a", "as": "before"}]}
    after = {"sheet": "first", "verdict": "KEEP"}
    desk.decide(bars=None, noise=None, decides=None, outcomes=outcomes, after=after, **earlier)
    viewer = visit("viewer")
    for text in ("the 2 of first", "before (arm a of first)", "first has the verdict KEEP", "otherwise"):
        assert text in viewer.read("/sheets/s")
    for text in ("measured", "level outcome", "400 ≤ 400"):
        assert text in viewer.read("/sheets/s/result")
    assert "the 2 of first" in viewer.get("/sheets/s/report").text


def test_a_rehearsals_keep_is_marked_wherever_it_shows(desk, visit):
    desk.decide()
    assert desk.sheet()["verdict"] == "KEEP"
    viewer, run = visit("viewer"), desk.runs()[0]["id"]
    for path in (
        "/",
        "/sheets",
        "/sheets/s",
        "/sheets/s/result",
        "/runs",
        f"/runs/{run}",
        f"/compare?run={run}",
    ):
        assert "KEEP rehearsal" in viewer.read(path), path
        assert "badge is-provisional" not in viewer.get(path).text, path
    assert "KEEP (rehearsal)" in viewer.read("/ledger")
    desk.decide("real", device="cuda")
    assert "badge is-provisional" in viewer.get("/sheets/real/result").text


def test_numbers_that_are_not_finite_show_as_gaps_and_faults(desk, visit):
    desk.launch(checkpoints=[50, 100])
    pod, viewer = desk.pod(), visit("viewer")
    claim = pod.claim()
    first, second = (run["id"] for run in claim["runs"])
    odd = [point(0, "1e308"), point(50, "-Infinity"), point(100, "NaN")]
    ok(pod.report(claim, [{"run": first, "checkpoints": odd, "end": {"outcome": "fault", "reason": "NaN"}}]))
    ok(pod.report(claim, [{"run": second, "checkpoints": [point(0, "1e308"), point(50, 5), point(100, 6)]}]))
    ok(pod.finish(claim | {"runs": claim["runs"][1:]}))
    assert "The instrument is at fault" in viewer.read("/sheets/s/result")
    assert "A fault, not a result" in viewer.read(f"/runs/{first}")
    assert "0 1e+308 500 50 −∞ 500 100 NaN" in viewer.read(f"/runs/{first}")
    for path in ("/runs", f"/compare?run={first}&run={second}"):
        assert "NaN" in viewer.read(path)
    chart = viewer.charts("/sheets/s/result")["top1"]
    assert [row[1] for row in chart["lines"][0]["rows"]] == [1e308, None, None, 400]
    assert chart["not_finite"] == 2


def test_a_sheet_of_128_runs_shows_its_worst_seeds_and_all_on_request(desk, visit):
    desk.launch(arms={f"k{kept}": {"kept_cells": kept} for kept in range(1, 17)}, seeds=list(range(8)))
    pod, viewer = desk.pod(), visit("viewer")
    claim = pod.claim()
    worst = [run for run in claim["runs"] if run["seed"] == 6 and run["arm"] != "k12"]
    ok(pod.finish(claim | {"runs": worst}, 1))
    ok(pod.finish(claim | {"runs": [run for run in claim["runs"] if run not in worst]}))
    lines = viewer.charts("/sheets/s/result")["top1"]["lines"]
    assert [line["label"] for line in lines] == ["k12", "k1", "k2", "k3", "k4", "k5", "k6", "k7"]
    page = viewer.read("/sheets/s/result")
    assert "holds on 113 of 128" in page and page.count("✗ false") == 7 and page.count("✓ holds") == 22
    assert "k12 all 400" in page
    assert viewer.read("/sheets/s/result?arm=k16").count("✓ holds") == 7


def test_of_ten_kept_arms_the_best_is_drawn_first_and_the_control_too(desk, visit):
    desk.launch(arms={f"k{kept}": {"kept_cells": kept} for kept in range(1, 12)}, controls=["k1"])
    pod = desk.pod()
    claim = pod.claim()
    for kept in range(1, 12):
        ok(
            pod.finish(
                claim | {"runs": [run for run in claim["runs"] if run["arm"] == f"k{kept}"]}, 300 + kept
            )
        )
    lines = visit("viewer").charts("/sheets/s/result")["top1"]["lines"]
    assert [line["label"] for line in lines] == ["k11", "k10", "k9", "k8", "k7", "k6", "k5", "k1"]


def test_a_sealed_slice_shows_nothing_but_the_rules_scored_on_it(desk, visit):
    desk.launch(device="cuda", fresh={"again": "top1 > 123 + unigram.top1"})
    pod, owner = desk.pod(), visit("owner")
    ok(pod.finish(pod.claim()))
    digest = desk.sheet()["release"]["slice"]
    split = next(each for each in desk.get("datasets/text")["manifest"]["sealed"] if each["file"] == digest)
    threshold = 123 + json.loads(desk.service.sealed.read(split["baselines"]))["unigram"]["top1"]
    page = owner.read("/sheets/s/result")
    assert "scoring" in page and "on the fresh slice" in page and f"> {threshold}" not in page
    for name in (digest, split["baselines"]):
        assert owner.get(f"/runs/{desk.runs()[0]['id']}/outputs/{name}").status_code == 404

    claim = pod.claim()
    assert pod.fetch(claim, digest).is_success
    ok(pod.confirm(claim))
    page = owner.read("/sheets/s/result")
    assert f"400 > {threshold}" in page and "Decided on a fresh slice" in page
    assert f"opened the sealed slice {digest[:8]}" in owner.read("/sheets/s")


def test_a_record_has_its_maps_text_log_and_files(desk, visit):
    desk.launch()
    pod, viewer = desk.pod(), visit("viewer")
    claim = pod.claim()
    model, log = b"the model", b"early\n" + b"x" * 40_000 + b"\r\nlate \x1b[31m\xff"
    samples = json.dumps({"samples": [{"prompt": "In the", "text": " beginning"}]}).encode()
    points = [scored(0, 0, cell_counts=[2] * 256), scored(LAST, 9, cell_counts=[256] * 2 + [0] * 254)]
    for run, text in zip(claim["runs"], (samples, b"<html>"), strict=True):
        end = {"outcome": "finished", "model": sha256_hex(model), "log": sha256_hex(log)}
        end["outputs"] = {"samples.json": sha256_hex(text)}
        ok(pod.report(claim, [{"run": run["id"], "checkpoints": points, "end": end}], [model, log, text]))
    first, second = (f"/runs/{run['id']}" for run in claim["runs"])
    page = viewer.read(first)
    assert "step 0 256 cells step 200 2 cells" in page and "In the beginning" in page
    assert "late \\x1b[31m\ufffd" in page and "early" not in page
    assert sha256_hex(model) in page and desk.sheet()["digest"] in page
    assert (viewer.get(f"{first}/model").content, viewer.get(f"{first}/log").content) == (model, log)
    assert "Generated text" not in viewer.read(second)
    assert (
        viewer.get(f"{second}/outputs/samples.json").headers["content-disposition"].startswith("attachment")
    )


def test_a_cells_shade_is_its_multiple_of_an_even_share():
    paths = cell_map(0, [1] * 16 + [0, 16, 2560 - 32] + [0] * 237).paths
    assert {shade: path.count("M") for shade, path in paths.items()} == {0: 238, 1: 16, 3: 1, 6: 1}
    assert paths[6].startswith("M2 1h")


def test_history_filters_sorts_pages_compares_and_exports(desk, visit):
    desk.decide("low", 1, config={"batches": LAST, "kept_cells": 16}, seeds=list(range(50)))
    desk.decide("high", arms={"a": {"objective": "R"}}, question="Is 100% of it kept?")
    viewer = visit("viewer")

    def listed(path):
        return list(dict.fromkeys(re.findall(r'class="name" href="./sheets/(\w+)', viewer.get(path).text)))

    for query, names in {
        "": ["high", "low"],
        "lab=&verdict=&q=+&setting=": ["high", "low"],
        "sort=-lab&order=": ["high", "low"],
        "verdict=negative": ["low"],
        "q=100%25": ["high"],
        "setting=kept_cells: 16, objective = A": ["low"],
        "setting=kept_cells=16 objective=R": [],
        "lab=lab-b": [],
    }.items():
        assert listed(f"/sheets?{query}") == listed(f"/runs?{query}") == names, query
    assert listed("/sheets?sort=-name") == ["low", "high"]
    assert listed("/runs?sort=setting.kept_cells") == listed("/runs?sort=-metric.top1") == ["high", "low"]
    assert listed("/runs?sort=-setting.kept_cells") == ["low"]
    assert 'data-label="kept_cells">16<' in viewer.get("/runs?column=kept_cells").text
    cursor = html.unescape(re.search(r'name="cursor" value="([^"]+)"', viewer.get("/runs").text)[1])
    assert viewer.read(f"/runs?cursor={cursor}").count("finished negative") == 2

    rows = list(
        csv.DictReader(
            viewer.get("/runs.csv?lab=&setting=objective: R&column=kept_cells,top1").text.splitlines()
        )
    )
    assert list(rows[0])[-3:] == ["setting.kept_cells", "metrics_step", "top1"]
    assert "did you mean kept_cells?" in words(viewer.get("/runs?column=kept_cell"))
    assert [(row["sheet"], row["top1"]) for row in rows] == [("high", "400")] * 2
    page = viewer.read(f"/compare?run={desk.runs('low')[1]['id']}&run={rows[1]['id']}")
    assert "Settings that differ kept_cells 16 8 objective A R The same in all" in page
    assert "top1 1 400" in page


def test_a_commands_own_names_work_as_columns_on_any_page_and_in_comparisons(desk, visit, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 2)
    desk.decide("plain")
    command = {"command": "mine", "digest": "ab" * 32, "metrics": ["top1", "val loss", "p,q"]}
    arms = {"a": {"device": "cpu", "dataset": "half"}, "b": {"device": "mps", "dataset": "all"}}
    desk.launch(trainer=command, config={"batches": LAST, "lr": 3}, arms=arms, seeds=[1])
    pod = desk.pod(trainers=[{"name": "mine", "code_digest": command["digest"], "most_runs": 2}])
    ok(pod.finish(pod.claim(), metrics={"top1": 400, "val loss": 7, "p,q": 8}))
    viewer = visit("viewer")
    for typed, cells in {"lr, val loss": ['"lr">3<', '"val loss">7<'], "p,q": ['"p,q">8<']}.items():
        page = viewer.get(f"/runs?column={typed}").text
        assert all(cell in page for cell in cells)
        cursor = html.unescape(re.search(r'name="cursor" value="([^"]+)"', page)[1])
        assert "plain" in viewer.read(f"/runs?column={typed}&cursor={cursor}")
    assert "setting.lr" in viewer.get("/runs.csv?column=lr&order=oldest").text

    differing, same = viewer.read("/compare?run=3&run=4").split("The same in all")
    assert "dataset (config) half all device (config) cpu mps" in differing and "dataset text" in same
    assert [run["arm"] for run in desk.get("runs", setting="device=mps")["items"]] == ["b"]


def test_every_kind_of_entry_has_its_words():
    for kind in Kind:
        try:
            events._told({"kind": kind, "data": {}})
        except KeyError as missing:
            assert missing.args != (kind,)


def test_a_refusal_sets_commands_as_code(visit):
    response = visit("viewer").get("/sheets/none")
    assert "<code>keepgate sheet list</code>" in response.text and "`" not in words(response)
