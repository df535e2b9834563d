"""What is wrong with a sheet, gathered so that it can all be shown at once."""

import difflib
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from keepgate.errors import KeepgateError
from keepgate.sheet.limits import MAX_NAME, MAX_PROBLEMS


class Problem(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    file: str
    line: int | None
    key: str
    message: str
    suggestion: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        said = ": ".join(part for part in (place, self.key, self.message) if part)
        return printable(f"{said}; {self.suggestion}" if self.suggestion else said)


class SheetError(KeepgateError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems]
        if len(lines) >= MAX_PROBLEMS:
            lines.append(f"only the first {MAX_PROBLEMS} problems are shown")
        return "\n".join(lines)


def printable(text: str) -> str:
    """The text with anything that a terminal would obey, or hide, spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def brief(text: str) -> str:
    return printable(text if len(text) <= MAX_NAME else text[: MAX_NAME - 1] + "…")


def listed(names: Iterable[str], most: int = 24) -> str:
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(brief, every[:most])) + rest


def nearest(word: str, known: Iterable[str]) -> str:
    """A suggestion for a name that is not known."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word[:MAX_NAME].casefold(), by_folded, n=1)
    if close:
        return f"did you mean `{brief(by_folded[close[0]])}`?"
    return f"use one of {listed(by_folded.values())}" if by_folded else "remove it"
