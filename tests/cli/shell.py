"""Calls the command line as one member: in this process for speed, or in a process on a real terminal."""

import json
import os
import re
import shlex
import signal
import sys
from dataclasses import dataclass

import pexpect
from click.testing import CliRunner

from keepgate.cli import main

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
        return pexpect.spawn(
            program[0],
            [*program[1:], *shlex.split(line)],
            env=os.environ | {"TERM": "xterm"} | self.variables,
            encoding="utf-8",
            # Ctrl-C makes a terminal drop its pending output, perhaps half-way through a character.
            codec_errors="replace",
            # A suite that was started in the background ignores Ctrl-C, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            timeout=200,
            dimensions=(24, 200),
        )


def finish(terminal):
    """The exit status, and the rest of what the terminal showed."""
    rest = terminal.read()
    terminal.close()
    return terminal.exitstatus, plain(rest)


def plain(text):
    """Without the colours and weights that the command line itself uses."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\r\n", "\n")
