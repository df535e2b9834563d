import json
import os
import subprocess
import sys

import psutil

from tests.cli.shell import finish
from tests.support.forking import children, constants

# On a fifth of the standard library, which gives a panel and slices of the same size as all of it does.
SMALLER = "from keepgate.cli import demo, main; demo.SOURCES = '[a-f]*.py'; main(prog_name='keepgate')"


def test_with_no_terminal_the_owner_is_scripted_and_a_real_labs_settings_are_ignored(tmp_path):
    variables = {"TMPDIR": str(tmp_path), "KEEPGATE_DATABASE_URL": f"sqlite:///{tmp_path}/real.sqlite"}
    result = subprocess.run(
        [sys.executable, "-c", SMALLER, "demo", "--json", "--device", "host"],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    demo = json.loads(result.stdout)
    assert (demo["verdict"], demo["records"], demo["verified"]) == ("KEEP", 9, True)
    longer, jump = demo["arms"]["longer"], demo["arms"]["jump"]
    # The seeds are drawn, so now and then it misses the bar and never reaches the slice.
    assert longer["verdict"] == "negative"
    assert (jump["verdict"], [caveat["code"] for caveat in jump["caveats"]]) == ("KEEP", ["rehearsal"])
    assert "Arm jump, from its exported file" in result.stderr
    assert "Runs started: 0" in result.stderr
    assert "owner is scripted" in result.stderr
    assert not list(tmp_path.iterdir())


def test_on_a_terminal_the_user_types_the_release_and_ctrl_c_leaves_nothing(tmp_path, offline):
    # It is interrupted before any verdict, so a little text will do.
    with constants({"keepgate.cli.demo.SOURCES": "[g-h]*.py"}):
        terminal = offline.using(TMPDIR=str(tmp_path)).terminal("demo --device host")
    terminal.expect(r"type: (release \S+ [0-9a-f]{8})")
    phrase = terminal.match[1]
    terminal.expect(r"passphrase is: (\w+)\s")
    passphrase = terminal.match[1]
    terminal.sendline("release it")
    terminal.expect("Refused")
    for typed, outcome in (("not the passphrase", "Refused"), (passphrase, "is released")):
        terminal.expect("Phrase: ")
        terminal.sendline(phrase)
        terminal.type_unseen("Passphrase: ", typed)
        terminal.expect(outcome)
    started = children(terminal.process)
    terminal.send("\x03")
    status, shown = finish(terminal)
    assert status == 130
    assert "Traceback" not in shown
    assert len(started) == 2
    assert not psutil.wait_procs(started, timeout=30)[1]
    assert not list(tmp_path.iterdir())
