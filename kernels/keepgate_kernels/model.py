"""An integer model, as tables, as a safetensors file, and as the struct that the kernels read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from keepgate_kernels import ports
from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.model_settings import MAX_VOCABULARY, ModelConfig, Shape
from keepgate_kernels.source import LAYOUT, Array
from keepgate_kernels.tensors import MALFORMED, from_model_file, to_model_file

FORMAT = 1
SCRATCH_BYTES = 4 * 2 * LAYOUT.constant("MAX_NODES")
LEGAL = {"codes": range(16), "frames": range(64), "gates": range(-1, 2), "edge_gates": range(-1, 2)}
LEGAL |= ports.LEGAL


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    tables: dict[str, Array]
    """`codes`, a root for each token and block, and the read's tables."""

    def __post_init__(self) -> None:
        codes = self.tables.get("codes", np.empty(0))
        blank = _blank_tables(self.config, len(np.atleast_1d(codes)))
        shapes = {name: table.shape for name, table in blank.items()}
        if {name: table.shape for name, table in self.tables.items()} != shapes:
            raise ModelError(f"a {self.config.read} model with these settings has the tables {shapes}")
        if not 2 <= self.vocabulary <= MAX_VOCABULARY:
            raise ModelError(f"a model has 2 to {MAX_VOCABULARY} tokens, not {self.vocabulary}")
        for name, table in self.tables.items():
            dtype, legal = blank[name].dtype, LEGAL[name]
            if table.dtype != dtype or int(table.min()) not in legal or int(table.max()) not in legal:
                raise ModelError(f"the model's {name} must be {dtype} from {legal[0]} to {legal[-1]}")

    @classmethod
    def of_codes(cls, settings: Shape, codes: Array) -> Self:
        """With every frame or gate at 0. Settings of a model that a trainer's config lacks take defaults."""
        config = ModelConfig(**settings.model_dump(include=set(ModelConfig.model_fields)))
        tables = _blank_tables(config, len(codes)) | {"codes": codes.astype(np.int8)}
        return cls(config.with_writer_defaults(len(codes)), tables)

    @property
    def vocabulary(self) -> int:
        return len(self.tables["codes"])

    def export(self) -> bytes:
        return to_model_file(FORMAT, self.config.model_dump(), self.tables)

    def pack(self) -> Array:
        """The `Model` struct of layout.cuh."""
        packed = LAYOUT.pack("Model", vocabulary=self.vocabulary, **_numbered(self.config))
        values = [value for name in self.config.read_tables for value in self.tables[name].ravel().tolist()]
        packed["read_values"][0, : len(values)] = values
        roots = self.tables["codes"].T.astype(np.uint16, order="C")
        packed["codes"][0, : self.vocabulary] = np.bitwise_or.reduce(roots << block_shifts(len(roots)))
        return packed

    def unpacked(self, packed: np.void) -> Self:
        """This model with the tables of a `Model` struct."""
        codes = unpack_codes(packed["codes"][: self.vocabulary], self.config.blocks)
        return replace(self, tables=self.tables | {"codes": codes} | self._read_tables(packed["read_values"]))

    def with_read_values(self, values: Array) -> Self:
        """This model with other frames or gates, given in the order of their coordinates."""
        return replace(self, tables=self.tables | self._read_tables(values))

    def _read_tables(self, values: Array) -> dict[str, Array]:
        tables = {}
        for name, (rows, columns) in self.config.read_tables.items():
            tables[name] = values[: rows * columns].reshape(rows, columns).astype(np.int8)
            values = values[rows * columns :]
        return tables


@cache
def _numbered(config: ModelConfig) -> dict[str, int]:
    """The settings as the `Model` struct has them."""
    named = {
        name: LAYOUT.constant(f"{name}_{getattr(config, name)}".upper()) for name in ("read", "objective")
    }
    return config.model_dump(exclude={"looks", "copy_pointer"}) | named | {"stages": config.stages}


def _blank_tables(config: ModelConfig, vocabulary: int) -> dict[str, Array]:
    shapes = {"codes": (vocabulary, config.blocks), **config.read_tables}
    tables = {name: np.zeros(shape, np.int8) for name, shape in shapes.items()}
    return tables | ports.blank_tables(config, vocabulary)


def load_model(file: bytes) -> Model:
    try:
        settings, tables = from_model_file(FORMAT, file)
        config = ModelConfig(**settings).with_writer_defaults(len(tables["codes"]))
    except MALFORMED as error:
        raise ModelError(f"not a Keepgate model file: {error}") from error
    return Model(config, tables)


def block_shifts(blocks: int) -> Array:
    """Where each block's root is in a packed code, as a column."""
    return np.array([12, *(4, 0)[: blocks - 2], 8], np.uint16)[:, None]


def unpack_codes(codes: Array, blocks: int) -> Array:
    return _every_code(blocks).take(codes, axis=0)


@cache
def _every_code(blocks: int) -> Array:
    return np.ascontiguousarray(((np.arange(2**16, dtype=np.uint16) >> block_shifts(blocks)) & 15).T, np.int8)


def read_scratch(device: Device, configs: Iterable[ModelConfig], blocks: int) -> Buffer:
    """The working memory that this many blocks need to read for these models."""
    needed = any(config.read == "relation" and config.sweeps > 1 for config in configs)
    return device.empty(needed * blocks * device.threads * SCRATCH_BYTES)
