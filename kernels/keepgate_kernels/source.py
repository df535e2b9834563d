"""A kernel's source: its text with all that it includes, and the constants and structs that it declares.

Python takes each struct's layout from the text that is compiled, so the two cannot drift apart.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepgate_kernels.audit import audit_integer

Array = NDArray[Any]

PACKAGE = Path(__file__).parent
INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
FIELD = re.compile(r"(?:const )?(\w+)(\*?) (\w+)((?:\[\w+\])*)")
SCALARS = {f"{kind}{bits}": f"<{kind}{bits // 8}" for kind in "iu" for bits in (8, 16, 32, 64)} | {
    "float": "<f4",
    "bool": "?",
}


@dataclass(frozen=True)
class Source:
    """One file with one `KERNEL`, named after the file."""

    path: Path
    audit: Callable[[str, str], None] = audit_integer
    """Given the PTX and the entry point's name; raises `AuditError`."""

    @property
    def entry(self) -> str:
        return self.path.stem

    @cached_property
    def text(self) -> str:
        """Self-contained, so that what is hashed for the build cache is all that is compiled."""
        return _expand(self.path, set())

    @cached_property
    def arguments(self) -> str:
        """The name of the struct that the kernel takes."""
        return self._find(rf"KERNEL\({self.entry}, (\w+),")

    @cache  # noqa: B019
    def constant(self, name: str) -> int:
        return int(self._find(rf"constexpr int {name} = (\d+);"))

    @cache  # noqa: B019  (sources are module constants)
    def struct(self, name: str) -> np.dtype[np.void]:
        body = self._find(rf"struct (?:alignas\(\d+\) )?{name} \{{(.*?)\n\}};")
        fields = []
        for declaration in re.sub(r"//.*", "", body).split(";")[:-1]:
            kind, pointer, field, extents = FIELD.findall(declaration)[0]
            shape = [int(n) if n.isdigit() else self.constant(n) for n in re.findall(r"\w+", extents)]
            element = "<u8" if pointer else SCALARS.get(kind) or self.struct(kind)
            fields.append((field, element, tuple(shape)))
        return np.dtype(fields, align=True)

    def pack(self, name: str, /, **values: Any) -> Array:
        """An array of one struct, in which the fields that are not given are zero."""
        packed = np.zeros(1, self.struct(name))
        fill(packed, **values)
        return packed

    def _find(self, pattern: str) -> str:
        """The pattern's group, where it first starts a line."""
        found = re.search(f"\n{pattern}", self.text, re.DOTALL)
        assert found, f"{self.path.name} has no {pattern}"
        return found[1]


def fill(struct: Array | np.void, /, **values: Any) -> None:
    """Sets fields of a struct, or of an array of one. A buffer stands for its address."""
    for field, value in values.items():
        struct[field] = getattr(value, "address", value)


def _expand(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if include := INCLUDE.match(line):
            beside = path.parent / include[1]
            lines.append(_expand(beside if beside.exists() else PACKAGE / "include" / include[1], seen))
            lines.append(f'#line {number + 1} "{path.name}"')
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines)


LAYOUT = Source(PACKAGE / "include" / "layout.cuh")
