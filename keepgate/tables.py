"""Scoring predictions on a split of a table or of files, which is one Parquet file that holds the label."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from keepgate.errors import KeepgateError
from keepgate.manifest import Manifest

IDENTIFIER = re.compile(r"(?i:(.*[^a-z])?(id|uuid|index|idx|row|no\.?|#))|.*[a-z]I[dD]")
"""The names of columns that only name a row."""
PREDICTION, PROBABILITY = "prediction", "probability_"
# A certain and wrong prediction then costs 34.5, not infinity.
LEAST_PROBABILITY = 1e-15
# Probabilities that were rounded to a few digits do not sum to exactly 1.
SUM_TOLERANCE = 0.02
GROUP_BYTES = 2**25
"""About the size of a row group, which is what a reader holds at once."""

Array = NDArray[Any]
SplitFile = Path | bytes | memoryview | Any
"""A split's file, as a path or as a buffer such as a memory map; or its rows, as an Arrow table."""


class BadPredictions(KeepgateError):
    """`sealed_message` leaves out whatever the predicting code chose, which could carry a slice's content."""

    def __init__(self, fault: str, detail: str) -> None:
        super().__init__(f"{fault}: {detail}")
        self.sealed_message = fault


@dataclass(frozen=True)
class Scored:
    metrics: dict[str, int | float]
    by_row: dict[str, Array]
    """For `rmse`, each row's squared error."""


def split_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Statistics, and dictionaries of numbers, would only make a wide table larger and slower."""
    words = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    return pq.ParquetWriter(path, schema, use_dictionary=words, write_statistics=False, store_schema=False)


def read_split(split: SplitFile, columns: list[str | None] | None = None) -> pa.Table:
    return split.select(columns) if isinstance(split, pa.Table) else open_split(split).read(columns)


def write_inputs(manifest: Manifest, split: SplitFile, target: Path) -> None:
    """The split without its label, for the code that predicts. A file is read a row group at a time."""
    if isinstance(split, pa.Table):
        schema, groups = split.schema, iter([split])
    else:
        file = open_split(split)
        schema, groups = file.schema_arrow, map(file.read_row_group, range(file.num_row_groups))
    with split_writer(target, schema.remove(schema.get_field_index(manifest.label))) as writer:
        for rows in groups:
            group_rows = GROUP_BYTES * rows.num_rows // rows.get_total_buffer_size()
            writer.write_table(rows.drop_columns(manifest.label), max(1, group_rows))


def score_predictions(manifest: Manifest, split: SplitFile, predictions: Path) -> Scored:
    """`predictions` is a Parquet or CSV file with a row for each row of the split."""
    labels = read_split(split, [manifest.label])[0]
    table = _read_predictions(predictions, len(labels))
    if manifest.task == "regress":
        return score_numbers(labels.to_numpy(), _numbers(table, PREDICTION))
    truth = class_numbers(manifest.classes, labels)
    chosen = _known_classes(manifest.classes, table[PREDICTION])
    return score_classes(truth, chosen, _probability_of(truth, manifest.classes, table))


def score_numbers(truth: Array, predicted: Array) -> Scored:
    with np.errstate(over="ignore"):
        errors = np.abs(predicted - truth.astype(np.float64))
        squares = errors**2
        if not np.isfinite(squares.sum()):
            raise BadPredictions("a prediction is too large to score", f"see row {np.argmax(errors) + 1:,}")
    metrics = {"rows": len(truth), "rmse": math.sqrt(_mean(squares)), "mae": _mean(errors)}
    return Scored(metrics, {"rmse": squares, "mae": errors})


def score_classes(truth: Array, chosen: Array, probability: Array | None) -> Scored:
    """Classes are numbered. `probability` is what each row gave to its true class."""
    hits = truth == chosen
    size = int(max(truth.max(), chosen.max())) + 1
    mentions = np.bincount(truth, minlength=size) + np.bincount(chosen, minlength=size)
    f1 = 2 * np.bincount(truth[hits], minlength=size)[mentions > 0] / mentions[mentions > 0]
    metrics = {"rows": len(truth), "accuracy": int(hits.sum()) / len(truth), "macro_f1": _mean(f1)}
    by_row = {"accuracy": hits}
    if probability is not None:
        by_row["log_loss"] = np.abs(np.log(np.clip(probability, LEAST_PROBABILITY, 1)))
        metrics["log_loss"] = _mean(by_row["log_loss"])
    return Scored(metrics, by_row)


def class_numbers(classes: Sequence[str], labels: pa.ChunkedArray) -> Array:
    """Each label's place among the classes."""
    return np.asarray(pc.index_in(labels.cast(pa.string()), pa.array(classes, pa.string())), np.int64)


def _mean(values: Array) -> float:
    return math.fsum(values.tolist()) / len(values)


def open_split(split: SplitFile, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
    """With 64-bit offsets, so that rows of any size can be taken in another order."""
    source = split if isinstance(split, Path) else pa.BufferReader(pa.py_buffer(split))
    return pq.ParquetFile(
        source, metadata=metadata, binary_type=pa.large_binary(), list_type=pa.LargeListType
    )


def _read_predictions(path: Path, rows: int) -> pa.Table:
    try:
        if path.suffix == ".parquet":
            # A small file can unpack to any size, so the rows are counted before they are read.
            file = pq.ParquetFile(path)
            _require_rows(file.metadata.num_rows, rows)
            table = file.read([name for name in file.schema_arrow.names if _is_scored(name)])
        else:
            table = pyarrow.csv.read_csv(
                path,
                parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
                convert_options=pyarrow.csv.ConvertOptions(column_types={PREDICTION: pa.string()}),
            )
        names = [name for name in table.column_names if _is_scored(name)]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise BadPredictions(f"{path.name} cannot be read", str(error)[:200]) from None
    if PREDICTION not in names or len(set(names)) < len(names):
        raise BadPredictions(
            f"{path.name} needs one column called `{PREDICTION}`, and no name twice",
            f"it has {', '.join(table.column_names)[:200] or 'none'}",
        )
    _require_rows(table.num_rows, rows)
    return table


def _is_scored(column: str) -> bool:
    return column == PREDICTION or column.startswith(PROBABILITY)


def _require_rows(given: int, rows: int) -> None:
    if given < rows:
        raise BadPredictions(
            f"there are fewer predictions than the {rows:,} rows", f"row {given + 1:,} has none"
        )
    if given > rows:
        raise BadPredictions(
            f"there are more predictions than the {rows:,} rows", f"the first extra one is row {rows + 1:,}"
        )


def _numbers(table: pa.Table, column: str) -> Array:
    try:
        numbers = np.asarray(table[column].cast(pa.float64(), safe=False).to_numpy())
    except pa.ArrowException as error:
        raise BadPredictions(f"`{column}` must hold numbers", str(error)[:200]) from None
    if not (finite := np.isfinite(numbers)).all():
        row = int(np.argmin(finite))
        raise BadPredictions(f"`{column}` is missing or not finite", f"row {row + 1:,} has {numbers[row]}")
    return numbers


def _known_classes(classes: Sequence[str], predicted: pa.ChunkedArray) -> Array:
    try:
        spelled = predicted.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    except pa.ArrowException:
        raise BadPredictions(f"`{PREDICTION}` must hold classes", f"it holds {predicted.type}") from None
    numbers = {name: number for number, name in enumerate(classes)}
    words = spelled.dictionary.to_pylist()
    chosen = np.array([_class_number(numbers, word) for word in words])[spelled.indices.to_numpy()]
    if (chosen < 0).any():
        row = int(np.argmax(chosen < 0))
        word = spelled[row].as_py()
        fault = "a prediction is not one of the classes" if word else "a prediction is missing"
        known = ", ".join(classes[:10]) + (", …" if len(classes) > 10 else "")
        raise BadPredictions(fault, f"row {row + 1:,} has `{word[:60]}`, and the classes are {known}")
    return np.asarray(chosen)


def _class_number(numbers: Mapping[str, int], word: str) -> int:
    """Libraries write the class 3 as `3.0`, and true as `True` or 1. An unknown class is -1."""
    spellings = [word, word.strip()]
    if word.lower() in ("true", "false"):
        spellings += [word.lower(), str(int(word.lower() == "true"))]
    with suppress(ValueError):
        number = float(word)
        # Arrow names the classes, and writes 0.00001 where Python writes 1e-05.
        spellings += [repr(number).removesuffix(".0"), pa.scalar(number).cast(pa.string()).as_py()]
        spellings.append({0.0: "false", 1.0: "true"}.get(number, word))
    return next((numbers[each] for each in spellings if each in numbers), -1)


def _probability_of(truth: Array, classes: Sequence[str], table: pa.Table) -> Array | None:
    """A class with no column has the probability 0, as one that training lacks has for most libraries."""
    columns = [name for name in table.column_names if name.startswith(PROBABILITY)]
    if not columns:
        return None
    numbers = {name: number for number, name in enumerate(classes)}
    of_truth, total = np.zeros(len(truth)), np.zeros(len(truth))
    for column in columns:
        if (number := _class_number(numbers, column.removeprefix(PROBABILITY))) < 0:
            raise BadPredictions("a column of probabilities names no class", f"it is `{column[:60]}`")
        try:
            given = _numbers(table, column)
        except BadPredictions as error:
            raise BadPredictions("a probability is not a number", str(error)) from None
        if given.min() < 0:
            raise BadPredictions("a probability is negative", f"see row {np.argmax(given < 0) + 1:,}")
        of_truth += given * (truth == number)
        total += given
    if (is_off := np.abs(total - 1) > SUM_TOLERANCE).any():
        row = int(np.argmax(is_off))
        raise BadPredictions(
            "a row's probabilities do not sum to 1", f"row {row + 1:,} sums to {total[row]:g}"
        )
    return of_truth / total
