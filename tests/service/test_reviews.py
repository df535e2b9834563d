"""What a review covers, and what counts against a sheet stays with it."""

import pytest

from keepgate.fitness import report
from tests.service.datasets.corpus import add
from tests.support.desk import ROWS, TEXT, code, ok

COMMAND = {"trainer": {"command": "mine", "digest": "1" * 64, "metrics": ["top1"]}}


def start_from(name):
    return {"config": {"batches": 200, "start": {"sheet": name, "arm": "a"}}}


def findings(sheet, kind):
    return [finding["message"] for finding in sheet["fitness"]["findings"] if finding["kind"] == kind]


def run(desk):
    pod = desk.pod()
    ok(pod.finish(pod.claim()))
    pod.leave()


def test_a_fit_that_is_sent_twice_is_one_review(desk):
    ok(desk.stage())
    for _ in range(2):
        sheet = ok(desk.review(comment="Mind the seeds."))
    assert [review["comment"] for review in sheet["reviews"]] == ["Mind the seeds."]
    assert code(desk.review(comment="Other words.")) == "already_reviewed"
    assert len(desk.entries("reviewed")) == 1
    assert ok(desk.review(verdict="NOT_FIT"))["state"] == "not_fit"


def test_a_review_covers_the_sheets_that_it_builds_on(desk):
    desk.fit("first")
    first = desk.sheet("first")
    desk.fit("second", **start_from("first"))
    desk.fit("third", after={"sheet": "second", "verdict": "KEEP"}, noise=6)
    read = desk.sheet("third")
    desk.fit("child", parent="first", noise=7)
    assert read["builds_on"] == {"second": desk.sheet("second")["digest"], "first": first["digest"]}

    ok(desk.stage("first", reason="Fewer cells.", config={"batches": 200, "kept_cells": 4}))
    assert [desk.sheet(name)["state"] for name in ("second", "third", "child")] == ["staged", "staged", "fit"]
    assert "first, which it builds on, was amended" in desk.sheet("third")["waiting"]
    assert code(desk.review("third", builds_on=read["builds_on"])) == "amended_since"

    ok(desk.review("first"))
    ok(desk.release("first"))
    run(desk)
    assert code(desk.release("second")) == "review_outdated"
    ok(desk.review("second"))
    ok(desk.release("second"))
    run(desk)
    assert code(desk.release("third")) == "review_outdated"
    ok(desk.review("third", builds_on=desk.sheet("third")["builds_on"]))
    ok(desk.release("third"))


def test_amending_a_sheet_voids_the_release_of_one_that_takes_its_seeds(desk):
    ok(desk.stage("first"))
    desk.launch(seeds={"from": "first"}, noise=6)
    desk.fit("controlled", controls=["unigram", {"sheet": "first", "arm": "a", "as": "before"}], noise=7)
    ok(desk.stage("first", reason="Other seeds.", seeds=[3, 4]))
    assert [desk.sheet(name)["needs"] for name in ("s", "controlled")] == ["review", "review"]
    assert [entry["data"]["why"] for entry in desk.entries("release_voided")] == ["outdated"]
    assert desk.pod().claim() is None


@pytest.mark.parametrize(
    ("name", "again"), [("s", {"question": "Does training  beat it?"}), ("renamed", {"seeds": [3, 4]})]
)
def test_a_not_fit_stays_with_the_experiment_until_it_is_answered(desk, name, again):
    ok(desk.stage())
    ok(desk.review(verdict="NOT_FIT", reachable="The bar is below chance."))
    staged = ok(desk.stage(name, reason="Try again.", **again))
    (rejection,) = staged["rejections"]
    assert (rejection["sheet"], rejection["needs_answer"]) == ("s", True)
    assert rejection["reachable"] == "The bar is below chance."
    assert findings(staged, "rejected_before") == [
        "lab-b found the same experiment NOT_FIT, as revision 1 of s"
    ]
    assert code(desk.review(name)) == code(desk.review(name, comment=" ")) == "unanswered"
    answered = ok(desk.review(name, comment="Chance was misread."))
    assert answered["reviews"][-1]["answers"] == [rejection["entry"]]
    ok(desk.release(name))
    run(desk)
    page = desk.send("viewer", "GET", f"sheets/{name}/report").text
    assert "The bar is below chance." in page
    assert "Chance was misread." in page


def test_neither_is_shed_by_adding_the_text_again(desk):
    desk.decide("ran")
    ok(desk.stage("rejected"))
    ok(desk.review("rejected", "NOT_FIT"))
    add(desk, "again", {"a.txt": TEXT + "\nOne more line."}, vocabulary=400, rows=ROWS - 50)
    assert findings(ok(desk.stage(dataset="again")), "ran_before")
    assert code(desk.review()) == "unanswered"


def test_a_sheet_that_an_earlier_keepgate_left_unexamined_cannot_be_released(desk, monkeypatch):
    monkeypatch.setattr(report, "_MOST_TERMS", 0)
    monkeypatch.setattr(report, "_NOT_EXAMINED", report._NOT_EXAMINED.model_copy(update={"refuses": False}))
    desk.fit(bars={"sure": "top1 >= top1"})
    assert code(desk.release()) == "unexamined"


def test_a_twin_that_was_found_fit_first_needs_another_review(desk):
    desk.fit("twin")
    desk.fit("other", noise=9)
    ok(desk.stage())
    ok(desk.review(verdict="NOT_FIT"))
    assert desk.sheet("twin")["needs"] == "review"
    assert code(desk.release("twin")) == "review_outdated"
    assert [each["needs_answer"] for each in ok(desk.release("other"))["rejections"]] == [False]
    ok(desk.review("twin", comment="That review was mistaken."))
    ok(desk.release("twin"))


def test_ran_before_is_current_until_the_runs_begin_and_is_in_the_report(desk):
    assert not findings(ok(desk.stage("later")), "ran_before")
    desk.decide("earlier", top1=0)
    said = ["sheet earlier already rehearsed the settings of a as a, with the verdict negative"]
    assert findings(ok(desk.review("later")), "ran_before") == said
    assert findings(ok(desk.release("later")), "ran_before") == said
    run(desk)
    assert said[0] in desk.send("viewer", "GET", "sheets/later/report").text
    assert not findings(desk.sheet("earlier"), "ran_before")


def test_ran_before_is_not_shed_by_a_key_that_nothing_reads(desk):
    desk.launch("earlier", **COMMAND, config={"batches": 200, "rate": 1})
    desk.pod(trainers=[{"name": "mine", "code_digest": "1" * 64, "most_runs": 2}]).claim()
    assert findings(ok(desk.stage(**COMMAND, config={"batches": 200, "rate": 1, "unused": 1})), "ran_before")
    assert not findings(ok(desk.stage("new", **COMMAND, config={"batches": 200, "rate": 2})), "ran_before")


def test_the_inbox_follows_a_review_and_the_rejection_of_a_twin(desk):
    def needs():
        return {item["name"]: item["needs"] for item in desk.get("inbox")["items"]}["s"]

    ok(desk.stage())
    ok(desk.stage("twin"))
    seen = [needs()]
    for name, verdict in (("s", "FIT"), ("twin", "NOT_FIT")):
        ok(desk.review(name, verdict))
        seen.append(needs())
    assert seen == ["review", "release", "review"]
