import json
import subprocess
import sys
import threading
from pathlib import Path

import click
import pytest

from keepgate.cli import main, progress, terminal
from keepgate.files import path_from
from keepgate.labcode.package import written_code
from keepgate.sheet.template import new_code_sheet
from keepgate.wording import printable
from tests.support.small import sheet_text

MANUAL = Path(__file__).parents[2] / "docs/cli.md"


def commands(group=main, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name))


@pytest.mark.parametrize("command", list(commands()))
def test_every_command_takes_json_and_is_in_the_manual(offline, command):
    assert "--json" in offline(f"{command} --help")
    assert f"`{command}" in MANUAL.read_text()


@pytest.mark.parametrize("line", ["--help", "sheet check sheet.yaml"])
def test_quick_commands_import_nothing_heavy(line):
    Path("sheet.yaml").write_text(sheet_text("light"))
    command = [sys.executable, "-X", "importtime", "-m", "keepgate", *line.split()]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in trace.splitlines()}
    assert "click" in imported
    assert not imported & {"httpx2", "numpy", "rich", "sqlalchemy", "cryptography", "keepgate_service"}


def test_init_takes_a_piped_passphrase_once_and_stores_no_secret(offline, tmp_path):
    shell = offline.using(KEEPGATE_HOME=str(tmp_path))
    assert "--passphrase-stdin" in shell.refused("init")
    made = shell.json("init --passphrase-stdin", stdin="a piped passphrase\n")
    assert "already" in shell.refused("init --passphrase-stdin", stdin="another passphrase\n")
    assert "has a lab already" in shell.refused("init")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert made["owner_key"].encode() in stored
    for secret in ("a piped passphrase", made["token"], made["recovery_code"]):
        assert secret.encode() not in stored


def test_a_new_sheet_passes_check_and_overwrites_nothing(offline):
    offline("sheet new", "My Pilot.yaml")
    assert offline.json("sheet check", "My Pilot.yaml")["name"] == "my-pilot"
    assert "exists already" in offline.refused("sheet new", "My Pilot.yaml")
    assert offline("sheet new --name my-pilot") == Path("My Pilot.yaml").read_text()


@pytest.mark.parametrize("name", ["lab🚀", "null", "~a", "a: b"])
def test_a_new_sheet_names_its_folder_from_where_it_really_lies(tmp_path, name):
    (tmp_path / "far/away").mkdir(parents=True)
    Path("sheets").symlink_to("far/away")
    dataset = {"name": "text", "manifest": {}, "baselines": {"unigram": {"top1": 1}}}
    for home in (Path(), Path("sheets")):
        code = written_code(new_code_sheet("s", dataset, "host", Path(name), home)).code
        assert path_from(home, code).resolve() == tmp_path.resolve() / name


def test_check_gives_every_problem_with_its_line(offline):
    Path("bad.yaml").write_text(json.dumps(json.loads(sheet_text("bad", seedz=[1], noise="topp1")), indent=1))
    result = offline.call("sheet check bad.yaml --json")
    assert result.exit_code == 1
    problems = json.loads(result.stdout)["errors"]
    assert {"seedz", "noise"} <= {problem["key"] for problem in problems}
    assert all(problem["line"] for problem in problems)


def test_judge_prints_each_bar_and_the_verdict(offline):
    Path("sheet.yaml").write_text(sheet_text("judged"))
    runs = [
        {"arm": "a", "seed": seed, "model": str(seed), "checkpoints": {"200": {"rows": 99, "top1": top1}}}
        for seed, top1 in ((1, 30), (2, 12))
    ]
    Path("results.json").write_text(json.dumps({"baselines": {"unigram": {"top1": 10}}, "runs": runs}))
    assert offline.json("sheet judge sheet.yaml results.json")["arms"]["a"]["verdict"] == "negative"
    shown = " ".join(click.unstyle(offline("sheet judge sheet.yaml results.json")).split())
    assert "a 1 bars.beats holds 30 > 14 16 a 2 bars.beats fails 12 > 14 -2" in shown
    assert "Verdict: negative (rehearsal)" in shown


def test_the_schema_describes_a_sheet(offline):
    assert "bars" in offline.json("sheet schema")["properties"]


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({}, "set KEEPGATE_TOKEN"),
        ({"KEEPGATE_TOKEN": "a…"}, "copy it again"),
        ({"KEEPGATE_TOKEN": "t"}, "set KEEPGATE_URL"),
        ({"KEEPGATE_TOKEN": "t", "KEEPGATE_URL": "lab:8765"}, "should look like"),
    ],
)
def test_a_missing_setting_gets_its_remedy(offline, variables, remedy):
    assert remedy in offline.using(**variables).refused("inbox")


@pytest.mark.parametrize(("line", "extra"), [("serve", "service"), ("worker", "worker"), ("demo", "service")])
def test_a_missing_extra_gets_one_line(line, extra):
    absent = dict.fromkeys(["numpy", "sqlalchemy", "pydantic_settings", "uvicorn"])
    bare = f"import sys; sys.modules.update({absent}); import keepgate.__main__"
    result = subprocess.run([sys.executable, "-c", bare, line], capture_output=True, text=True)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert f"keepgate[{extra}]" in result.stderr


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("stage first.yaml", "sheet stage`"),
        ("review first --verdict FIT --measures hits", "--timely TEXT  Should it run now?"),
    ],
)
def test_a_wrong_command_line_is_shown_the_right_one(offline, line, hint):
    result = offline.call(line)
    assert (result.exit_code, hint in result.stderr) == (2, True)


def test_a_mistyped_key_does_not_discredit_a_ledger(offline):
    Path("ledger.jsonl").touch()
    assert "64 hex digits" in offline.refused("verify ledger.jsonl --owner-key 68ace238")


def test_a_narrow_terminal_gets_every_word_and_no_long_line(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_room", lambda stream: 24)
    rows = [{"run": 1, "arm": "wide", "why": "the command exited with status 3"}]
    terminal.tabulate([*rows, {"run": 22, "arm": "a", "why": None}], {key: key for key in rows[0]})
    terminal.fields({"Token": "kg_ab-cdefgh-ij is shown only now"})
    assert capsys.readouterr().out.splitlines() == [
        "run  arm",
        "1    wide",
        "  why: the command",
        "    exited with status 3",
        "22   a",
        "Token  kg_ab-cdefgh-ij",
        "       is shown only now",
    ]


def test_only_slow_work_shows_progress(monkeypatch):
    shown = threading.Event()
    monkeypatch.setattr(progress, "note", lambda text: shown.set())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 600)
    with progress.progress_if_slow("fetching"):
        pass
    assert not shown.is_set()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.progress_if_slow("fetching"):
        assert shown.wait(60)


def test_what_a_terminal_would_act_on_is_spelled_out():
    assert printable("a\x1b[2J\r\n\x9b\u202e語") == r"a\x1b[2J\r\n\x9b\u202e語"
    assert printable("a\u200b\U000e0041") == r"a\u200b\U000e0041"
    assert printable(prose := "語\u3000n\u00a0! \u200c") == prose
