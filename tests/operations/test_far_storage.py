"""A lab behind nginx with its default limits, whose files are in a real S3 server."""

import random
import shutil
from contextlib import closing

import httpx2
import pytest

from keepgate.canonical import sha256_hex
from keepgate.client import Client
from keepgate.errors import KeepgateError
from keepgate.upload import Body
from keepgate_service.bootstrap import open_service
from keepgate_service.operations.backup import back_up
from keepgate_service.operations.restore import restore
from keepgate_service.operations.stores import prepare_stores
from keepgate_service.settings import load_settings
from keepgate_workers.programs.registry import parse_command
from tests.support.lab import Lab
from tests.support.servers import S3, Nginx
from tests.support.small import sample_text, sheet_text

MODEL = random.Random(0).randbytes(5 * 2**19)
TRAINER = """#!/bin/sh
echo '{{"step": 0, "metrics": {{"top1": 0}}}}'; echo '{{"step": 1, "metrics": {{"top1": 40}}}}'
cp {model} outputs/model
"""


@pytest.fixture(scope="module")
def s3():
    with S3() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="module")
def far(s3, tmp_path_factory):
    """The lab, its nginx, and a run that left a model of 2.5 MiB."""
    folder = tmp_path_factory.mktemp("far")
    (folder / "model").write_bytes(MODEL)
    (folder / "trainer").write_text(TRAINER.format(model=folder / "model"))
    (folder / "trainer").chmod(0o755)
    command = f"large={folder / 'trainer'}"
    trainer = {"command": "large", "digest": parse_command(command).digest(), "metrics": ["top1"]}
    with Lab(folder, blob_url="s3://lab/first") as lab, Nginx(lab.port) as nginx:
        lab.start_worker(wait=False, url=nginx.url, commands=command, home=folder / "pod")
        lab.add_dataset(text=sample_text(400), rows=50)
        lab.decide(sheet_text("large", trainer=trainer, config={"batches": 1}, seeds=[1]))
        lab.stop_workers()
        yield lab, nginx, lab.runs("large")["a", 1]


def test_a_large_model_passes_nginx_at_the_first_attempt_and_no_file_is_on_disk(s3, far):
    lab, nginx, run = far
    assert (run["record"]["model_digest"], len(run["attempts"])) == (sha256_hex(MODEL), 1)
    assert '" 413 ' not in (nginx.folder / "access.log").read_text()
    assert [path for path in lab.home.glob("*/*") if len(path.name) >= 64] == []
    sealed = lab.owner.dataset("text")["manifest"]["sealed"][0]["file"]
    assert httpx2.get(f"{s3.url}/lab/first/sealed/{sealed}", trust_env=False).status_code == 403
    with pytest.raises(Exception, match="not an input"):
        lab.owner.download(f"/v1/runs/{run['id']}/inputs/{sealed}")


def test_an_upload_resumes_after_nginx_is_killed_and_shrinks_to_a_stricter_limit(far):
    lab, nginx, _ = far
    content = b'{"name": "padded", "tag": "none"}' + b" " * (3 * 2**19)
    sent = []

    def progress(done, total):
        sent.append(done)
        if len(sent) == 1:
            nginx.kill()
            nginx.rule = f"client_max_body_size 300k; proxy_pass http://127.0.0.1:{lab.port}"
            nginx.start()

    with Client(nginx.url, lab.tokens["owner"]) as owner:
        headers = {"Content-Type": "application/json"}
        hold = owner.request("POST", "/v1/holds", content=Body(content, progress=progress), headers=headers)
    assert (hold["name"], sent) == ("padded", [2**20, 2**20 + 2**18, 2**20 + 2**19, len(content)])


def test_a_download_resumes_where_nginx_was_killed(far, tmp_path):
    lab, nginx, run = far
    passing, sizes = f"proxy_pass http://127.0.0.1:{lab.port}", []

    def restart(rule):
        nginx.kill()
        nginx.rule = rule
        nginx.start()

    def progress(size):
        sizes.append(size)
        if len(sizes) == 1:
            restart(passing)

    restart(f"limit_rate 200k; {passing}")
    with Client(nginx.url, lab.tokens["owner"]) as owner:
        owner.save(f"/v1/runs/{run['id']}/model", tmp_path / "model", progress=progress)
    assert ((tmp_path / "model").read_bytes(), sizes) == (MODEL, sorted(sizes))


def test_a_lab_moves_from_a_bucket_to_a_folder_and_to_another_bucket(far, tmp_path):
    lab, _, run = far
    first = back_up(lab.service_settings, tmp_path / "from-s3")
    on_disk = load_settings(home=tmp_path / "on-disk")
    restore(on_disk, tmp_path / "from-s3")
    back_up(on_disk, tmp_path / "from-disk")
    moved = load_settings(home=tmp_path / "moved", blob_url="s3://lab/second")
    restore(moved, tmp_path / "from-disk")
    shutil.rmtree(tmp_path / "on-disk")
    assert back_up(moved, tmp_path / "last").files == first.files
    assert (tmp_path / "last" / "blobs" / run["record"]["model_digest"]).read_bytes() == MODEL


def test_a_lab_takes_its_files_along_to_a_bucket_and_a_process_that_looks_elsewhere_is_refused(far, tmp_path):
    lab, _, run = far
    back_up(lab.service_settings, tmp_path / "backup")
    on_disk = load_settings(home=tmp_path / "home")
    restore(on_disk, tmp_path / "backup")

    def prepared(blob_url):
        with closing(open_service(on_disk.model_copy(update={"blob_url": blob_url}))) as service:
            prepare_stores(service)
            return service

    prepared("s3://lab/third")
    for name in ("blobs", "sealed"):
        shutil.rmtree(on_disk.home / name)
    moved = prepared("s3://lab/third")
    assert moved.blobs.read(run["record"]["model_digest"]) == MODEL
    assert moved.sealed.digests() == sorted(
        path.name for path in tmp_path.glob("backup/sealed/*") if path.is_file()
    )
    for elsewhere in (None, "s3://lab/mistyped"):
        with pytest.raises(KeepgateError, match="files are not where"):
            prepared(elsewhere)
    with pytest.raises(KeepgateError, match=r"cannot use KEEPGATE_BLOB_URL.*NoSuchBucket"):
        prepared("s3://no-such-bucket")
