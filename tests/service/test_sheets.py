"""Staging, lineage, the inbox, and finding things again."""

import csv
import io

from keepgate_service.views import run_lists
from tests.service.datasets.corpus import add
from tests.support.desk import ROWS, TEXT, code, ok, on_both_databases


def names(desk, **filters):
    return [sheet["name"] for sheet in desk.get("sheets", **filters)["items"]]


def test_a_bad_sheet_is_refused_with_its_problems_and_leaves_nothing(desk):
    head = desk.get("ledger/head")
    response = desk.stage(bars={"typo": "topp1 > 3"})
    assert code(response, 422) == "sheet"
    assert response.json()["errors"][0]["key"].startswith("bars.typo")
    assert code(desk.stage(bars={"impossible": "top1 > rows"}), 422) == "sheet"
    (problem,) = desk.stage(dataset="texts").json()["errors"]
    assert (problem["line"], problem["key"], problem["suggestion"]) == (1, "dataset", "did you mean `text`?")
    both = desk.stage(parent="absent", bars={"impossible": "top1 > rows"}).json()["errors"]
    assert [problem["key"] for problem in both] == ["parent", "bars.impossible"]
    assert code(desk.stage(question="a\0b"), 422)
    assert code(
        desk.send(
            "lab-a",
            "POST",
            "sheets",
            content=b'{"text": "\\ud800"}',
            headers={"Content-Type": "application/json"},
        ),
        422,
    )
    assert (desk.get("ledger/head"), names(desk)) == (head, [])


def test_staging_the_same_sheet_again_changes_nothing(desk):
    desk.fit()
    first = desk.sheet()
    assert ok(desk.stage(noise="4", config={"batches": "2e2"})) == first


def test_the_fitness_report_names_an_earlier_run_of_the_configuration(desk):
    desk.decide("first", top1=0)
    messages = " ".join(each["message"] for each in ok(desk.stage("second"))["fitness"]["findings"])
    assert "first" in messages and "negative" in messages


def test_after_waits_for_the_verdict_that_it_names(desk):
    desk.launch("first")
    for verdict in ("KEEP", "negative"):
        desk.fit(f"if-{verdict.lower()}", after={"sheet": "first", "verdict": verdict})
    assert code(desk.release("if-keep")) == "too_early"
    desk.wait(3600)
    waiting = {item["name"]: item for item in desk.get("inbox")["items"]}
    assert {name: item["needs"] for name, item in waiting.items()} == {
        "first": "worker",
        "if-keep": "sheet",
        "if-negative": "sheet",
    }
    assert waiting["first"]["unblocks"] == ["if-keep", "if-negative"]
    assert waiting["first"]["waiting_seconds"] >= 3600
    pod = desk.pod()
    ok(pod.finish(pod.claim()))
    assert code(desk.release("if-negative")) == "too_early"
    ok(desk.release("if-keep"))


def test_an_amendment_cannot_make_a_sheet_follow_itself(desk):
    def following(name):
        return {"parent": name}, {"after": {"sheet": name, "verdict": "KEEP"}}

    ok(desk.stage("first"))
    for name, earlier in (("second", "first"), ("third", "second")):
        ok(desk.stage(name, **{key: value for link in following(earlier) for key, value in link.items()}))
    for link in following("third"):
        assert "third itself follows first" in desk.stage("first", "a circle", **link).json()["detail"]


def test_a_cuda_sheet_cannot_rest_on_a_rehearsal(desk):
    ok(desk.stage("first", device="cuda"))
    after = {"after": {"sheet": "first", "verdict": "KEEP"}}
    desk.fit(device="cuda", **after)
    desk.decide("first", reason="rehearse it instead")
    assert code(desk.release(), 422) == "lineage"
    for link in (after, {"config": {"batches": 200, "start": {"sheet": "first", "arm": "a"}}}):
        assert "rehearsal" in desk.stage("another", device="cuda", **link).json()["detail"]


def test_the_owner_signs_the_models_that_a_sheet_starts_from(desk):
    desk.launch("first")
    config = {"batches": 200, "start": {"sheet": "first", "arm": "a"}}
    wrong = [{"seeds": [1, 3]}, {"seeds": {"draw": 2}}, {"config": config | {"blocks": 3}}]
    for changes in [*wrong, {"config": config | {"start": {"sheet": "first", "arm": "z"}}}]:
        assert code(desk.stage(**{"config": config} | changes), 422)
    desk.fit(config=config)
    assert code(desk.release()) == "too_early"
    pod = desk.pod()
    ok(pod.finish(pod.claim()))
    ok(desk.release())
    claim = pod.claim()
    assert pod.fetch(claim, claim["release"]["release"]["starts"]["a"]["2"]).content == b"model of a on 2"


def test_a_model_is_never_scored_on_text_that_it_was_trained_on(desk):
    for name, rows in (("larger", 2 * ROWS), ("smaller", ROWS // 2)):
        add(desk, name, {"a.txt": TEXT}, vocabulary=400, rows=rows)
    desk.decide("first")
    config = {"batches": 0, "start": {"sheet": "first", "arm": "a"}}
    assert "in first, on data that larger holds out" in desk.stage(dataset="larger", config=config).text
    ok(desk.stage(dataset="smaller", config=config))


@on_both_databases
def test_lists_filter_sort_and_page(desk, monkeypatch):
    desk.decide("won", arms={"a": {}, "r": {"objective": "R"}}, tags=["good"])
    desk.decide("lost", top1=0, question="Is 100% of it luck?")
    ok(desk.stage("waits", member="lab-b"))
    assert names(desk) == ["waits", "lost", "won"]
    assert (
        names(desk, verdict="KEEP")
        == names(desk, tag="good")
        == names(desk, setting="objective=R")
        == ["won"]
    )
    assert names(desk, lab="lab-b") == names(desk, state="staged") == ["waits"]
    assert names(desk, q="%") == names(desk, q="LUCK") == ["lost"]

    def run_ids(**filters):
        found, cursor = [], {}
        while True:
            page = desk.get("runs", limit=2, **filters, **cursor)
            found += [run["id"] for run in page["items"]]
            if not page["next_cursor"]:
                return found
            cursor = {"cursor": page["next_cursor"]}

    assert run_ids() == run_ids(dataset="text", lab="lab-a") == run_ids(sort="-verdict") == [6, 5, 4, 3, 2, 1]
    assert run_ids(sort="sheet") == [5, 6, 1, 2, 3, 4]
    assert run_ids(setting=["objective=A", "read=route"], order="oldest") == [1, 2, 5, 6]
    assert run_ids(verdict="negative") == run_ids(q="luck") == [6, 5]
    monkeypatch.setattr(run_lists, "FEW_SHEETS", 1)
    monkeypatch.setattr(run_lists, "FEW_RUNS", 1)
    assert run_ids(sort="-sheet", verdict="KEEP", status="finished") == [4, 3, 2, 1]
    assert (run_ids(setting="objective=R"), run_ids(q="luck")) == ([4, 3], [6, 5])
    unsorted = {"sort": "lab", "cursor": desk.get("runs", limit=1)["next_cursor"]}
    for bad in (
        {"cursor": "nonsense"},
        unsorted,
        {"limit": 0},
        {"q": "\0"},
        {"sort": "reason"},
        {"arms": "a"},
    ):
        assert code(desk.send("viewer", "GET", "runs", params=bad), 422)


@on_both_databases
def test_runs_sort_by_a_settings_value(desk):
    values = {"a": 128, "b": -2, "c": "wide", "d": [16, 9, 300], "e": 0.5, "f": -10, "g": 0}
    arms = {arm: {"size": value, "size2": 1} for arm, value in values.items()} | {"without": {}}
    command = {"command": "mine", "digest": "ab" * 32, "metrics": ["top1"]}
    desk.launch(trainer=command, arms=arms, seeds=[1])
    desk.pod(trainers=[{"name": "mine", "code_digest": command["digest"], "most_runs": 1}]).claim()

    def in_order(**filters):
        page, found = {"next_cursor": ""}, ""
        while page["next_cursor"] is not None:
            page = desk.get("runs", limit=2, cursor=page["next_cursor"], **filters)
            found += "".join(run["arm"] for run in page["items"])
        return found

    assert in_order(sort="setting.size") == "fbgedac" + "without"
    assert in_order(sort="-setting.size") == "cadegbf" + "without"
    assert in_order(sort="setting.size", setting="size=5e-1") == "e"


def test_the_report_and_the_csv(desk):
    desk.launch()
    assert code(desk.send("viewer", "GET", "sheets/s/report")) == "undecided"
    pod = desk.pod(most_runs=1)
    ok(pod.finish(pod.claim()))
    ok(pod.each(pod.claim(), end={"outcome": "fault", "reason": "=1+1"}))
    verdict = desk.entries("verdict")[0]
    ok(desk.post("lab-a", "ledger/corrections", entry=verdict["seq"], text="The pod was misnamed"))
    report = desk.send("viewer", "GET", "sheets/s/report").text
    assert all(text in report for text in ("blocked", "lab-b", verdict["hash"], "The pod was misnamed"))
    rows = list(csv.DictReader(io.StringIO(desk.send("viewer", "GET", "runs.csv?sheet=s").text)))
    assert [(row["top1"], row["reason"]) for row in rows] == [("400", ""), ("", "'=1+1")]
