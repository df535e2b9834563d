"""Starts `python -m` and `python -c` by forking a server that has Keepgate's libraries loaded.

They are real processes, which tests may pause and kill. Only the imports are saved, which take longer than
most tests do. The demo with no terminal and the tutorial start theirs as a user would.
"""

import asyncio
import contextlib
import multiprocessing
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, wait
from pathlib import Path
from unittest import mock

import psutil

from keepgate import local, signing

ADDRESS = "KEEPGATE_TEST_FORK_SERVER"
SERVER_NAME = "fork-server"
ROOT = Path(__file__).parents[2]
CONSTANTS = {
    # Few tests have a second service, for whose entries the first would look twenty times a second.
    "keepgate_service.sweeper.WATCH_SECONDS": 0.3,
    # Timing a model and sampling its text would cost more than a small run's training does.
    "keepgate_kernels.generation.TIMED_TOKENS": 16,
    "keepgate_workers.text.SAMPLE_TOKENS": 6,
}
LAZY_SERVER = """
import faulthandler, gc, select, socket, sys
listener = socket.socket(fileno=int(sys.argv[1]))
if listener in select.select([listener, sys.stdin], [], [])[0]:
    gc.disable()
    # A test that waits for this process cannot say where it is stuck.
    faulthandler.dump_traceback_later(120)
    from tests.support import forking, preloaded
    faulthandler.cancel_dump_traceback_later()
    forking.serve(listener, sys.stdin)
"""


class Forked:
    """As much of `subprocess.Popen` as Keepgate and the tests use. `address` is that of its server."""

    address = os.environ.get(ADDRESS)

    def __init__(self, args, env=None, stdin=None, stdout=None, stderr=None):
        self.stdin = self.stdout = self.stderr = self.returncode = None
        with contextlib.ExitStack() as stack:
            streams = [self._stream(stack, *each) for each in enumerate((stdin, stdout, stderr))]
            caller = stack.enter_context(socket.socket(socket.AF_UNIX))
            caller.connect(self.address)
            socket.send_fds(caller, [b"."], streams)
            server = Connection(caller.detach())
        words = [str(word) for word in args[1:] if word != "-P"]
        constants = CONSTANTS | {"keepgate.signing.ARGON2_COST": signing.ARGON2_COST}
        server.send((words, dict(env or os.environ), Path.cwd(), constants))
        self.pid = server.recv()
        self._ended = threading.Event()
        threading.Thread(target=self._await_end, args=(server,), daemon=True).start()

    def _stream(self, stack, number, given):
        """The descriptor that the child gets as its stream of this number."""
        if given == subprocess.DEVNULL:
            stack.callback(os.close, nowhere := os.open(os.devnull, os.O_RDWR))
            return nowhere
        if given != subprocess.PIPE:
            return number if given is None else given.fileno()
        reading, writing = os.pipe()
        ours, theirs = (reading, writing) if number else (writing, reading)
        setattr(self, ("stdin", "stdout", "stderr")[number], os.fdopen(ours, "rb" if number else "wb"))
        stack.callback(os.close, theirs)
        return theirs

    def _await_end(self, server):
        with server, contextlib.suppress(EOFError):
            self.returncode = server.recv()
        self._ended.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()
        self.wait()

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        if not self._ended.wait(timeout):
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode

    def send_signal(self, number):
        if not self._ended.is_set():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class ForkedForAsyncio(Forked):
    """As much of `asyncio.create_subprocess_exec` as the service uses to build a dataset."""

    @classmethod
    async def start(cls, *args, **streams):
        process, lines = cls(args, **streams), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(lines)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, process.stdout)
        process.stdout = lines
        return process

    async def wait(self):
        return await asyncio.to_thread(super().wait)


def constants(values):
    """A context in which the processes that start get these values, by dotted name, for shorter waits."""
    return mock.patch.dict(CONSTANTS, values)


def children(process):
    """The processes that a forked one has started, itself or through its server."""
    found = []
    for child in psutil.Process(process.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += child.children() if child.name() == SERVER_NAME else [child]
    return found


def terminate_through_a_thread(process):
    """Gives the exit status. Linux may hand a signal to any thread, and prefers one whose id it is given."""
    os.kill(psutil.Process(process.pid).threads()[1].id, signal.SIGTERM)
    return process.wait(local.STOP_SECONDS)


def _listen(folder):
    Forked.address = str(Path(folder, f"{os.getpid()}.socket"))
    return socket.create_server(Forked.address, family=socket.AF_UNIX)


@contextlib.contextmanager
def new_server(folder):
    """Gives the address of a server in a new interpreter, which loads nothing until it is first called."""
    with _listen(folder) as listener:
        command, kept = [sys.executable, "-c", LAZY_SERVER, str(listener.fileno())], [listener.fileno()]
        server = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, pass_fds=kept)
    with server:
        yield Forked.address


@contextlib.contextmanager
def own_server(folder):
    """Makes a fork of this process, which must have one thread, the server of all that it starts."""
    local.Popen = Forked
    ours, theirs = socket.socketpair()
    with theirs, _listen(folder) as listener:
        if not (pid := os.fork()):
            try:
                ours.close()
                serve(listener, theirs)
            finally:
                os._exit(0)
    try:
        yield
    finally:
        ours.close()
        os.waitpid(pid, 0)


def serve(listener, lifeline):
    """Until the other end of `lifeline` is closed."""
    Forked.address = listener.getsockname()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Path("/proc/self/comm").write_text(SERVER_NAME)
    rung, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    callers = {}
    while lifeline not in (ready := wait([listener, lifeline, rung])):
        if rung in ready:
            rung.recv(1024)
        for process in [process for process in callers if not process.is_alive()]:
            with callers.pop(process) as caller, contextlib.suppress(BrokenPipeError):
                caller.send(process.exitcode)
            process.close()
        if listener in ready:
            # A caller may be killed at any point of this.
            with contextlib.suppress(EOFError, ConnectionError):
                accepted = listener.accept()[0]
                streams = socket.recv_fds(accepted, 1, 3)[1]
                caller = Connection(accepted.detach())
                unwanted = [listener, lifeline, rung, bell, caller, *callers.values()]
                process = multiprocessing.get_context("fork").Process(
                    target=_run, args=(unwanted, streams, *caller.recv())
                )
                process.start()
                callers[process] = caller
                for stream in streams:
                    os.close(stream)
                caller.send(process.pid)


def _run(unwanted, streams, words, env, folder, constants):
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for each in unwanted:
        each.close()
    _take_streams(streams)
    Path("/proc/self/comm").write_text("python")
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for name, value in constants.items():
        mock.patch(name, value).start()
    asyncio.create_subprocess_exec = ForkedForAsyncio.start
    option, *sys.argv = words
    # With a server of its own, what it starts descends from it, and shares its terminal.
    # The rest are spared that second fork, and would start a new interpreter.
    starts_others = {"serve", "demo"} & set(sys.argv) or "CUDA_VISIBLE_DEVICES" in env
    with own_server(Path(Forked.address).parent) if starts_others else contextlib.nullcontext():
        if option == "-m":
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            exec(sys.argv[0], {})


def _take_streams(streams):
    if os.isatty(streams[0]):
        os.login_tty(os.dup(streams[0]))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, 1, "utf-8", errors, closefd=False)
        for number, mode, errors in ((0, "r", None), (1, "w", None), (2, "w", "backslashreplace"))
    )
