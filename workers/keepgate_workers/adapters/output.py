"""What a registered command prints: checkpoints among its lines, and a log of bounded size."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from keepgate.errors import KeepgateError
from keepgate.protocol import Checkpoint
from keepgate.rules.results import metric_value, pack_hits

LOG_END_BYTES = 2**20
MAX_LINE_BYTES = 4 * 2**20
MAX_METRIC_TEXT = 80
# A progress bar ends its line with a carriage return alone.
OBJECT_LINE = re.compile(rb"(?:^|(?<=[\r\n]))(?:\xef\xbb\xbf)?[ \t]*(\{[^\r\n]*)")


class BadCheckpoint(KeepgateError):
    """The command broke the format, and would do so again."""


class Log:
    """The beginning and the end of the output: one says what ran, the other what went wrong."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > 4 * LOG_END_BYTES:
            self._trim()

    def note(self, text: str) -> None:
        self.add(f"\nkeepgate: {text}\n".encode(errors="replace"))

    def content(self) -> bytes:
        self._trim()
        gap = f"\nkeepgate: {self._dropped} bytes left out\n".encode() if self._dropped else b""
        return bytes(self._kept[:LOG_END_BYTES] + gap + self._kept[LOG_END_BYTES:])

    def _trim(self) -> None:
        self._dropped += max(0, len(self._kept) - 2 * LOG_END_BYTES)
        del self._kept[LOG_END_BYTES:-LOG_END_BYTES]


class StepLines:
    """Finds, in a stream of any length, the lines that are JSON objects with a whole `step`."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> Iterator[dict[str, Any]]:
        """An empty chunk ends the stream."""
        cut = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if chunk and not cut:
            if len(self._partial) < MAX_LINE_BYTES:
                self._partial += chunk
            return
        lines, self._partial = bytes(self._partial + chunk[:cut]), bytearray(chunk[cut:])
        for match in OBJECT_LINE.finditer(lines) if b'"step"' in lines else ():
            try:
                line = json.loads(match[1], parse_float=Decimal)
            except (ValueError, ArithmeticError, RecursionError):
                continue
            if type(line.get("step")) is int:
                yield line


def read_checkpoint(line: dict[str, Any], declared: Sequence[str], rows: int) -> Checkpoint:
    step, given, hits = line["step"], line.get("metrics"), line.get("hits")
    if not isinstance(given, dict):
        raise BadCheckpoint(f'step {step} has no "metrics" object')
    if hits is not None and not (isinstance(hits, str) and len(hits) == rows and not hits.strip("01")):
        raise BadCheckpoint(
            f'"hits" at step {step} must be a string of {rows} digits 0 or 1, one for each row'
        )
    metrics = {}
    for name in filter(given.__contains__, declared):
        # Rust's and JavaScript's JSON writers turn NaN into null.
        value = "NaN" if given[name] is None else given[name]
        try:
            if isinstance(value, bool | list | dict):
                raise KeepgateError("it must be a number")
            metric = metric_value(value)
        except KeepgateError as error:
            raise BadCheckpoint(f"the metric {name} at step {step}: {error}") from error
        # Written out in full, a loss of 1e-120 would be too long to send.
        metrics[name] = f"{Decimal(metric).normalize():E}" if len(str(metric)) > MAX_METRIC_TEXT else metric
    packed = None if hits is None else pack_hits(hits)
    try:
        return Checkpoint(step=step, metrics=metrics, hits=packed)
    except ValidationError as error:
        raise BadCheckpoint(f"a metric at step {step} is too large or too long to record") from error
