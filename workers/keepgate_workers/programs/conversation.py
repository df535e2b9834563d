"""Scoring a program on text. The next row's input is this row's answer, so it gets one token at a time.

Documents run side by side in lanes. docs/lab-code.md gives the format of the lines.
"""

import base64
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keepgate.tables import BadPredictions, Scored
from keepgate_kernels.per_byte import per_byte
from keepgate_kernels.rows import START_MARKER, Corpus
from keepgate_kernels.source import Array
from keepgate_workers.log import Log
from keepgate_workers.programs.blinding import blind_chance
from keepgate_workers.programs.process import Process

WHOLE_MASS = 2**48
BIT_PLACES = 12
MOST_LANES = 256
# So that an answer with every mass of every lane stays within MAX_ANSWER_BYTES.
MOST_MASSES_IN_ANSWER = 2**20
MAX_ANSWER_BYTES = 64 * 2**20
ANSWER_START = b'{"predictions"'
BEYOND_EVERY_RANK = 2**31


def cost_of(mass: int) -> int:
    """The bits of a mass in 4096ths, by integer steps alone: as the n-gram trainer counts them."""
    top = mass.bit_length() - 1
    scaled, fraction = mass << (63 - top), 0
    for _ in range(BIT_PLACES):
        scaled = scaled * scaled >> 63
        carry = scaled >> 64
        scaled, fraction = scaled >> carry, 2 * fraction + carry
    return ((48 - top) << BIT_PLACES) - fraction


def converse(
    process: Process, corpus: Corpus, log: Log, patience: float, check: Callable[[], None]
) -> Scored:
    """`patience` is the seconds that one answer may take. `check` is called often, and may raise."""
    tokens, rows = corpus.tokens, corpus.positions.astype(np.int64)
    ranks, costs = np.zeros(len(rows), np.uint32), np.zeros(len(rows), np.uint32)
    has_every_mass, answers = True, _answers(process, log, patience, check)
    for places in _turns(corpus, rows):
        given = [None if place is None else int(tokens[place]) for place in places]
        process.send(json.dumps({"tokens": given}).encode() + b"\n")
        for place, prediction in zip(places, _predictions(next(answers), len(places)), strict=True):
            if place is None or not corpus.is_target[place + 1]:
                continue
            row = int(np.searchsorted(rows, place + 1))
            ranks[row], mass = outcome_of(prediction, int(tokens[place + 1]), corpus.vocabulary, row)
            has_every_mass &= mass is not None
            costs[row] = cost_of(mass or 1)
    by_row: dict[str, Array] = {"top1": ranks < 1, "top8": ranks < 8}
    if has_every_mass:
        by_row["bits"] = costs
    sums: dict[str, Any] = {name: int(column.sum(dtype=np.int64)) for name, column in by_row.items()}
    if has_every_mass:
        sums |= per_byte(corpus, sums["bits"])
    return Scored(sums | {"rows": len(rows)}, by_row)


def _turns(corpus: Corpus, rows: Array) -> Iterator[list[int | None]]:
    """For each turn, the place of the token that each lane is given."""
    starts = np.union1d([0], np.flatnonzero(corpus.tokens == START_MARKER))
    # Nothing past a document's last target is handed over.
    last_rows = np.searchsorted(rows, np.append(starts[1:], len(corpus.tokens))) - 1
    spans = [range(start, rows[last]) for start, last in zip(starts, last_rows, strict=True) if last >= 0]
    # In a sorted file, a document's neighbours give its tokens away.
    order = blind_chance(corpus.tokens.tobytes()).permutation(len(spans))
    waiting = (spans[number] for number in order if spans[number])
    count = min(MOST_LANES, MOST_MASSES_IN_ANSWER // corpus.vocabulary, len(spans))
    lanes = [(place for span in waiting for place in span) for _ in range(count)]
    while (places := [next(lane, None) for lane in lanes]) != [None] * count:
        yield places


def _answers(process: Process, log: Log, patience: float, check: Callable[[], None]) -> Iterator[bytes]:
    """Whatever else the program prints goes to the log."""
    pending, due = bytearray(), time.monotonic() + patience
    for chunk in process.output():
        check()
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            before, start, answer = bytes(pending + end).partition(ANSWER_START)
            pending.clear()
            if before:
                log.add(before + b"\n")
            if start:
                yield start + answer
                due = time.monotonic() + patience
        pending += rest
        if len(pending) > MAX_ANSWER_BYTES:
            raise BadPredictions("a line is too long", f"the most is {MAX_ANSWER_BYTES // 2**20} MiB")
        if time.monotonic() > due:
            raise BadPredictions(
                f"no answer came in {patience:g} s", "answer each line of input, and flush, before reading on"
            )
    raise BadPredictions(f"it {process.failure or 'ended'} before its last answer", "see its log")


def _predictions(answer: bytes, lanes: int) -> list[Any]:
    try:
        predictions = json.loads(answer)["predictions"]
    except (ValueError, RecursionError) as error:
        raise BadPredictions("an answer is not JSON", str(error)) from None
    if not isinstance(predictions, list) or len(predictions) != lanes:
        found = f"it has {len(predictions)}" if isinstance(predictions, list) else "it is no list"
        raise BadPredictions(f"an answer must have a prediction for each of the {lanes} lanes", found)
    return predictions


def outcome_of(prediction: Any, target: int, vocabulary: int, row: int) -> tuple[int, int | None]:
    """The target's rank, with ties going to the lowest id, and its mass if masses were given."""

    def wrong(fault: str) -> BadPredictions:
        return BadPredictions(fault, f"row {row + 1:,} has {str(prediction)[:60]}")

    if type(prediction) is int and 0 <= prediction < vocabulary:
        return (0 if prediction == target else BEYOND_EVERY_RANK), None
    try:
        masses = _masses(prediction, vocabulary)
    except (ValueError, TypeError):
        fault = (
            "is missing" if prediction is None else f"is neither a token below {vocabulary} nor their masses"
        )
        raise wrong(f"a prediction {fault}") from None
    # A float sum is exact up to 2^53, and cannot wrap around beyond it.
    if masses.sum(dtype=np.float64) > WHOLE_MASS:
        raise wrong("a prediction's masses sum to more than the whole, which is 2^48")
    if masses.min() < 1:
        raise wrong("a prediction gives some token a mass below 1")
    mass = masses[target]
    rank = np.count_nonzero(masses[:target] >= mass) + np.count_nonzero(masses[target:] > mass)
    return int(rank), int(mass)


def _masses(prediction: Any, vocabulary: int) -> Array:
    if isinstance(prediction, dict):
        tokens, listed = _whole_numbers(list(map(int, prediction))), _whole_numbers(list(prediction.values()))
        if len(set(tokens.tolist())) < len(tokens) or (tokens >= vocabulary).any():
            raise ValueError
        # The tokens that are not listed share what is left.
        left = WHOLE_MASS - sum(listed.tolist())
        masses: Array = np.full(vocabulary, max(1, left // max(1, vocabulary - len(tokens))), np.int64)
        masses[tokens] = listed
    elif isinstance(prediction, str):
        masses = np.frombuffer(base64.b64decode(prediction, validate=True), "<u8")
    else:
        masses = _whole_numbers(prediction)
    if masses.shape != (vocabulary,):
        raise ValueError
    return masses


def _whole_numbers(values: Any) -> Array:
    numbers = np.array(values, np.int64 if values == [] else None)
    if numbers.dtype.kind != "i" or numbers.ndim != 1 or (numbers < 0).any():
        raise ValueError
    return numbers
