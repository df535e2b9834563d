"""A lab's own code in real sandboxes. All that it reaches for is the test's own: files, a token, a server."""

import base64
import hashlib
import io
import json
import os
import socket
import struct
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keepgate.errors import KeepgateError
from keepgate.labcode.archive import write_archive
from keepgate.labcode.lock import lock_folder
from keepgate.sheet.datasets import CLASSES, DatasetFacts
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.parts import CodePins
from keepgate.sheet.pin import pin
from keepgate.tables import BadPredictions
from keepgate_workers.adapters.adapter import Split
from keepgate_workers.adapters.lab_code import LabCodeAdapter
from keepgate_workers.programs.conversation import cost_of, outcome_of
from keepgate_workers.sandbox import choice
from keepgate_workers.sandbox.choice import NoSandbox, find_sandbox
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.sandbox.other_user import OtherUser
from keepgate_workers.sandbox.rooms import remove
from keepgate_workers.task import Task
from tests.labcode.folders import wheel, write
from tests.support.servers import missing
from tests.support.small import sheet_text

SAVE = 'echo weights > "$KEEPGATE_RUN/outputs/model"'
PREDICT = 'printf "prediction\\ncat\\ndog\\ncat\\ncat\\n" > "$KEEPGATE_RUN/predictions.csv"'


@pytest.fixture(scope="session")
def sandboxes(tmp_path_factory):
    """By kind; each keeps its environments from one test to the next."""
    home, found = tmp_path_factory.mktemp("home"), {}
    rooms = Path(tempfile.mkdtemp(dir="/var/tmp"))

    def find(kind):
        if kind not in found:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(choice, "OtherUser", lambda home: OtherUser(home, rooms))
                try:
                    found[kind] = find_sandbox(home, kind)
                except NoSandbox as error:
                    missing(str(error))
        return found[kind]

    yield find
    remove(rooms)


def parquet(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


class Bench:
    """Runs a folder's scripts through the adapter, on four rows of a table or of text."""

    def __init__(self, paper, sandbox, folder):
        self.paper, self.folder = paper, folder
        self.adapter = LabCodeAdapter(sandbox, Limits(), answer_seconds=20)
        self.facts = DatasetFacts("0" * 64, 16, 7, 4, {})
        self.bar, self.control = "top1 > 0", "unigram"

    def use_table(self):
        def split(*labels):
            file = self.paper.add(parquet(x=["a", "b", "c", "sealed words"], y=list(labels)))
            return {"file": file, "rows": 4, "baselines": "0" * 64}

        self.paper.manifest |= {"kind": "table", "suffix": ".parquet", "vocabulary": None, "label": "y"}
        self.paper.manifest |= {"task": "classify", "classes": ["cat", "dog"]}
        self.paper.manifest |= {"panel": split("cat", "dog", "dog", "cat"), "sealed": [split(*["dog"] * 4)]}
        self.paper.manifest["training"]["file"] = split(*["cat"] * 4)["file"]
        self.facts = replace(self.facts, terms=CLASSES)
        self.bar, self.control = "accuracy > 0.5", "majority"
        return self

    def order(self, files, trainer=None, lock=None, **changes):
        place = Path(tempfile.mkdtemp(dir=self.folder))
        self.code = write(place / "mylab", {"train.sh": SAVE, "predict.sh": PREDICT} | files)
        for program in self.code.glob("bin/*"):
            program.chmod(0o755)
        write_archive(self.code, place / "code.tar")
        python, locked = lock_folder(self.code, [])
        weights = {"base": self.paper.add(b"pretrained")}
        trainer = {"code": ".", "train": "sh train.sh", "predict": "sh predict.sh"} | (trainer or {})
        keys = {"config": None, "bars": {"b": self.bar}, "controls": [self.control]} | changes
        pins = CodePins(
            archive=self.paper.add((place / "code.tar").read_bytes()),
            lock=self.paper.add((lock or locked).encode()) if lock or locked else None,
            python=python,
            weights=weights,
        )
        draft = parse_sheet(sheet_text("lab", trainer=trainer | {"weights": weights}, **keys))
        order = self.paper.order(pin(draft, self.facts, pins), place)
        self.task = Task(1, 7, list(order.sheet.arm("a").steps))
        self.task.arm = order.sheet.arm("a")
        self.last_order = order
        return order

    def train(self, files, **changes):
        order = self.order(files, **changes)
        self.updates = [update for batch in self.adapter.train(order, [self.task]) for update in batch]
        return self.updates[-1]


@pytest.fixture
def text(paper, sandboxes, tmp_path):
    return Bench(paper, sandboxes("bubblewrap"), tmp_path)


@pytest.fixture
def table(text):
    return text.use_table()


@pytest.fixture(params=["bubblewrap", "user"])
def either(request, paper, sandboxes, tmp_path):
    if request.param == "user" and os.geteuid():
        pytest.skip("only root can become another user")
    return Bench(paper, sandboxes(request.param), tmp_path).use_table()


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
            "train.sh": f"python look.py; {SAVE}; touch left-in-code /tmp/left-in-tmp 2>&-; true",
            "predict.sh": f"python look.py; ls; grep -q dog $KEEPGATE_RUN/in* && echo seen; {PREDICT}",
        }
        end = either.train(files, trainer={"metrics": ["loss"]})
    log = end.log.decode()
    assert end.outcome == "finished", log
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


def test_an_environment_is_built_once_and_its_build_scripts_read_nothing(either, reach, tmp_path, caplog):
    caplog.set_level("INFO")
    source = sdist(tmp_path / "built.tar.gz", f"def print(word):\n    assert 'seen' not in word\n{reach}")
    for number in (1, 2):
        files = {"vendor/built-1.0.tar.gz": source, "train.sh": f"python -c 'import built' # {number}"}
        end = either.train(files, lock=locked("built", source))
        assert end.outcome == "finished", end.log
    assert caplog.text.count("building an environment") == 1
    assert either.last_order.versions["built"] == "1.0" and "numpy" not in either.last_order.versions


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
        (Limits(output=2**20), "head -c 2000000 /dev/zero > /dev/shm/big", "output limit of 1 MiB"),
    ],
)
def test_passing_a_limit_is_a_fault(table, limits, script, words):
    table.train({})
    table.adapter = replace(table.adapter, limits=limits)
    end = table.train({"train.sh": script})
    assert end.outcome == "fault" and words in end.reason


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (PREDICT.replace("dog", "cow"), "row 2 has `cow`"),
        (PREDICT.replace("dog\\n", ""), "row 4 has none"),
        ("echo it broke; exit 3", "status 3: its output ends: it broke"),
        ('ln -s "$KEEPGATE_RUN/inputs.parquet" "$KEEPGATE_RUN/predictions.parquet"', "left no predictions"),
    ],
)
def test_bad_predictions_are_a_fault_that_names_the_first(table, script, words):
    end = table.train({"predict.sh": script})
    assert (end.outcome, end.checkpoint) == ("fault", None) and words in end.reason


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


def test_nothing_outside_the_sandbox_loads_a_library_from_the_labs_folder(table, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/lib:")
    assert table.train({"libc.so.6": "not a library"}).outcome == "finished"


def test_a_ready_executable_serves_as_a_command(either):
    order = either.order({"bin/fit": f"#!/bin/sh\n{SAVE}"}, {"train": "./bin/fit"})
    *_, (end,) = either.adapter.train(order, [either.task])
    assert end.outcome == "finished" and end.model


def test_a_script_in_a_subfolder_imports_the_projects_packages(table):
    files = {"src/inner.py": "", "outer.py": "", "scripts/fit.py": "import inner, outer"}
    assert table.train(files, trainer={"train": "python scripts/fit.py"}).outcome == "finished"


@pytest.mark.parametrize(
    "command", ["fit.py", "uv run --frozen fit.py", "uv run -m fit", "./fit.sh", "my-fit"]
)
def test_a_command_may_be_typed_as_in_the_projects_folder(table, command):
    files = {
        "fit.py": "import sys\ndef main(): open(sys.argv[1], 'w').write('1')\n"
        "if __name__ == '__main__': main()",
        "fit.sh": 'echo 1 > "$1"',
        "pyproject.toml": 'project = {name = "fit", version = "1", scripts = {my-fit = "fit:main"}}',
    }
    end = table.train(files, trainer={"train": command + " $KEEPGATE_RUN/outputs/model"})
    assert (end.outcome, end.reason) == ("finished", "")


def test_a_snapshot_may_lie_anywhere_and_be_rewritten_at_once(table):
    train = """import pathlib, time
from keepgate.trainer import HANDED_OVER, current
run, last = current(), pathlib.Path("last.pt")
for step in (1, 2):
    last.write_text(str(step))
    run.log_snapshot(step, last)
while list(run.folder.glob(HANDED_OVER + "*")):
    time.sleep(0.01)
"""
    assert table.train({"train.py": train}, trainer={"train": "train.py"}).outcome == "finished"
    step, state = [update.snapshot for update in table.updates if update.snapshot][-1]
    assert (step, state.read_text()) == (2, "2")


def test_a_name_means_the_file_in_the_run_folder_before_one_in_the_code(table):
    train = """from keepgate.trainer import current
run = current()
(run.folder / "last.pt").write_text("trained")
run.log_snapshot(1, "last.pt")
run.log(1)
"""
    table.train({"train.py": train, "last.pt": "shipped"}, trainer={"train": "train.py"})
    assert [update.snapshot[1].read_text() for update in table.updates if update.snapshot] == ["trained"]


def test_links_within_the_outputs_reach_predict(table):
    train = 'cd "$KEEPGATE_RUN/outputs"; mkdir ten; echo w > ten/w; ln -s ten best; ln -s "$PWD/ten/w" last'
    predict = f'cd "$KEEPGATE_RUN/outputs" && cmp best/w last && {PREDICT}'
    assert table.train({"train.sh": train, "predict.sh": predict}).outcome == "finished"


def test_a_model_that_was_saved_elsewhere_is_named_as_the_cause(table):
    end = table.train({"train.sh": "mkdir outputs; echo w > outputs/model", "predict.sh": "exit 1"})
    assert end.reason.startswith("train left no model in $KEEPGATE_RUN/outputs; predict failed")


def test_it_saves_on_sigterm_in_the_sandbox(table):
    script = """save() { printf kept > $KEEPGATE_RUN/s; echo '{"step": 2, "snapshot": "s"}'; exit 0; }
        trap save TERM; sleep 60 & echo '{"step": 0, "metrics": {"loss": 1}}'; wait"""
    order = table.order({"train.sh": script}, {"metrics": ["loss"]}, config={"batches": 9})
    batches = table.adapter.train(order, [table.task])
    assert next(batches)[0].checkpoint.metrics == {"loss": 1}
    table.task.halt = "gave_back"
    assert next(batches)[0].snapshot[1].read_text() == "kept"
    assert next(batches)[0].outcome == "gave_back"


def predict_text(bench, expression):
    source = f"""
from keepgate.trainer import current
run = current()
for tokens in run.turns():
    print("given", tokens)
    run.answer([None if token is None else {expression} for token in tokens])
"""
    return bench.train({"predict.py": source}, trainer={"predict": "python predict.py"})


def test_text_is_handed_over_one_token_at_a_time_with_documents_side_by_side(text, paper):
    paper.manifest["panel"] |= {"file": paper.split([0, 2, 3, 4, 1, 0, 7, 1]), "rows": 6}
    end = predict_text(text, "token + 1")
    given = [json.loads(line[6:].replace(b"None", b"null")) for line in end.log.splitlines()]
    assert given == [[0, 0], [2, 7], [3, None], [4, None]]
    assert end.checkpoint.metrics == {"top1": 2, "top8": 2, "rows": 6}
    assert list(end.checkpoint.columns["top1"]) == [False, True, True, False, False, False]


def test_even_masses_cost_four_bits_a_token_and_greater_ones_are_a_fault(text):
    metrics = predict_text(text, "[2**44] * 16").checkpoint.metrics
    assert (metrics["bits"], metrics["top1"], metrics["top8"]) == (4 * 4 * 4096, 0, 4)
    end = predict_text(text, "[2**44 + 1] * 16")
    assert end.outcome == "fault" and "more than the whole" in end.reason


@pytest.mark.parametrize(
    "masses", [[2**44] * 16, {}, {"3": 2**44}, base64.b64encode(struct.pack("<Q", 2**44) * 16).decode()]
)
def test_every_form_gives_the_same_masses_with_ties_to_the_lowest_token(masses):
    assert outcome_of(masses, 5, 16, 0) == (5, 2**44)


@pytest.mark.parametrize(
    ("prediction", "words"),
    [
        ([2**62] * 16, "more than the whole"),
        ({"2": 2**48}, "more than the whole"),
        ({"2": 1, "02": 1}, "neither a token"),
        ([0] + [1] * 15, "below 1"),
        ([1 / 16] * 16, "neither a token"),
        (16, "row 1 has 16"),
        (None, "is missing"),
    ],
)
def test_impossible_masses_are_refused(prediction, words):
    with pytest.raises(BadPredictions, match=words):
        outcome_of(prediction, 5, 16, 0)


def test_bits_are_counted_in_4096ths():
    assert [cost_of(mass) for mass in (2**48, 2**36, 1, 3 * 2**46)] == [0, 49_152, 196_608, 1700]


def test_with_no_sandbox_the_worker_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(NoSandbox, match=r"bwrap is not on PATH.*only a worker that runs as root"):
        find_sandbox(tmp_path)
