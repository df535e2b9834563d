"""A program's output as a log of bounded size, with progress bars as a terminal would leave them."""

import re
from collections import defaultdict

LOG_END_BYTES = 2**20
LONGEST_HELD_LINE = 2**16
QUOTED_BYTES = 500
# Nested progress bars go up a line after each redraw, and down again before the next.
UP_AND_DOWN = re.compile(rb"\x1b\[A\n+")


class Log:
    """The beginning and the end of the output: one says what ran, the other what went wrong."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0
        self._unfinished: dict[int, bytes] = defaultdict(bytes)
        """Each stream's last line, which a carriage return may yet draw over."""

    def add(self, chunk: bytes, stream: int = 0) -> None:
        text = self._unfinished[stream] + chunk
        if b"\r" in text:
            text = b"\n".join(map(_last_drawn, UP_AND_DOWN.sub(b"\r", text).split(b"\n")))
        cut = text.rfind(b"\n") + 1
        if not chunk or len(text) - cut > LONGEST_HELD_LINE:
            cut = len(text)
        self._kept += text[:cut]
        self._unfinished[stream] = text[cut:]
        if len(self._kept) > 4 * LOG_END_BYTES:
            self._trim()

    def note(self, text: str) -> None:
        self._kept += f"\nkeepgate: {text}\n".encode(errors="replace")

    def tail(self, size: int) -> str:
        """May be called from any thread."""
        end = bytes(self._kept[-size:]) + b"".join(self._unfinished.copy().values())
        return end[-size:].decode(errors="replace").strip()

    def last_lines(self) -> str:
        """As many whole lines of the end as fit in a reason."""
        end = self.tail(2 * QUOTED_BYTES)
        if len(end) <= QUOTED_BYTES:
            return end
        return end[-QUOTED_BYTES:].split("\n", 1)[-1].strip()

    def content(self) -> bytes:
        self._trim()
        gap = f"\nkeepgate: {self._dropped} bytes left out\n".encode() if self._dropped else b""
        kept = self._kept[:LOG_END_BYTES] + gap + self._kept[LOG_END_BYTES:]
        return bytes(kept) + b"".join(self._unfinished.values())

    def _trim(self) -> None:
        self._dropped += max(0, len(self._kept) - 2 * LOG_END_BYTES)
        del self._kept[LOG_END_BYTES:-LOG_END_BYTES]


def _last_drawn(line: bytes) -> bytes:
    """A carriage return at the end stays, since it is not yet known whether anything is drawn after it."""
    return line.rstrip(b"\r").rpartition(b"\r")[2] + b"\r" * line.endswith(b"\r")
