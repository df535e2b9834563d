"""A command that is stopped, shut down, short of room or resumed."""

import threading

import psutil
import pytest

from keepgate_workers.programs import training
from tests.support.waiting import eventually
from tests.workers.commands import WHOLE, curve


def halt_at(step, why):
    def prepare(task):
        def halt():
            eventually(lambda: task.step == step)
            task.halt = why

        threading.Thread(target=halt).start()

    return prepare


def test_it_may_save_when_the_worker_shuts_down_even_under_a_shell_that_dies(run):
    trainer = """save() { sleep 0.2; printf saved > s; echo '{"step": 2, "snapshot": "s"}'; exit 0; }
        trap save TERM; say 0 0; sleep 300 & say 2 0; wait"""
    *_, saved, end = run(f"({trainer}); true", halt_at(2, "gave_back"))
    assert (saved.snapshot[0], saved.snapshot[1].read_text(), end.outcome) == (2, "saved", "gave_back")


def test_a_worker_that_shuts_down_waits_for_the_model_of_a_last_score(run, monkeypatch):
    monkeypatch.setitem(training.GRACE_SECONDS, "gave_back", 0)
    end = run(f"{WHOLE}; sleep 0.3; echo whole > outputs/model", halt_at(10, "gave_back"))[-1]
    assert (end.outcome, end.model.read_text()) == ("finished", "whole\n")


@pytest.mark.parametrize("why", ["gave_back", "stopped"])
def test_a_command_that_is_killed_as_it_saves_has_not_finished(run, monkeypatch, why):
    monkeypatch.setattr(training, "SAVING_SECONDS", 0)
    monkeypatch.setitem(training.GRACE_SECONDS, why, 0)
    updates = run(f"echo half > outputs/model; {WHOLE}; sleep 300", halt_at(10, why))
    assert (updates[-1].outcome, updates[-1].model, curve(updates)[10]) == (why, None, 2)


def test_a_command_that_finds_no_room_for_its_model_has_not_finished(run):
    with pytest.raises(OSError, match="No space left"):
        run(f"{WHOLE}; cat run.json > /dev/full")


@pytest.mark.parametrize("ending", ["exit 0", "echo something else; exit 1"])
def test_words_about_room_in_its_log_do_not_fail_a_command(run, ending):
    assert run(f"{WHOLE}; echo skipping a.txt: File too large; {ending}")[-1].outcome == "finished"


def pids(tmp_path):
    return [int(pid) for pid in (tmp_path / "1" / "run" / "pids").read_text().split()]


def test_children_left_running_end_with_the_command(run, tmp_path):
    end = run(f"sleep 300 & echo $! > pids; (setsid sleep 300 & echo $! >> pids); {WHOLE}")[-1]
    assert end.outcome == "finished"
    assert [psutil.pid_exists(pid) for pid in pids(tmp_path)] == [False, False]


def test_a_stop_ends_a_command_that_ignores_signals(run, tmp_path):
    updates = run("trap '' TERM INT; echo $$ > pids; say 0 0; say 1 0; sleep 300", halt_at(1, "stopped"))
    assert (updates[-1].outcome, curve(updates)) == ("stopped", {0: 0})
    assert not psutil.pid_exists(*pids(tmp_path))


def test_a_stop_rule_ends_the_command_at_its_checkpoint(run):
    def with_rule(task):
        task.stop_rule = lambda point: "stalled" if point.step == 3 else None

    updates = run(f"{WHOLE}; sleep 300", with_rule)
    assert (updates[-1].outcome, curve(updates)) == ("stopped", {0: 0, 3: 1})


@pytest.fixture
def resumed(tmp_path):
    def prepare(task):
        task.steps, task.step, task.snapshot = [10], 3, tmp_path / "state"
        task.snapshot.write_text("41")

    return prepare


def test_it_resumes_from_its_snapshot(run, resumed):
    script = """grep -q '"resume_step": 3' run.json || exit 1
        printf later > s5; echo '{"step": 5, "snapshot": "s5"}'; say 10 $(($(cat snapshot) + 1))"""
    updates = run(script, resumed)
    step, state = updates[0].snapshot
    assert (step, state.read_text(), curve(updates)) == (5, "later", {10: 42})


def test_one_that_ignores_its_snapshot_has_its_whole_new_training_reported(run, resumed):
    assert curve(run(WHOLE, resumed)) == {0: 0, 3: 1, 10: 2}
