"""Under --json, every way to fail prints one JSON object with a code."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from keepgate.cli import main
from keepgate.local import free_port
from tests.support.small import sheet_text


@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        ("--json", 2, "usage"),
        ("--nonsense --json", 2, "usage"),
        ("--json nonsense", 2, "usage"),
        ("nonsense --json", 2, "usage"),
        ("sheet --json", 2, "usage"),
        ("sheet show --json", 2, "usage"),
        ("sheet check missing.yaml --json", 2, "usage"),
        ("watch s --timeout soon --json", 2, "usage"),
        ("review s --verdict FIT --json", 2, "usage"),
        ("stop --json", 2, "usage"),
        ("sheet check bad.yaml --json", 1, "sheet"),
        ("sheet new no/such/folder.yaml --json", 1, "system"),
        ("release s --json", 1, "no_terminal"),
    ],
)
def test_a_failure_is_json_with_a_code(offline, line, status, code):
    Path("bad.yaml").write_text("format: 1\nname: [\n")
    result = offline.call(line)
    failure = json.loads(result.stdout)
    assert (result.exit_code, failure["code"]) == (status, code)
    assert failure["error"] and result.stderr
    assert offline.call(line.replace("--json", "")).stdout == ""


@pytest.mark.parametrize(
    ("error", "status", "code"), [(KeyboardInterrupt, 130, "interrupted"), (ZeroDivisionError, 1, "internal")]
)
def test_so_are_an_interruption_and_a_crash(monkeypatch, error, status, code):
    def connect():
        raise error

    monkeypatch.setattr("keepgate.cli.owner.connect", connect)
    result = CliRunner().invoke(main, ["inbox", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["code"]) == (status, code)


def test_and_a_timeout_a_refusal_and_a_service_that_is_not_there(lab, author):
    lab.author.stage(sheet_text("unhurried", config={"batches": 3}))
    for shell, line, code in (
        (author, "watch unhurried --timeout 0", "timeout"),
        (author, "sheet show unhuried", "not_found"),
        (author, "runs --search \udcff", "invalid"),
        (author.using(KEEPGATE_TOKEN=""), "inbox", "not_configured"),
        (author.using(KEEPGATE_URL=f"http://127.0.0.1:{free_port()}"), "inbox", "unreachable"),
    ):
        assert json.loads(shell.call(line, "--json").stdout)["code"] == code
