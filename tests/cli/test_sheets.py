from pathlib import Path

import pytest

from tests.cli.shell import finish, plain
from tests.labcode.folders import write
from tests.support.small import sample_text, sheet_text

ANSWERS = "--measures hits --computable yes --reachable yes --timely yes"
HOSTILE = "[red]x[/red] :smile: \x1b]0;title\x07 \x1b[2J\rState  decided"


def stage(shell, name, *more, **changes):
    Path("sheet.yaml").write_text(sheet_text(name, **changes))
    return shell.json("sheet stage sheet.yaml", *more)


def test_a_dataset_is_added_with_progress_and_then_shown(author):
    Path('a "b".txt').write_text(sample_text(300, seed=5))
    result = author.call("dataset add small --vocabulary 300 --rows 50", 'a "b".txt')
    assert result.exit_code == 0
    assert "tokenizing" in result.stderr
    assert "50 rows (sealed)" in result.stdout
    assert author.json("dataset show small")["vocabulary"] == 300
    assert "small" in author("dataset list")
    assert "never changes" in author.refused("dataset add small", 'a "b".txt')


def test_a_bad_file_is_named_as_the_user_knows_it(author):
    Path("café.txt").write_bytes(b"caf\xe9\n")
    assert "café.txt is not UTF-8" in author.refused("dataset add latin café.txt")
    assert "no dataset" in author.refused("dataset show latin")


def test_amend_diff_and_withdraw(author):
    first = stage(author, "amended")
    assert (first["name"], first["state"]) == ("amended", "staged")
    Path("sheet.yaml").write_text(sheet_text("amended", noise=9))
    assert "reason" in author.refused("sheet stage sheet.yaml")
    assert "revision 2" in author("sheet stage sheet.yaml --reason wider")
    assert author("sheet diff amended").split()[-3:] == ["noise", "4", "9"]
    assert "is withdrawn" in author("sheet withdraw amended")
    assert "amended" in author("sheet list --state withdrawn")
    assert "will not run" in author.refused("watch amended")


def test_an_invited_reviewer_reads_and_reviews_but_the_author_cannot(author, owner):
    # A rejection goes with the experiment, so this one is no other test's.
    digest = stage(author, "invited", config={"batches": 17})["digest"]
    author.refused(f"review invited --verdict FIT {ANSWERS}")
    guest = author.using(KEEPGATE_TOKEN=author.json("sheet invite invited --reviewer guest")["token"])
    assert digest in guest("sheet show invited")
    assert "is not_fit" in guest(f"review invited --verdict NOT_FIT {ANSWERS}")
    assert "NOT_FIT by guest, invited by lab-a" in owner("sheet show invited")


@pytest.mark.parametrize("command", ["check", "stage"])
def test_a_long_file_is_refused_and_not_cut_to_fit(author, command):
    Path("long.yaml").write_text(sheet_text("long") + "\n#" + "x" * 2**22)
    assert "256" in author.refused(f"sheet {command} long.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sheet_saved_on_windows_has_the_clean_files_digest(author, encoding):
    digest = stage(author, "windows")["digest"]
    Path("saved.yaml").write_text(sheet_text("windows") + "\n# café\n", encoding, newline="\r\n")
    assert author.json("sheet stage saved.yaml")["digest"] == digest


def test_watch_gives_up_at_its_timeout(author):
    stage(author, "unreviewed")
    assert "still staged" in author.refused("watch unreviewed --timeout 0")


def test_users_text_stays_text_on_a_real_terminal(author, reviewer):
    stage(author, "hostile", noise=7, question="Is [red]this[/red] **plain**?")
    reviewer(f"review hostile --verdict FIT {ANSWERS} --timely", HOSTILE)
    status, shown = finish(author.terminal("sheet show hostile"))
    assert status == 0
    assert "Is [red]this[/red] **plain**?" in shown
    assert r"[red]x[/red] :smile: \x1b]0;title\x07 \x1b[2J\rState  decided" in shown
    assert not set(shown) & set("\x1b\x07\r")


def test_a_long_list_says_that_it_is_cut(owner):
    result = owner.call("member list --limit 2")
    assert len(plain(result.stdout).splitlines()) == 3
    assert "first 2" in result.stderr
    assert "lab-a" in owner(f"member list --limit {10**20}")


@pytest.mark.parametrize("name", ["../members", ".."])
def test_a_name_cannot_reach_another_route(owner, name):
    assert "is not a name" in owner.refused("sheet show", name)


def test_a_new_sheet_for_a_folder_fits_the_dataset_and_its_code_can_be_read(author, tmp_path):
    source = b"import torch\r\n\t# caf\xe9\n\n"
    write(tmp_path, {"my lab/train_model.py": source, "my lab/predict.py": "", "sheets/.keep": ""})
    author("sheet new sheets/own.yaml --dataset text --code 'my lab'")
    staged = author.json("sheet stage sheets/own.yaml")["sheet"]
    assert (staged["lab_code"]["train"], staged["device"]) == (["python", "train_model.py"], "cuda")
    assert "train_model.py" in author("sheet code own")
    assert author.call("sheet code own train_model.py").stdout_bytes == source
    assert "+import torch" in author("sheet code own --diff")
