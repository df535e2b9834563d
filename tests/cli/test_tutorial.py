"""Runs every command of the tutorial in a shell on a real terminal, as its reader would."""

import os
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.cli.shell import Shell, finish
from tests.support.forking import children

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
PASSPHRASE = "the reader's passphrase"
# A new interpreter for each command, as the reader gets.
BASH = [sys.executable, "-c", "import os, sys; os.execlp('bash', 'bash', '-c', sys.argv[1])"]
PASTED = {
    "keepgate init": "OWNER_TOKEN",
    "keepgate member": "LAB_TOKEN",
    "keepgate sheet invite": "REVIEWER_TOKEN",
}


def typed(shell, command):
    terminal = shell.terminal(shlex.quote(command), BASH)
    # `watch` waits for a minute of CPU time, which a busy machine stretches. The test has its own limit.
    terminal.timeout = None
    return terminal


def run(shell, command):
    terminal = typed(shell, command)
    if command == "keepgate init":
        terminal.type_unseen("Passphrase: ", PASSPHRASE)
        terminal.type_unseen("confirmation: ", PASSPHRASE)
    if command.startswith("keepgate release"):
        terminal.expect(r"type: (release \S+ [0-9a-f]{8})")
        terminal.sendline(terminal.match[1])
        terminal.type_unseen("Passphrase: ", PASSPHRASE)
    status, shown = finish(terminal)
    assert status == 0, f"{command}\n{shown}"
    return shown


@pytest.mark.index
@pytest.mark.timeout(900)
def test_the_tutorial_ends_in_a_confirmed_keep_that_verifies(tmp_path):
    (tmp_path / "examples").symlink_to(TUTORIAL.parents[1] / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = Shell({"KEEPGATE_HOME": str(tmp_path / "home"), "PATH": path})
    tokens, shown, server, reader = {}, {}, None, ThreadPoolExecutor(1)
    try:
        for command in "".join(blocks).replace("\\\n", "").splitlines():
            if command.startswith("export"):
                shell = shell.using(KEEPGATE_TOKEN=tokens[command.partition("=")[2]])
            elif command.startswith("keepgate serve"):
                server = typed(shell, f"exec {command} --port 0")
                server.expect("serving on")
                # A terminal that nobody reads fills up, and then blocks the service's log.
                ended = reader.submit(finish, server)
            else:
                shown[command] = run(shell, command)
                for name in (name for start, name in PASTED.items() if command.startswith(start)):
                    tokens[name] = re.search(r"KEEPGATE_TOKEN=(\S+)", shown[command])[1]
        workers = children(server.process)
        server.process.terminate()
        assert ended.result()[0] == 0
    finally:
        if server:
            server.process.kill()
    assert "confirmed KEEP" in shown["keepgate watch deep-forest"]
    assert "verifies" in shown["keepgate verify ledger.jsonl"]
    assert workers
    assert not psutil.wait_procs(workers, timeout=30)[1]
    assert not (tmp_path / "home/url").exists()
