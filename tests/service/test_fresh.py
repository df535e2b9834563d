"""Sealed slices: reserved at release, opened once, and only for a sheet that would otherwise KEEP."""

import json

from tests.support.desk import code, ok

FRESH = {"device": "cuda", "fresh": {"holds": "top1 > unigram.top1 + noise"}}


def slices(desk):
    return [each["state"] for each in desk.get("datasets/text")["slices"]]


def confirming(desk, **changes):
    desk.decide(**FRESH | changes)
    assert desk.sheet()["state"] == "confirming"
    pod = desk.pod()
    claim = pod.claim()
    return pod, claim, claim["release"]["release"]["slice"]


def test_a_slice_is_opened_by_the_worker_that_confirms_and_spent(desk):
    pod, claim, digest = confirming(desk)
    assert (claim["kind"], slices(desk)) == ("confirm", ["reserved", "sealed", "sealed"])
    assert pod.claim() is None
    assert pod.claim(claim["id"]) == claim
    assert code(pod.confirm(claim), 422)
    assert code(desk.pod("pod-2").fetch(claim, digest), 404)
    assert code(pod.fetch(claim, json.loads(claim["manifest"])["sealed"][1]["file"]), 404)
    assert pod.fetch(claim, claim["runs"][0]["model"]).content == b"model of a on 1"
    training = json.loads(claim["manifest"])["training"]["file"]
    assert pod.fetch(claim, training).content == desk.service.blobs.read(training)
    assert desk.entries("slice_opened") == []
    assert (
        pod.fetch(claim, digest).content
        == pod.fetch(claim, digest).content
        == desk.service.sealed.read(digest)
    )
    assert (len(desk.entries("slice_opened")), slices(desk)[0]) == (1, "spent")
    assert code(pod.confirm(claim | {"runs": claim["runs"][:1]}), 422)
    ok(pod.confirm(claim))
    ok(pod.confirm(claim, top1=0))
    sheet = desk.sheet()
    assert (sheet["verdict"], sheet["judgement"]["basis"]) == ("KEEP", "fresh")
    assert code(pod.fetch(claim, digest)) == "superseded"
    assert code(desk.owner("sheets/s/retry")) == "slice_scored"


def test_a_slice_that_stays_unopened_is_freed(desk):
    desk.decide("lost", top1=0, **FRESH)
    assert desk.sheet("lost")["verdict"] == "negative"
    for name in "abc":
        desk.launch(name, **FRESH)
    desk.fit("d", **FRESH)
    assert code(desk.release("d")) == "no_fresh_slice"
    ok(desk.post("owner", "sheets/b/revoke"))
    assert slices(desk) == ["reserved", "sealed", "reserved"]
    ok(desk.release("d"))


def test_a_rehearsal_is_scored_on_the_practice_slice(desk):
    pod, claim, digest = confirming(desk, device="host")
    assert digest == json.loads(claim["manifest"])["practice"]["file"]
    assert pod.fetch(claim, digest).is_success
    ok(pod.confirm(claim, top1=0))
    assert (desk.sheet()["verdict"], slices(desk)) == ("negative", ["sealed"] * 3)


def test_a_confirmation_that_fails_three_times_blocks_and_may_be_retried(desk):
    pod, first, digest = confirming(desk)
    pod.fetch(first, digest)
    desk.lapse()
    ok(pod.join())
    for _ in range(2):
        claim = pod.claim()
        assert code(pod.confirm(first)) == "superseded"
        ok(desk.post("pod-1", f"claims/{claim['id']}/confirm", error="out of memory"))
    assert desk.sheet()["verdict"] == "blocked"
    assert ok(desk.owner("sheets/s/retry"))["state"] == "confirming"
    claim = pod.claim()
    desk.lapse()
    ok(pod.confirm(claim))
    assert (desk.sheet()["verdict"], slices(desk)) == ("KEEP", ["spent", "sealed", "sealed"])


def test_a_retry_takes_another_slice_if_its_own_has_gone(desk):
    desk.launch(**FRESH)
    first = desk.sheet()["release"]["slice"]
    pod = desk.pod()
    for _ in range(3):
        ok(pod.each(pod.claim(), end={"outcome": "error"}))
    desk.launch("other", **FRESH)
    assert desk.sheet("other")["release"]["slice"] == first
    assert ok(desk.owner("sheets/s/retry"))["release"]["slice"] not in (first, None)


def test_the_owner_may_stop_a_confirmation(desk):
    pod, claim, digest = confirming(desk)
    assert ok(desk.post("owner", "sheets/s/stop"))["verdict"] != "KEEP"
    assert ok(pod.beat(claim))["lost"] == [run["id"] for run in claim["runs"]]
    assert code(pod.fetch(claim, digest)) == code(pod.confirm(claim)) == "superseded"
    assert slices(desk) == ["sealed"] * 3
