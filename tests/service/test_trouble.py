"""Nothing sticks, bills or fills the disk in silence."""

import json
import time
from datetime import timedelta
from decimal import Decimal

import pytest

from keepgate.canonical import sha256_hex
from keepgate_service import uploads
from keepgate_service.folder_store import Folder
from tests.support.desk import code, ok, on_both_databases, together


@pytest.fixture
def working(desk):
    """A pod at a dollar a second, with a claim on the two runs of `s`."""
    desk.service.settings.max_usd_per_hour = Decimal(3600)
    desk.service.settings.stall_seconds = 50
    desk.launch(cost={"gpu_minutes": 1, "usd": 60})
    pod = desk.pod(usd_per_hour="3600")
    claim = pod.claim()
    desk.notes.clear()
    return pod, claim, claim["runs"][0]["id"]


def beats(desk, pod, claim, count, **told):
    """Twenty seconds apart."""
    for _ in range(count):
        desk.service.ahead += timedelta(seconds=20)
        ok(pod.beat(claim, **told))


def test_a_stall_is_told_once_with_its_cost_and_live_log_and_cancels_nothing(desk, working):
    pod, claim, run = working
    beats(desk, pod, claim, 2, logs={run: "loading"})
    assert (desk.notes, desk.sheet()["needs"]) == ([], None)
    beats(desk, pod, claim, 2, logs={run: "loading\nwaiting for a lock"})
    desk.wait(0)
    sheet, (waiting,) = desk.sheet(), desk.get("inbox")["items"]
    assert (desk.notes, sheet["state"], waiting["needs"]) == (["s has stalled"], "running", "attention")
    assert 80 <= Decimal(sheet["usd"]) < 90 and "cost $8" in waiting["waiting"]
    assert desk.send("viewer", "GET", f"runs/{run}/log").text.endswith("loading\nwaiting for a lock\n")

    beats(desk, pod, claim, 1, steps={run: 1})
    assert desk.sheet()["needs"] is None
    before = set(desk.service.blobs.digests())
    ok(pod.finish(claim, seconds=7))
    assert Decimal(desk.sheet()["usd"]) == 14
    assert len(before - set(desk.service.blobs.digests())) == 1


def test_a_sheet_far_past_its_estimate_is_told_once(desk, working):
    pod, claim, run = working
    for step in range(1, 12):
        beats(desk, pod, claim, 1, steps={run: step})
    assert (desk.notes, desk.sheet()["needs"]) == (["s is far past its estimate"], "attention")


def test_a_host_sheet_that_costs_no_gpu_minutes_is_not_past_its_estimate(desk):
    desk.launch(cost={"gpu_minutes": 0, "usd": 0})
    pod = desk.pod(usd_per_hour="0")
    claim = pod.claim()
    for step in range(1, 6):
        beats(desk, pod, claim, 1, steps={claim["runs"][0]["id"]: step})
    assert desk.sheet()["seconds"] > 60 and desk.sheet()["needs"] is None


def test_no_jump_of_the_clock_is_billed_and_a_lapse_keeps_the_live_log(desk, working):
    pod, claim, run = working
    for jump in (timedelta(hours=-1), timedelta(days=1)):
        desk.service.ahead += jump
        ok(pod.beat(claim, logs={run: "so far"}))
    desk.lapse()
    assert Decimal(desk.sheet()["usd"]) == pytest.approx(desk.service.settings.lease_seconds, abs=1)
    assert "so far" in desk.send("viewer", "GET", f"runs/{run}/log").text


def test_a_live_log_that_is_sent_again_outlives_the_removal_of_its_older_copy(desk, working, monkeypatch):
    pod, claim, run = working
    for text in ("loading", "waiting"):
        ok(pod.beat(claim, logs={run: text}))
    delete = Folder.delete

    def delete_after_a_heartbeat(folder, key):
        ok(pod.beat(claim, logs={run: "loading"}))
        delete(folder, key)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "delete", delete_after_a_heartbeat)
        desk.wait(0)
    assert desk.send("viewer", "GET", f"runs/{run}/log").text.endswith("\nloading\n")


def test_a_file_that_has_no_room_gives_a_reason_and_waits_until_the_owner_stops_the_run(
    desk, working, monkeypatch
):
    _, claim, run = working
    full = uploads.shutil.disk_usage("/")._replace(free=0)
    monkeypatch.setattr(uploads.shutil, "disk_usage", lambda _: full)

    def upload():
        headers = {"Keepgate-Body": f"{'0' * 64} {2**28}"}
        return desk.send("pod-1", "PUT", f"claims/{claim['id']}/files/{'0' * 64}", headers=headers)

    assert [code(upload(), 507), code(upload(), 507), desk.notes] == ["no_room", "no_room", ["s has stalled"]]
    assert "no room" in desk.sheet()["waiting"] and "no room" in desk.get(f"runs/{run}")["reason"]
    ok(desk.post("owner", "sheets/s/stop"))
    assert code(upload()) == "stopped"


def test_only_the_snapshot_that_a_run_could_resume_from_is_kept(desk, working):
    pod, claim, run = working
    label = {"nonce": claim["release"]["release"]["nonce"], "arm": "a", "seed": claim["runs"][0]["seed"]}
    states = [json.dumps(label | {"step": step}).encode() + b"\nstate" for step in (1, 2, 3)]
    # A worker that calls a dataset's file its snapshot must not get that removed.
    panel = json.loads(claim["manifest"])["panel"]["file"]
    digests = [sha256_hex(states[0]), panel, *map(sha256_hex, states[1:])]

    def kept():
        return [desk.service.blobs.has(digest) for digest in digests]

    for step, (digest, state) in enumerate(zip(digests, [states[0], b"", *states[1:]], strict=True)):
        ok(pod.report(claim, [{"run": run, "snapshot": {"step": step, "digest": digest}}], [state]))
    assert kept() == [False, True, False, True]
    ok(pod.finish(claim))
    assert kept() == [False, True, False, False]


@on_both_databases
def test_a_long_poll_ends_as_soon_as_there_is_work(desk):
    desk.fit()
    pod = desk.pod()

    def wait(seconds):
        return ok(desk.send("pod-1", "GET", f"pods/{pod.id}/work", params={"wait": seconds}))["has_work"]

    def release():
        while not desk.service.bell.has_listeners:
            time.sleep(0.001)
        return ok(desk.release())

    assert wait(0.01) is False
    began = time.monotonic()
    assert together(lambda: wait(25), release)[0] is True
    assert time.monotonic() - began < 25


def test_the_cards_of_one_pod_share_its_runs_and_its_price(desk):
    desk.launch(seeds=[1, 2, 3])
    pod = desk.pod(workers=2, usd_per_hour="5")
    assert [len(pod.claim()["runs"]) for _ in range(2)] == [2, 1]
    assert {desk.get(f"runs/{run['id']}")["attempts"][0]["usd_per_hour"] for run in desk.runs()} == {"2.5"}
