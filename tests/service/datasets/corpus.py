"""Small corpora, and reading back what was built from them."""

import json
import random
import struct
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx2
import numpy as np
import pyarrow.parquet as pq
import safetensors.numpy
from tokenizers import Tokenizer

from keepgate_service.datasets import adding, child
from keepgate_service.datasets.build import build_dataset
from keepgate_service.datasets.inputs import Input, Inputs
from keepgate_service.datasets.job import Built
from keepgate_service.datasets.recipe import Recipe
from keepgate_service.datasets.upload import Form

WORDS = "the a gate keeper opens shuts every old quiet door and then waits for nothing more".split()  # noqa: SIM905


def lines(count, seed=0):
    chance = random.Random(seed)
    return [f"{' '.join(chance.choices(WORDS, k=chance.randint(4, 12)))} {seed}-{n}" for n in range(count)]


def token_file(documents, vocabulary=50):
    tokens = np.array([token for document in documents for token in document], "<u2")
    return struct.pack("<4sIQI", b"UORT", 1, len(tokens), vocabulary).ljust(64, b"\0") + tokens.tobytes()


def token_documents(count, seed=0, vocabulary=50):
    chance = random.Random(seed)
    return [(0, *chance.choices(range(2, vocabulary), k=chance.randint(5, 12)), 1) for _ in range(count)]


@dataclass
class Made:
    built: Built
    folder: Path

    @property
    def manifest(self):
        return json.loads(self.built.manifest)

    @property
    def held(self):
        return [
            split for split in (self.manifest["panel"], self.manifest["practice"]) if split
        ] + self.manifest["sealed"]

    @cached_property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.folder / self.manifest["tokenizer"]))

    def arrays(self, split):
        arrays = safetensors.numpy.load_file(self.folder / split["file"])
        return arrays["tokens"], arrays["is_target"]

    def documents(self, split):
        tokens, _ = self.arrays(split)
        return [tuple(each.tolist()) for each in np.split(tokens, np.flatnonzero(tokens == 0)[1:])]

    def texts(self, split):
        return self.tokenizer.decode_batch([[t for t in each if t > 1] for each in self.documents(split)])

    def table(self, split):
        return pq.ParquetFile(self.folder / split["file"]).read(use_threads=False)

    def by_row(self, split):
        return safetensors.numpy.load_file(self.folder / split["by_row"])

    def baselines(self, split):
        return json.loads((self.folder / split["baselines"]).read_text())


def saved(folder, files):
    """`files` maps names to text or bytes."""
    inputs = []
    for name, content in files.items():
        path = folder / f"input-{len(list(folder.iterdir()))}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        inputs.append(Input(path, name))
    return inputs


def make(folder, files=(), masks=(), splits=(), **recipe):
    """`masks` are bytes, and `splits` has the files of each given split."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    masks = saved(folder, {f"{n}.mask": mask for n, mask in enumerate(masks)})
    inputs = Inputs(saved(folder, dict(files)), [saved(folder, each) for each in splits], masks)
    is_text = "label" not in recipe and not inputs.has_classes
    recipe = Recipe(**{"vocabulary": 300, "rows": 200} | recipe if is_text else recipe)
    return Made(build_dataset(inputs, folder / "out", recipe), folder / "out")


def prepared(desk, files=(), **options):
    """A job that has been run in this process. An option that is a list of files is a field of the form."""
    fields = {"files": files} | {key: options.pop(key) for key in list(options) if type(options[key]) is dict}
    parts = [(field, pair) for field, given in fields.items() for pair in dict(given).items()]
    request = httpx2.Request("POST", "http://lab", files=parts)
    folder = Path(tempfile.mkdtemp(dir=desk.service.settings.home.parent))
    form = Form(request.headers["content-type"].partition("boundary=")[2], folder)
    form.take(request.read())
    child.run(job := adding.job_for(desk.service, folder, form.inputs(), Recipe(**options)), lambda *_: None)
    return job


def add(desk, name, files=(), **options):
    """As the route does, without the second that its building process takes to start."""
    return adding.register(desk.service, "lab-a", name, prepared(desk, files, **options))
