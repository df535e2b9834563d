"""The lines in which a command reports, and what becomes of wrong ones."""

import sys

import pytest

from keepgate_workers.programs.registry import parse_command
from tests.workers.commands import WHOLE, curve


@pytest.mark.parametrize(
    ("script", "outcome", "reason", "steps"),
    [
        ("say 0 0; say 3 1; exit 0", "error", "status 0 before it reported step 10", [0, 3]),
        ("say 0 0; kill -9 $$", "error", "status 137", [0]),
        ("say 0 0; say 3 NaN; say 3 NaN; say 10 2", "fault", "top1 is NaN at step 3", [0, 3]),
        ("say 0 0; say 3 1; say 10 null", "fault", "top1 is NaN at step 10", [0, 3, 10]),
        ("say 0 -Infinity", "fault", "-Infinity", [0]),
        ("say 0 0; say 0 9", "fault", '{"top1": 0}}` and `{"step": 0, "metrics": {"top1": 9}}`', [0]),
        (f"{WHOLE}; say 10 3", "fault", "two values for top1 at step 10", [0, 3, 10]),
        ("""echo '{"step": 10, "top1": 2}'""", "fault", 'printed `{"step": 10, "top1": 2}`', []),
        ("""echo "{'step': 10, 'metrics': {'top1': 2}}" """, "fault", "printed `{'step': 10, 'm", []),
        ("""echo '{"top1": 2}'""", "fault", 'printed `{"top1": 2}`', []),
        ("""echo '{"step": 10, "top1": 2, "hits": "0110"}'""", "fault", "is not a report", []),
        ("say 0 0." + "9" * 351, "fault", "at most 350 digits", []),
        ("say 0 true", "fault", "must be a number", []),
        ("say 0 '\"many\"'", "fault", "must be a number", []),
        ("say 0 1e999999", "fault", "top1 at step 0", []),
        ('say 0 0 \', "hits": "011"\'', "fault", "4 digits", []),
        ('touch ../secret; say 0 0 \', "snapshot": "../secret"\'', "fault", "not a plain file", []),
        (
            'touch ../secret; ln -s ../secret s; say 0 0 \', "snapshot": "s"\'',
            "fault",
            "not a plain file",
            [],
        ),
    ],
)
def test_a_run_that_went_wrong_never_shows_as_finished(run, script, outcome, reason, steps):
    updates = run(script)
    assert (updates[-1].outcome, list(curve(updates))) == (outcome, steps)
    assert reason in updates[-1].reason


def test_garbage_and_repeats_change_nothing(run):
    updates = run(
        r"""printf '\377\000{{{\n{"step": \n[1]\n{"step": "0"}\n{"step": 1e99999999999999999999}\n50%%\r'
        say 0 0 ', "hits": "1010"'; say 0 0; say 2 9; say 11 9; say -1 9
        printf '{"step": 3, "metrics": {"top1": 1.50, "other": "x"}}\r\n'
        printf '{"step": 10, "metrics": {"top1": 1.25e-120}}'"""
    )
    assert updates[-1].outcome == "finished"
    assert {step: float(value) for step, value in curve(updates).items()} == {0: 0, 3: 1.5, 10: 1.25e-120}
    assert updates[0].checkpoint.hits == bytes([0b10100000])


def test_a_last_score_is_sent_at_once_and_stands_whatever_the_exit_status(run):
    *_, last, end = run(f"{WHOLE}; echo m > outputs/model; exit 4")
    assert (last.checkpoint.step, last.outcome, end.outcome) == (10, None, "finished")
    assert end.reason == "mine exited with status 4 after it reported its last step"


def test_steps_may_be_left_out(run):
    assert curve(run("say 10 2")) == {10: 2}


def test_a_step_that_a_stop_rule_reads_must_be_reported(run):
    end = run("say 0 0; say 10 2", lambda task: setattr(task, "required_steps", [3]))[-1]
    assert end.outcome == "fault" and "before step 3" in end.reason


def test_lines_for_one_step_are_merged_even_when_one_process_runs_ahead(run):
    script = """loss() { printf '{"step": %s, "metrics": {"loss": %s}}\\n' $1 $2; }
        loss 0 3.5; loss 3 2.5; say 0 0; say 3 1; say 10 2"""
    points = [update.checkpoint for update in run(script, metrics=["top1", "loss"]) if update.checkpoint]
    expected = [{"loss": "3.5", "top1": 0}, {"loss": "2.5", "top1": 1}, {"top1": 2}]
    assert [point.metrics for point in points] == expected


def test_four_processes_may_print_the_same_lines_at_once(run, tmp_path):
    (tmp_path / "ranks.py").write_text(
        """import os
from keepgate.trainer import current
run = current()
os.fork(), os.fork()
for step in run.info["steps"]:
    print('{"step": %d, "metrics": {"top1": 1}, "pad": "%s"}' % (step, "x" * 20_000))
    run.log(step, top1=1)
try:
    while os.wait(): pass
except ChildProcessError: pass
"""
    )
    updates = run(parse_command(f"mine={sys.executable} -S {tmp_path / 'ranks.py'}"))
    assert (updates[-1].outcome, curve(updates)) == ("finished", {0: 1, 3: 1, 10: 1})
