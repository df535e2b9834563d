"""A sheet is judged outside the write lock, so other writes may come between its runs and its verdict."""

import json

import pytest

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate_service.runs import verdicts
from tests.support.desk import LAST, code, ok, on_both_databases

FRESH = {"fresh": {"again": "top1 > 300"}, "device": "cuda"}


def while_judging(desk, monkeypatch, action):
    """Do `action` once, after the results have been read and before the verdict is written."""
    judge, actions = verdicts.judge, [action]

    def interrupted(*arguments):
        desk.service.require_no_lock("a sheet is judged")
        if actions:
            actions.pop()()
        return judge(*arguments)

    monkeypatch.setattr(verdicts, "judge", interrupted)


def test_the_desk_notices_a_file_that_is_read_under_the_lock(desk):
    digest = desk.service.blobs.put(b"file")
    with pytest.raises(AssertionError, match="write lock"), desk.service.write():
        desk.service.blobs.read(digest)


@on_both_databases
def test_the_lab_takes_writes_while_a_sheet_is_judged_but_no_retry_of_it(desk, monkeypatch):
    def meanwhile():
        ok(desk.post("owner", "holds", name="meanwhile", tag="other"))
        assert code(desk.owner("sheets/s/retry")) == "being_judged"

    while_judging(desk, monkeypatch, meanwhile)
    desk.decide()
    assert [json.loads(line)["kind"] for line in desk.export()[-3:]] == ["record", "hold_placed", "verdict"]


@pytest.mark.parametrize("error", [KeepgateError, KeyError, FileNotFoundError])
def test_a_failure_to_judge_refuses_no_report_is_told_once_and_is_tried_again(desk, monkeypatch, error):
    def fail(*_):
        raise error("sealed words")

    desk.launch()
    pod = desk.pod()
    desk.notes.clear()
    with monkeypatch.context() as broken:
        broken.setattr(verdicts, "judge", fail)
        ok(pod.finish(pod.claim()))
        desk.wait(0)
        (waiting,) = desk.get("inbox")["items"]
        assert (desk.notes, waiting["needs"]) == (["s is set aside"], "attention")
        assert error.__name__ in waiting["waiting"] and "sealed words" not in waiting["waiting"]
    desk.wait(0)
    assert (desk.sheet()["state"], desk.sheet()["needs"]) == ("decided", None)


def test_results_by_row_that_cannot_be_read_still_give_a_verdict(desk):
    desk.launch(bars={"b": "wins(unigram) > losses(unigram)"})
    pod, file = desk.pod(), b"no safetensors"
    last = {"step": LAST, "metrics": {"top1": 400}, "by_row": sha256_hex(file)}
    ok(
        pod.each(
            pod.claim(), [file], checkpoints=[last], end={"outcome": "finished", "model": sha256_hex(file)}
        )
    )
    assert desk.sheet()["verdict"] == "blocked"


@pytest.mark.parametrize(
    "prompt", [lambda desk: desk.wait(0), lambda desk: desk.export()], ids=["sweep", "export"]
)
def test_a_verdict_that_a_crash_cut_off_is_still_given_and_the_slice_scored_once(desk, monkeypatch, prompt):
    desk.launch(**FRESH)
    pod = desk.pod()
    ok(pod.finish(pod.claim()))
    claim = pod.claim()
    assert pod.fetch(claim, claim["release"]["release"]["slice"]).is_success
    with monkeypatch.context() as crash:
        crash.setattr(verdicts, "settle", lambda service, name: None)
        ok(pod.confirm(claim))
    assert (desk.sheet()["state"], pod.claim()) == ("confirming", None)
    assert desk.post("owner", "sheets/s/stop").status_code == 409
    prompt(desk)
    assert (desk.sheet()["verdict"], len(desk.entries("slice_scored"))) == ("KEEP", 1)


def test_a_sheet_that_another_process_judged_meanwhile_gets_one_verdict(desk, monkeypatch):
    while_judging(desk, monkeypatch, lambda: verdicts.settle(desk.service, "s"))
    desk.decide()
    assert (len(desk.entries("verdict")), desk.sheet()["waiting"]) == (1, None)
