"""What a command is given, and what is stored of all that it leaves."""

import json
import tarfile

import pytest

from keepgate_workers.log import LOG_END_BYTES
from keepgate_workers.programs import outputs, training
from tests.workers.commands import WHOLE, curve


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
    for name in ("NVIDIA_API_KEY", "CUDA_REPO_TOKEN", "LC_DB_PASS", "RUST_APP_SECRET", "OMP_PASSWORD"):
        monkeypatch.setenv(name, "s3cret")
    monkeypatch.setenv("RUST_APP_URL", "postgresql://me:s3cret@db/lab")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    monkeypatch.setenv("NVIDIA_WANTED_KEY", "given")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("HF_HOME", "/models")
    log = run(f"env; {WHOLE}", passed=["HF_HOME", "NVIDIA_WANTED_KEY"])[-1].log
    assert b"NVIDIA_TF32_OVERRIDE=0" in log and b"NVIDIA_WANTED_KEY=given" in log
    assert b"HF_HOME=/models" in log
    assert b"CUDA_VISIBLE_DEVICES=3" in log and b"s3cret" not in log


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


MODEL_AT_3 = """printf early > m; echo '{"step": 3, "model": "m"}'"""


@pytest.mark.parametrize(
    "script", [f"{MODEL_AT_3}; say 3 1", f'say 3 1 \', "snapshot": "run.json"\'; {MODEL_AT_3}']
)
def test_a_checkpoints_model_may_come_before_or_after_its_metrics(run, script):
    first, *rest = run(f"{script}; say 10 2")
    assert (first.checkpoint.metrics, first.checkpoint_model.read_text()) == ({"top1": 1}, "early")
    assert any(update.snapshot for update in rest) == ("snapshot" in script)


def test_a_checkpoint_waits_only_so_long_and_the_log_tells_of_a_model_that_came_later(run, monkeypatch):
    monkeypatch.setattr(training, "MODEL_SECONDS", 0)
    first, *_, end = run(f"say 3 1; {MODEL_AT_3}; say 10 2")
    assert (first.checkpoint.step, first.checkpoint_model) == (3, None)
    assert b"the model at step 3 was not stored" in end.log


SNAPSHOT_AT_3 = """echo '{"step": 3, "snapshot": "run.json"}'"""


def told(updates):
    return [
        each.outcome or (f"snapshot {each.snapshot[0]}" if each.snapshot else each.checkpoint.step)
        for each in updates
    ]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{SNAPSHOT_AT_3}; say 3 1; exit 1", [3, "snapshot 3", "error"]),
        (f"{SNAPSHOT_AT_3}; exit 1", ["error"]),
        (f"{SNAPSHOT_AT_3}; {MODEL_AT_3}; exit 1", [3, "error"]),
        (
            f"""say 3 1; {SNAPSHOT_AT_3}; say 10 2 ', "snapshot": "run.json"'""",
            [3, "snapshot 3", 10, "finished"],
        ),
        (f"say 3 1; {MODEL_AT_3.replace('3', '10')}; exit 1", [3, "error"]),
    ],
)
def test_no_attempt_resumes_past_a_checkpoint_that_a_rule_reads_until_that_is_whole(run, script, expected):
    assert told(run(script, lambda task: setattr(task, "required_steps", {3}))) == expected


def test_a_snapshot_is_stored_when_the_line_that_replaces_it_settles_its_checkpoint(run, monkeypatch):
    monkeypatch.setattr("keepgate_workers.programs.curve.SETTLE_SECONDS", -1)
    script = """say 3 1 ', "snapshot": "run.json"'; echo '{"step": 5, "snapshot": "run.json"}'; exit 1"""
    assert told(run(script, metrics=("top1", "loss"))) == [3, "snapshot 3", "snapshot 5", "error"]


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
