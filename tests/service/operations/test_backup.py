"""Backup and restore, from each database into each."""

from collections import Counter
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate.verify.ledger import verify_ledger
from keepgate_service import bootstrap
from keepgate_service.context import Service
from keepgate_service.database import migrate
from keepgate_service.models import Base, LabFile
from keepgate_service.operations.backup import DATABASE, MANIFEST, back_up
from keepgate_service.operations.restore import restore
from keepgate_service.settings import Settings
from tests.support.desk import Desk, code, ok, on_both_databases

FRESH = {"device": "cuda", "fresh": {"holds": "top1 > unigram.top1 + noise"}}
STEPS_BETWEEN_SHEETS = 8


@pytest.fixture(params=["into sqlite", "into postgresql"])
def empty(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if "postgresql" in request.param else None
    return Settings(home=tmp_path / "restored", database_url=url)


@pytest.fixture
def reopen(desk):
    """Gives a desk on another lab, whose ledger must verify in the end."""
    with ExitStack() as stack:

        def desk_on(settings):
            stack.callback(setattr, desk.http.app.state, "service", desk.service)
            other = Desk(desk.http, settings, desk.secrets)
            stack.enter_context(closing(other.service))
            stack.callback(lambda: verify_ledger(other.export(), desk.secrets["owner_key"]))
            return other

        yield desk_on


def rows(desk):
    with desk.service.connect() as connection:
        return {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
        }


def test_a_restored_lab_has_everything_and_goes_on(desk, empty, reopen, tmp_path):
    desk.decide(bars={"paired": "wins(unigram) > 0 or top1 > 300"})
    ok(desk.post("owner", "holds", name="budget", tag="costly"))
    before, model = rows(desk), desk.send("viewer", "GET", "runs/1/model").content
    back_up(desk.service.settings, tmp_path / "backup")
    restore(empty, tmp_path / "backup")

    new = reopen(empty)
    after = rows(new)
    assert after["ledger"].pop().kind == "restored"
    assert after | {"slice_uses": []} == before
    assert new.send("viewer", "GET", "runs/1/model").content == model
    assert bootstrap.local_worker(empty) == bootstrap.local_worker(desk.service.settings)
    new.decide("later")
    assert new.sheet("later")["verdict"] == "KEEP"
    with new.service.connect() as connection, pytest.raises(IntegrityError):
        connection.exec_driver_sql("DELETE FROM checkpoints")


def test_a_restore_voids_unused_releases_and_every_unopened_slice(desk, reopen, tmp_path):
    desk.decide("opened", **FRESH)
    assert desk.sheet("opened")["state"] == "confirming"
    pod = desk.pod()
    opened = pod.claim()
    assert pod.fetch(opened, opened["release"]["release"]["slice"]).is_success
    desk.decide("unopened", **FRESH)
    assert desk.sheet("unopened")["state"] == "confirming"
    pod.claim()
    desk.launch("running", **FRESH)
    pod.claim()
    desk.launch("unused")
    back_up(desk.service.settings, tmp_path / "backup")
    settings = Settings(home=tmp_path / "restored")
    restored = restore(settings, tmp_path / "backup")

    new = reopen(settings)
    assert (restored.releases, len(restored.slices)) == (["unused"], 2)
    assert [each["state"] for each in new.get("datasets/text")["slices"]] == ["spent"] * 3
    assert (new.sheet("unused")["state"], new.sheet("unopened")["verdict"]) == ("fit", "blocked")
    assert new.get("pods")["items"] == []
    pod = new.pod()
    ok(pod.confirm(pod.claim()))
    ok(pod.finish(pod.claim()))
    assert (new.sheet("opened")["verdict"], new.sheet("running")["verdict"]) == ("KEEP", "blocked")
    attempts = new.get(f"runs/{new.runs('running')[0]['id']}")["attempts"]
    assert [attempt["outcome"] for attempt in attempts] == ["gave_back", "finished"]
    assert pod.claim() is None
    new.fit("fresh-again", **FRESH)
    assert code(new.release("fresh-again")) == "no_fresh_slice"
    ok(new.release("unused"))
    assert pod.claim()["release"]["release"]["sheet"] == "unused"


@on_both_databases
def test_a_backup_taken_while_sheets_are_decided_is_of_one_moment(desk, reopen, tmp_path):
    steps = Counter()

    def decide_meanwhile(stage, *_):
        if steps[stage] % STEPS_BETWEEN_SHEETS == 0:
            desk.decide(f"s{steps.total()}", seeds=[steps.total() + 1, 0])
        steps[stage] += 1

    desk.decide()
    manifest = back_up(desk.service.settings, tmp_path / "backup", decide_meanwhile)
    assert set(steps) == {"copying the database", "copying files"}
    lines = desk.export()
    settings = Settings(home=tmp_path / "restored")
    restore(settings, tmp_path / "backup")
    new = reopen(settings)
    assert new.export()[: manifest.head.seq] == lines[: manifest.head.seq]
    finished = new.get("runs", status="finished", limit=1000)["items"]
    assert len(finished) == len(new.entries("record"))
    assert all(new.send("viewer", "GET", f"runs/{run['id']}/model").is_success for run in finished)


def test_nothing_is_overwritten_and_damage_is_named(desk, tmp_path):
    backup, settings = tmp_path / "backup", Settings(home=tmp_path / "restored")
    manifest = back_up(desk.service.settings, backup)
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(KeepgateError, match="name a new folder"):
        back_up(desk.service.settings, backup)
    with pytest.raises(KeepgateError, match="never replaces a lab"):
        restore(desk.service.settings, backup)
    with pytest.raises(KeepgateError, match="keepgate init"):
        back_up(settings, tmp_path / "of-nothing")

    harms = [
        (backup / "sealed" / manifest.files["sealed"][0], lambda whole: whole[:-1], "is damaged"),
        (
            backup / DATABASE,
            lambda whole: whole.replace(b'"name":"viewer"', b'"name":"reader"'),
            "is damaged",
        ),
        (backup / MANIFEST, lambda whole: whole.replace(b'"format":1', b'"format":2'), "later Keepgate"),
    ]
    for path, harm, message in harms:
        whole = path.read_bytes()
        path.chmod(0o600)
        path.write_bytes(harm(whole))
        with pytest.raises(KeepgateError, match=message):
            restore(settings, backup)
        path.write_bytes(whole)
    assert restore(settings, backup).head == manifest.head


def test_a_backup_holds_nothing_deleted_and_restores_while_its_target_is_open(desk, tmp_path):
    with desk.service.write() as db:
        db.add(LabFile(digest="long gone " * 200))
    with desk.service.write() as db:
        db.execute(delete(LabFile))
    back_up(desk.service.settings, tmp_path / "backup")
    assert b"long gone" not in (tmp_path / "backup" / DATABASE).read_bytes()

    target = Settings(home=tmp_path / "restored")
    with closing(Service(target)) as idle:
        migrate(idle.engine)
        restore(target, tmp_path / "backup")
        with idle.read() as db:
            assert bootstrap.is_set_up(db)


def test_a_backup_passes_over_strays_and_fails_without_a_file_that_the_lab_needs(desk, tmp_path):
    desk.decide()
    blobs, lost = desk.service.settings.home / "blobs", sha256_hex(b"model of a on 1")
    (blobs / lost).rename(blobs / ".DS_Store")
    with pytest.raises(KeepgateError, match=f"lacks files that the lab needs: {lost};"):
        back_up(desk.service.settings, tmp_path / "backup")
    assert (tmp_path / "backup" / "blobs" / sha256_hex(b"model of a on 2")).exists()


def test_a_snapshot_is_copied_before_its_run_replaces_it(desk, tmp_path):
    desk.launch()
    digest = sha256_hex(b"state")
    assert min(desk.service.blobs.digests()) < digest
    ok((pod := desk.pod()).each(pod.claim(), [b"state"], snapshot={"step": 5, "digest": digest}))

    def replace_it(stage, *_):
        if stage == "copying files":
            desk.service.blobs.backend.delete(digest)

    assert digest in back_up(desk.service.settings, tmp_path / "backup", replace_it).files["blobs"]
