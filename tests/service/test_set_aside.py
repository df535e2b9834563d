"""An error that nobody foresaw sets one sheet aside, holds up no other, and loses nothing."""

import json

import pytest
from sqlalchemy import text

from keepgate_service.runs import claims, leases, queue, reports, verdicts
from keepgate_service.store.faults import PAUSE
from tests.support.desk import code, ok, on_both_databases

at_both_steps = pytest.mark.parametrize(
    "step", [(queue, "trainer_for"), (claims, "_message")], ids=["choosing", "building"]
)
OUTAGES = {
    "postgresql": "SELECT pg_terminate_backend(pg_backend_pid())",
    "sqlite": "ATTACH '/no/such/folder/file' AS other",
}


def break_for_bad(monkeypatch, module, name, statement="SELECT unforeseen"):
    """The function does its work and then, for the sheet `bad`, gives the database a wrong statement."""
    works = getattr(module, name)

    def fails(db, *arguments):
        result = works(db, *arguments)
        if any("bad" in (getattr(each, "name", ""), getattr(each, "sheet", "")) for each in arguments):
            db.execute(text(statement))
        return result

    monkeypatch.setattr(module, name, fails)


def sheet_of(claim):
    return claim["release"]["release"]["sheet"]


@on_both_databases
@at_both_steps
def test_a_claim_that_cannot_be_made_is_undone_shown_and_tried_again(desk, monkeypatch, step):
    desk.launch("bad")
    desk.launch("good")
    pod = desk.pod()
    desk.notes.clear()
    with monkeypatch.context() as broken:
        break_for_bad(broken, *step)
        assert ok(desk.send("pod-1", "GET", f"pods/{pod.id}/work"))["has_work"]
        assert sheet_of(pod.claim()) == "good"
        assert not ok(desk.send("pod-1", "GET", f"pods/{pod.id}/work"))["has_work"]
        desk.service.ahead += PAUSE
        assert pod.claim() is None
    (waiting,) = desk.get("inbox")["items"]
    assert (waiting["name"], waiting["state"], waiting["needs"]) == ("bad", "released", "attention")
    assert "unforeseen" in waiting["waiting"] and desk.notes == ["bad is set aside"]
    assert (desk.runs("bad"), len(desk.entries("claimed"))) == ([], 1)

    desk.service.ahead += PAUSE
    assert [run["attempt"] for run in pod.claim()["runs"]] == [1, 1]
    assert desk.sheet("bad")["needs"] is None


@on_both_databases
@at_both_steps
def test_an_outage_during_a_claim_sets_no_sheet_aside(desk, monkeypatch, step):
    desk.launch("bad")
    pod = desk.pod()
    with monkeypatch.context() as broken:
        break_for_bad(broken, *step, OUTAGES[desk.service.engine.name])
        assert code(desk.post("pod-1", "claims", id="0" * 32, pod=pod.id), 503) == "unavailable"
    assert sheet_of(pod.claim()) == "bad"


@on_both_databases
def test_a_wrong_statement_while_judging_is_no_outage_and_sets_its_sheet_aside(desk, monkeypatch):
    desk.launch("bad")
    pod = desk.pod()
    break_for_bad(monkeypatch, verdicts, "results_of")
    ok(pod.finish(pod.claim()))
    assert "failed to" in desk.sheet("bad")["waiting"]


def test_a_claim_that_cannot_be_ended_keeps_no_other_from_lapsing(desk, monkeypatch):
    desk.launch("bad")
    desk.launch("good")
    pod = desk.pod()
    assert [sheet_of(pod.claim()) for _ in range(2)] == ["bad", "good"]
    break_for_bad(monkeypatch, leases, "end_attempts")
    desk.lapse()
    assert [desk.runs(name)[0]["status"] for name in ("bad", "good")] == ["running", "queued"]
    assert desk.sheet("bad")["needs"] == "attention" and desk.get("pods")["items"] == []


def test_nobody_takes_over_from_a_worker_whose_results_cannot_be_taken(desk, monkeypatch):
    desk.launch()
    pod = desk.pod()
    claim = pod.claim()
    with monkeypatch.context() as broken:
        broken.setattr(reports, "take_report", lambda *_: {}["sealed words"])
        desk.lapse()
        with pytest.raises(KeyError):
            pod.finish(claim)
    waiting = desk.sheet()["waiting"]
    assert "KeyError" in waiting and "sealed words" not in waiting
    other = desk.pod("pod-2")
    assert other.claim() is None
    desk.service.ahead += PAUSE
    desk.service.steady_since = desk.service.clock()
    assert other.claim() is None
    ok(pod.finish(claim))
    assert (desk.sheet()["verdict"], desk.sheet()["needs"]) == ("KEEP", None)


def test_a_missing_file_is_no_outage_for_a_worker_to_wait_out(desk, monkeypatch, tmp_path):
    desk.launch()
    pod = desk.pod()
    claim = pod.claim()
    monkeypatch.setattr(desk.service.blobs, "size", lambda digest: (tmp_path / digest).stat())
    assert code(pod.fetch(claim, json.loads(claim["manifest"])["panel"]["file"]), 500) == "internal"
