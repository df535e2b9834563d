"""One claim against a scripted service, for failures that a real one cannot be made to give on cue."""

import contextlib
import errno
import json
import threading
from pathlib import Path

import httpx2
import pytest

from keepgate.client import ServiceError, Unreachable
from keepgate.protocol import MAX_REPORT_BYTES, Checkpoint, Directions, Report, Snapshot
from keepgate_workers import equipment as equipment_module
from keepgate_workers import outbox as outbox_module
from keepgate_workers import reports
from keepgate_workers.adapters.builtin import FIRST_STRIDE
from keepgate_workers.disk import DiskFailed
from keepgate_workers.equipment import equip
from keepgate_workers.inputs import Cache
from keepgate_workers.outbox import Outbox, Parcel
from keepgate_workers.settings import load_settings
from keepgate_workers.snapshots import snapshot_label, with_label
from keepgate_workers.task import Task, Update
from keepgate_workers.work import Bench, Work


class Service:
    def __init__(self, files=None):
        self.files, self.fetched, self.posts, self.uploads = files, [], [], {}
        self.up = threading.Event()
        self.up.set()
        self.refusals = 0

    def save(self, path, target, sha256, **_):
        self.fetched.append(sha256)
        target.write_bytes(self.files[sha256])

    @contextlib.contextmanager
    def stream(self, method, path, content, **_):
        if not self.up.is_set():
            raise Unreachable("down")
        self.uploads[path.rpartition("/")[2]] = (
            content if isinstance(content, bytes) else b"".join(content.parts(0, 99))
        )
        yield httpx2.Response(204)

    def request(self, method, path, content, headers=None):
        if not self.up.is_set():
            raise Unreachable("down")
        if self.refusals:
            self.refusals -= 1
            raise ServiceError(413, {"type": "urn:keepgate:too_large", "detail": "too large"})
        self.posts.append(json.loads(content.read_bytes() if isinstance(content, Path) else content))
        return {"stop": [], "lost": []}

    def endings(self):
        return {run["run"]: run["end"] for post in self.posts for run in post["runs"] if run["end"]}


@pytest.fixture
def bench(paper, tmp_path):
    service = Service(paper.files)
    equipment = equip(
        load_settings(token="t", owner_key=paper.owner_key, devices=["host"], commands=["x=true"])
    )
    outbox = Outbox(service, tmp_path / "outbox")
    return Bench(service, outbox, equipment, Cache(), tmp_path / "scratch", paper.owner_key)


def do(bench, claim):
    Work(bench, claim).do()
    assert bench.outbox.drain(30)
    return bench.client.endings()


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_all_runs_share_each_report_and_splits_are_fetched_once(paper, bench):
    claim = paper.claim(paper.sheet(seeds=[1, 2, 3], config={"batches": 20}, checkpoints=[10]))
    assert [end["outcome"] for end in do(bench, claim).values()] == ["finished"] * 3
    assert [len(post["runs"]) for post in bench.client.posts] == [3, 3, 3]
    do(bench, claim)
    assert len(bench.client.fetched) == 2


def test_a_snapshot_between_checkpoints_resumes_to_the_same_digest(paper, bench):
    bench.equipment.settings.snapshot_seconds = 0
    claim = paper.claim(paper.sheet(seeds=[1], config={"batches": FIRST_STRIDE + 100, "batch_rows": 4}))
    unbroken = do(bench, claim)[1]["model"]
    first, between, _ = [Report.model_validate_json(json.dumps(post)) for post in bench.client.posts]
    assert (between.runs[0].snapshot.step, between.runs[0].checkpoints) == (FIRST_STRIDE, [])
    paper.add(*between.files)
    claim.runs[0].checkpoints, claim.runs[0].snapshot = first.runs[0].checkpoints, between.runs[0].snapshot
    bench.client.posts.clear()
    assert do(bench, claim)[1]["model"] == unbroken
    assert len(bench.client.posts) == 1


def test_two_attempts_at_one_run_share_no_snapshot(paper, bench):
    claim = paper.claim(paper.sheet(seeds=[1], checkpoints=[1]))
    bench.equipment.settings.snapshot_seconds = 0

    def snapshots(claim_id):
        bench.client.posts.clear()
        do(bench, claim.model_copy(update={"id": claim_id}))
        runs = [run for post in bench.client.posts for run in post["runs"]]
        return {run["snapshot"]["digest"] for run in runs if run["snapshot"]}

    first, second = snapshots("4" * 32), snapshots("5" * 32)
    assert first and second and not first & second


@pytest.mark.parametrize("content", [None, b"", b"[]\nstate", b"\xff\n"])
def test_a_snapshot_of_another_seed_or_of_no_run_is_refused(paper, bench, content):
    claim = paper.claim(paper.sheet(seeds=[1]))
    claim.runs[0].checkpoints = [Checkpoint(step=0, metrics={})]
    other = with_label(snapshot_label(claim.release.release, "a", 2, 100), claim.id, b"state")
    digest = paper.add(other if content is None else content)
    claim.runs[0].snapshot = Snapshot(step=100, digest=digest)
    assert "made by another run" in do(bench, claim)[1]["reason"]


def test_a_refused_report_ends_the_attempt_with_the_reason(paper, bench):
    bench.client.refusals = 1
    endings = do(bench, paper.claim(paper.sheet(config={"batches": 2**31 - 1})))
    assert {(end["outcome"], end["reason"]) for end in endings.values()} == {
        ("error", "the service refused a report: too large")
    }


def test_a_run_that_the_owner_stops_while_it_fetches_ends_as_stopped(paper, bench):
    work = Work(bench, paper.claim(paper.sheet(seeds=[1])))
    work.direct(Directions(stop=[1]))
    bench.client.save = lambda *_, progress, **__: progress(0)
    work.do()
    assert bench.outbox.drain(30)
    assert bench.client.endings()[1]["outcome"] == "stopped"


def test_a_file_that_the_service_keeps_failing_to_give_ends_the_attempt(paper, bench, monkeypatch):
    def fail(*_, **__):
        raise ServiceError(500, {"type": "urn:keepgate:internal", "detail": "a file is missing"})

    monkeypatch.setattr("keepgate_workers.work.pauses", lambda: iter([0] * 9))
    bench.client.save = fail
    ending = do(bench, paper.claim(paper.sheet(seeds=[1])))[1]
    assert ending["outcome"] == "error" and "a file is missing" in ending["reason"]


def test_a_full_disk_costs_a_command_no_attempt(paper, bench, monkeypatch):
    trainer = {"command": "x", "digest": bench.equipment.commands["x"].digest(), "metrics": ["top1"]}
    monkeypatch.setattr(Path, "write_bytes", no_room)
    with pytest.raises(DiskFailed):
        Work(bench, paper.claim(paper.sheet(trainer=trainer, seeds=[1]))).do()
    assert bench.outbox.drain(30)
    assert bench.client.endings()[1]["outcome"] == "gave_back"


def test_a_worker_with_commands_builds_no_kernel_and_records_only_what_is_true_of_them(
    paper, bench, monkeypatch
):
    monkeypatch.setattr(equipment_module, "warm", lambda device: pytest.fail("a kernel was built"))
    bench.equipment = equip(load_settings(token="t", owner_key=paper.owner_key, commands=["discrete=true"]))
    digest = bench.equipment.commands["discrete"].digest()
    sheet = paper.sheet(trainer={"command": "discrete", "digest": digest, "metrics": ["top1"]}, seeds=[1])
    assert "discrete exited with status 0" in do(bench, paper.claim(sheet))[1]["reason"]
    (report,) = bench.client.posts
    assert (list(report["versions"]), list(report["device"])) == (["keepgate"], ["kind", "name"])


def test_reports_wait_in_memory_when_the_disk_is_full_too(tmp_path, monkeypatch):
    service = Service()
    service.up.clear()
    monkeypatch.setattr(outbox_module, "sync", no_room)
    outbox = Outbox(service, tmp_path / "outbox")
    for number in range(12):
        outbox.post(Parcel("claim", "report", b"%d" % number, {}))
    assert not outbox.drain(0.01)
    assert list((tmp_path / "outbox").iterdir()) == []
    service.up.set()
    assert outbox.drain(30)
    assert service.posts == list(range(12))


def test_a_restarted_outbox_delivers_whole_parcels_in_order(tmp_path):
    down, up = Service(), Service()
    down.up.clear()
    output = tmp_path / "output"
    output.write_bytes(b"large")
    first = Outbox(down, tmp_path / "outbox")
    for number in range(11):
        first.post(Parcel("claim", "report", b"%d" % number, {"one": output, "two": b"small"}))
    assert not first.drain(0)
    output.unlink()
    (tmp_path / "outbox" / "half-written").mkdir()
    assert Outbox(up, tmp_path / "outbox").drain(30)
    assert (up.posts, up.uploads) == (list(range(11)), {"one": b"large", "two": b"small"})
    assert list((tmp_path / "outbox").iterdir()) == []


def test_a_parcel_that_is_put_on_disk_while_it_is_sent_outlives_its_first_files(tmp_path):
    output, begun, removed = tmp_path / "output", threading.Event(), threading.Event()
    output.write_bytes(b"large")

    class Slow(Service):
        def stream(self, *args, **options):
            begun.set()
            removed.wait()
            return super().stream(*args, **options)

    outbox = Outbox(service := Slow(), tmp_path / "outbox")
    outbox.post(Parcel("claim", "report", b"1", {"one": output}))
    assert begun.wait(30) and not outbox.drain(0)
    output.unlink()
    removed.set()
    assert outbox.drain(30)
    assert (service.posts, service.uploads) == ([1], {"one": b"large"})


def test_no_report_passes_the_limit_however_large_the_models():
    updates = [Update(Task(run, 1), outcome="finished", model=bytes([run]) * 2**20) for run in range(40)]
    updates.append(Update(Task(40, 1), outcome="finished", model=bytes(2**20 + 1)))
    batches = list(reports.batches(reports.run_report(update, 0) for update in updates))
    assert all(len(report.model_dump_json()) < MAX_REPORT_BYTES for report, _ in batches)
    assert [run.run for report, _ in batches for run in report.runs] == list(range(41))
    assert sum(len(uploads) for _, uploads in batches) == 1
