"""Finding a trainer's reports among everything else that it prints."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from keepgate.errors import KeepgateError
from keepgate.rows.split import marked
from keepgate.rules.results import metric_value, pack_hits
from keepgate_workers.scored import Scored

MAX_LINE_BYTES = 64 * 2**20
MAX_QUOTE = 300
MAX_STEP = 2**31 - 1
"""Also what a report with no step counts as, where the sheet counts none."""
# A failed try at JSON costs as much as the line is long.
MOST_TRIES_ON_A_LINE = 32
# What a report may have beside its metrics.
OTHER_KEYS = {"step", "snapshot", "model", "hits", "by_row"}
OBJECT_START = re.compile(r'\{\s*"')
DECODER = json.JSONDecoder(parse_float=Decimal)


class BadReport(KeepgateError):
    """The program broke the format, and would do so again."""


@dataclass(frozen=True)
class Line:
    """A JSON object with a whole `step`."""

    step: int
    fields: dict[str, Any]
    quote: str


class LineReader:
    """Reads a stream of any length. A report may follow a prefix, a progress bar or another report."""

    def __init__(self, declared: Sequence[str], *, needs_steps: bool) -> None:
        self.near_miss: str | None = None
        """The latest line that names a step or a metric, but has no metrics that can be read."""
        keys = "|".join(map(re.escape, ("step", "metrics", *declared)))
        self._may_be_report = re.compile(f"""["'](?:{keys})["']\\s*:""".encode()).search
        self._declared, self._needs_steps = set(declared) - OTHER_KEYS, needs_steps
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Line]:
        cut = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not cut:
            if len(self._partial) < MAX_LINE_BYTES:
                self._partial += chunk
            return
        whole, self._partial = bytes(self._partial + chunk[:cut]), bytearray(chunk[cut:])
        for text in filter(self._may_be_report, whole.splitlines()) if self._may_be_report(whole) else ():
            lines = list(_lines_in(text.decode(errors="replace"), self._needs_steps))
            if not lines or any(_has_flat_metrics(line) for line in lines):
                self.near_miss = _quote(text.decode(errors="replace").strip())
            for line in lines:
                # Its results by row alone would make a checkpoint, and hide what is wrong with the line.
                if "metrics" in line.fields or not any(name in line.fields for name in self._declared):
                    yield line
                else:
                    yield Line(line.step, {"snapshot": line.fields.get("snapshot")}, line.quote)


def _has_flat_metrics(line: Line) -> bool:
    return "metrics" not in line.fields and not line.fields.keys() <= OTHER_KEYS


def _quote(text: str) -> str:
    return text if len(text) <= MAX_QUOTE else text[:MAX_QUOTE] + "…"


def _lines_in(text: str, needs_steps: bool) -> Iterator[Line]:
    place, tries = 0, 0
    while tries < MOST_TRIES_ON_A_LINE and (start := OBJECT_START.search(text, place)):
        try:
            fields, place = DECODER.raw_decode(text, start.start())
        except (ValueError, ArithmeticError, RecursionError):
            place, tries = start.end(), tries + 1
            continue
        step = fields.get("step")
        if step is None and not needs_steps and isinstance(fields.get("metrics"), dict):
            step = MAX_STEP
        if type(step) in (int, Decimal) and 0 <= step <= MAX_STEP and step == int(step):
            yield Line(int(step), fields, _quote(text[start.start() : place]))


def _columns(line: Line, declared: Sequence[str], rows: int) -> dict[str, Any]:
    given, columns = line.fields.get("by_row", {}), dict[str, Any]()
    if not isinstance(given, dict):
        raise BadReport(f'"by_row" at step {line.step} must be an object, like {{"loss": [2.5, 0.1]}}')
    for name in filter(given.__contains__, declared):
        values = given[name]
        kinds = set(map(type, values)) if isinstance(values, list) else None
        if isinstance(values, str) and not values.strip("01"):
            columns[name] = list(marked(values))
        elif kinds and kinds <= {int, bool, Decimal} and all(abs(value) < 2**63 for value in values):
            columns[name] = list(map(float if Decimal in kinds else int, values))
        if len(columns.get(name, ())) != rows:
            raise BadReport(
                f'"by_row" at step {line.step} must give {name} as {rows} numbers, one for each row'
            )
    return columns


def read_checkpoint(line: Line, declared: Sequence[str], rows: int) -> Scored:
    """The declared metrics that the line has, and its results by row."""
    step, given, hits = line.step, line.fields.get("metrics", {}), line.fields.get("hits")
    if not isinstance(given, dict):
        raise BadReport(f'"metrics" at step {step} must be an object, like {{"loss": 2.5}}')
    if hits is not None and not (isinstance(hits, str) and len(hits) == rows and not hits.strip("01")):
        raise BadReport(f'"hits" at step {step} must be a string of {rows} digits 0 or 1, one for each row')
    metrics = {}
    for name in filter(given.__contains__, declared):
        # Rust's and JavaScript's JSON writers turn NaN into null.
        value = "NaN" if given[name] is None else given[name]
        try:
            if isinstance(value, bool | list | dict):
                raise KeepgateError("it must be a number")
            metrics[name] = metric_value(value)
        except KeepgateError as error:
            raise BadReport(f"the metric {name} at step {step}: {error}") from error
    packed = None if hits is None else pack_hits(hits)
    return Scored(step=step, metrics=metrics, hits=packed, columns=_columns(line, declared, rows))
