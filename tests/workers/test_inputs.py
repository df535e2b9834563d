"""The worker's cache of dataset files."""

import tracemalloc

import numpy as np
import pytest

from keepgate.manifest import read_manifest
from keepgate_workers.inputs import Cache, Dataset


@pytest.fixture
def dataset(paper, tmp_path):
    def save(digest, target):
        made.saved.append(digest)
        target.write_bytes(paper.files[digest])

    made = Dataset(read_manifest(paper.manifest), save, Cache(tmp_path / "cache"))
    made.saved = []
    return made


def test_a_cached_file_takes_no_memory(paper, dataset):
    ids = np.arange(2**21) % 16
    digest = paper.split(ids)
    tracemalloc.start()
    tokens = dataset.file(digest).tensor("tokens")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (tokens == ids).all()
    assert peak < tokens.nbytes / 8


def test_a_file_is_fetched_again_only_if_it_was_changed(paper, dataset):
    path = dataset.split("panel").path
    dataset.cache = Cache(dataset.cache.folder)
    dataset.split("panel")
    assert len(dataset.saved) == 1
    dataset.cache = Cache(dataset.cache.folder)
    path.chmod(0o600)
    path.write_bytes(b"a trainer was here")
    assert dataset.split("panel").content == paper.files[path.name]


def test_a_slice_leaves_nothing_on_disk_and_old_files_go(paper, dataset):
    assert len(dataset.uncached(paper.manifest["sealed"][0]["file"]).corpus) == 4
    assert list(dataset.cache.folder.iterdir()) == []
    dataset.split("training")
    panel = dataset.split("panel")
    dataset.cache.trim(kept=1)
    assert list(dataset.cache.folder.iterdir()) == [panel.path]
