"""The port read's tables: their shapes, and the `PortTables` struct of port.cuh that holds them."""

import numpy as np

from keepgate_kernels.model_settings import ModelConfig
from keepgate_kernels.source import PACKAGE, Array, Source

PORT = Source(PACKAGE / "include" / "port.cuh")
# A query is four roots and a key two, a nibble each, so every value of theirs is legal.
LEGAL = {
    "ports": range(16),
    "queries": range(2**16),
    "copy_gates": range(2),
    "look_frames": range(64),
    "look_keys": range(2**8),
    "look_queries": range(2**16),
}


def blank_tables(config: ModelConfig, vocabulary: int) -> dict[str, Array]:
    """All zero. Other reads have none."""
    if config.read != "port":
        return {}
    lengths = {"ports": vocabulary, "queries": vocabulary}
    if config.copy_pointer:
        lengths["copy_gates"] = vocabulary
    if config.looks:
        lengths |= {"look_frames": vocabulary, "look_keys": config.looks, "look_queries": config.looks}
    fields = PORT.struct("PortTables")
    return {name: np.zeros((n, *fields[name].shape[1:]), fields[name].base) for name, n in lengths.items()}


def pack_ports(tables: dict[str, Array]) -> Array:
    """Empty for a model of another read."""
    if "ports" not in tables:
        return np.zeros(0, PORT.struct("PortTables"))
    packed = PORT.pack("PortTables", looks=len(tables.get("look_keys", ())))
    for name in LEGAL.keys() & tables.keys():
        packed[name][0, : len(tables[name])] = tables[name]
    return packed


def unpack_ports(packed: Array, like: dict[str, Array]) -> dict[str, Array]:
    return {name: packed[name][0, : len(like[name])].copy() for name in LEGAL.keys() & like.keys()}
