"""A command's registration and digest, and the copy that it runs from."""

import hashlib
import os
import sys
from pathlib import Path

import pytest

from keepgate.errors import KeepgateError
from keepgate_workers.programs.registry import parse_command
from tests.labcode.folders import write
from tests.support.waiting import eventually
from tests.workers.commands import curve, registered


def test_it_runs_from_a_copy_of_just_what_is_pinned(run, tmp_path):
    (tmp_path / "helper.sh").write_text("score=2")
    script = '. "$(dirname "$0")/helper.sh"; say 10 $score'
    assert run(script)[-1].outcome == "error"


def test_a_virtual_environments_python_keeps_its_packages_behind_env(run, tmp_path):
    (tmp_path / "t.py").write_text("import psutil, keepgate.trainer as t; t.current().log(10, top1=2)")
    assert curve(run(parse_command(f"mine=env A=1 {sys.executable} {tmp_path / 't.py'}"))) == {10: 2}


def test_a_folder_is_pinned_whole_and_an_edit_after_the_review_is_refused(run, tmp_path):
    helper = tmp_path / "lib" / "deep" / "helper.sh"
    helper.parent.mkdir(parents=True)
    helper.write_text("score=2")
    program = registered(tmp_path, '. "$(dirname "$0")/lib/deep/helper.sh"; say 10 $((score + $#))').words[0]
    command = parse_command(f"mine='{program}' + {tmp_path / 'lib'}")
    assert curve(run(command)) == {10: 2}
    (tmp_path / "1").rename(tmp_path / "first")
    with pytest.raises(KeepgateError, match="no longer the code that the sheet pins"):
        run(command, lambda task: helper.write_text("score=99"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The worker's current folder, and its user's home."""
    report = """print('{"step": 10, "metrics": {"top1": 2}}')"""
    files = {"mylab/__main__.py": "import mylab.train", "mylab/train.py": report, "src/lab/fit.py": report}
    folder = write(tmp_path / "project", files | {"cli.py": "", "train/data": "", "conf.yaml": "rate: 1"})
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.mark.parametrize("words", ["mylab", "mylab.train + mylab", "lab.fit + src"])
def test_a_module_runs_from_its_pinned_copy(run, project, words):
    assert curve(run(parse_command(f"mine={sys.executable} -S -m {words}"))) == {10: 2}


def test_a_programs_own_option_m_pins_nothing(project):
    for line in ("x=sh cli.py -m mylab", "x=ls -m mylab"):
        assert not parse_command(line).also_pinned


def test_a_folder_is_a_path_only_if_it_is_written_as_one(project):
    command = parse_command("x=sh cli.py train . ./train")
    assert command.words[1:] == (project / "cli.py", "train", ".", project / "train")


def test_a_file_that_is_joined_to_its_option_is_pinned_and_copied(project, tmp_path):
    unpinned = f"--data={project}/train --run=conf.yaml"
    command = parse_command(f"x=sh cli.py --config={project}/conf.yaml {unpinned}")
    copy = command.copied_to(tmp_path / "copy")
    assert command.digest() == copy.digest()
    (project / "conf.yaml").unlink()
    assert command.digest() != copy.digest()
    assert " ".join(map(str, copy.words[2:])) == f"--config={tmp_path}/copy{project}/conf.yaml {unpinned}"


def test_a_path_may_start_from_home(project):
    line = "x=sh ~/cli.py --config=~/conf.yaml --save ~/new.py --sep '~' + ~/mylab"
    assert parse_command(line) == parse_command(line.replace("~/", f"{project}/"))


def test_a_script_that_windows_line_endings_would_break_is_refused(project):
    write(project, dict.fromkeys(("fit.sh", "fit.py"), "#!/bin/sh\r\n"))
    (project / "fit.py").chmod(0o755)
    parse_command(f"x={sys.executable} fit.py")
    for registration in ("x=sh fit.sh", "x=./fit.py"):
        with pytest.raises(KeepgateError, match="CRLF"):
            parse_command(registration)


def test_the_digest_follows_content_and_arguments_but_not_place(tmp_path):
    here, there = tmp_path / "a.sh", tmp_path / "b.sh"
    for path in (here, there):
        path.write_text("#!/bin/sh\n")
        path.chmod(0o755)
    assert parse_command(f"x={here}").digest() == hashlib.sha256(b"#!/bin/sh\n").hexdigest()
    registered = parse_command(f"x=sh {here} --fast")
    before = registered.digest()
    assert before == parse_command(f"x=sh {there} --fast").digest()
    assert before != parse_command(f"x=sh {here} --slow").digest()
    changed = here.stat().st_ctime_ns
    eventually(lambda: here.write_text("#!/bin/ok\n") and here.stat().st_ctime_ns != changed)
    assert registered.digest() != before


@pytest.mark.parametrize(
    ("registration", "message"),
    [
        ("sh", "NAME=PROGRAM"),
        ("=sh", "NAME=PROGRAM"),
        ("x=sh + nowhere", "no file or folder nowhere"),
        ("x=sh -e clii.sh", "no file clii.sh"),
        (f"x={sys.executable} clii.py train", "no file clii.py"),
        ("x=sh 'open", "cannot read"),
        (f"x={os.devnull}", "not an executable"),
        (f"x={Path(__file__)}", "marked executable"),
    ],
)
def test_a_bad_registration_names_its_cause(registration, message):
    with pytest.raises(KeepgateError, match=message):
        parse_command(registration)
