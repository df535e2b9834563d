"""Users' names and text inside messages: made safe to print, cut short, listed, or corrected."""

import difflib
from collections.abc import Iterable, Mapping

_MOST_SHOWN = 64
# Python calls these unprintable, but languages need them: three kinds of space, and the joiners.
_IN_PROSE = "\u00a0\u202f\u3000\u200c\u200d"


def printable(text: str) -> str:
    """On one line, with anything that a terminal would obey, or hide, spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in _IN_PROSE else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def brief(text: str) -> str:
    return printable(text if len(text) <= _MOST_SHOWN else text[: _MOST_SHOWN - 1] + "…")


def listed(names: Iterable[str], most: int = 24) -> str:
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(brief, every[:most])) + rest


def nearest(word: str, known: Iterable[str]) -> str:
    """A suggestion for a name that is not known."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word[:_MOST_SHOWN].casefold(), by_folded, n=1)
    if close:
        return f"did you mean `{brief(by_folded[close[0]])}`?"
    return f"use one of {listed(by_folded.values())}" if by_folded else "remove it"


def verdict_words(verdict: str, standing: str | None, rehearsal: bool = False) -> str:
    """A verdict as it is shown: never a bare KEEP."""
    return f"{standing or 'provisional'} " * (verdict == "KEEP") + verdict + " (rehearsal)" * rehearsal


def tries_words(tries: Mapping[str, int]) -> str:
    """Such as `3 sheets, 1 arm, 0 slices`."""
    return ", ".join(f"{count:,} {name if count != 1 else name[:-1]}" for name, count in tries.items())
