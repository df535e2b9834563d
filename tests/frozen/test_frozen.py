"""What an earlier version stored must open and verify in this one. Fix the code, never the archive."""

import json
from contextlib import closing

import pytest
import safetensors.numpy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from keepgate.canonical import sha256_hex
from keepgate.verify.ledger import verify_ledger
from keepgate_kernels.device import open_device
from keepgate_kernels.rows import Corpus
from keepgate_kernels.trainers import TRAINERS
from keepgate_service.bootstrap import open_service
from keepgate_service.models import Base
from keepgate_service.operations.restore import restore
from keepgate_service.settings import Settings
from keepgate_workers import text
from tests.frozen.conftest import ARCHIVES, in_place
from tests.support.desk import Desk
from tests.support.small import sheet_text


def holds(found, known):
    """A later version may add fields to an answer."""
    if isinstance(known, dict):
        return all(key in found and holds(found[key], value) for key, value in known.items())
    if isinstance(known, list):
        return len(found) == len(known) and all(map(holds, found, known))
    return found == known


def test_there_is_an_archive_of_each_format():
    assert {"0.1.0.tar.xz", "0.2.0.tar.xz"} <= ARCHIVES.keys()


def test_its_ledger_verifies(frozen):
    folder, known = frozen
    with (folder / "ledger.jsonl").open("rb") as lines:
        verified = verify_ledger(lines, known["owner_key"], known["head"])
    assert (verified.head, verified.runs) == (known["head"], len(known["runs"]))


@pytest.mark.parametrize("how", ["in place", "restored into PostgreSQL"])
def test_its_database_opens_and_the_lab_goes_on(frozen, how, api, request, tmp_path):
    folder, known = frozen
    if how == "in place":
        settings = in_place(folder, tmp_path / "home")
    else:
        settings = Settings(home=tmp_path / "home", database_url=request.getfixturevalue("postgres_url"))
        restore(settings, folder / "backup")
    open_service(settings).close()
    desk = Desk(api, settings, {"tokens": {"owner": known["token"]}})
    with closing(desk.service) as service:

        def call(path, body=None, member="owner"):
            return desk.send(member, "POST" if body else "GET", path, json=body).raise_for_status()

        with service.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        for sheet in known["sheets"]:
            found = call(f"sheets/{sheet['name']}").json()
            assert (found["digest"], found["verdict"]) == (sheet["digest"], sheet["verdict"])
            assert not sheet["verdict"] or sheet["verdict"] in call(f"sheets/{sheet['name']}/report").text
        for run in known["runs"]:
            assert holds(call(f"runs/{run['id']}").json(), run)
            assert sha256_hex(call(f"runs/{run['id']}/model").content) == run["model_digest"]
        assert call("datasets/text").json()["slices"][0]["state"] == "spent"

        call("members", {"name": "pod-2", "role": "worker", "passphrase": known["passphrase"]})
        desk.tokens["lab-b"] = call("members", {"name": "lab-b", "role": "lab"}).json()["token"]
        call("sheets", {"text": sheet_text("later", parent="jump")}, "lab-b")
        export = call("ledger/export").content
    assert export.startswith((folder / "ledger.jsonl").read_bytes())
    verify_ledger(export.splitlines(), known["owner_key"], known["head"])


def test_its_models_score_on_its_dataset_as_their_records_say(frozen):
    folder, known = frozen
    blobs, device = folder / "backup" / "blobs", open_device("host")
    entries = map(json.loads, (folder / "ledger.jsonl").read_text().splitlines())
    manifest = next(entry["data"]["manifest"] for entry in entries if entry["kind"] == "dataset_added")
    training, panel = (
        Corpus(
            **safetensors.numpy.load_file(blobs / manifest[split]["file"]), vocabulary=manifest["vocabulary"]
        )
        for split in ("training", "panel")
    )
    runs = [run for run in known["runs"] if run["record"]["trainer"] in TRAINERS]
    assert len({run["record"]["trainer"] for run in runs}) > 1
    for run in runs:
        job = TRAINERS[run["record"]["trainer"]].job_class()
        metrics = (
            job.load(device, (blobs / run["model_digest"]).read_bytes(), lambda: training)
            .score(panel)
            .metrics
        )
        assert all(metrics[name] == run["metrics"][name] for name in ("rows", "top1", "top8"))
    tokenizer = (blobs / manifest["tokenizer"]).read_bytes()
    assert text.decode(tokenizer, text.encode(tokenizer, "ba de é", manifest["vocabulary"])) == "ba de é"
