"""What a sheet can ask for, through a real service and worker."""

import importlib.resources
import json
from pathlib import Path

import pytest
import yaml

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate_kernels.device import open_device
from keepgate_workers.adapters import builtin
from keepgate_workers.replay import continue_text, generate, replay
from tests.support.small import sample_text, sheet_text

EXAMPLES = Path(__file__).parents[2] / "examples"
SHIPPED = importlib.resources.files("keepgate_sheets")
# test_demo.py and test_hinge.py run these, and check more.
RUN_ELSEWHERE = {"demo.yaml", "float-hinge.yaml"}
ONLY_TRAINS = """#!/bin/sh
test -f training.safetensors || { echo no training split; exit 1; }
cp run.json outputs/model
seed=$(grep -o '"seed": [0-9]*' run.json | cut -d' ' -f2)
for step in 0 200; do echo '{"step": '$step', "metrics": {"top1": '$((400 + seed))'}}'; done
"""
LEARNS = {"learns": "accepted > 0 and top8 > 0"}


@pytest.fixture(scope="module")
def lab(working_lab):
    return working_lab


@pytest.fixture(scope="module")
def trained(lab):
    lab.decide(sheet_text("trained", checkpoints=[50]))
    return lab.runs("trained")


def test_a_sheet_starts_from_an_earlier_record_or_only_evaluates_it(lab, trained):
    config = {"start": {"sheet": "trained", "arm": "a"}}
    lab.decide(sheet_text("onward", config=config, arms={"look": {"batches": 0}, "more": {"batches": 300}}))
    runs = lab.runs("onward")
    for seed in (1, 2):
        earlier, look, more = trained["a", seed], runs["look", seed], runs["more", seed]
        assert [point["step"] for point in look["checkpoints"]] == [0]
        assert look["model_digest"] == more["record"]["start_digest"] == earlier["model_digest"]
        assert (
            look["metrics"]["loss"] == more["checkpoints"][0]["metrics"]["loss"] == earlier["metrics"]["loss"]
        )
        assert more["model_digest"] != earlier["model_digest"]
    assert all(replay(lab.author, runs[arm, 1]["id"])["matches"] for arm in ("look", "more"))


def test_a_stop_rule_reads_the_guard_and_ends_one_arm(lab):
    arms = {"guarded": {"guard": {"rows": 200, "every": 10}}, "plain": {}}
    stops = {"audited": "audits >= 5 and wins(unigram) >= 0"}
    sheet = lab.decide(sheet_text("guarded", arms=arms, checkpoints=[20, 60, 100], stops=stops, seeds=[1]))
    guarded, plain = (lab.runs("guarded")[arm, 1] for arm in arms)
    assert sheet["arms"]["guarded"]["verdict"] == "diagnostic_stop"
    assert (guarded["record"]["stop_rule"], guarded["step"]) == ("audited", 60)
    assert (plain["status"], plain["step"]) == ("finished", 200)
    replayed = replay(lab.author, guarded["id"])
    assert replayed["matches"] and replayed["replayed_digest"] == guarded["model_digest"]


@pytest.mark.parametrize(("rule", "verdict"), [("top8 > 0", "KEEP"), ("wins(trigram) > 400", "negative")])
def test_a_would_be_keep_is_scored_on_another_slice(lab, rule, verdict):
    name = f"fresh-{verdict.lower()}"
    # The jump rule learns each token's successor from any start, so the verdict holds on any draw.
    config = {"rule": "jump", "read": "port", "passes": 1}
    sheet = lab.decide(sheet_text(name, config=config, bars=LEARNS, fresh={"again": rule}, seeds={"draw": 2}))
    assert (sheet["verdict"], sheet["judgement"]["basis"]) == (verdict, "practice")
    (entry,) = lab.owner.ledger(sheet=name, kind="slice_scored")
    runs = lab.runs(name)
    assert sorted(seed for _, seed in runs) == sorted(sheet["release"]["seeds"])
    for score in entry["data"]["scores"]:
        on_panel = runs[score["arm"], score["seed"]]["record"]["checkpoints"][-1]
        assert score["by_row"] != on_panel["by_row"]


def test_a_cuda_sheet_waits_for_a_gpu(lab):
    waiting = lab.launch(sheet_text("needs-gpu", device="cuda"))
    lab.decide(sheet_text("overtakes", seeds=[1]))
    sheet = lab.owner.sheet(waiting)
    assert (sheet["state"], lab.runs(waiting)) == ("released", {})
    assert "GPU" in sheet["waiting"]
    lab.owner.revoke(waiting)


def test_the_example_command_earns_its_keep(lab):
    text = (EXAMPLES / "count_trainer.yaml").read_text().replace("batch_rows: 1000", "batch_rows: 100")
    sheet = lab.decide(text)
    assert (sheet["verdict"], sheet["standing"]) == ("KEEP", "provisional")
    assert {effect["unit"] for effect in sheet["judgement"]["effects"]} == {"document"}
    run = lab.runs("count-trainer")["two_tokens", sheet["release"]["seeds"][0]]
    assert b"contexts of up to 2 tokens" in lab.author.download(f"/v1/runs/{run['id']}/log")
    model = lab.author.download(f"/v1/runs/{run['id']}/outputs/model.json", sha256=run["model_digest"])
    assert len(json.loads(model)) == run["metrics"]["contexts"]
    with pytest.raises(KeepgateError, match="trained by the program counts"):
        replay(lab.author, run["id"])


def test_a_command_on_the_host_is_no_rehearsal_and_confirms_on_a_sealed_slice(lab):
    sheet = yaml.safe_load((EXAMPLES / "count_trainer.yaml").read_text())
    sheet |= {"name": "counts-fresh", "arms": {"a": {"context": 1, "batch_rows": 100}}}
    sheet["fresh"] = {"again": "wins(unigram) > losses(unigram) and beats(unigram) and contexts > 1"}
    decided = lab.decide(json.dumps(sheet))
    assert (decided["verdict"], decided["judgement"]["basis"], decided["rehearsal"]) == (
        "KEEP",
        "fresh",
        False,
    )
    assert [each["state"] for each in lab.owner.dataset("text")["slices"]].count("spent") == 1
    (entry,) = lab.owner.ledger(sheet="counts-fresh", kind="slice_scored")
    for score in entry["data"]["scores"]:
        record = lab.runs("counts-fresh")["a", score["seed"]]["record"]["checkpoints"][-1]
        assert score["metrics"]["contexts"] == record["metrics"]["contexts"]
        assert score["by_row"] != record["by_row"]


def test_a_command_that_cannot_score_a_model_spends_no_slice(lab, tmp_path):
    program = tmp_path / "trainer"
    program.write_text(ONLY_TRAINS)
    program.chmod(0o755)
    trainer = {"command": "only-trains", "digest": sha256_hex(ONLY_TRAINS.encode()), "metrics": ["top1"]}
    with lab.start_worker(commands=f"only-trains={program}"):
        sheet = lab.decide(sheet_text("unscored", trainer=trainer, fresh={"again": "top1 > unigram.top1"}))
    assert sheet["verdict"] == "blocked"
    assert not list(lab.owner.ledger(sheet="unscored", kind="slice_opened"))
    reasons = [entry["data"]["reason"] for entry in lab.owner.ledger(sheet="unscored", kind="attempt_ended")]
    assert len(reasons) == 3 and all("no training split" in reason for reason in reasons)


def test_the_same_weights_with_different_side_files_are_one_model(lab, tmp_path):
    script = ONLY_TRAINS.replace("outputs/model", "outputs/model.json; echo same > outputs/model.bin")
    program = tmp_path / "trainer"
    program.write_text(script)
    program.chmod(0o755)
    trainer = {"command": "same", "digest": sha256_hex(script.encode()), "metrics": ["top1"]}
    with lab.start_worker(commands=f"same={program}"):
        assert lab.decide(sheet_text("same-weights", trainer=trainer))["verdict"] == "inconclusive"
    first, second = (run["record"] for run in lab.runs("same-weights").values())
    assert first["model_digest"] != second["model_digest"]
    assert first["weights_digest"] == second["weights_digest"]


def test_generate_continues_a_prompt_from_the_export(lab, trained):
    run = trained["a", 1]
    short, long = (generate(lab.author, run["id"], "ba 日本\udc80", count) for count in (5, 40))
    assert short["token_ids"] == long["token_ids"][:5] and len(long["token_ids"]) == 40
    assert long["text"] and long["tokens_per_second"] > 0 and long["model_digest"] == run["model_digest"]
    model = lab.author.download(f"/v1/runs/{run['id']}/model")
    model = builtin.load(open_device("host"), "discrete", model, dataset=None)
    by_ids = continue_text(model, None, "5 17", 3)
    assert by_ids["text"].split() == list(map(str, by_ids["token_ids"]))
    with pytest.raises(KeepgateError, match="as ids below"):
        continue_text(model, None, "words", 3)


def test_a_record_comes_with_sample_text(lab, trained):
    run = trained["a", 1]["id"]
    samples = json.loads(lab.author.download(f"/v1/runs/{run}/outputs/samples.json"))["samples"]
    assert len(samples) == 3 and all(sample["prompt"] in sample_text() for sample in samples)
    assert generate(lab.author, run, samples[0]["prompt"], 32)["text"].startswith(samples[0]["text"])


def test_replay_finds_a_record_that_training_does_not_give(lab, trained, monkeypatch):
    run = lab.author.run(trained["a", 1]["id"])
    steps = []
    honest = replay(lab.author, run["id"], lambda step, last: steps.append((step, last)))
    assert (honest["matches"], honest["checkpoints"], steps[-1]) == (True, 3, (200, 200))
    monkeypatch.setattr(lab.author, "run", lambda _: run)
    run["record"]["checkpoints"][1]["metrics"]["top1"] += 1
    found = replay(lab.author, run["id"])
    assert not found["matches"] and [(d["step"], d["metric"]) for d in found["differences"]] == [(50, "top1")]
    run["record"]["checkpoints"][1]["metrics"]["top1"] -= 1
    run["record"]["model_digest"] = trained["a", 2]["model_digest"]
    assert not replay(lab.author, run["id"])["matches"]


@pytest.mark.parametrize("name", sorted({path.name for path in SHIPPED.glob("*.yaml")} - RUN_ELSEWHERE))
def test_every_shipped_sheet_runs_as_a_small_rehearsal(lab, name):
    sheet = yaml.safe_load((SHIPPED / name).read_text()) | {"device": "host", "seeds": {"draw": 2}}
    for arm in sheet["arms"].values():
        config = {"trainer": sheet["trainer"]} | sheet.get("config", {}) | arm
        if config["trainer"] != "ngram" and config.get("rule") != "jump":
            arm["batches"] = config.get("batches", 2048) // 128
    sheet["checkpoints"] = [step // 128 for step in sheet.get("checkpoints", [])]
    decided = lab.decide(json.dumps(sheet))
    assert set(decided["runs"]) <= {"finished", "stopped"}
    assert decided["verdict"] != "blocked", decided["judgement"]["reason"]
