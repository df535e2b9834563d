"""A small dataset cut from a training split, with a panel of its own, for trying a trainer quickly."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from keepgate.errors import KeepgateError
from keepgate.files import digest_of
from keepgate.manifest import Manifest
from keepgate.tables import split_writer
from keepgate_kernels.rows import START_MARKER
from keepgate_workers.inputs import DatasetFile

MOST_TABLE_ROWS = 2500
MOST_TABLE_BYTES = 64 * 2**20
MOST_TOKENS, PANEL_TOKENS = 100_000, 1000
ONE_HELD_OUT_IN = 5


def cut_sample(manifest: Manifest, training: DatasetFile, folder: Path) -> tuple[Manifest, dict[str, Path]]:
    """The manifest with another training split and panel, and those two files by digest."""
    paths = {name: folder / f"sample-{name}" for name in ("training", "panel")}
    rows = (_cut_text if manifest.vocabulary else _cut_table)(training, paths["training"], paths["panel"])
    if not all(rows):
        raise KeepgateError("the training split is too small to hold a part of it out")
    splits = {
        name: getattr(manifest, name).model_copy(update={"file": digest_of(path), "rows": count})
        for (name, path), count in zip(paths.items(), rows, strict=True)
    }
    return manifest.model_copy(update=splits), {splits[name].file: path for name, path in paths.items()}


def _cut_text(whole: DatasetFile, training: Path, panel: Path) -> list[int]:
    tokens, is_target = (whole.tensor(name)[:MOST_TOKENS].copy() for name in ("tokens", "is_target"))
    cut = len(tokens) - min(PANEL_TOKENS, len(tokens) // ONE_HELD_OUT_IN + 1)
    tokens[cut], is_target[cut] = START_MARKER, 0
    parts = {training: slice(cut), panel: slice(cut, None)}
    for path, part in parts.items():
        safetensors.numpy.save_file({"tokens": tokens[part], "is_target": is_target[part]}, path)
    return [int(np.count_nonzero(is_target[part])) for part in parts.values()]


def _cut_table(whole: DatasetFile, training: Path, panel: Path) -> list[int]:
    """Rows are drawn from all through the file, which may be sorted by class."""
    file, chance = pq.ParquetFile(whole.path), np.random.default_rng(0)
    share = min(MOST_TABLE_ROWS / file.metadata.num_rows, MOST_TABLE_BYTES / len(whole.buffer))
    batches = [batch.filter(chance.random(len(batch)) < share) for batch in file.iter_batches(1024)]
    table = pa.Table.from_batches(batches, file.schema_arrow)
    is_held_out = np.arange(len(table)) % ONE_HELD_OUT_IN == 1
    parts = {training: table.filter(~is_held_out), panel: table.filter(is_held_out)}
    for path, part in parts.items():
        with split_writer(path, part.schema) as writer:
            writer.write_table(part)
    return list(map(len, parts.values()))
