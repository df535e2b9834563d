"""Claims, reports, leases and records."""

import json
import uuid
from datetime import timedelta

import pytest
from sqlalchemy.exc import OperationalError

from keepgate.canonical import sha256_hex
from keepgate.protocol import Claim
from tests.support.desk import LAST, ROWS, Pod, code, ok, on_both_databases, point

FINE = {"stop": [], "lost": []}
STOPS = {"checkpoints": [50, 100], "stops": {"hopeless": "top1 < 5"}}
COMMAND = {"command": "counter", "digest": "ab" * 32, "metrics": ["top1", "drift"]}
COUNTER = [{"name": "counter", "code_digest": "ab" * 32, "most_runs": 2}]


def ids(claim):
    return [run["id"] for run in claim["runs"]]


def statuses(desk):
    return [(run["status"], run["attempt"]) for run in desk.runs()]


def started(desk, **changes):
    desk.launch(**changes)
    pod = desk.pod()
    return pod, pod.claim()


def test_records_and_the_verdict(desk):
    desk.launch(arms={"a": {}, "b": {"objective": "R"}})
    pod = desk.pod(most_runs=2, usd_per_hour="3.6")
    ok(pod.finish(pod.claim(), 400, seconds=10))
    assert desk.sheet()["verdict"] is None
    ok(pod.finish(pod.claim(), 1, seconds=5))
    sheet = desk.sheet()
    assert (sheet["state"], sheet["verdict"], sheet["rehearsal"]) == ("decided", "KEEP", True)
    assert [(bar["arm"], bar["holds"]) for bar in sheet["bars"]] == [("a", True)] * 2 + [("b", False)] * 2
    assert [run["verdict"] for run in desk.runs()] == ["KEEP"] * 2 + ["negative"] * 2
    record = desk.get("runs/1")["record"]
    assert record == desk.entries("record")[0]["data"]
    assert (record["sheet_digest"], record["usd"], record["device"]) == (
        sheet["digest"],
        "0.01",
        {"kind": "made up"},
    )
    assert record["checkpoints"] == [point(0, 0, loss=1), point(LAST, 400)]
    assert sha256_hex(desk.send("viewer", "GET", "runs/1/model").content) == record["model_digest"]
    assert desk.get("costs")["items"] == [{"lab": "lab-a", "runs": 4, "seconds": 30, "usd": "0.03"}]
    assert desk.notes == ["s waits for review", "s waits for release", "s: provisional KEEP (rehearsal)"]


def test_a_claim_takes_128_runs_on_seeds_drawn_from_the_signed_nonce(desk):
    desk.launch(seeds={"draw": 130})
    seeds = desk.sheet()["release"]["seeds"]
    pod = desk.pod()
    first, second = pod.claim(), pod.claim()
    assert (len(first["runs"]), [run["seed"] for run in first["runs"] + second["runs"]]) == (128, seeds)
    ok(pod.finish(first))
    ok(pod.finish(second))
    assert desk.sheet()["runs"] == {"finished": 130}


def test_every_request_may_be_repeated_but_nothing_sealed_is_rewritten(desk):
    pod, claim = started(desk)
    assert pod.claim(claim["id"]) == claim
    assert [ok(pod.finish(claim)), ok(pod.finish(claim))] == [FINE, FINE]
    before = desk.export(), desk.get("runs/1")
    assert ok(pod.finish(claim, top1=499))["lost"] == ids(claim)
    assert ok(pod.each(claim, end={"outcome": "error"}))["lost"] == ids(claim)
    late = desk.send("pod-1", "PUT", f"claims/{claim['id']}/files/{sha256_hex(b'late')}", content=b"late")
    assert code(late) == "superseded"
    assert pod.claim(claim["id"]) is None
    assert (desk.export(), desk.get("runs/1")) == before


def test_a_worker_reports_only_on_what_it_holds(desk):
    desk.launch()
    pod, other = desk.pod(most_runs=1), desk.pod("pod-2")
    claim, theirs = pod.claim(), other.claim()
    assert code(other.finish(claim), 404)
    assert ok(pod.finish({"id": claim["id"], "runs": theirs["runs"]}))["lost"] == ids(theirs)
    assert statuses(desk) == [("running", 1)] * 2


def test_a_bad_report_is_refused_whole(desk):
    pod, claim = started(desk, **STOPS)
    assert code(pod.each(claim, checkpoints=[point(0, 0), point(7, 9)]), 422) == "unregistered_step"
    assert code(pod.finish(claim), 422) == "skipped_step"
    assert code(pod.each(claim, snapshot={"step": 1, "digest": "0" * 64}), 422) == "missing_file"
    for end in ({"outputs": {"../escape": "0" * 64}}, {"seconds": -1}):
        part = {"run": 1, "end": {"outcome": "finished"} | end}
        assert code(desk.post("pod-1", f"claims/{claim['id']}/report", runs=[part]), 422) == "invalid"
    assert desk.get("runs/1")["checkpoints"] == []


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ({"checkpoints": [point(0, 0)], "end": {"outcome": "finished"}}, "step 0 of 200"),
        ({"checkpoints": [point(LAST, 400)], "end": {"outcome": "finished"}}, "no model"),
        ({"end": {"outcome": "stopped"}}, "no stop rule holds"),
    ],
)
def test_an_ending_that_the_record_belies_is_an_error(desk, part, reason):
    pod, claim = started(desk)
    assert [ok(pod.each(claim, **part)), ok(pod.each(claim, **part))] == [FINE, FINE]
    assert statuses(desk) == [("queued", 1)] * 2
    assert reason in desk.runs()[0]["reason"]


def test_the_service_applies_stop_rules_whatever_the_worker_does(desk):
    pod, claim = started(desk, **STOPS)
    assert ok(pod.each(claim, checkpoints=[point(0, 0), point(50, 9)])) == FINE
    assert ok(pod.each(claim, checkpoints=[point(100, 4)]))["stop"] == ids(claim)
    ok(pod.finish(claim))
    record = desk.get("runs/1")["record"]
    assert (record["status"], record["stop_rule"], record["checkpoints"][-1]["step"]) == (
        "stopped",
        "hopeless",
        100,
    )
    assert desk.sheet()["verdict"] == "diagnostic_stop"


def test_paired_rules_read_the_hits(desk):
    pod, claim = started(desk, bars={"paired": "wins(unigram) > losses(unigram)"})
    ok(pod.finish(claim, hits=b"\xff" * (ROWS // 8) + b"\xf0"))
    missed = ROWS - desk.get("datasets/text")["baselines"]["unigram"]["top1"]
    assert [(bar["value"], bar["threshold"]) for bar in desk.sheet()["bars"]] == [(missed, 0)] * 2


@on_both_databases
def test_a_command_that_reports_nan_twice_is_blocked_and_keeps_its_files(desk):
    desk.launch(trainer=COMMAND)
    assert desk.pod().claim() is None
    assert desk.sheet()["waiting"] == "no host worker has the trainer counter"
    pod = desk.pod(trainers=COUNTER)
    claim = pod.claim()
    last = {"step": LAST, "metrics": {"top1": "NaN", "drift": "-2.50e-3"}}
    ok(pod.each(claim, checkpoints=[last]))
    plot = b"<svg/>" * 50_000
    address = f"claims/{claim['id']}/files/{sha256_hex(plot)}"
    assert code(desk.send("pod-1", "PUT", address, content=plot[1:]), 422)
    ok(desk.send("pod-1", "PUT", address, content=plot))
    end = {"outcome": "finished", "log": sha256_hex(b"a log"), "outputs": {"plot.svg": sha256_hex(plot)}}
    ok(pod.each(claim, [b"a log"], checkpoints=[last], end=end))
    assert desk.sheet()["verdict"] == "blocked"
    assert desk.get("runs/1")["metrics"] == {"top1": "NaN", "drift": "-0.0025"}
    assert desk.send("viewer", "GET", "runs/1/log").text == "a log"
    output = desk.send("viewer", "GET", "runs/1/outputs/plot.svg")
    assert (output.content, output.headers["content-type"]) == (plot, "application/octet-stream")
    assert code(desk.send("viewer", "GET", "runs/1/model"), 404)
    assert list(desk.service.blobs.scratch.iterdir()) == []


def test_the_last_scores_of_a_run_that_failed_decide_nothing(desk):
    desk.launch(seeds=[1, 2, 3])
    pod = desk.pod(most_runs=2)
    ok(pod.finish(pod.claim()))
    for _ in range(3):
        ok(pod.each(pod.claim(), checkpoints=[point(0, 0), point(LAST, 400)], end={"outcome": "error"}))
    assert desk.sheet()["verdict"] == "blocked"


def test_a_fault_is_final_and_blocks(desk):
    pod, claim = started(desk)
    ok(pod.each(claim, end={"outcome": "fault", "reason": "the loss is not finite"}))
    assert (statuses(desk), desk.sheet()["verdict"]) == ([("fault", 1)] * 2, "blocked")
    assert code(desk.owner("sheets/s/retry")) == "nothing_to_retry"


def test_another_attempt_resumes_and_the_lapsed_one_is_refused(desk):
    pod, claim = started(desk, checkpoints=[100])
    snapshot = {"step": 100, "digest": sha256_hex(b"state")}
    ok(pod.each(claim, [b"state"], checkpoints=[point(0, 0), point(100, 7)], snapshot=snapshot))
    desk.lapse()
    assert statuses(desk) == [("queued", 1)] * 2
    heir = desk.pod("pod-2")
    resumed = heir.claim()
    run = Claim.model_validate(resumed).runs[0]
    assert (run.attempt, run.snapshot.step, [each.step for each in run.checkpoints]) == (2, 100, [0, 100])
    assert heir.fetch(resumed, snapshot["digest"]).content == b"state"
    assert ok(pod.finish(claim, top1=1))["lost"] == ids(claim)
    assert code(pod.beat(claim), 410) == "pod_lapsed"
    ok(pod.join())
    assert ok(pod.beat(claim))["lost"] == ids(claim)
    ok(heir.finish(resumed))
    record = desk.get("runs/1")["record"]
    assert [(each["worker"], each["outcome"]) for each in record["attempts"]] == [
        ("pod-1", "lapsed"),
        ("pod-2", "finished"),
    ]
    assert record["checkpoints"] == [point(0, 0), point(100, 7), point(LAST, 400)]


def test_a_lapsed_attempt_may_report_until_another_takes_over(desk):
    pod, claim = started(desk)
    desk.wait(20)
    ok(pod.beat(claim))
    desk.lapse()
    assert ok(pod.finish(claim, seconds=3)) == FINE
    assert statuses(desk) == [("finished", 1)] * 2
    assert desk.runs()[0]["seconds"] == 3


def test_heartbeats_keep_the_lease_and_show_progress(desk):
    pod, claim = started(desk)
    for step in (10, 20, 30):
        desk.wait(20)
        assert ok(pod.beat(claim, steps={1: step})) == FINE
    assert [(run["status"], run["step"]) for run in desk.runs()] == [("running", 30), ("running", 0)]


def test_the_services_own_downtime_costs_no_attempt(desk):
    started(desk)
    desk.service.ahead += timedelta(seconds=100)
    with pytest.raises(OperationalError), desk.service.connect():
        raise OperationalError("", None, ConnectionError("the database was down"))
    desk.wait(20)
    assert statuses(desk) == [("running", 1)] * 2
    desk.wait(11)
    assert statuses(desk) == [("queued", 1)] * 2


def test_three_attempts_fail_a_run_and_the_owner_may_retry_it(desk):
    desk.launch()
    pod = desk.pod(most_runs=1)
    ok(pod.finish(pod.claim()))
    ok(pod.each(pod.claim(), end={"outcome": "gave_back"}))
    ok(pod.each(pod.claim(), end={"outcome": "error", "reason": "out of memory"}))
    pod.claim()
    restarted = desk.pod(replaces=pod.id)
    restarted.claim()
    desk.lapse()
    assert (statuses(desk), desk.sheet()["verdict"]) == ([("finished", 1), ("failed", 4)], "blocked")
    assert "s has failed runs" in desk.notes
    assert [each["outcome"] for each in desk.get("runs/2")["attempts"]] == [
        "gave_back",
        "error",
        "lapsed",
        "lapsed",
    ]
    assert [item["needs"] for item in desk.get("inbox")["items"]] == ["retry"]

    assert code(desk.owner("runs/1/retry")) == "nothing_to_retry"
    assert code(desk.owner("runs/2/retry", passphrase="not the passphrase"), 403)
    ok(desk.owner("keys/change", new_passphrase="another passphrase"))
    assert ok(desk.owner("runs/2/retry", passphrase="another passphrase"))["status"] == "queued"
    assert (desk.sheet()["state"], desk.sheet()["verdict"], desk.runs()[0]["verdict"]) == (
        "running",
        None,
        None,
    )
    pod = desk.pod()
    ok(pod.finish(pod.claim()))
    assert desk.sheet()["verdict"] == "KEEP"
    assert [entry["data"]["run"] for entry in desk.entries("record")] == [1, 2]


def test_the_owners_stop_reaches_running_queued_and_silent_runs(desk):
    desk.launch(seeds=[1, 2, 3])
    assert "revoke" in desk.post("owner", "sheets/s/stop").json()["detail"]
    pod = desk.pod(most_runs=1)
    heard, _silent = pod.claim(), pod.claim()
    assert ok(desk.post("owner", "runs/1/stop"))["status"] == "running"
    assert ok(pod.beat(heard))["stop"] == [1]
    ok(pod.each(heard, end={"outcome": "stopped"}))
    assert ok(desk.post("owner", "sheets/s/stop", reason="enough"))["runs"] == {"running": 1, "stopped": 2}
    assert pod.claim() is None
    desk.lapse()
    assert (desk.sheet()["runs"], desk.sheet()["verdict"]) == ({"stopped": 3}, "diagnostic_stop")
    assert code(desk.post("owner", "sheets/s/stop")) == "nothing_to_stop"


def test_a_sheet_says_why_it_waits_and_runs_only_where_it_matches(desk):
    assert "review" in ok(desk.stage(device="cuda"))["waiting"]
    assert "release" in ok(desk.review())["waiting"]
    ok(desk.release())
    assert desk.pod(devices=["host"]).claim() is None
    assert "no worker with a GPU" in desk.sheet()["waiting"]
    assert desk.pod(trainers=[{"name": "discrete", "code_digest": "f" * 64, "most_runs": 9}]).claim() is None
    assert "the workers have ffffffff" in desk.sheet()["waiting"]
    desk.wakes.clear()
    desk.wait(1)
    assert desk.wakes == ["cuda"]
    assert desk.pod().claim()
    desk.wait(1)
    assert (desk.sheet()["waiting"], desk.wakes) == (None, ["cuda"])


def test_inputs_are_served_only_to_those_whose_run_needs_them(desk):
    pod, claim = started(desk)
    manifest = json.loads(claim["manifest"])
    training, sealed = manifest["training"]["file"], manifest["sealed"][0]
    assert sha256_hex(pod.fetch(claim, training).content) == training
    assert sha256_hex(desk.send("lab-b", "GET", f"runs/1/inputs/{training}").content) == training
    assert code(Pod(desk, "pod-2").fetch(claim, training), 404)
    assert code(pod.fetch({"id": uuid.uuid4().hex}, training), 404)
    for digest in (sealed["file"], sealed["baselines"]):
        assert code(pod.fetch(claim, digest), 404)
        assert code(desk.send("owner", "GET", f"runs/1/inputs/{digest}"), 404)
        assert code(pod.each(claim, snapshot={"step": 1, "digest": digest}), 422) == "missing_file"
