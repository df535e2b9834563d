"""What databases and JSON are known to do to numbers, times and references."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy.exc import IntegrityError

from keepgate_service.models import Tag
from tests.support.desk import ok, on_both_databases

COMMAND = {"command": "mine", "digest": "c" * 64, "metrics": ["top1", "big", "round", "small"]}
OFFER = {"name": "mine", "code_digest": "c" * 64, "most_runs": 2}


@pytest.mark.parametrize(("small", "verdict"), [("0.10000000000000000001", "KEEP"), ("NaN", "blocked")])
@on_both_databases
def test_numbers_come_back_and_are_judged_exactly(desk, small, verdict):
    metrics = {"top1": 400, "big": 2**53 + 1, "round": 10**16, "small": small}
    bars = {"exact": f"big > {2**53} and round == 1e16", "fine": "small > 0.1"}
    desk.launch(trainer=COMMAND, bars=bars)
    pod = desk.pod(trainers=[OFFER])
    ok(pod.finish(pod.claim(), metrics=metrics))
    run = desk.get("runs/1")
    stored = [run, run["checkpoints"][-1], run["record"]["checkpoints"][-1], desk.runs()[0]]
    # As text, since many readers of JSON would round them.
    exact = metrics | {"big": "9007199254740993", "round": "10000000000000000"}
    assert [each["metrics"] for each in stored] == [exact] * 4
    assert desk.sheet()["verdict"] == verdict


@pytest.fixture
def far_from_greenwich():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("TZ", "PGTZ"):
            patch.setenv(name, "XXX-13")
        time.tzset()
        yield
    time.tzset()


@on_both_databases
def test_times_do_not_depend_on_the_zone_of_the_machine(far_from_greenwich, desk):
    desk.launch()
    release = desk.sheet()["release"]
    at, expires = (datetime.fromisoformat(release[key]) for key in ("at", "expires"))
    assert abs(at - datetime.now(UTC)) < timedelta(hours=1) and expires - at == timedelta(days=7)
    assert desk.pod().claim()


@on_both_databases
def test_foreign_keys_hold(desk):
    with pytest.raises(IntegrityError), desk.service.write() as db:
        db.add(Tag(sheet="never-staged", tag="costly"))
