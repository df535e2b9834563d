"""A lab's own code in real sandboxes. All that it reaches for is the test's own: files, a token, a server."""

import hashlib
import os
import socket
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from keepgate.errors import KeepgateError
from keepgate.labcode.archive import write_archive
from keepgate_workers.inputs import DatasetFile
from keepgate_workers.order import Split
from keepgate_workers.sandbox import other_user
from keepgate_workers.sandbox.choice import NoSandbox, find_sandbox
from keepgate_workers.sandbox.code import Code
from keepgate_workers.sandbox.environments import Builder
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.sandbox.rooms import Sandbox
from tests.labcode.folders import wheel, write
from tests.workers.lab_code import PREDICT, SAVE, parquet


@pytest.fixture
def strict_umask():
    usual = os.umask(0o077)
    yield
    os.umask(usual)


@pytest.fixture
def reach(either, tmp_path, monkeypatch):
    """Python that prints which of the test's secrets it can get at."""
    monkeypatch.setenv("KEEPGATE_TOKEN", "s3cret")
    paths = [
        write(folder, {"secret": "s3cret"}) / "secret" for folder in (tmp_path, either.adapter.sandbox.home)
    ]
    return f"""
import os
print("token seen" if "s3cret" in str(os.environ) else "no token")
for path in {list(map(str, paths))}:
    print("file seen" if os.access(path, os.R_OK) else "no file")
"""


@pytest.mark.usefixtures("strict_umask")
def test_code_sees_only_its_own_files_and_keepgate_does_the_scoring(either, reach):
    with socket.create_server(("127.0.0.1", 0)) as server:
        look = f"""{reach}
import multiprocessing, socket
from keepgate.trainer import current
run = current()
try:
    socket.create_connection({server.getsockname()}, 5)
    print("server seen")
except OSError:
    print("no server")
multiprocessing.get_context("fork").Lock()
print(run.info["task"], sorted(os.listdir(run.folder)), (run.weights / "base").read_text())
print("env seen writable" if os.access(os.environ["VIRTUAL_ENV"], os.W_OK) else "no writing")
run.log(1, accuracy=1.0, loss=0.5)
"""
        files = {
            "look.py": look,
            "train.sh": f"python look.py; yes | :; {SAVE}; touch left-in-code /tmp/left-in-tmp 2>&-; true",
            "predict.sh": f"python look.py; ls; grep -q dog $KEEPGATE_RUN/in* && echo seen; {PREDICT}",
        }
        end = either.train(files, trainer={"metrics": ["loss"]})
    log = end.log.decode()
    assert end.outcome == "finished", log
    assert "Broken pipe" not in log
    assert "seen" not in log and log.count("no server") == 2 and log.count("no file") == 4
    assert "train ['config.json', 'outputs', 'run.json', 'training.parquet', 'weights'] pretrained" in log
    assert "predict ['config.json', 'inputs.parquet', 'outputs', 'run.json', 'weights']" in log
    assert "left-in-code\n" not in log and not Path("/tmp/left-in-tmp").exists()
    assert (end.checkpoint.metrics["accuracy"], end.checkpoint.metrics["loss"]) == ("0.75", "0.5")
    assert list(end.checkpoint.columns["accuracy"]) == [True, True, False, True]
    assert either.last_order.device["sandbox"] == either.adapter.sandbox.name
    with tarfile.open(end.model) as model:
        assert model.getnames() == ["model"]


def sdist(path, backend):
    """A source package whose build runs `backend`, and then hands over a wheel that it holds."""
    root = path.parent / "built-1.0"
    made = wheel(root, "built", source="ANSWER = 42")
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    hook = f"""
import shutil
def build_wheel(folder, *_, **__):
    shutil.copy("{made.name}", folder)
    return "{made.name}"
"""
    info = "Metadata-Version: 2.4\nName: built\nVersion: 1.0\n"
    write(root, {"pyproject.toml": project, "backend.py": backend + hook, "PKG-INFO": info})
    with tarfile.open(path, "w:gz") as archive:
        archive.add(root, root.name)
    return path.read_bytes()


def locked(name, content):
    return f"{name}==1.0 --hash=sha256:{hashlib.sha256(content).hexdigest()}\n"


@pytest.mark.usefixtures("strict_umask")
def test_an_environment_is_built_once_and_its_build_scripts_read_nothing(either, reach, tmp_path, caplog):
    caplog.set_level("INFO")
    source = sdist(tmp_path / "built.tar.gz", f"def print(word):\n    assert 'seen' not in word\n{reach}")
    for number in (1, 2):
        files = {"vendor/built-1.0.tar.gz": source, "train.sh": f"python -c 'import built' # {number}"}
        end = either.train(files, lock=locked("built", source))
        assert end.outcome == "finished", end.log
    assert caplog.text.count("building an environment") == 1
    assert either.last_order.versions["built"] == "1.0" and "numpy" not in either.last_order.versions


def test_a_build_uses_every_index_of_the_operators_and_the_projects_despite_constraints(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("UV_OFFLINE", "1")
    lock, index = "", {}
    for name in ("system", "user", "project"):
        made = wheel(tmp_path / name / name, name)
        write(made.parent, {"index.html": f'<a href="{made.name}">{made.name}</a>'})
        lock += locked(name, made.read_bytes())
        index[name] = f'name = "{name}", url = "file://{tmp_path}/{name}"'
    for variable, name in {"XDG_CONFIG_DIRS": "system", "XDG_CONFIG_HOME": "user"}.items():
        monkeypatch.setenv(
            variable, str(write(tmp_path / name, {"uv/uv.toml": f"index = [{{{index[name]}}}]"}))
        )
    project = f"""[tool.uv]
constraint-dependencies = ["project<2"]
index = [{{{index["project"]}, explicit = true}}]"""
    write_archive(write(tmp_path / "lab", {"pyproject.toml": project}), tmp_path / "code.tar")
    builder = Builder(Sandbox(tmp_path), Limits(), tmp_path, lambda: False)
    code = Code(DatasetFile(tmp_path / "code.tar", None))
    assert (
        builder.environment(f"3.{sys.version_info.minor}", lock.encode(), code).installed.keys()
        == index.keys()
    )


def test_a_package_that_is_not_the_one_locked_is_not_installed(table, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    other = wheel(tmp_path, "plain")
    with pytest.raises(KeepgateError, match=r"(?i)hash mismatch"):
        table.train({other.name: other.read_bytes()}, lock=locked("plain", b"what was reviewed"))


@pytest.mark.parametrize(
    ("limits", "script", "words"),
    [
        (Limits(seconds=0.3), "sleep 60", "time limit of 0.3 s"),
        (
            Limits(memory=2**25),
            "python -c 'import time; x = b\"x\" * 2**26; time.sleep(60)'",
            "limit of 32 MiB",
        ),
        (
            Limits(output=2**20),
            "exec 3> /tmp/big; rm /tmp/big; head -c 2000000 /dev/zero >&3; sleep 60",
            "output limit of 1 MiB",
        ),
    ],
)
def test_passing_a_limit_is_a_fault(table, limits, script, words):
    table.train({})
    table.adapter = replace(table.adapter, limits=limits)
    end = table.train({"train.sh": script})
    assert end.outcome == "fault" and words in end.reason


def test_shared_memory_counts_as_output(either, monkeypatch):
    # A test in another process would clear away the files of an id that it shared with this one.
    monkeypatch.setattr(other_user, "USER_IDS", other_user.USER_IDS[-1:])
    either.adapter = replace(either.adapter, limits=Limits(output=2**20))
    end = either.train({"train.sh": "head -c 2000000 /dev/zero > $(mktemp -p /dev/shm)"})
    assert end.outcome == "fault" and "output limit of 1 MiB" in end.reason


def test_a_shared_folder_may_hold_a_shared_link(table, tmp_path):
    """As a GPU driver's does."""
    write(tmp_path, {"driver/lib64/one": "", "elsewhere/two": ""})
    (tmp_path / "driver/lib").symlink_to("lib64")
    (tmp_path / "driver/more").symlink_to(tmp_path / "elsewhere")
    shared = [tmp_path / "driver" / name for name in ("", "lib", "more")]
    table.adapter = replace(table.adapter, shared_paths=shared)
    script = f"cat {tmp_path}/driver/lib/one {tmp_path}/driver/more/two && {PREDICT}"
    assert table.train({"predict.sh": script}).outcome == "finished"


@pytest.mark.parametrize("leak", ["echo sealed words; exit 1", PREDICT.replace("dog", "sealed words")])
def test_nothing_that_predict_says_of_a_slice_is_kept(table, tmp_path, leak):
    # It behaves on the panel; a flag tells it when the slice has been opened.
    table.adapter = replace(table.adapter, shared_paths=[tmp_path / "flags"])
    write(tmp_path / "flags", {"none": ""})
    order = table.order({"predict.sh": f"[ -e {tmp_path}/flags/open ] || {{ {PREDICT}; exit; }}; {leak}"})

    def open_slice():
        (tmp_path / "flags/open").touch()
        return Split(order.dataset.uncached(table.paper.manifest["sealed"][0]["file"]), 4, is_sealed=True)

    with pytest.raises(KeepgateError, match="predict failed") as failure:
        list(table.adapter.score(order, {table.task: None}, open_slice))
    assert (tmp_path / "flags/open").exists() and not list(order.folder.glob("room-*"))
    assert b"sealed words" not in str(failure.value).encode() + table.task.log.content()


def test_results_by_row_on_a_shuffled_slice_are_in_its_stored_order(table):
    order = table.order({"predict.sh": PREDICT.replace("cat", "dog")})
    file = table.paper.add(parquet(x=list("abcd"), y=["dog", "cat", "cat", "cat"]))
    split = Split(order.dataset.uncached(file), 4, is_sealed=True)
    (scored,) = table.adapter.score(order, {table.task: None}, lambda: split)
    assert scored.columns["accuracy"].tolist() == [True, False, False, False]


def test_nothing_outside_the_sandbox_loads_a_library_from_the_labs_folder(table, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/lib:")
    assert table.train({"libc.so.6": "not a library"}).outcome == "finished"


def test_with_no_sandbox_the_worker_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(NoSandbox, match=r"bwrap is not on PATH.*only a worker that runs as root"):
        find_sandbox(tmp_path)
