"""Times `dataset add` on a large table (PATH.csv) or token file: `python -m benchmarks.large_data PATH`.

The file is made from a seed if it does not exist.
"""

import struct
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.datasets import add_dataset
from benchmarks.timing import peak_megabytes
from tests.support.lab import Lab

VOCABULARY, DOCUMENT_TOKENS, BLOCK = 4096, 400, 2**22


def write_tokens(path: Path, count: int) -> None:
    """Each token is drawn by Zipf's law, and half of them are then shifted by the draw before."""
    chance = np.random.default_rng(0)
    weights = 1 / np.arange(1, VOCABULARY - 1)
    table = np.searchsorted(np.cumsum(weights / weights.sum()), np.arange(2**16) / 2**16).astype(np.uint16)
    with path.open("wb") as file:
        file.write(struct.pack("<4sIQI", b"UORT", 1, count, VOCABULARY).ljust(64, b"\0"))
        for start in range(0, count, BLOCK):
            draws = chance.integers(0, 2**16, min(BLOCK, count - start), np.uint16)
            ids = table.take(draws)
            ids[1:] += ids[:-1] * np.uint16(7) * (draws[1:] & 1)
            ids = ids % np.uint16(VOCABULARY - 2) + np.uint16(2)
            starts = chance.integers(1, len(ids), len(ids) // DOCUMENT_TOKENS)
            ids[starts - 1] = 1
            ids[starts] = ids[0] = 0
            ids.tofile(file)


def write_table(path: Path, size: int) -> None:
    """An id, twelve decimals, four integers, two categories, a group and a class."""
    chance, rows, first = np.random.default_rng(0), 2**16, 0
    words = pa.array([f"kind {number}" for number in range(40)])
    with path.open("wb") as file:
        while file.tell() < size:
            columns = {"id": np.arange(first, first + rows)}
            columns |= {f"x{n}": chance.normal(size=rows).round(5) for n in range(12)}
            columns |= {f"n{n}": chance.integers(0, 1000, rows) for n in range(4)}
            columns |= {f"c{n}": words.take(chance.integers(0, 40, rows)) for n in range(2)}
            columns |= {"patient": chance.integers(0, 10**6, rows), "y": chance.integers(0, 5, rows)}
            options = pyarrow.csv.WriteOptions(include_header=not first, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
            first += rows


@click.command(help=__doc__)
@click.argument("path", type=click.Path(path_type=Path))
def main(path: Path) -> None:
    if path.suffix == ".csv":
        write, options = partial(write_table, size=10**9), ["--label", "y", "--group", "patient"]
    else:
        write = partial(write_tokens, count=2_090_000_000)
        options = ["--rows", "10800000", "--slice-rows", "21000000"]
    if not path.exists():
        write(path)
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        click.echo(f"{path.stat().st_size:,} bytes: {add_dataset(lab, path, *options)['dataset add']}")
        click.echo(f"the service's peak: {peak_megabytes(lab.service.process.pid):.0f} MB")


if __name__ == "__main__":
    main()
