"""Named arrays as one safetensors file. Equal arrays give equal bytes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from keepgate_kernels.source import Array


def to_file(tensors: Mapping[str, Array]) -> bytes:
    # safetensors writes an array's memory as it lies, which scrambles one that is transposed or strided.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in tensors.items()})


def to_model_file(version: int, settings: Mapping[str, Any], tables: Mapping[str, Array]) -> bytes:
    """The settings are a tensor of JSON, because a file's own metadata is written in no fixed order."""
    text = json.dumps({"format": version, **settings}, sort_keys=True).encode()
    return to_file({"settings": np.frombuffer(text, np.uint8), **tables})


def from_model_file(version: int, file: bytes) -> tuple[dict[str, Any], dict[str, Array]]:
    """The settings and the tables. Raises one of `MALFORMED`."""
    tables = safetensors.numpy.load(file)
    settings = dict(json.loads(tables.pop("settings").tobytes()))
    if (found := settings.pop("format")) != version:
        raise ValueError(f"it has format {found}, and this version reads format {version}")
    return settings, tables


MALFORMED = (safetensors.SafetensorError, KeyError, TypeError, ValueError)
