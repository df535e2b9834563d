"""Staging a lab's own code, and reading it as a reviewer."""

import pytest

from keepgate import Client, KeepgateError, mcp_tools
from keepgate.canonical import sha256_hex
from keepgate.client import ServiceError
from keepgate.labcode.archive import CodeError
from keepgate_service.store.lab_code import files_in
from tests.labcode.folders import write
from tests.support.desk import code, ok
from tests.support.small import sheet_text

TRAINER = {"code": "mylab", "train": "python train.py --name 'a b'", "predict": "python predict.py"}
FILES = {"train.py": "one\ntwo\n", "predict.py": "", "table.bin": b"\0"}


@pytest.fixture
def stage(desk, tmp_path):
    """Stages, through the Python client, a sheet that lies beside its folder."""
    write(tmp_path / "mylab", FILES)
    client = client_of(desk, "lab-a")

    def stage(name="s", reason=None, trainer=TRAINER, **changes):
        file = write(tmp_path, {"s.json": sheet_text(name, trainer=trainer, config={}, **changes)}) / "s.json"
        return client.stage(file, reason)

    return stage


def client_of(desk, member):
    client = Client("http://127.0.0.1", desk.tokens[member])
    client._http._transport, client._http._mounts = desk.http._transport, {}
    return client


def test_the_sheet_pins_the_folder_and_a_reviewer_reads_what_changed(desk, stage, tmp_path):
    first = stage()
    assert first["sheet"]["lab_code"]["train"] == ["python", "train.py", "--name", "a b"]
    assert stage()["digest"] == first["digest"]
    write(tmp_path / "mylab", {"train.py": "one\nthree\n", "table.bin": b"\0\0", "new.py": "x"})
    with pytest.raises(ServiceError, match="--reason"):
        stage()
    assert stage(reason="a better idea")["sheet"]["code"] != first["sheet"]["code"]

    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    reviewer = client_of(desk, "guest")
    assert reviewer.code_file("s", "train.py", revision=1) == b"one\ntwo\n"
    diff = reviewer.code_diff("s")
    assert diff["against"] == "revision 1"
    assert [(file["path"], file["change"], file["diff"]) for file in diff["files"]] == [
        ("new.py", "added", "@@ -0,0 +1 @@\n+x"),
        ("table.bin", "changed", None),
        ("train.py", "changed", "@@ -1,3 +1,3 @@\n one\n-two\n+three\n "),
    ]
    reviewer.save_code("s", tmp_path / "copy")
    assert (tmp_path / "copy" / "train.py").read_text() == "one\nthree\n"

    stage("child", parent="s")
    assert desk.get("sheets/child/code/diff") | {"files": [], "against": "s"} == desk.get(
        "sheets/child/code/diff"
    )
    with pytest.raises(ServiceError, match="only for reading and reviewing s"):
        reviewer.code("child")


def test_an_agent_reads_the_code_a_part_at_a_time(desk, stage, tmp_path, monkeypatch):
    stage()
    write(tmp_path / "mylab", {"train.py": "one\nthree\n", "src/a.py": "a", "src/b.py": "b"})
    stage(reason="a better idea")
    read = mcp_tools.Tools(lambda: client_of(desk, "lab-b")).read_code
    whole = read("s")
    assert (len(whole["listing"]), whole["next"], whole["predict"]) == (5, None, ["python", "predict.py"])
    (change,) = read("s", "./train.py", diff=True)["files"]
    assert "-two\n+three" in change["diff"]
    assert read("s", "predict.py", diff=True)["files"] == []
    with pytest.raises(KeepgateError, match="has no train;"):
        read("s", "train", diff=True)
    with pytest.raises(KeepgateError, match="not text"):
        read("s", "table.bin")

    monkeypatch.setattr(mcp_tools, "MOST_CHARACTERS", 6)
    texts = [read("s", "train.py", start=start) for start in (0, 6)]
    assert [(each["text"], each["next"]) for each in texts] == [("one\nth", 6), ("ree\n", None)]
    lists = [read("s", "src/", start=start) for start in (0, 1)]
    assert [(each["listing"][0]["path"], each["next"]) for each in lists] == [
        ("src/a.py", 1),
        ("src/b.py", None),
    ]


def test_weights_are_pinned_by_digest_and_only_a_labs_upload_may_be_named(desk, stage, tmp_path):
    write(tmp_path, {"mylab/net.pt": "weights"})
    digest = sha256_hex(b"weights")
    with pytest.raises(ServiceError, match="no lab has uploaded"):
        stage(trainer=TRAINER | {"weights": {"net": digest}})
    by_path = stage(trainer=TRAINER | {"weights": {"net": "mylab/net.pt"}})
    assert by_path["sheet"]["lab_code"]["weights"] == {"net": digest}
    assert [file["path"] for file in desk.get("sheets/s/code")["listing"]] == sorted(FILES)
    (tmp_path / "mylab/net.pt").unlink()
    assert stage(trainer=TRAINER | {"weights": {"net": f"sha256:{digest}"}})["digest"] == by_path["digest"]
    practice = desk.entries("dataset_added")[0]["data"]["manifest"]["practice"]["file"]
    with pytest.raises(ServiceError, match="no lab has uploaded"):
        stage("t", trainer=TRAINER | {"weights": {"net": practice}})


@pytest.mark.parametrize(
    ("change", "error", "said"),
    [
        ({"code": "elsewhere"}, CodeError, "there is no folder"),
        ({"train": "python trian.py"}, CodeError, "name trian.py, which is not in"),
        ({"train": "python a.py && python b.py"}, ServiceError, "with no shell"),
        ({"train": "SEED=1 python train.py"}, ServiceError, "with no shell"),
        ({"predict": None}, ServiceError, "trainer.predict"),
    ],
)
def test_a_mistake_in_the_trainer_is_named(stage, change, error, said):
    with pytest.raises(error, match=said):
        stage(trainer=TRAINER | change)


def test_a_lab_that_speaks_http_for_itself_is_checked_too(desk):
    text = sheet_text("s", trainer=TRAINER, config={})
    assert "was not uploaded" in desk.post("lab-a", "sheets", text=text).text
    digest = sha256_hex(b"no tar")
    assert code(desk.send("lab-a", "PUT", f"code/{digest}", content=b"other"), 422)
    ok(desk.send("lab-a", "PUT", f"code/{digest}", content=b"no tar"))
    pins = {"archive": digest, "python": "3.12"}
    assert code(desk.post("lab-a", "sheets", text=text, code=pins), 422) == "bad_code"


def test_a_sheet_that_extends_another_keeps_its_pinned_code(desk, stage, tmp_path):
    first = stage()["sheet"]
    write(
        tmp_path, {"mylab/train.py": "edited since", "kid.yaml": "{name: kid, extends: s, config: {rate: 2}}"}
    )
    kid = client_of(desk, "lab-b").stage(tmp_path / "kid.yaml")["sheet"]
    assert (kid["code"], kid["lab_code"], kid["config"]) == (first["code"], first["lab_code"], {"rate": 2})


def test_code_stays_readable_when_a_later_release_would_find_a_secret_in_it(desk, stage, monkeypatch):
    pins = stage()["sheet"]["lab_code"]
    monkeypatch.setattr("keepgate.labcode.archive.secret_in", lambda content: "a new kind of token")
    files_in.cache_clear()
    assert client_of(desk, "lab-b").code_file("s", "train.py") == b"one\ntwo\n"
    again = {
        "text": sheet_text("t", trainer=TRAINER, config={}),
        "code": {key: pins[key] for key in ("archive", "python")},
    }
    assert "a new kind of token" in desk.post("lab-a", "sheets", **again).text
