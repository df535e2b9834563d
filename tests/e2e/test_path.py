"""From a dataset to a verified ledger, and the ways in that must not work."""

import json

import pytest
from sqlalchemy import column, table, text

from keepgate import broker
from keepgate.verify.ledger import verify_ledger
from keepgate_kernels.device import has_gpu
from keepgate_workers.replay import replay
from tests.support.lab import Lab, StockedLab
from tests.support.proxy import Proxy
from tests.support.small import sheet_text

K16 = {"config": {"kept_cells": 16, "start": "sixteen"}, "arms": {"A": {}, "R": {"objective": "R"}}}


def verified(lab):
    lab.owner.export_ledger(lab.folder / "ledger.jsonl")
    with (lab.folder / "ledger.jsonl").open("rb") as lines:
        return verify_ledger(lines, lab.owner_key)


@pytest.fixture(params=["embedded", "production"])
def deaf_lab(request, tmp_path):
    """Its worker never asks for work unprompted, so whatever runs was woken through the broker."""
    is_production = request.param == "production"
    servers = [request.getfixturevalue(name) for name in ("postgres_url", "redis_url") if is_production]
    with Lab(tmp_path, *servers) if is_production else StockedLab(tmp_path) as lab:
        worker = lab.start_worker(usd_per_hour="3.60", card="test card", ask_seconds=3600)
        if is_production:
            lab.plant_dataset()
        lab.eventually(lambda: "listening for wake-ups" in worker.output())
        yield lab


def test_only_a_release_trains_and_only_once(deaf_lab):
    lab = deaf_lab
    app = broker.celery_app(lab.broker_url or broker.embedded_url(lab.home))

    def forge(name):
        for task in (broker.WAKE_TASK, "keepgate.train", "celery.starmap"):
            app.send_task(task, [name], {"sheet": name, "released": True}, queue=broker.queue_name("host"))
        with app.connection_for_read() as connection:
            queue = broker.queue_name("host")
            lab.eventually(lambda: not connection.default_channel.queue_declare(queue).message_count)

    unreleased = lab.make_fit(sheet_text("unreleased"))
    forge(unreleased)
    sheet = lab.decide(sheet_text("k16", **K16, checkpoints=[100]))
    forge("k16")
    # The pod serves in order, so by the time this is decided it has acted on every message before.
    lab.decide(sheet_text("later", seeds=[3]))

    assert (lab.owner.sheet(unreleased)["state"], lab.runs(unreleased)) == ("fit", {})
    assert (sheet["rehearsal"], set(sheet["arms"])) == (True, {"A", "R"})
    runs = lab.runs("k16")
    assert set(runs) == {("A", 1), ("A", 2), ("R", 1), ("R", 2)}
    for run in runs.values():
        record = run["record"]
        assert (run["status"], len(record["attempts"])) == ("finished", 1)
        assert [point["step"] for point in record["checkpoints"]] == [0, 100, run["last_step"]]
        assert run["metrics"]["tokens_per_second"] > 0 and run["metrics"]["accepted"] > 0
        assert record["device"]["kind"] == "host" and record["audited"] and record["versions"]
        assert float(record["usd"]) == pytest.approx(float(record["seconds"]) / 1000, abs=2e-6)
    assert len(list(lab.owner.ledger(sheet="k16", kind="claimed"))) == 1
    ledger = verified(lab)
    assert (ledger.runs, ledger.verdicts) == (5, 2)
    assert [(pod["name"], pod["card"]) for pod in lab.owner.pods()["items"]] == [("pod-1", "test card")]
    assert "unregistered task of type 'celery.starmap'" in lab.workers[0].output()
    assert lab.workers[0].stop() == 0
    assert lab.owner.pods()["items"] == []


def test_a_release_written_into_the_database_trains_nothing(lab):
    lab.launch(sheet_text("honest", device="cuda"))
    forged = lab.owner.sheet(lab.make_fit(sheet_text("forged")))
    with lab.database().begin() as db:
        row = dict(db.execute(text("SELECT * FROM releases WHERE sheet = 'honest'")).mappings().one())
        signed = json.loads(row["signed"])
        signed["release"] |= {"sheet": "forged", "digest": forged["digest"], "nonce": "f" * 64}
        row |= {"id": row["id"] + 1, "sheet": "forged", "nonce": "f" * 64, "signed": json.dumps(signed)}
        db.execute(table("releases", *map(column, row)).insert(), row)
        db.execute(text("UPDATE sheets SET state = 'released' WHERE name = 'forged'"))
    lab.start_worker()
    lab.decide(sheet_text("released-later", seeds=[1]))
    assert lab.runs("forged") == {}
    assert "sign" in lab.owner.sheet("forged")["waiting"]


def test_a_worker_trains_nothing_unsigned_even_if_the_service_asks(lab):
    def other_seed(path, body):
        return body.replace(b'"seed":1,', b'"seed":77,') if path == "/v1/claims" else body

    def flipped_bit(path, body):
        return body[:-1] + bytes([body[-1] ^ 1]) if "/files/" in path else body

    def other_terms(path, body):
        return body.replace(b'"revision":1,', b'"revision":2,') if path == "/v1/claims" else body

    lies = {
        other_seed: "no further run",
        flipped_bit: "damaged or replaced",
        other_terms: "owner's signature",
    }
    with Proxy(lab.port) as proxy:
        lab.start_worker(url=proxy.url)
        for lie, reason in lies.items():
            proxy.rewrite = lie
            sheet = lab.decide(sheet_text(lie.__name__.replace("_", "-"), seeds=[1]))
            (run,) = lab.runs(sheet["name"]).values()
            assert (sheet["verdict"], run["status"], run["checkpoints"]) == ("blocked", "failed", [])
            assert reason in run["reason"] and len(run["attempts"]) == 3


def test_more_runs_than_one_claim_holds(lab):
    lab.start_worker(constants={"keepgate.protocol.MAX_RUNS_IN_CLAIM": 10})
    lab.decide(sheet_text("wide", config={"batches": 2}, seeds=list(range(12))))
    assert len({run["model_digest"] for run in lab.owner.runs("wide")}) == 12
    claims = lab.owner.ledger(sheet="wide", kind="claimed")
    assert sorted(len(entry["data"]["runs"]) for entry in claims) == [2, 10]


@pytest.mark.gpu
def test_the_whole_path_on_a_gpu(tmp_path):
    if not has_gpu():
        pytest.skip("no NVIDIA GPU")
    with Lab(tmp_path) as lab:
        lab.start_worker(devices="cuda")
        lab.add_dataset()
        rules = {"bars": {"learns": "accepted > 0 and top8 > 0"}, "fresh": {"again": "top8 > 0"}}
        sheet = lab.decide(sheet_text("k16", **K16, **rules, device="cuda", checkpoints=[100]))
        assert (sheet["rehearsal"], sheet["verdict"]) == (False, "KEEP"), lab.logs()
        assert sheet["judgement"]["basis"] == "fresh"
        for run in lab.runs("k16").values():
            assert run["record"]["device"]["kind"] == "cuda" and run["record"]["audited"]
            assert replay(lab.author, run["id"])["matches"]

        lab.launch(sheet_text("endless", device="cuda", config={"batches": 2**31 - 1}))
        lab.eventually(lambda: any(run["step"] for run in lab.owner.runs("endless")))
        lab.owner.stop("endless")
        assert lab.decided("endless")["verdict"] == "diagnostic_stop"
        assert verified(lab).verdicts == 2
