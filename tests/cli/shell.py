"""Calls the command line as one member: in this process for speed, or in a process on a real terminal."""

import json
import os
import re
import shlex
import sys
import termios
import tty
from dataclasses import dataclass

import pexpect.fdpexpect
from click.testing import CliRunner

from keepgate.cli import main
from tests.support.forking import Forked
from tests.support.waiting import eventually

KEEPGATE = [sys.executable, "-m", "keepgate"]


@dataclass
class Shell:
    variables: dict

    def using(self, **variables):
        return Shell(self.variables | variables)

    def call(self, line, *more, stdin=None):
        arguments = [*shlex.split(line), *map(str, more)]
        # `color` keeps escapes in the output, as a terminal would get them.
        return CliRunner().invoke(main, arguments, stdin, self.variables, catch_exceptions=False, color=True)

    def __call__(self, line, *more, **options):
        """What a command that succeeds prints."""
        result = self.call(line, *more, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line, *more, **options):
        return json.loads(self(line, *more, "--json", **options))

    def refused(self, line, *more, **options):
        """The message of a command that fails."""
        result = self.call(line, *more, "--json", **options)
        assert result.exit_code == 1, result.output
        failure = json.loads(result.stdout)
        message = failure["error"]
        assert re.fullmatch("[a-z_]+", failure["code"])
        assert message.splitlines()[0][:40] in result.stderr
        return message

    def terminal(self, line, program=KEEPGATE):
        return Terminal([*program, *shlex.split(line)], os.environ | {"TERM": "xterm"} | self.variables)


class Terminal(pexpect.fdpexpect.fdspawn):
    """A forked `process` on a terminal of its own."""

    def __init__(self, command, variables):
        ours, theirs = os.openpty()
        termios.tcsetwinsize(ours, (24, 200))
        with os.fdopen(theirs) as screen:
            self.process = Forked(command, variables, screen, screen, screen)
        # Ctrl-C makes a terminal drop its pending output, perhaps half-way through a character.
        super().__init__(ours, timeout=200, encoding="utf-8", codec_errors="replace")

    def type_unseen(self, prompt, secret):
        self.expect(prompt)
        eventually(lambda: not termios.tcgetattr(self.child_fd)[tty.LFLAG] & termios.ECHO)
        self.sendline(secret)


def finish(terminal):
    """The exit status, and the rest of what the terminal showed."""
    rest, status = terminal.read(), terminal.process.wait()
    terminal.close()
    return status, plain(rest)


def plain(text):
    """Without the colours and weights that the command line itself uses."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\r\n", "\n")
