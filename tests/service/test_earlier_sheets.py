"""What a sheet takes from earlier ones: a label to wait for, seeds, controls, models and keys."""

import json

import pytest

from keepgate.canonical import sha256_hex
from keepgate.verify import state
from tests.support.desk import LAST, code, ok, point

LABELS = [{"label": "high", "when": "top1 >= 300"}, {"label": "never", "when": "top1 < 0"}, {"label": "low"}]
MEASURES = {"bars": None, "outcomes": LABELS, "seeds": None}
BEFORE = {"controls": [{"sheet": "first", "arm": "a", "as": "before"}], "bars": {"b": "top1 > before.top1"}}


@pytest.fixture(autouse=True)
def _forgetful_verifier(monkeypatch):
    """So that looking at an earlier sheet sends another to disk, as a long chain of them does."""
    monkeypatch.setattr(state, "SHEETS_IN_MEMORY", 1)


def refusal(desk, **changes):
    response = desk.stage(**changes)
    assert code(response, 422) == "sheet"
    return response.json()["detail"]


def starting(**start):
    return {"batches": LAST, "start": {"sheet": "first", "arm": "a", **start}}


def run_all(desk, top1=400):
    pod = desk.pod()
    ok(pod.finish(claim := pod.claim(), top1))
    pod.leave()
    return claim["release"]["release"]


def test_after_waits_for_a_label_and_is_refused_if_it_can_never_come(desk):
    desk.launch("first", **MEASURES)
    for after, words in [
        ({"outcome": "hihg"}, "did you mean `high`"),
        ({"outcome": "never"}, "can never have the outcome never"),
        ({"verdict": "KEEP"}, "can never have the verdict KEEP"),
        ({"verdict": "negative"}, "can never have the verdict negative"),
    ]:
        assert words in refusal(desk, after={"sheet": "first", **after})
    for label in ("high", "low"):
        desk.fit(label, after={"sheet": "first", "outcome": label})
    assert code(desk.release("high")) == "too_early"
    run_all(desk)
    assert (desk.sheet("first")["verdict"], desk.sheet("first")["judgement"]["outcome"]) == (
        "measured",
        "high",
    )
    ok(desk.release("high"))
    assert "which was measured with the outcome high" in desk.release("low").json()["detail"]
    assert "can never have the outcome low" in refusal(desk, after={"sheet": "first", "outcome": "low"})


def test_a_warning_about_a_label_does_not_keep_a_sheet_from_waiting_for_it(desk, monkeypatch):
    monkeypatch.setattr("keepgate.fitness.proofs.FEW_UNITS", 1000)
    first = ok(desk.stage("first", bars=None, outcomes=[{"label": "ahead", "when": "beats(unigram)"}]))
    assert [finding["kind"] for finding in first["fitness"]["findings"]] == ["few_documents"]
    ok(desk.stage(after={"sheet": "first", "outcome": "ahead"}))


def test_no_sheet_waits_for_one_that_was_withdrawn_or_that_waits_for_it(desk):
    ok(desk.stage("first"))
    ok(desk.stage("second", seeds={"from": "first"}))
    circle = refusal(desk, name="first", reason="loop", after={"sheet": "second", "verdict": "KEEP"})
    assert "second itself follows first" in circle
    ok(desk.post("lab-a", "sheets/second/withdraw"))
    assert "second was withdrawn" in refusal(desk, after={"sheet": "second", "verdict": "KEEP"})


def test_a_sheet_takes_seeds_before_they_are_drawn_and_starts_from_their_models(desk):
    desk.launch("first", seeds={"draw": 3})
    assert "still to be drawn" in refusal(desk, config=starting())
    desk.fit(seeds={"from": "first"}, config=starting())
    assert code(desk.release()) == "too_early"
    run_all(desk)
    assert "first has no run on seed 1" in refusal(desk, name="other", config=starting())
    seeds = [run["seed"] for run in desk.runs("first")]
    assert ok(desk.release())["release"]["seeds"] == sorted(seeds)
    terms = run_all(desk)
    assert terms["starts"]["a"] == {str(seed): sha256_hex(f"model of a on {seed}".encode()) for seed in seeds}
    judgement = desk.sheet()["judgement"]
    assert judgement["verdict"] == "KEEP" and "seeds_seen" in [each["code"] for each in judgement["caveats"]]


@pytest.mark.parametrize(
    ("seeds", "top1", "verdict"), [([1, 2], 400, "negative"), ({"draw": 2}, 401, "KEEP")]
)
def test_an_earlier_arm_is_a_control_by_the_records_that_the_release_pins(desk, seeds, top1, verdict):
    desk.launch("first")
    desk.fit(**BEFORE, seeds=seeds)
    assert code(desk.release()) == "too_early"
    run_all(desk)
    records = {entry["hash"] for entry in desk.entries("record")}
    ok(desk.release())
    assert set(run_all(desk, top1)["controls"]["before"].values()) == records
    judgement = desk.sheet()["judgement"]
    assert (judgement["verdict"], judgement["rules"][0]["threshold"]) == (verdict, 400)
    assert [(each["against"], each["estimate"]) for each in judgement["effects"]] == [("before", top1 - 400)]


def test_a_control_that_cannot_serve_is_refused_at_staging(desk):
    desk.decide("first", checks={"works": "top1 < 300"})
    assert "a was blocked in first" in refusal(desk, **BEFORE)
    ok(desk.stage("sound"))
    control = {"controls": [{"sheet": "sound", "arm": "a", "as": "before"}]}
    for changes, words in [
        ({"seeds": [1, 2, 3]}, "fewer seeds"),
        ({"bars": {"b": "top1 > before.top1@7"}}, "no checkpoint for `before.top1@7`"),
        ({"bars": {"b": "beats(before, top1@0)"}}, "lack the rows for `before.top1@0`"),
        ({"bars": {"b": "wins(before)@0 > 9"}}, "lack the rows for `wins(before@0)`"),
        ({"bars": {"b": "top1 > before.topp1"}}, "did you mean `top1`"),
        ({"fresh": {"f": "top1 > before.top1"}}, "only its panel scores"),
        ({"stops": {"s": "top1 < before.top1"}}, "a stop rule cannot read"),
        (
            {"controls": [{"sheet": "sound", "arm": "a"}], "bars": {"b": "top1 > 9"}},
            "give it another with `as:`",
        ),
    ]:
        assert words in refusal(desk, **BEFORE | control | changes)
    ok(desk.stage(**control, bars={"b": "beats(before) and top1 > before.top1@0"}))


def test_a_control_that_failed_a_check_cannot_serve_though_no_rule_read_it(desk):
    arms = {"a": {}, "b": {"kept_cells": 16}}
    desk.launch("first", arms=arms, controls=["a", "unigram"], checks={"alive": "top1 > 10"})
    claim = (pod := desk.pod()).claim()
    for arm, top1 in (("a", 0), ("b", 400)):
        ok(pod.finish(claim | {"runs": [run for run in claim["runs"] if run["arm"] == arm]}, top1))
    judgement = desk.sheet("first")["judgement"]
    assert (judgement["verdict"], judgement["faulty_controls"]) == ("KEEP", ["a"])
    report = desk.send("viewer", "GET", "sheets/first/report").text
    assert "The control a had a fault" in report and "| b | a |" not in report and "| b | unigram |" in report
    assert "a was blocked in first" in refusal(desk, **BEFORE)


def test_a_chain_of_sheets_each_starts_from_the_last(desk):
    desk.decide("first")
    for name, earlier in (("second", "first"), ("third", "second")):
        desk.decide(name, config=starting(sheet=earlier))
    assert desk.sheet("third")["verdict"] == "KEEP"


def test_a_stopped_run_gives_its_checkpoints_model_and_no_final_one(desk):
    desk.launch("first", checkpoints=[100], seeds=[1])
    claim, models = (pod := desk.pod()).claim(), [b"at step 100", b"at step 150"]
    early, late = map(sha256_hex, models)
    ok(pod.each(claim, models[:1], checkpoints=[point(0, 0), point(100, 50) | {"model": early}]))
    ok(desk.post("owner", "sheets/first/stop"))
    ok(pod.each(claim, models[1:], end={"outcome": "stopped", "model": late}))
    pod.leave()
    assert "left no final model on seed 1" in refusal(desk, config=starting(), seeds=[1])
    desk.launch(config=starting(step=100), seeds=[1])
    assert run_all(desk)["starts"]["a"] == {"1": early}


@pytest.mark.parametrize("change", [{"seeds": [1, 2, 3]}, {"device": "host"}])
def test_seeds_are_checked_all_the_way_to_the_sheet_that_gives_them(desk, change):
    for name, seeds in (("first", [1, 2]), ("second", {"from": "first"}), ("s", {"from": "second"})):
        ok(desk.stage(name, seeds=seeds, device="cuda"))
    ok(desk.stage("first", reason="changed", **{"device": "cuda"} | change))
    ok(desk.review())
    assert "second can no longer take the seeds of first" in desk.release().json()["detail"]


def test_a_later_fit_does_not_keep_an_outdated_release_alive(desk):
    desk.tokens["lab-c"] = ok(desk.post("owner", "members", name="lab-c", role="lab"))["token"]
    ok(desk.stage("first", device="cuda"))
    desk.fit("second", seeds={"from": "first"}, device="cuda")
    desk.launch(seeds={"from": "second"})
    ok(desk.release("second"))
    pod = desk.pod(devices=["cuda"])
    ok(pod.finish(pod.claim()))
    ok(desk.review(member="lab-c"))
    ok(desk.stage("first", reason="other seeds", device="cuda", seeds=[7, 8]))
    assert desk.sheet()["state"] == "fit"
    ok(desk.release())


def test_extends_takes_the_keys_as_they_were_written(desk):
    arms = {"a": {}, "b": {"kept_cells": 16}}
    ok(desk.stage("first", config={"kept_cells": 4}, arms=arms, bars={"x": "top1 > 9", "y": "top8 > 9"}))

    def extend(name, base, **keys):
        return desk.post("lab-b", "sheets", text=json.dumps({"name": name, "extends": base, **keys}))

    ok(extend("second", "first", config={"kept_cells": 6}, bars={"y": None, "z": "top8 > 20"}))
    third = ok(extend("third", "second", config={"blocks": 3}))["sheet"]
    whole = desk.stage(
        "whole", config={"kept_cells": 6, "blocks": 3}, arms=arms, bars={"x": "top1 > 9", "z": "top8 > 20"}
    )
    assert third == ok(whole)["sheet"] | {"name": "third", "parent": "second"}
    assert "no sheet called absent" in extend("fourth", "absent").json()["detail"]
    assert "would extend itself" in extend("first", "first").json()["detail"]
