"""The files that are kept, against git itself."""

import subprocess

import pytest

from keepgate.errors import KeepgateError
from keepgate.labcode.ignoring import kept_files
from tests.labcode.folders import write

FILES = dict.fromkeys(["a.py", "a.log", "mine", "data/a.csv", "data/keep.py", "data/raw/b.csv"], "")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def git(folder, line):
    return subprocess.check_output(["git", *line.split()], cwd=folder, text=True).split()


def kept(folder):
    return {path.relative_to(folder).as_posix() for path in kept_files(folder, lambda at: at.name == ".git")}


def by_git(folder):
    return set(git(folder, "ls-files --cached --others --exclude-standard"))


def test_patterns_mean_what_they_do_to_git(home):
    lab = write(home / "lab", FILES)
    git(lab, "init -q --template=")
    for top, inner in (
        ("\ufeff*.log\r\n/data/a.csv\r\nraw/\r\n", "!raw/b.csv"),
        ("*\n!*/\n!*.py", ""),
        ("data/**\n!data/keep.py", ""),
        ("*.csv", "!raw/"),
        ("*.csv", "!/a.csv"),
        ("data\\\n[z-a]\n[[:alpha:]].log", ""),
    ):
        write(lab, {".gitignore": top, "data/.gitignore": inner})
        assert (kept(lab), kept(lab / "data")) == (by_git(lab), by_git(lab / "data"))


def test_the_users_ignore_file_counts_in_a_repository_or_outside_one(home):
    lab = write(home / "lab", FILES)
    write(home, {".config/git/ignore": "mine", "logs": "*.log", "work": "[core]\nexcludesFile = ~/logs"})
    assert kept(lab) == FILES.keys() - {"mine"}
    git(lab, "init -q --template=")
    for config in (
        "[core]\nexcludesFile = ~/logs\nignoreCase = yes",
        '[includeIf "gitdir:~/lab/"]\npath = work',
    ):
        write(home, {".gitconfig": config})
        assert kept(lab) == by_git(lab) == FILES.keys() - {"a.log"}


def test_tracked_files_stay_and_a_worktree_has_its_repositorys_rules(home):
    lab = write(home / "lab", FILES | {".gitignore": "data/", "data/.gitignore": "!*.csv"})
    git(lab, "init -q --template=")
    git(lab, "add -f data/keep.py")
    write(lab, {".git/info/exclude": "mine"})
    assert kept(lab) == by_git(lab) == {".gitignore", "a.py", "a.log", "data/keep.py"}
    assert kept(lab / "data") == {"keep.py"}
    assert kept(lab / "data/raw") == {"b.csv"}

    git(lab, "-c user.name=a -c user.email=a@b commit -qm first")
    git(lab, "worktree add -q tree")
    tree = write(lab / "tree", FILES)
    assert kept(tree) == by_git(tree) == FILES.keys() - {"mine"}
    assert {name.removeprefix("tree/") for name in kept(lab) if name.startswith("tree/")} == kept(tree)

    write(lab, {".git/index": "damaged"})
    with pytest.raises(KeepgateError, match="cannot be read"):
        kept(lab)
