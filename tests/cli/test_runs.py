import csv
import hashlib
import json
import re
from pathlib import Path

import pytest

from keepgate import Client
from keepgate.client import ServiceError
from keepgate.errors import KeepgateError
from keepgate_workers.programs.registry import parse_command
from tests.support.small import sample_text, sheet_text

FAILS_UNTIL_MENDED = """#!/bin/sh
test -f "$1" || exit 1
cp run.json outputs/model
seed=$(grep -o '"seed": [0-9]*' run.json | cut -d' ' -f2)
for step in 0 200; do echo '{"step": '$step', "metrics": {"top1": '$((400 + seed))'}}'; done
"""
MANUAL = Path(__file__).parents[2] / "docs/cli.md"


@pytest.fixture(scope="module")
def run(lab):
    lab.decide(sheet_text("done"))
    return lab.runs("done")["a", 1]


def test_watch_and_report_give_the_verdict(lab, run, author):
    verdict = lab.owner.sheet("done")["verdict"]
    assert author.json("watch done")["verdict"] == verdict
    assert f"Verdict: {verdict} (rehearsal)" in author("watch done")
    assert author("sheet report done").startswith(f"# done: {verdict}")


def test_runs_as_a_table_json_and_csv(run, author):
    assert sorted(each["seed"] for each in author.json("runs --sheet done")["items"]) == [1, 2]
    assert author("runs done").count("200/200") == 2
    assert sorted(row["seed"] for row in csv.DictReader(author("runs done --csv").splitlines())) == ["1", "2"]
    assert author("runs done --status failed") == "No runs.\n"
    assert author("runs done --verdict keep") == author("runs done --verdict KEEP")
    assert "did you mean `done`?" in author.refused("runs dnoe")


def test_a_record_and_its_model(run, author):
    assert run["model_digest"] in author("run", run["id"], "--model", "model.safetensors")
    assert hashlib.sha256(Path("model.safetensors").read_bytes()).hexdigest() == run["model_digest"]


def test_generate_and_replay(run, author):
    assert len(author.json("generate --prompt ba --tokens 5", run["id"])["token_ids"]) == 5
    assert author.json("replay", run["id"])["replayed_digest"] == run["model_digest"]
    assert "999" in author.refused("replay 999")


def test_pods_and_costs(run, owner):
    assert "1 of 4 pods" in owner("pods")
    assert "lab-a" in owner("costs")


def test_the_owner_stops_a_sheet_and_cannot_retry_what_did_not_fail(lab, owner):
    name = lab.launch(sheet_text("endless", config={"batches": 2_000_000_000}))
    lab.eventually(lambda: lab.owner.sheet(name)["state"] == "running")
    owner(f"stop {name} --reason enough")
    assert owner.json(f"watch {name}")["verdict"] == "diagnostic_stop"
    assert "fail" in owner.refused(f"retry {name} --passphrase-stdin", stdin=lab.passphrase)


def test_the_owner_retries_one_failed_run_and_then_the_rest(lab, owner, tmp_path):
    program, mended = tmp_path / "trainer", tmp_path / "mended"
    program.write_text(FAILS_UNTIL_MENDED)
    program.chmod(0o755)
    registration = f"flaky={program} {mended}"
    trainer = {"command": "flaky", "digest": parse_command(registration).digest(), "metrics": ["top1"]}
    with lab.start_worker(commands=registration):
        assert lab.decide(sheet_text("flaky", trainer=trainer))["verdict"] == "blocked"
        assert "runs flaky --status failed" in owner("watch flaky")
        mended.touch()
        first = lab.runs("flaky")["a", 1]["id"]
        assert f"Queued run {first}" in owner(f"retry --run {first} --passphrase-stdin", stdin=lab.passphrase)
        assert owner.json("watch flaky")["runs"] == {"finished": 1, "failed": 1}
        owner("retry flaky --passphrase-stdin", stdin=lab.passphrase)
        assert owner.json("watch flaky")["verdict"] == "KEEP"
    assert [run["attempt"] for run in lab.runs("flaky").values()] == [4, 4]


def test_an_export_verifies_until_it_is_changed_or_cut(lab, run, owner, offline):
    owner("ledger correct", run["record_entry"], "The pod's price was mistyped.")
    assert "correction" in owner("ledger list --limit 3")
    head = owner("ledger head").strip()
    owner("ledger export ledger.jsonl")
    assert offline.json(f"verify ledger.jsonl --owner-key {lab.owner_key} --head {head}")["verified"]
    text = Path("ledger.jsonl").read_text()
    Path("cut.jsonl").write_text("".join(text.splitlines(keepends=True)[:3]))
    assert "head" in offline.refused(f"verify cut.jsonl --head {head}")
    Path("changed.jsonl").write_text(text.replace("mistyped", "correct"))
    offline.refused("verify changed.jsonl")


def test_a_failed_download_leaves_the_old_file(lab, run):
    Path("model").write_text("old")
    with pytest.raises(KeepgateError, match="hashes to"):
        lab.author.save(f"/v1/runs/{run['id']}/model", Path("model"), sha256="0" * 64)
    with pytest.raises(ServiceError) as refusal:
        lab.author.save("/v1/runs/999/model", Path("model"))
    assert refusal.value.status == 404
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_an_export_needs_a_folder_to_go_in(owner):
    assert "folder that exists" in owner.refused("ledger export missing/ledger.jsonl")


def test_the_client_takes_a_dict_and_the_apis_address_but_no_file_name_as_text(lab):
    with Client(f"{lab.url}/v1/", lab.tokens["lab-a"]) as client:
        assert client.stage(json.loads(sheet_text("from-a-dict")))["state"] == "staged"
        with pytest.raises(KeepgateError, match=r"pass Path\('first.yaml'\)"):
            client.stage("first.yaml")


def test_lists_follow_the_cursor(lab):
    assert list(lab.owner.pages("/v1/members", limit=1)) == list(lab.owner.members())


def test_the_manuals_python_examples_run(lab, monkeypatch, capsys):
    for name, value in lab.environment("lab-a").items():
        monkeypatch.setenv(name, value)
    Path("corpus.txt").write_text(sample_text(100, seed=9))
    Path("first.yaml").write_text(sheet_text("first"))
    before, after = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    exec(before, names := {})
    digest, token = capsys.readouterr().out.split()
    with Client(token=token) as guest:
        guest.review(
            "first", "FIT", measures="hits", computable="y", reachable="y", timely="y", digest=digest
        )
    lab.release("first")
    exec(after, names)
    verdict, *runs = capsys.readouterr().out.splitlines()
    assert (verdict, len(runs)) == (lab.owner.sheet("first")["verdict"], 2)


def test_a_download_never_replaces_the_file_behind_a_stream(lab):
    with Path("log.txt").open("a") as log:
        Path("stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        with pytest.raises(KeepgateError, match="regular file"):
            lab.owner.export_ledger("stdout")
