"""The lab's time while the system clock jumps."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from keepgate_service import clock
from tests.support.desk import ok, on_both_databases

HOUR, DAY = 3600, 24 * 3600


@pytest.fixture
def after(monkeypatch):
    """Lets seconds pass with the system clock off by `jump`; gives how far the lab's time has come."""
    machine = SimpleNamespace(ticks=5.0, jump=0)
    fake = SimpleNamespace(monotonic=lambda: machine.ticks, time=lambda: 1e9 + machine.ticks + machine.jump)
    monkeypatch.setattr(clock, "time", fake)
    lab = clock.Clock()
    began = lab.now()

    def passing(seconds, jump=0):
        machine.ticks, machine.jump = machine.ticks + seconds, jump
        return (lab.now() - began).total_seconds()

    return passing


def test_a_jump_that_passes_leaves_no_trace(after):
    assert [after(1, 8 * DAY), after(1, 8 * DAY), after(1), after(100, 8 * DAY)] == [1, 2, 3, 103]


def test_a_lasting_jump_ahead_is_followed_after_a_minute(after):
    assert [after(1, DAY), after(59, DAY), after(1, DAY), after(1, DAY)] == [1, 60, DAY + 61, DAY + 62]


def test_after_a_jump_back_time_goes_on_until_the_system_clock_catches_up(after):
    assert after(100, -HOUR) == pytest.approx(99)
    assert after(5 * DAY, -HOUR) == pytest.approx(100 + 5 * DAY - HOUR)


@on_both_databases
def test_the_ledgers_times_never_go_back(desk):
    ok(desk.stage())
    desk.service.ahead = timedelta(hours=-1)
    ok(desk.review())
    times = [json.loads(line)["at"] for line in desk.export()]
    assert times == sorted(times)


def test_a_slow_clock_hands_out_no_release_that_has_expired_on_the_ledger(desk):
    desk.launch()
    pod, lifetime = desk.pod(), desk.service.settings.release_seconds
    desk.service.ahead = timedelta(seconds=lifetime + 5)
    ok(desk.post("owner", "holds", name="late", tag="other"))
    desk.service.ahead, desk.service.time = timedelta(seconds=lifetime - 5), clock.Clock()
    assert pod.claim() is None
