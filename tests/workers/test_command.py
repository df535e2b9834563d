"""Real processes that behave, and misbehave, as trainers do."""

import hashlib
import json
import os
import sys
import tarfile
import threading
from pathlib import Path

import psutil
import pytest

from keepgate.errors import KeepgateError
from keepgate.protocol import Report
from keepgate_workers import reports
from keepgate_workers.adapters.adapter import Split
from keepgate_workers.adapters.command import CommandAdapter
from keepgate_workers.inputs import DatasetFile
from keepgate_workers.programs import outputs, training
from keepgate_workers.programs.log import LOG_END_BYTES
from keepgate_workers.programs.registry import parse_command
from keepgate_workers.task import Task
from tests.support.waiting import eventually

PREAMBLE = """#!/bin/sh
say() { printf '{"step": %s, "metrics": {"top1": %s}%s}\\n' "$1" "$2" "$3"; }
"""
WHOLE = "say 0 0; say 3 1; say 10 2"


def registered(tmp_path, script):
    program = tmp_path / "my trainer"
    program.write_text(PREAMBLE + script)
    program.chmod(0o755)
    return parse_command(f"mine={program}")


@pytest.fixture
def run(paper, tmp_path):
    """Runs a shell script as the trainer of a sheet with checkpoints at 0, 3 and 10; gives its updates."""

    def start(script, prepare=lambda task: None, metrics=("top1",), passed=()):
        command = registered(tmp_path, script) if isinstance(script, str) else script
        trainer = {"command": "mine", "digest": command.digest(), "metrics": list(metrics)}
        sheet = paper.sheet(trainer=trainer, config={"batches": 10, "rate": 0.25}, checkpoints=[3])
        task = Task(1, 7, steps=[0, 3, 10])
        task.arm = sheet.arm("a")
        prepare(task)
        batches = CommandAdapter(command, passed).train(paper.order(sheet, tmp_path), [task])
        updates = [update for batch in batches for update in batch]
        for report, _ in reports.batches(reports.run_report(update, 0) for update in updates):
            Report.model_validate_json(report.model_dump_json())
        return updates

    return start


def halt_at(step, why):
    def prepare(task):
        def halt():
            eventually(lambda: task.step == step)
            task.halt = why

        threading.Thread(target=halt).start()

    return prepare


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
    monkeypatch.setenv("HF_HOME", "/models")
    log = run(f"env; {WHOLE}", passed=["HF_HOME"])[-1].log
    assert b"HF_HOME=/models" in log
    assert b"CUDA_VISIBLE_DEVICES=3" in log and b"s3cret" not in log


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
        ("say 0 0." + "9" * 90, "fault", "too many digits", []),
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


@pytest.mark.parametrize(
    "names",
    [
        ["model/weights.bin", "model/config.json"],
        [
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
            "model.safetensors.index.json",
        ],
        ["pytorch_model.bin", "config.json"],
        ["model.pt", "model.json", "plots/a b.png"],
    ],
)
def test_a_model_of_several_files_is_stored_whole(run, tmp_path, names):
    writes = "; ".join(f'mkdir -p "$(dirname "{name}")"; echo "{name}" > "{name}"' for name in names)
    end = run(f"cd outputs; {writes}; {WHOLE}")[-1]
    assert end.model == end.outputs["outputs.tar"] and end.weights
    outputs.lay_out(end.model, tmp_path / "again")
    assert [(tmp_path / "again" / name).read_text().strip() for name in names] == names


def test_a_model_may_be_a_link_by_its_whole_path_and_have_any_extension(run):
    end = run(f'cd outputs; echo best > ten; ln -s "$KEEPGATE_RUN/outputs/ten" model.out; {WHOLE}')[-1]
    assert end.model.read_text() == "best\n"


def test_the_model_at_a_checkpoint_is_stored_as_it_was_then(run):
    updates = run("""printf early > m; say 3 1 ', "model": "m"'; sleep 0.3; printf late > m; say 10 2""")
    assert updates[0].checkpoint_model.read_text() == "early"


def test_a_run_with_no_model_says_so(run):
    end = run(f"echo x > outputs/notes.txt; {WHOLE}")[-1]
    assert (end.outcome, end.model, end.reason) == (
        "finished",
        None,
        "mine left no model in $KEEPGATE_RUN/outputs",
    )


def test_it_is_handed_the_model_to_start_from(run, tmp_path):
    (tmp_path / "earlier").write_text("6")
    updates = run("say 10 $(cat start)", lambda task: setattr(task, "start", tmp_path / "earlier"))
    assert curve(updates) == {10: 6}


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


def test_it_runs_from_a_copy_of_just_what_is_pinned(run, tmp_path):
    (tmp_path / "helper.sh").write_text("score=2")
    script = '. "$(dirname "$0")/helper.sh"; say 10 $score'
    assert run(script)[-1].outcome == "error"


def test_a_virtual_environments_python_keeps_its_packages_behind_env(run, tmp_path):
    (tmp_path / "t.py").write_text("import psutil, keepgate.trainer as t; t.current().log(10, top1=2)")
    assert curve(run(parse_command(f"mine=env A=1 {sys.executable} {tmp_path / 't.py'}"))) == {10: 2}


def test_a_folder_is_pinned_whole_and_an_edit_after_the_review_is_refused(run, tmp_path):
    helper = tmp_path / "lib" / "deep" / "helper.sh"
    helper.parent.mkdir(parents=True)
    helper.write_text("score=2")
    program = registered(tmp_path, '. "$(dirname "$0")/lib/deep/helper.sh"; say 10 $((score + $#))').words[0]
    command = parse_command(f"mine='{program}' + {tmp_path / 'lib'}")
    assert curve(run(command)) == {10: 2}
    (tmp_path / "1").rename(tmp_path / "first")
    with pytest.raises(KeepgateError, match="no longer the code that the sheet pins"):
        run(command, lambda task: helper.write_text("score=99"))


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
    assert (list(end.outputs), end.model) == (["kept.txt", "outputs.tar"], None)
    with tarfile.open(end.outputs["outputs.tar"]) as archive:
        assert archive.getnames() == ["..hidden", "a\udcff\nb", "folder", "kept.txt"]
    assert b"outputs/model was not stored" in end.log


def test_outputs_that_are_a_link_to_elsewhere_are_not_stored(run):
    assert run(f"echo x > ../secret; rmdir outputs; ln -s .. outputs; {WHOLE}")[-1].outputs == {}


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
        ("x=sh + nowhere", "no file or folder nowhere"),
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

    def open_slice():
        (tmp_path / "slice").write_text("sealed words")
        return Split(DatasetFile(tmp_path / "slice", 16), 2, is_sealed=True)

    def start(script):
        command = registered(tmp_path, script)
        trainer = {"command": "mine", "digest": command.digest(), "metrics": ["top1"]}
        sheet = paper.sheet(trainer=trainer, config={"batches": 10}, fresh={"f": "top1 > losses(unigram)"})
        task = Task(1, 7)
        task.arm = sheet.arm("a")
        models = {task: command.words[0]}
        return next(CommandAdapter(command).score(paper.order(sheet, tmp_path), models, open_slice))

    return start


ON_THE_PANEL = """grep -q sealed panel.safetensors || { say 10 1 ', "hits": "0101"'; exit; }"""


def test_a_command_that_cannot_score_the_panel_never_sees_the_slice(score, tmp_path):
    with pytest.raises(KeepgateError, match=r"does not give losses\(unigram\)"):
        score("say 10 1")
    assert not (tmp_path / "slice").exists()


def test_a_score_on_the_slice_stands_whatever_the_exit_status(score):
    assert score(f"""{ON_THE_PANEL}; say 10 0 ', "hits": "00"'; exit 1""").metrics == {"top1": 0}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exit 3", "status 3"),
        ("say 0 1", "did not report step 10"),
        ("""say 10 '"sealed words"'""", "reported wrongly"),
    ],
)
def test_a_failure_to_score_says_why_and_neither_quotes_nor_keeps_the_slice(score, tmp_path, script, words):
    with pytest.raises(KeepgateError, match=words) as failure:
        score(f"{ON_THE_PANEL}; cat panel.safetensors; echo; {script}")
    assert "sealed words" not in str(failure.value)
    assert not (tmp_path / "scoring").exists()
