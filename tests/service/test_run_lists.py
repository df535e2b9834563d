"""Runs sorted by a metric, what a list carries, and mistyped names; on both databases."""

import csv
import io

from keepgate_service.paging import Page
from keepgate_service.runs.schemas import RunSummary
from keepgate_service.store import scores
from keepgate_service.store.sheets import find_sheet
from keepgate_service.views import run_lists
from tests.support.desk import LAST, code, ok, on_both_databases, point

SCORES = {"a": 9, "b": "-0.5", "c": "NaN", "d": 100, "e": "9.25", "f": "1e320", "g": 9}


def listed(desk, limit, **filters):
    page, found = {"next_cursor": ""}, ""
    while page["next_cursor"] is not None:
        page = desk.get("runs", limit=limit, cursor=page["next_cursor"], **filters)
        found += "".join(run["arm"] for run in page["items"])
    return found


def table(desk, **filters):
    return list(csv.DictReader(io.StringIO(desk.send("viewer", "GET", "runs.csv", params=filters).text)))


@on_both_databases
def test_runs_sort_by_a_metric_and_carry_their_settings(desk, monkeypatch):
    command = {"command": "mine", "digest": "ab" * 32, "metrics": ["top1", "loss", "unused"]}
    arms = {arm: {"optim": {"rate": -place, "name": "=evil()"}} for place, arm in enumerate([*SCORES, "h"])}
    arms["a"]["p"], arms["b"]["p"] = "\U0001d11e" * 254, "\x01" * 254
    desk.launch(trainer=command, arms=arms, seeds=[1])
    pod = desk.pod(trainers=[{"name": "mine", "code_digest": command["digest"], "most_runs": 8}])
    claim = pod.claim()
    parts = [
        {"run": run["id"], "checkpoints": [{"step": 0, "metrics": {"top1": 1, "loss": SCORES[run["arm"]]}}]}
        for run in claim["runs"][:-1]
    ]
    ok(pod.report(claim, parts))

    def assert_sorted():
        for few, limit in (0, 1), (0, 5), (100, 1), (100, 100):
            monkeypatch.setattr(run_lists, "FEW_RUNS", few)
            assert listed(desk, limit, sort="metric.loss") == "bagedf" + "ch"
            assert listed(desk, limit, sort="-metric.loss") == "fdegab" + "hc"

    assert_sorted()
    assert listed(desk, 1, sort="setting.p") == "bacdefgh"
    (run,) = desk.get("runs", arm="b")["items"]
    assert (run["settings"]["optim.rate"], run["varied"], run["metrics_read"]) == (
        -1,
        ["optim.rate", "p"],
        ["top1"],
    )
    rows = table(desk, sort="-metric.loss")
    assert "".join(row["arm"] for row in rows) == "fdegabhc" and "unused" not in rows[0]
    assert (rows[0]["setting.optim.rate"], rows[0]["setting.optim.name"]) == ("-5", "'=evil()")

    ok(desk.post("owner", "sheets/s/stop"))
    ok(pod.each(claim, end={"outcome": "stopped"}))
    assert desk.sheet()["state"] == "decided"
    assert_sorted()


@on_both_databases
def test_a_retry_takes_a_sheet_off_the_board_but_not_out_of_a_sorted_list(desk, monkeypatch):
    def board():
        found = desk.get("datasets/text/board", metric="loss")
        return ["".join(arm["arm"] for arm in each["rehearsals"]) for each in (found, found["best_so_far"])]

    def finish(claim, loss):
        ok(pod.finish(claim, metrics=point(LAST, 400, loss=loss)["metrics"]))

    monkeypatch.setattr(run_lists, "FEW_RUNS", 0)
    pod = desk.pod(most_runs=2)
    for arm, loss in ("a", 5), ("b", 7), ("c", 5):
        desk.launch(arm, arms={arm: {}})
        finish(pod.claim(), loss)
    desk.launch(arms={"d": {}, "e": {"kept_cells": 2}})
    finish(pod.claim(), 3)
    for _ in range(3):
        ok(pod.each(pod.claim(), end={"outcome": "error"}))
    assert board() == ["dacb", "ad"] and listed(desk, 4, sort="metric.loss") == "ddaaccbbee"

    ok(desk.owner("sheets/s/retry"))
    assert board() == ["acb", "a"] and listed(desk, 4, sort="metric.loss") == "ddaaccbbee"
    finish(pod.claim(), 2)
    assert board() == ["edacb", "ae"] and listed(desk, 4, sort="metric.loss") == "eeddaaccbb"


@on_both_databases
def test_a_board_breaks_ties_by_bytes_and_an_old_sheet_that_cannot_be_ranked_stays_in_lists(
    desk, monkeypatch
):
    desk.launch(arms={"a": {}, "B": {"kept_cells": 2}})
    pod = desk.pod()
    ok(pod.finish(pod.claim(), metrics=point(LAST, 400, **{'a"b': 1, "a\\b": 2})["metrics"]))
    assert [arm["arm"] for arm in desk.get("datasets/text/board")["rehearsals"]] == ["B", "a"]
    for metric in ('a"b', "a\\b"):
        assert desk.send("viewer", "GET", "datasets/text/board", params={"metric": metric}).status_code == 422

    with desk.service.write() as db:
        scores.unrank(db, find_sheet(db, "s"))
    monkeypatch.setattr(run_lists, "FEW_RUNS", 0)
    assert sorted(listed(desk, 3, sort="metric.top1")) == list("BBaa")
    scores.rank_earlier_sheets(desk.service)
    assert len(desk.get("datasets/text/board")["rehearsals"]) == 2


def test_scores_come_with_the_step_that_they_are_from(desk):
    desk.launch(seeds=[1])
    pod = desk.pod()
    claim = pod.claim()
    assert desk.runs()[0]["metrics_step"] is None
    ok(pod.each(claim, checkpoints=[point(0, 3)]))
    ok(pod.beat(claim, steps={claim["runs"][0]["id"]: LAST - 1}))
    for run in (desk.runs()[0], desk.get("runs/1"), table(desk)[0]):
        assert (int(run["step"]), int(run["metrics_step"])) == (LAST - 1, 0)


def test_a_mistyped_name_gets_a_suggestion(desk):
    desk.decide("pilot", arms={"wide": {}})
    for route in ("runs", "runs.csv"):
        for filters, meant in (
            ({"dataset": "txet"}, "text"),
            ({"lab": "lab_a"}, "lab-a"),
            ({"sheet": "pilto"}, "pilot"),
            ({"arm": "wde"}, "wide"),
            ({"sheet": "pilot", "arm": "Wide"}, "wide"),
            ({"setting": "kept_cell=8"}, "kept_cells"),
            ({"setting": "kept_cells"}, "kept_cells=VALUE"),
            ({"sort": "setting.kept_cell"}, "kept_cells"),
            ({"sort": '-metric.top"1'}, "top1"),
            ({"sort": "top1"}, "metric.NAME"),
        ):
            response = desk.send("viewer", "GET", route, params=filters)
            assert code(response, 422) and f"`{meant}`" in response.json()["detail"], filters
    for path in ("sheets?dataset=txet", "sheets?setting=kept_cell=8", "sheets/pilto", "datasets/txet"):
        assert "did you mean" in desk.send("viewer", "GET", path).json()["detail"]
    assert desk.get("runs", setting="kept_cells=77")["items"] == []
    longest = "objective=".ljust(256, "x")
    for route in ("runs", "runs.csv", "sheets"):
        assert desk.send("viewer", "GET", route, params={"setting": longest}).is_success
        response = desk.send("viewer", "GET", route, params={"setting": longest + "x"})
        assert code(response, 422) and "up to 256 characters" in response.json()["detail"]


def test_a_list_is_sent_as_its_schema_would_send_it(desk):
    desk.decide("decided")
    desk.launch()
    desk.pod().claim()
    page = desk.get("runs")
    assert {run["verdict"] for run in page["items"]} == {"KEEP", None}
    assert Page[RunSummary].model_validate(page).model_dump(mode="json") == page
