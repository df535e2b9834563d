"""Becomes another user, gives up what Linux lets a process give up, and runs a program.

Started by root as `confine.py TERMS PROGRAM ARGUMENT...`, where TERMS is JSON.
"""

import ctypes
import errno
import json
import os
import signal
import stat
import struct
import sys

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
CANNOT_RUN = 126

# Landlock's calls have the same numbers on every processor.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH = 1, 1
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 14
READING, OF_FILES = EXECUTE | READ_FILE | READ_DIR, EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
# How many rights over files each version knows. Later ones add only ioctl, which a GPU needs.
RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15}

# By processor: its mark in a filter, the number of socket(), and those of the calls that are refused.
# These are shmget, semget, msgget, mq_open, add_key and keyctl, whose objects outlast a process, and
# io_uring_setup, which opens sockets by another way.
SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 41, (29, 64, 68, 240, 248, 250, 425)),
    "aarch64": (0xC00000B7, 198, (194, 190, 186, 180, 217, 219, 425)),
}
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
CALL_AT, PROCESSOR_AT, FIRST_ARGUMENT_AT = 0, 4, 16
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
FIRST_X32_CALL = 0x40000000
AF_UNIX = 1

libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    """0 if the kernel has none."""
    return max(0, int(libc.syscall(CREATE_RULESET, None, ctypes.c_size_t(0), ASK_VERSION)))


def _allow_only(readable: list[str], writable: list[str]) -> None:
    every_right = (1 << RIGHTS_BY_VERSION[min(landlock_version(), 3)]) - 1
    rules = _checked(libc.syscall(CREATE_RULESET, struct.pack("Q", every_right), ctypes.c_size_t(8), 0))
    for path in readable + writable:
        opened = os.open(path, os.O_PATH)
        rights = every_right if path in writable else READING
        if not stat.S_ISDIR(os.fstat(opened).st_mode):
            rights &= OF_FILES
        _checked(libc.syscall(ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", rights, opened), 0))
    _checked(libc.syscall(RESTRICT_SELF, rules, 0))


def _filter_system_calls() -> None:
    """Refuses those of SYSTEM_CALLS, and any socket but a Unix one, which `multiprocessing` and CUDA need."""
    processor, socket_call, refused = SYSTEM_CALLS[os.uname().machine]
    refuse = (RETURN, 0, 0, REFUSE)
    # Each step is an operation, how many steps to skip if its test holds and if it fails, and a value.
    steps = [(LOAD, 0, 0, PROCESSOR_AT), (IF_EQUAL, 1, 0, processor), refuse]
    steps += [(LOAD, 0, 0, CALL_AT), (IF_AT_LEAST, 0, 1, FIRST_X32_CALL), refuse]
    for call in refused:
        steps += [(IF_EQUAL, 0, 1, call), refuse]
    steps += [(IF_EQUAL, 0, 3, socket_call), (LOAD, 0, 0, FIRST_ARGUMENT_AT)]
    steps += [(IF_EQUAL, 1, 0, AF_UNIX), refuse, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _checked(libc.prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program, None, None))


def main() -> int:
    terms, words = json.loads(sys.argv[1]), sys.argv[2:]
    # Nothing can be imported once the files are out of reach, and os.execvp imports this.
    import warnings  # noqa: F401

    try:
        _checked(libc.prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), None, None, None))
        if terms["landlock"]:
            _allow_only(terms["readable"], terms["writable"])
        if not terms["network"]:
            _filter_system_calls()
        os.setgroups(terms["groups"])
        os.setgid(terms["user"])
        os.setuid(terms["user"])
        # Python ignores these, and the program would inherit that: a pipe into `head` would never end.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execvp(words[0], words)
    except OSError as error:
        print(f"keepgate: cannot run {words[0]} as another user: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN


if __name__ == "__main__":
    sys.exit(main())
