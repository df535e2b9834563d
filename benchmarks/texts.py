"""A text's training split and panel, made as `keepgate dataset add` makes them."""

import json
import tempfile
from functools import cache
from pathlib import Path

import safetensors.numpy

from keepgate_kernels.rows import Corpus
from keepgate_service.datasets.build import build_dataset
from keepgate_service.datasets.inputs import Input, Inputs
from keepgate_service.datasets.recipe import Recipe


@cache
def splits(text: Path, vocabulary: int = 4096, rows: int = 14_287) -> tuple[Corpus, Corpus]:
    """A document is a paragraph."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = json.loads(
            build_dataset(
                Inputs([Input(text, text.name)]),
                Path(folder),
                Recipe(by="paragraph", vocabulary=vocabulary, rows=rows),
            ).manifest
        )
        training, panel = (
            Corpus(
                **safetensors.numpy.load_file(Path(folder, manifest[split]["file"])), vocabulary=vocabulary
            )
            for split in ("training", "panel")
        )
    return training, panel
