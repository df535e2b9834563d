"""From a lab's command, as its author would type it in the project's folder, to the words that run it."""

import contextlib
import itertools
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

RUN_VARIABLE = re.compile(r"\$KEEPGATE_RUN\b|\$\{KEEPGATE_RUN\}")
# These only keep uv from changing the environment, which is built already.
UV_OPTIONS = ("--frozen", "--locked", "--no-sync", "--no-project", "--offline", "--script", "--")
CALL_ENTRY_POINT = "import pkgutil, sys; sys.exit(pkgutil.resolve_name(sys.argv.pop(1))())"


def words_to_run(written: Sequence[str], code: Path, run: Path) -> list[str]:
    """`code` is where the worker has the lab's files, and `run` is where the program finds its run."""
    words = [RUN_VARIABLE.sub(lambda _: str(run), word) for word in written]
    if words[:2] == ["uv", "run"]:
        rest = list(itertools.dropwhile(UV_OPTIONS.__contains__, words[2:]))
        # Any other option asks for something that only uv can do.
        if rest and (rest[0] == "-m" or not rest[0].startswith("-")):
            words = rest
    program = words[0]
    if program == "-m" or (program.endswith(".py") and (code / program).is_file()):
        return ["python", *words]
    if program.endswith(".sh") and (code / program).is_file() and not os.access(code / program, os.X_OK):
        return ["bash", *words]
    if entry_point := _entry_point(code, program):
        return ["python", "-c", CALL_ENTRY_POINT, entry_point, *words[1:]]
    return words


def _entry_point(code: Path, name: str) -> str | None:
    """The project is not installed, so its scripts are not on PATH."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        project = tomllib.loads((code / "pyproject.toml").read_text(encoding="utf-8-sig"))["project"]
        return str(project["scripts"][name])
    return None
