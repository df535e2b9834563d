"""Starts services and workers by forking a process that has their libraries loaded.

They are real processes, which tests may pause and kill. Only the imports are saved, which take longer than
most tests do. The demo, the tutorial and the compose file's commands start theirs as a user would.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

from keepgate import signing

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([__name__, "tests.support.preloaded"])


def _run(module, arguments, env, folder, log, lifeline, key_cost):
    signing.ARGON2_COST = key_cost
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(lifeline.fileno(), 0)
    if log:
        output = os.open(log, os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


class Forked:
    """As much of `subprocess.Popen` as `keepgate.local` and the tests use, for `python -m`."""

    def __init__(self, command, env, stdout, **_):
        module, *arguments = command[command.index("-m") + 1 :]
        lifeline, self.stdin = CONTEXT.Pipe(duplex=False)
        given = (module, arguments, env, Path.cwd(), stdout and stdout.name, lifeline, signing.ARGON2_COST)
        self._process = CONTEXT.Process(target=_run, args=given)
        with lifeline:
            self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdin.close()
        self.wait()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
