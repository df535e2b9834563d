import io
import os
import tarfile

import pytest

from keepgate.labcode import archive
from keepgate.labcode.archive import CodeError, list_archive, write_archive
from tests.labcode.folders import write


def archived(folder):
    target = folder.parent / f"{folder.name}.tar"
    write_archive(folder, target)
    return target


def listed(path):
    with path.open("rb") as file:
        return list_archive(file)


def names(folder):
    return [file.path for file in listed(archived(folder))]


def test_only_names_contents_and_executable_bits_count(tmp_path):
    files = {"b.py": "b", "a/é.py": "a", "a.py": ""}
    first, second = (
        write(tmp_path / "first", files),
        write(tmp_path / "second", dict(reversed(files.items()))),
    )
    os.utime(second / "b.py", (1, 1))
    (second / "b.py").chmod(0o600)
    write(second, {"__pycache__/b.cpython-315.pyc": "x", "env/pyvenv.cfg": "", "env/lib/big.py": ""})
    assert archived(first).read_bytes() == archived(second).read_bytes()
    (second / "b.py").chmod(0o700)
    assert [file.executable for file in listed(archived(second))] == [False, False, True]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", ""),
        ("conf/.env.local", ""),
        ("prod.env", ""),
        ("keys/id_ed25519", ""),
        ("notes.txt", "-----BEGIN OPENSSH " + "PRIVATE KEY-----"),
        ("account.json", '{"private_key": "-----BEGIN ' + 'PRIVATE KEY-----\\n"}'),
        ("run.sh", "export KEEPGATE_TOKEN=kg_" + "a" * 43),
        ("run.ps1", ("$token = 'kg_" + "a" * 43 + "'").encode("utf-16")),
        ("a.py", "github_pat_" + "a" * 22 + "_" + "b" * 59),
        ("a.py", "sk-proj-" + "a1" * 40),
        ("requirements.txt", "--extra-index-url https://me:pw@index.example/simple"),
    ],
)
def test_a_secret_is_refused_by_name(tmp_path, name, content):
    with pytest.raises(CodeError, match=f"^{name} .*reviewers would read it"):
        names(write(tmp_path / "lab", {"train.py": "", name: content}))


def test_what_only_looks_like_a_secret_passes(tmp_path):
    files = {
        ".env.example": "TOKEN=",
        "env.py": "",
        "id_rsa.pub": "",
        "ca.pem": "-----BEGIN CERTIFICATE-----",
        "README": """https://me:${TOKEN}@a.org https://me:$TOKEN@a.org https://user:password@a.org
            https://me:<token>@a.org https://me:YOUR_PAT@a.org https://%s:%s@a.org https://a.org:80/b@c
            redis://:hunter2@localhost:6379 amqp://guest:guest@broker docker://ubuntu:24.04@sha256:ab
            mysql://scott:tiger@host/db sk-proj-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx""",
    }
    assert names(write(tmp_path / "lab", files)) == sorted(files)


def test_a_file_or_folder_past_its_limit_is_refused_by_name(tmp_path, monkeypatch):
    folder = write(tmp_path / "lab", {"a.py": "", "b.py": "", "model.pt": ""})
    os.truncate(folder / "model.pt", archive.MAX_FILE_BYTES + 1)
    with pytest.raises(CodeError, match=r"model\.pt is larger than 32 MiB"):
        names(folder)
    monkeypatch.setattr(archive, "MAX_FILES", 1)
    with pytest.raises(CodeError, match=r"at b\.py the folder passes"):
        names(folder)


def test_a_link_is_followed_only_to_a_file_of_the_folder(tmp_path):
    folder = write(tmp_path / "lab", {"a.py": "text", ".env": "", "mine": "", ".gitignore": ".env\nmine"})
    (folder / "b.py").symlink_to("a.py")
    _, first, second = listed(archived(folder))
    assert first.digest == second.digest
    for target in (write(tmp_path, {"outside": ""}) / "outside", ".", "missing", ".env", "mine", "link"):
        (folder / "link").symlink_to(target)
        with pytest.raises(CodeError, match=r"^link is a link"):
            names(folder)
        (folder / "link").unlink()


@pytest.mark.parametrize(
    "members",
    [["a", "a"], ["a", "a/b"], ["./a"], ["../a"], ["/a"], ["__pycache__/a.pyc"], ["a\u202eb"], ["link"], []],
)
def test_an_archive_that_could_unpack_to_something_else_is_refused(tmp_path, members):
    with tarfile.open(tmp_path / "made.tar", "w") as made:
        for name in members:
            member = tarfile.TarInfo(name)
            member.type = tarfile.SYMTYPE if name == "link" else tarfile.REGTYPE
            made.addfile(member, io.BytesIO())
    with pytest.raises(CodeError):
        listed(tmp_path / "made.tar")
