"""A folder's Python version, and its dependencies locked by uv as a requirements file with hashes."""

# The service starts without these.
__lazy_modules__ = ["packaging.requirements", "packaging.specifiers", "tomllib", "uv"]

import re
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from uv import find_uv_bin

from keepgate.labcode.archive import CodeError
from keepgate.sheet.parts import PYTHON_VERSION

MAX_LOCK_BYTES = 8 * 2**20
# The block of PEP 723.
SCRIPT_HEADER = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)+?)# ///[ \t]*$", re.MULTILINE)
IN_FOLDER = re.compile(r"(\./)?(\w[\w.+-]*/)*\w[\w.+-]*\.(whl|tar\.gz|zip)( ; [ -~]+)?")
# MLflow's, conda's and pipenv's.
OTHER_LISTS = ("python_env.yaml", "conda.yaml", "environment.yml", "environment.yaml", "Pipfile")
PLAIN = ("--no-header", "--no-annotate")


def lock_folder(folder: Path, scripts: Sequence[str]) -> tuple[str, str]:
    """The Python version and the lock, which is empty if nothing is needed.

    `scripts` are the files that the sheet's commands name; a header in one says what it needs.
    """
    headers = {name: header for name in scripts if (header := _script_header(folder / name)) is not None}
    project = _toml(folder / "pyproject.toml").get("project")
    wanted = [
        each["requires-python"] for each in (project or {}, *headers.values()) if "requires-python" in each
    ]
    python = _python_version(folder, wanted)
    if project and (folder / "uv.lock").is_file() and not headers:
        options = ["--locked", "--no-emit-project", "--no-default-groups", "--format", "requirements.txt"]
        text = _uv(folder, "export", *options, *PLAIN)
    else:
        sources = [*headers, *(["pyproject.toml"] if project else [])]
        if (folder / "requirements.txt").is_file() and not (project or {}).get("dependencies"):
            sources.append("requirements.txt")
        if not (headers or "requirements.txt" in sources or _lists_dependencies(project or {})):
            _refuse_other_lists(folder)
        options = ["--generate-hashes", "--universal", "--python-version", python, "--no-python-downloads"]
        text = _uv(folder, "pip", "compile", *options, *PLAIN, "--", *sources) if sources else ""
    # The commands run in the folder itself, so it need not be installed.
    text = re.sub(r"^(-e )?\./?\n", "", text, flags=re.MULTILINE)
    locked_requirements(text)
    return python, text.strip() and text


def _lists_dependencies(project: dict[str, Any]) -> bool:
    """Whether pyproject.toml says what the code needs, even if that is nothing."""
    return "dependencies" in project or "dependencies" in project.get("dynamic", ())


def _refuse_other_lists(folder: Path) -> None:
    """Or the code would be staged with no dependencies, and fail only when it runs."""
    for name in (name for name in OTHER_LISTS if (folder / name).is_file()):
        raise CodeError(
            f"Keepgate does not read dependencies from {name}; list them in {folder / 'requirements.txt'} "
            "(empty if there are none), and any Python version in .python-version"
        )


def locked_requirements(lock: str) -> list[str]:
    """Each as `name==version`, or a wheel in the folder. Refuses whatever else a lock could say."""
    found = []
    for line in filter(str.strip, lock.replace("\\\n", " ").split("\n")):
        written, *hashes = (part.strip() for part in line.split(" --hash="))
        hashed = hashes and all(re.fullmatch("sha256:[0-9a-f]{64}", each) for each in hashes)
        if not hashed or not (_is_release(written) or IN_FOLDER.fullmatch(written)):
            name = re.sub(r"//[^/@\s]*@", "//", written)[:200]
            raise CodeError(
                f"the dependency `{name}` is not a release in a package index, so no hash pins it; "
                "depend on a release, or copy its wheel or its source into the folder"
            )
        found.append(written)
    return found


def _is_release(written: str) -> bool:
    try:
        return [each.operator for each in Requirement(written).specifier] == ["=="]
    except InvalidRequirement:
        return False


def _python_version(folder: Path, wanted: Sequence[str]) -> str:
    """The folder's .python-version; else the one nearest to ours that its `requires-python` allows."""
    if (file := folder / ".python-version").is_file():
        if not (found := re.search(f"^[^#\n]*?({PYTHON_VERSION})", _text(file), re.MULTILINE)):
            raise CodeError(f"{file.name} names no version of Python 3; write one such as 3.12")
        return found[1]
    try:
        allowed = SpecifierSet(",".join(wanted))
    except (InvalidSpecifier, TypeError):
        raise CodeError(f"`requires-python` cannot be read: {wanted}; write one such as >=3.12") from None
    for minor in sorted(range(8, 30), key=lambda minor: abs(minor - sys.version_info.minor)):
        if any(f"3.{minor}.{patch}" in allowed for patch in range(30)):
            return f"3.{minor}"
    raise CodeError(f"no version of Python is {allowed}; correct `requires-python`")


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _toml(file: Path, text: str | None = None) -> dict[str, Any]:
    try:
        return tomllib.loads(text if text is not None else _text(file)) if file.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise CodeError(f"{file.name}: {error}") from None


def _script_header(file: Path) -> dict[str, Any] | None:
    found = SCRIPT_HEADER.search(_text(file)) if file.suffix == ".py" and file.is_file() else None
    return found and _toml(file, re.sub("^# ?", "", found[1], flags=re.MULTILINE))


def _uv(folder: Path, *arguments: str) -> str:
    command = [find_uv_bin(), "--color", "never", "--no-progress", *arguments]
    result = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    if result.returncode:
        raise CodeError(f"uv could not lock the folder's dependencies:\n{result.stderr.strip()[-4000:]}")
    return result.stdout
