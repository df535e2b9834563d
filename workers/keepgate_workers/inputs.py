"""A dataset's files, checked against their digests and kept between claims."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import safetensors.numpy

from keepgate_kernels.rows import Corpus

# Two datasets' training split, panel, baselines and tokenizer.
FILES_KEPT = 8

Fetch = Callable[[str], bytes]
"""Gives the file with this SHA-256, having checked it."""


@dataclass
class DatasetFile:
    content: bytes
    vocabulary: int

    @cached_property
    def corpus(self) -> Corpus:
        arrays = safetensors.numpy.load(self.content)
        return Corpus(arrays["tokens"], arrays["is_target"], self.vocabulary)


Cache = OrderedDict[tuple[str, int], DatasetFile]


@dataclass
class Dataset:
    manifest: dict[str, Any]
    fetch: Fetch
    cache: Cache

    def file(self, digest: str) -> DatasetFile:
        key = (digest, self.manifest["vocabulary"])
        if key not in self.cache:
            self.cache[key] = DatasetFile(self.fetch(digest), key[1])
        self.cache.move_to_end(key)
        if len(self.cache) > FILES_KEPT:
            self.cache.popitem(last=False)
        return self.cache[key]

    def split(self, name: str) -> DatasetFile:
        return self.file(self.manifest[name]["file"])

    def tokenizer(self) -> bytes | None:
        return self.file(digest).content if (digest := self.manifest["tokenizer"]) else None
