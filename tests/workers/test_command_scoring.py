"""A command that scores its model on a sealed slice."""

import pytest

from keepgate.errors import KeepgateError
from keepgate_workers.adapters.command import CommandAdapter
from keepgate_workers.inputs import DatasetFile
from keepgate_workers.order import Split
from keepgate_workers.task import Task
from tests.workers.commands import registered


@pytest.fixture
def score(paper, tmp_path):
    """Has a shell script score a model on a sealed slice, for a fresh rule that reads top1 and hits."""

    def open_slice():
        (tmp_path / "slice").write_text("sealed words")
        return Split(DatasetFile(tmp_path / "slice", 16), 2, is_sealed=True)

    def start(script, *other_models, rule="top1 > losses(unigram)", metrics=("top1",)):
        command = registered(tmp_path, script)
        trainer = {"command": "mine", "digest": command.digest(), "metrics": list(metrics)}
        sheet = paper.sheet(trainer=trainer, config={"batches": 10}, fresh={"f": rule})
        models = {Task(run, 7): model for run, model in enumerate([command.words[0], *other_models], 1)}
        for task in models:
            task.arm = sheet.arm("a")
        return next(CommandAdapter(command).score(paper.order(sheet, tmp_path), models, open_slice))

    return start


ON_THE_PANEL = """grep -q sealed panel.safetensors || { say 10 1 ', "hits": "0101"'; exit; }"""


def test_a_command_that_cannot_score_the_panel_never_sees_the_slice(score, tmp_path):
    with pytest.raises(KeepgateError, match=r"does not give losses\(unigram\)"):
        score("say 10 1")
    assert not (tmp_path / "slice").exists()


@pytest.mark.parametrize("rule", ["loss[novel] < 2", "wins(loss, unigram) > 0"])
def test_the_rows_of_another_metric_do_not_open_the_slice(score, tmp_path, rule):
    line = """echo '{"step": 10, "metrics": {"top1": 2, "loss": 1}, "hits": "0101"}'"""
    with pytest.raises(KeepgateError, match="does not give"):
        score(line, rule=rule, metrics=("top1", "loss"))
    assert not (tmp_path / "slice").exists()


def test_one_model_that_was_cut_short_spends_no_slice(score, tmp_path):
    (tmp_path / "cut").write_text("half")
    with pytest.raises(KeepgateError, match="status 3"):
        score(f"grep -qx half model && exit 3; {ON_THE_PANEL}", tmp_path / "cut")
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
