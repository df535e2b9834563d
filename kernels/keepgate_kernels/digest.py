"""A trainer's code digest: the SHA-256 of the code that can change its results.

That is its modules, all that they import from this package, the kernels that those name, the headers that
the kernels include, and the worker's adapter. Comments, docstrings and blank lines are left out. The text is
read with patterns, not parsed, so that the digest is the same on every version of Python.
"""

import hashlib
import posixpath
import re
from collections.abc import Container, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import keepgate_kernels

# It gives a job its settings and seed, and passes on its scores.
ADAPTER = ("keepgate_workers", "adapters/builtin.py")

IMPORT = re.compile(r"\n *(?:from|import) keepgate_kernels([\w.]*)(?: import (\([^)]*\)|.*))?")
KERNEL_FILE = re.compile(r'"(\w+\.cuh?)"')
STRING = r"""\"{3}[\s\S]*?\"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
# The first group is a stretch that stays. It takes strings whole, so that none holds a comment.
PYTHON_COMMENT = re.compile(rf"""((?:[^"'#]++|{STRING})++)|#.*""")
KERNEL_COMMENT = re.compile(rf"""((?:[^"'/]++|{STRING}|/(?!/))++)|//.*""")
# A docstring has its lines to itself, and does not follow an opening bracket or a comma.
DOCSTRING = re.compile(
    rf"""((?:[^"'\n]++|{STRING}|\n(?! *+"{{3}}))++)|(?<![(\[{{,\\])\n *"{{3}}(?>[\s\S]*?"{{3}})(?=\n)"""
)


def code_digest(*modules: str) -> str:
    digest = hashlib.sha256()
    for name, code in sorted(covered(*modules).items()):
        digest.update(f"{name} {len(code)}\n{code}".encode())
    return digest.hexdigest()


def covered(*modules: str) -> dict[str, str]:
    """The code of each file that these modules' results rest on, by the file's name within its package."""
    found: dict[str, str] = {}
    files = _package_files()
    waiting = [name for module in modules for name in _module_files(module.partition(".")[2])]
    while waiting:
        name = waiting.pop()
        if name in files and name not in found:
            found[name] = _code_of(files[name] / name)
            waiting += _named_in(name, found[name], files)
    package, adapter = ADAPTER
    if (spec := find_spec(package)) and spec.origin:
        found[f"{package}/{adapter}"] = _code_of(Path(spec.origin).parent / adapter)
    return found


def _package_files() -> dict[str, Path]:
    """By each file's name within the package, the package's folder."""
    files: dict[str, Path] = {}
    for root in map(Path, keepgate_kernels.__path__):
        for folder, _, names in root.walk(follow_symlinks=True):
            inner = folder.parts[len(root.parts) :]
            files = {"/".join([*inner, name]): root for name in names} | files
    return files


def _named_in(name: str, code: str, files: Container[str]) -> Iterator[str]:
    """Every file that this one may mean. Those that do not exist are passed over."""
    for module, names in IMPORT.findall(code):
        yield from _module_files(module)
        if f"{module.replace('.', '/')}/__init__.py".lstrip("/") in files:
            for member in re.findall(r"\w+", names):
                yield from _module_files(f"{module}.{member}")
    for kernel in KERNEL_FILE.findall(code):
        beside = posixpath.join(posixpath.dirname(name), kernel)
        yield beside if beside in files else f"include/{kernel}"


def _module_files(module: str) -> list[str]:
    """Importing a module also runs each package above it."""
    parts = re.findall(r"\w+", module)
    packages = ("/".join([*parts[:depth], "__init__.py"]) for depth in range(len(parts) + 1))
    return ["/".join(parts) + ".py", *packages]


def _code_of(path: Path) -> str:
    return _without_comments(path.read_text(encoding="utf-8"), is_python=path.suffix == ".py")


@cache
def _without_comments(text: str, is_python: bool) -> str:
    """Trainers share most of their files, and a worker reads them again for each claim."""
    for pattern in (PYTHON_COMMENT, DOCSTRING) if is_python else (KERNEL_COMMENT,):
        text = "\n".join(["", *filter(None, map(str.rstrip, pattern.sub(r"\1", text).splitlines())), ""])
    return text
