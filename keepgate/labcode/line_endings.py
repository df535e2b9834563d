"""Scripts saved on Windows, in which Linux takes each carriage return for part of the last word."""

from pathlib import Path

from keepgate.errors import KeepgateError

FIRST_LINE_BYTES = 4096


def refuse_crlf(script: Path, *, is_program: bool) -> None:
    """For a file that a command names. It `is_program` if it is started by its own `#!` line."""
    with script.open("rb") as file:
        line = file.readline(FIRST_LINE_BYTES)
    if line.endswith(b"\r\n") and (script.suffix == ".sh" or (is_program and line.startswith(b"#!"))):
        raise KeepgateError(f"{script} has Windows line endings (CRLF), so it cannot run; save it with LF")
