"""Real processes that behave, and misbehave, as trainers do."""

import hashlib
import json
import os
import threading
from pathlib import Path

import psutil
import pytest

from keepgate.errors import KeepgateError
from keepgate.protocol import Report
from keepgate_workers import reports
from keepgate_workers.adapters import command
from keepgate_workers.adapters.output import LOG_END_BYTES, StepLines
from keepgate_workers.adapters.registry import parse_command
from keepgate_workers.inputs import Cache, Dataset
from keepgate_workers.task import Task
from tests.support.waiting import eventually

PREAMBLE = """#!/bin/sh
say() { printf '{"step": %s, "metrics": {"top1": %s}%s}\\n' "$1" "$2" "$3"; }
"""
WHOLE = "say 0 0; say 3 1; say 10 2"


@pytest.fixture
def run(paper, tmp_path):
    """Runs a shell script as the trainer of a sheet with checkpoints at 0, 3 and 10; gives its updates."""

    def start(script, prepare=lambda task: None):
        program = tmp_path / "my trainer"
        program.write_text(PREAMBLE + script)
        program.chmod(0o755)
        registered = parse_command(f"mine={program}")
        trainer = {"command": "mine", "digest": registered.digest(), "metrics": ["top1"]}
        sheet = paper.sheet(trainer=trainer, config={"batches": 10, "rate": 0.25}, checkpoints=[3])
        task = Task(1, 7, steps=[0, 3, 10])
        task.arm = sheet.arm("a")
        prepare(task)
        dataset = Dataset(paper.manifest, lambda digest, to: to.write_bytes(paper.files[digest]), Cache())
        updates = [
            u for batch in command.train(registered, sheet, dataset, task, tmp_path / "run") for u in batch
        ]
        for report, _ in reports.batches(reports.run_report(update, 0) for update in updates):
            Report.model_validate_json(report.model_dump_json())
        return updates

    return start


def curve(updates):
    return {u.checkpoint.step: u.checkpoint.metrics["top1"] for u in updates if u.checkpoint}


def test_it_gets_files_and_leaves_a_log_and_outputs(run, paper):
    updates = run(
        f"echo hello; echo warning >&2; cp *.json panel.* outputs; echo m > outputs/model.bin; {WHOLE}"
    )
    end = updates[-1]
    assert (end.outcome, curve(updates)) == ("finished", {0: 0, 3: 1, 10: 2})
    assert end.model.read_text() == "m\n"
    assert b"hello" in end.log and b"warning" in end.log
    assert json.loads(end.outputs["config.json"].read_text()) == {"batches": 10, "rate": 0.25}
    given = json.loads(end.outputs["run.json"].read_text())
    assert (given["seed"], given["steps"], given["resume_step"]) == (7, [0, 3, 10], None)
    assert end.outputs["panel.safetensors"].read_bytes() == paper.files[paper.manifest["panel"]["file"]]


def test_it_sees_no_secret(run, monkeypatch):
    for name in ("KEEPGATE_TOKEN", "KEEPGATE_DATABASE_URL", "CELERY_BROKER_URL", "PGPASSWORD", "MY_COPY"):
        monkeypatch.setenv(name, "s3cret")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    log = run(f"env; {WHOLE}")[-1].log
    assert b"CUDA_VISIBLE_DEVICES=3" in log and b"s3cret" not in log


@pytest.mark.parametrize(
    ("script", "outcome", "reason", "steps"),
    [
        ("say 0 0; say 3 1; exit 0", "error", "status 0 before it reported step 10", [0, 3]),
        (f"{WHOLE}; exit 4", "error", "status 4", [0, 3]),
        ("say 0 0; kill -9 $$", "error", "status 137", [0]),
        ("say 0 0; say 3 NaN; say 3 NaN; say 10 2", "fault", "top1 is NaN at step 3", [0, 3]),
        ("say 0 0; say 3 1; say 10 null", "fault", "top1 is NaN at step 10", [0, 3, 10]),
        ("say 0 -Infinity", "fault", "-Infinity", [0]),
        ("say 0 0; say 10 2", "fault", "before the checkpoint at step 3", [0]),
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
        say 0 0 ', "hits": "1010"'; say 0 9; say 2 9; say 11 9; say -1 9
        printf '{"step": 3, "metrics": {"top1": 1.50, "other": "x"}}\r\n'
        printf '{"step": 10, "metrics": {"top1": 1.25e-120}}'"""
    )
    assert updates[-1].outcome == "finished"
    assert {step: float(value) for step, value in curve(updates).items()} == {0: 0, 3: 1.5, 10: 1.25e-120}
    assert updates[0].checkpoint.hits == bytes([0b10100000])


def test_a_line_may_arrive_in_pieces():
    lines = StepLines()
    text = b'noise\n{"step": 5}\n{"step": 6}'
    found = [line["step"] for chunk in [*(bytes([byte]) for byte in text), b""] for line in lines.feed(chunk)]
    assert found == [5, 6]


def test_huge_output_leaves_a_bounded_log(run):
    flood = "yes | head -c 20000000 >&2; head -c 20000000 /dev/zero; echo"
    end = run(f"echo first; sleep 0.1; {flood}; {WHOLE}; echo last")[-1]
    assert end.outcome == "finished"
    assert end.log.startswith(b"first") and b"last\n" in end.log
    assert len(end.log) < 2 * LOG_END_BYTES + 100


def test_only_plain_files_in_its_own_folder_are_stored(run):
    end = run(
        f"""echo x > ../secret; cd outputs; ln -s ../../secret model; mkfifo pipe; mkdir folder
        touch ..hidden "$(printf 'a\\377\\nb')" kept.txt; {WHOLE}"""
    )[-1]
    assert (list(end.outputs), end.model) == (["kept.txt"], None)
    assert b"outputs/model was not stored" in end.log


def test_outputs_that_are_a_link_to_elsewhere_are_not_stored(run):
    assert run(f"echo x > ../secret; rmdir outputs; ln -s .. outputs; {WHOLE}")[-1].outputs == {}


def pids(tmp_path):
    return [int(pid) for pid in (tmp_path / "run" / "pids").read_text().split()]


def test_children_left_running_end_with_the_command(run, tmp_path):
    end = run(f"sleep 300 & echo $! > pids; (setsid sleep 300 & echo $! >> pids); {WHOLE}")[-1]
    assert end.outcome == "finished"
    assert [psutil.pid_exists(pid) for pid in pids(tmp_path)] == [False, False]


def test_a_stop_ends_a_command_that_ignores_signals(run, tmp_path):
    def stop_soon(task):
        def stop():
            eventually(lambda: task.step == 1)
            task.halt = "stopped"

        threading.Thread(target=stop).start()

    updates = run("trap '' TERM INT; echo $$ > pids; say 0 0; say 1 0; sleep 300", stop_soon)
    assert (updates[-1].outcome, curve(updates)) == ("stopped", {0: 0})
    assert not psutil.pid_exists(*pids(tmp_path))


def test_a_stop_rule_ends_the_command_at_its_checkpoint(run):
    def with_rule(task):
        task.stop_rule = lambda point: "stalled" if point.step == 3 else None

    updates = run(f"{WHOLE}; sleep 300", with_rule)
    assert (updates[-1].outcome, curve(updates)) == ("stopped", {0: 0, 3: 1})


def test_it_resumes_from_its_snapshot(run):
    def resumed(task):
        task.steps, task.step, task.snapshot = [10], 3, b"41"

    script = """grep -q '"resume_step": 3' run.json || exit 1
        printf later > s5; echo '{"step": 5, "snapshot": "s5"}'; say 10 $(($(cat snapshot) + 1))"""
    updates = run(script, resumed)
    assert (updates[0].snapshot, curve(updates)) == ((5, b"later"), {10: 42})


def test_the_digest_follows_content_and_arguments_but_not_place(tmp_path):
    here, there = tmp_path / "a.sh", tmp_path / "b.sh"
    for path in (here, there):
        path.write_text("#!/bin/sh\n")
        path.chmod(0o755)
    assert parse_command(f"x={here}").digest() == hashlib.sha256(b"#!/bin/sh\n").hexdigest()
    registered = parse_command(f"x=sh {here} --fast")
    before = registered.digest()
    assert before == parse_command(f"x=sh {there} --fast").digest()
    assert before != parse_command(f"x=sh {here} --slow").digest()
    changed = here.stat().st_ctime_ns
    eventually(lambda: here.write_text("#!/bin/ok\n") and here.stat().st_ctime_ns != changed)
    assert registered.digest() != before


@pytest.mark.parametrize(
    ("registration", "message"),
    [
        ("sh", "NAME=PROGRAM"),
        ("=sh", "NAME=PROGRAM"),
        ("discrete=sh", "built-in"),
        ("x=sh 'open", "cannot read"),
        (f"x={os.devnull}", "not an executable"),
        (f"x={Path(__file__)}", "marked executable"),
    ],
)
def test_a_bad_registration_names_its_cause(registration, message):
    with pytest.raises(KeepgateError, match=message):
        parse_command(registration)


@pytest.fixture
def score(paper, tmp_path):
    """Has a shell script score a model on a sealed slice, for a fresh rule that reads top1 and hits."""

    def start(script):
        program = tmp_path / "scorer"
        program.write_text(PREAMBLE + script)
        program.chmod(0o755)
        registered = parse_command(f"mine={program}")
        trainer = {"command": "mine", "digest": registered.digest(), "metrics": ["top1"]}
        sheet = paper.sheet(trainer=trainer, config={"batches": 10}, fresh={"f": "top1 > losses(unigram)"})
        task = Task(1, 7)
        task.arm = sheet.arm("a")
        dataset = Dataset(paper.manifest, lambda digest, to: to.write_bytes(paper.files[digest]), Cache())
        split = command.Split(b"sealed words", 2, is_sealed=True)
        point = command.score(registered, sheet, dataset, task, program, split, tmp_path / "run")
        command.require_fresh_scores(sheet, task, point)
        return point

    return start


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exit 3", "status 3"),
        ("say 0 1", "did not report step 10"),
        ("say 10 1", r"does not give losses\(unigram\)"),
        ("""say 10 1 ', "hits": "0101"'""", "2 digits"),
    ],
)
def test_a_failure_to_score_says_why_and_neither_quotes_nor_keeps_the_slice(score, tmp_path, script, words):
    with pytest.raises(KeepgateError, match=words) as failure:
        score(f"cat panel.safetensors; echo; {script}")
    assert "sealed words" not in str(failure.value)
    assert not (tmp_path / "run").exists()
