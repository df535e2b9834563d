"""What a lab's `train` and `predict` may be, find and leave."""

import json
import shutil
from dataclasses import replace

import pytest

from keepgate.trainer import Run
from keepgate_workers.sandbox import bubblewrap
from keepgate_workers.task import Task
from tests.labcode.folders import write
from tests.workers.lab_code import PREDICT, SAVE


def test_a_ready_executable_serves_as_a_command(either):
    order = either.order({"bin/fit": f"#!/bin/sh\n{SAVE}"}, {"train": "./bin/fit"})
    *_, (end,) = either.adapter.train(order, [either.task])
    assert end.outcome == "finished" and end.model


def test_a_script_in_a_subfolder_imports_the_projects_packages(table):
    files = {"src/inner.py": "", "outer.py": "", "scripts/fit.py": "import inner, outer"}
    assert table.train(files, trainer={"train": "python scripts/fit.py"}).outcome == "finished"


@pytest.mark.parametrize(
    "command", ["fit.py", "uv run --frozen fit.py", "uv run -m fit", "./fit.sh", "my-fit"]
)
def test_a_command_may_be_typed_as_in_the_projects_folder(table, command):
    files = {
        "fit.py": "import sys\ndef main(): open(sys.argv[1], 'w').write('1')\n"
        "if __name__ == '__main__': main()",
        "fit.sh": 'echo 1 > "$1"',
        "pyproject.toml": 'project = {name = "fit", version = "1", scripts = {my-fit = "fit:main"}}',
    }
    end = table.train(files, trainer={"train": command + " $KEEPGATE_RUN/outputs/model"})
    assert (end.outcome, end.reason) == ("finished", "")


def test_a_snapshot_may_lie_anywhere_and_be_rewritten_at_once(table):
    train = """import pathlib, time
from keepgate.trainer import HANDED_OVER, current
run, last = current(), pathlib.Path("last.pt")
for step in (1, 2):
    last.write_text(str(step))
    run.log_snapshot(step, last)
while list(run.folder.glob(HANDED_OVER + "*")):
    time.sleep(0.01)
"""
    assert table.train({"train.py": train}, trainer={"train": "train.py"}).outcome == "finished"
    step, state = [update.snapshot for update in table.updates if update.snapshot][-1]
    assert (step, state.read_text()) == (2, "2")


def test_a_relative_path_means_what_it_does_to_open(tmp_path, monkeypatch, capsys):
    write(tmp_path, {"run/run.json": '{"seed": 1}', "run/config.json": "{}", "run/snapshot": "old"})
    monkeypatch.chdir(write(tmp_path / "code", {"snapshot": "new"}))
    Run(tmp_path / "run").log_snapshot(20, "snapshot")
    assert (tmp_path / "run" / json.loads(capsys.readouterr().out)["snapshot"]).read_text() == "new"


def test_links_within_the_outputs_reach_predict_and_no_file_is_too_old_for_a_zip(table):
    train = 'cd "$KEEPGATE_RUN/outputs"; mkdir ten; echo w > ten/w; ln -s ten best; ln -s "$PWD/ten/w" last'
    is_recent = '[ -z "$(find . "$KEEPGATE_RUN" ! -type l ! -newermt 1980-01-02)" ]'
    predict = f'{is_recent} && cd "$KEEPGATE_RUN/outputs" && cmp best/w last && {PREDICT}'
    assert table.train({"train.sh": train, "predict.sh": predict}).outcome == "finished"


def test_a_model_that_was_saved_elsewhere_is_named_as_the_cause(table):
    end = table.train({"train.sh": "mkdir outputs; echo w > outputs/model", "predict.sh": "exit 1"})
    assert end.reason.startswith("train left no model in $KEEPGATE_RUN/outputs; predict failed")


def test_a_training_that_is_killed_after_its_last_step_has_no_earlier_model_scored(table):
    script = f"""{SAVE}\necho '{{"step": 10, "metrics": {{"loss": 1}}}}'; kill -9 $$"""
    end = table.train({"train.sh": script}, trainer={"metrics": ["loss"]}, config={"batches": 10})
    assert (end.outcome, end.model, end.checkpoint) == ("error", None, None)


def test_it_saves_on_sigterm_in_the_sandbox(table):
    script = """save() { printf kept > $KEEPGATE_RUN/s; echo '{"step": 2, "snapshot": "s"}'; exit 0; }
        trap save TERM; sleep 60 & echo '{"step": 0, "metrics": {"loss": 1}}'; wait"""
    order = table.order({"train.sh": script}, {"metrics": ["loss"]}, config={"batches": 9})
    batches = table.adapter.train(order, [table.task])
    assert next(batches)[0].checkpoint.metrics == {"loss": 1}
    table.task.halt = "gave_back"
    assert next(batches)[0].snapshot[1].read_text() == "kept"
    assert next(batches)[0].outcome == "gave_back"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (PREDICT.replace("dog", "cow"), "row 2 has `cow`"),
        (PREDICT.replace("dog\\n", ""), "row 4 has none"),
        ("echo it broke; exit 3", "status 3: its output ends: it broke"),
        ('ln -s "$KEEPGATE_RUN/inputs.parquet" "$KEEPGATE_RUN/predictions.parquet"', "left no predictions"),
    ],
)
def test_bad_predictions_are_a_fault_that_names_the_first(table, script, words):
    end = table.train({"predict.sh": script})
    assert (end.outcome, end.checkpoint) == ("fault", None) and words in end.reason


@pytest.mark.parametrize("most_copied", [0, 500])
def test_what_a_program_does_to_its_code_reaches_no_other(either, monkeypatch, most_copied):
    monkeypatch.setattr(bubblewrap, "MOST_FILES_COPIED", most_copied)
    spoil = "cat deep/data; ls -A . deep; echo spoilt > deep/data; rm gone; mv deep moved; touch new"
    files = {"deep/data": "as reviewed\n", "gone": ""}
    order = either.order(files | {"train.sh": f"{spoil}; {SAVE}", "predict.sh": f"{spoil}; {PREDICT}"})
    other = Task(2, 8, list(either.task.steps))
    other.arm = either.task.arm
    ends = [update for batch in either.adapter.train(order, [either.task, other]) for update in batch]
    seen = ["as", "reviewed", ".:", "deep", "gone", "predict.sh", "train.sh", "deep:", "data"]
    assert [end.log.decode().split() for end in ends] == [2 * seen, 2 * seen]


@pytest.mark.parametrize("has_overlays", [True, False])
def test_code_of_many_files_runs_whether_or_not_bwrap_has_overlays(
    table, tmp_path, monkeypatch, has_overlays
):
    monkeypatch.setattr(bubblewrap, "MOST_FILES_COPIED", 0)
    if not has_overlays:
        script = f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1; esac; exec {shutil.which("bwrap")} "$@"'
        old = write(tmp_path, {"bwrap": script})
        (old / "bwrap").chmod(0o755)
        sandbox = bubblewrap.Bubblewrap(table.adapter.sandbox.home, str(old / "bwrap"))
        table.adapter = replace(table.adapter, sandbox=sandbox)
    end = table.train({"fit.sh": SAVE}, trainer={"train": "./fit.sh"})
    assert (end.outcome, end.reason) == ("finished", "")
    cache = table.last_order.dataset.cache
    cache.trim(0)
    assert not list(cache.folder.iterdir())
