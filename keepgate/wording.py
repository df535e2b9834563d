"""Users' names and text inside messages: made safe to print, cut short, listed, or corrected."""

import difflib
from collections.abc import Iterable

_MOST_SHOWN = 64


def printable(text: str) -> str:
    """The text with anything that a terminal would obey, or hide, spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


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
