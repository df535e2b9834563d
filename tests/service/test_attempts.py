"""A verdict rests on one training of each run, and on one look at the slice."""

import pytest

from keepgate.canonical import sha256_hex
from keepgate.rules.results import pack_hits
from keepgate_service.sweeper import LEASES_FOR_A_MODEL
from tests.support.desk import LAST, ROWS, code, ok, point

COMMAND = {"command": "mine", "digest": "a" * 64, "metrics": ["top1"]}
OFFER = {"name": "mine", "code_digest": "a" * 64, "most_runs": 128}
ERROR = {"outcome": "error", "reason": "mine exited with status 1"}
SNAPSHOT = {"step": 5, "digest": sha256_hex(b"state")}


@pytest.fixture
def start(desk):
    def launch(**changes):
        desk.launch(**{"trainer": COMMAND, "checkpoints": [5, 9]} | changes)
        pod = desk.pod(trainers=[OFFER])
        return pod, pod.claim()

    return launch


def record(desk):
    return desk.get(f"runs/{desk.runs()[0]['id']}")["record"]


def scores(points):
    return {point["step"]: point["metrics"]["top1"] for point in points}


def end_with(pod, claim, *points):
    ok(pod.each(claim, checkpoints=list(points), end={"outcome": "finished"}))


def test_a_training_that_starts_from_nothing_replaces_the_one_before_and_the_report_shows_both(desk, start):
    pod, claim = start()
    ok(pod.each(claim, checkpoints=[point(0, 1), point(5, 377)], end=ERROR))
    claim = pod.claim()
    assert claim["runs"][0]["checkpoints"] == []
    end_with(pod, claim, point(0, 2), point(LAST, 4))
    assert scores(record(desk)["checkpoints"]) == {0: 2, LAST: 4}
    assert [scores(each["set_aside"]) for each in record(desk)["attempts"]] == [{0: 1, 5: 377}, {}]
    report = desk.send("viewer", "GET", "sheets/s/report").text
    assert "mine exited with status 1" in report and "377" in report


def test_a_stop_rule_applies_to_the_training_that_counts(desk, start):
    pod, claim = start(stops={"stalled": "top1 < 100"})
    ok(pod.each(claim, checkpoints=[point(0, 1), point(5, 300)], end=ERROR))
    end_with(pod, pod.claim(), point(0, 1), point(5, 3), point(9, 400), point(LAST, 400))
    assert desk.sheet()["verdict"] == "diagnostic_stop"


def hitting(step, hits):
    return point(step, hits) | {"hits": pack_hits("1" * hits + "0" * (ROWS - hits))}


def test_a_stop_rule_reads_the_rows_of_the_training_that_counts(desk, start):
    pod, claim = start(stops={"stalled": "wins(unigram) < 100"})
    later = SNAPSHOT | {"step": 7}
    ok(pod.each(claim, [b"state"], checkpoints=[hitting(5, 400)], snapshot=later, end=ERROR))
    ok(pod.each(pod.claim(), checkpoints=[hitting(5, 0)], end={"outcome": "stopped"}))
    assert desk.sheet()["verdict"] == "diagnostic_stop"


def test_a_run_that_went_on_past_its_stop_leaves_no_model(desk, start):
    pod, claim = start(stops={"stalled": "top1 < 100"})
    end = {"outcome": "finished", "model": sha256_hex(b"too late")}
    ok(pod.each(claim, [b"too late"], checkpoints=[point(5, 3), point(9, 400), point(LAST, 400)], end=end))
    assert (record(desk)["status"], record(desk)["model_digest"]) == ("stopped", None)


@pytest.mark.parametrize(
    ("reported", "counted", "aside", "resumed_from"),
    [
        ([point(9, 20)], {0: 1, 5: 2, 9: 20}, {9: 3}, 5),
        ([point(0, 10), point(5, 20)], {0: 10, 5: 20}, {0: 1, 5: 2, 9: 3}, None),
    ],
)
def test_a_snapshot_carries_a_training_on_unless_it_is_ignored(
    desk, start, reported, counted, aside, resumed_from
):
    pod, claim = start()
    ok(pod.each(claim, [b"state"], checkpoints=[point(0, 1), point(5, 2)], snapshot=SNAPSHOT))
    ok(pod.each(claim, checkpoints=[point(9, 3)], end=ERROR))
    end_with(pod, pod.claim(), *reported, point(LAST, 30))
    first, second = record(desk)["attempts"]
    assert scores(record(desk)["checkpoints"]) == counted | {LAST: 30}
    assert (scores(first["set_aside"]), second["resumed_from"]) == (aside, resumed_from)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_lost_snapshot_costs_one_attempt_and_the_next_starts_from_nothing(desk, start, is_damaged):
    pod, claim = start()
    ok(pod.each(claim, [b"state"], checkpoints=[point(0, 1), point(5, 2)], snapshot=SNAPSHOT, end=ERROR))
    claim = pod.claim()
    assert [run["snapshot"] for run in claim["runs"]] == [SNAPSHOT] * 2
    desk.service.blobs.backend.delete(SNAPSHOT["digest"])
    if is_damaged:
        (desk.service.settings.home / "blobs" / SNAPSHOT["digest"]).write_bytes(b"stale")
    ok(pod.each(claim, end=ERROR | {"reason": f"the file does not hash to {SNAPSHOT['digest']}"}))
    claim = pod.claim()
    assert [(run["snapshot"], run["checkpoints"]) for run in claim["runs"]] == [(None, [])] * 2
    end_with(pod, claim, point(0, 1), point(LAST, 30))
    assert record(desk)["status"] == "finished"


@pytest.mark.parametrize("loss", ["1E-120", "-1.5E+300"])
def test_a_run_goes_on_from_a_checkpoint_whose_number_is_long_written_out(start, loss):
    pod, claim = start()
    ok(pod.each(claim, [b"state"], checkpoints=[point(5, 2, loss=loss)], snapshot=SNAPSHOT, end=ERROR))
    assert float(pod.claim()["runs"][0]["checkpoints"][0]["metrics"]["loss"]) == float(loss)


def test_a_failed_attempt_sheds_no_nan(desk, start):
    pod, claim = start()
    ok(pod.each(claim, checkpoints=[point(0, "NaN"), point(5, 2)], end=ERROR))
    assert pod.claim() is None
    assert (desk.sheet()["verdict"], record(desk)["status"]) == ("blocked", "fault")


def lose_the_model(desk, start, end):
    """Gives the next attempt's pod and claim."""
    pod, claim = start(trainer=COMMAND | {"metrics": ["top1", "seconds"]})
    ok(pod.each(claim, checkpoints=[{"step": LAST, "metrics": {"top1": 1, "seconds": 7}}], end=end))
    desk.wait(LEASES_FOR_A_MODEL * desk.service.settings.lease_seconds + 1)
    pod = desk.pod("pod-2", trainers=[OFFER])
    return pod, pod.claim()


def bring_model(pod, claim, **last):
    end = {"outcome": "finished", "model": sha256_hex(b"model")}
    return ok(pod.each(claim, [b"model"], checkpoints=[{"step": LAST} | last], end=end))


@pytest.mark.parametrize("end", [ERROR, {"outcome": "gave_back"}, None])
def test_a_model_that_is_lost_after_its_last_score_is_trained_again(desk, start, end):
    bring_model(*lose_the_model(desk, start, end), metrics={"top1": 1, "seconds": 8})
    assert (record(desk)["status"], record(desk)["model_digest"]) == ("finished", sha256_hex(b"model"))
    assert record(desk)["checkpoints"][0]["metrics"] == {"top1": 1, "seconds": 7}


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({"metrics": {"top1": 900}}, "top1 = 900, not 1"),
        ({"metrics": {"top1": 1}, "by_row": sha256_hex(b"model")}, "other results by row"),
    ],
)
def test_a_last_score_stands_against_a_second_training(desk, start, last, words):
    pod, claim = lose_the_model(desk, start, None)
    assert bring_model(pod, claim, **last)["lost"] == [run["id"] for run in claim["runs"]]
    sealed = record(desk)
    assert (sealed["status"], sealed["model_digest"]) == ("fault", None)
    assert scores(sealed["checkpoints"]) == {LAST: 1}
    assert words in desk.runs()[0]["reason"]
    assert (desk.sheet()["verdict"], pod.claim()) == ("blocked", None)


def test_a_second_training_need_not_repeat_a_timing(desk):
    desk.launch(checks={"quick": "tokens_per_second > 5"})
    pod = desk.pod()
    ok(pod.each(pod.claim(), checkpoints=[point(LAST, 1, tokens_per_second=7)], end=ERROR))
    bring_model(pod, pod.claim(), **point(LAST, 1, tokens_per_second=8))
    assert record(desk)["status"] == "finished"
    assert record(desk)["checkpoints"][0]["metrics"]["tokens_per_second"] == 7


def test_a_last_score_stands_when_no_attempt_brings_a_model(desk, start):
    pod, claim = lose_the_model(desk, start, ERROR)
    ok(pod.each(claim, end=ERROR))
    ok(pod.each(pod.claim(), end=ERROR))
    assert (record(desk)["status"], scores(record(desk)["checkpoints"])) == ("finished", {LAST: 1})
    assert desk.sheet()["verdict"] == "negative"


def test_a_worker_that_was_cut_off_after_its_last_score_may_still_bring_the_model(desk, start):
    pod, claim = start()
    ok(pod.each(claim, checkpoints=[point(LAST, 1)]))
    desk.lapse()
    assert desk.pod("pod-2", trainers=[OFFER]).claim() is None
    desk.wait(LEASES_FOR_A_MODEL * desk.service.settings.lease_seconds)
    ok(pod.each(claim, [b"model"], end={"outcome": "finished", "model": sha256_hex(b"model")}))
    assert record(desk)["model_digest"] == sha256_hex(b"model")


@pytest.mark.parametrize("how", ["error", "lapse", "leave", "stop"])
def test_code_that_fails_after_it_has_seen_the_slice_gets_no_second_look(desk, start, how):
    fresh = {"again": "top1 > unigram.top1 + noise"}
    pod, claim = start(fresh=fresh)
    ok(pod.finish(claim))
    # A failure before the slice is opened costs only an attempt.
    ok(desk.post("pod-1", f"claims/{pod.claim()['id']}/confirm", error="no such file"))
    claim = pod.claim()
    assert pod.fetch(claim, claim["release"]["release"]["slice"]).is_success
    {
        "error": lambda: ok(desk.post("pod-1", f"claims/{claim['id']}/confirm", error="status 1")),
        "lapse": desk.lapse,
        "leave": pod.leave,
        "stop": lambda: ok(desk.post("owner", "sheets/s/stop")),
    }[how]()
    assert desk.pod("pod-2", trainers=[OFFER]).claim() is None
    assert desk.sheet()["verdict"] == "blocked"
    assert code(desk.owner("sheets/s/retry")) == "slice_scored"


def test_a_slice_lost_by_failing_counts_against_the_same_settings(desk, start):
    fresh = {"again": "top1 > unigram.top1 + noise"}
    pod, claim = start(fresh=fresh)
    ok(pod.finish(claim))
    claim = pod.claim()
    pod.fetch(claim, claim["release"]["release"]["slice"])
    ok(desk.post("pod-1", f"claims/{claim['id']}/confirm", error="status 1"))
    desk.launch("again", trainer=COMMAND, fresh=fresh, seeds=[3, 4])
    ok(pod.finish(pod.claim()))
    claim = pod.claim()
    pod.fetch(claim, claim["release"]["release"]["slice"])
    ok(pod.confirm(claim))
    assert "repeated" in [caveat["code"] for caveat in desk.sheet("again")["judgement"]["caveats"]]


def test_a_run_goes_on_from_a_checkpoint_to_which_the_service_added_scores(start):
    most = [f"m{number}" for number in range(254)]
    trainer = COMMAND | {"metrics": ["top1", "rows", *most]}
    pod, claim = start(trainer=trainer, bars={"new": "top1[successor_hit] > 3"})
    reported = point(5, 0, **dict.fromkeys(most, 1)) | {"hits": bytes(63)}
    ok(pod.each(claim, [b"state"], checkpoints=[reported], snapshot=SNAPSHOT, end=ERROR))
    assert pod.claim()["runs"][0]["checkpoints"][0]["metrics"].keys() > {
        "top1[successor_hit]",
        *reported["metrics"],
    }
