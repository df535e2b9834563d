"""A file of results by row: safetensors, with one column for each name. Only this part needs NumPy."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from keepgate.errors import KeepgateError
from keepgate.rows.split import Column
from keepgate.tensors import tensors_in


class BadRows(KeepgateError):
    """Results by row that are malformed, or that do not give the metrics reported with them."""


def pack(columns: Mapping[str, ArrayLike]) -> bytes:
    """Whole numbers take the narrowest type that holds them, so equal results give equal bytes."""
    packed = {}
    for name, values in columns.items():
        column = np.asarray(values)
        if column.ndim != 1 or not column.size or column.dtype.kind not in "biuf":
            raise BadRows(f"{name} by row must be one number for each row")
        narrowest = np.dtype(np.float64)
        if column.dtype.kind != "f":
            low, high = int(column.min()), int(column.max())
            narrowest = np.min_scalar_type(min(low, -high - 1) if low < 0 else high)
        packed[name] = np.ascontiguousarray(column, narrowest)
    return safetensors.numpy.save(packed)


def unpack(content: bytes | memoryview, rows: int) -> dict[str, Column]:
    try:
        arrays = tensors_in(content)
    except ValueError as error:
        raise BadRows(f"the results by row are not a safetensors file ({error})") from None
    columns: dict[str, Column] = {}
    for name, array in arrays.items():
        if array.shape != (rows,) or not (array.dtype.kind in "iu" or array.dtype == np.float64):
            raise BadRows(f"{name} by row must be {rows:,} whole numbers or 64-bit floats, one for each row")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise BadRows(f"{name} is not finite on row {int(np.argmin(np.isfinite(array))) + 1:,}")
        columns[name] = memoryview(array.data)
    return columns


def bits_by_numpy(marks: bytes) -> int | None:
    """A `Packing` that takes a quarter of the time of `hits.bits_of`."""
    values = np.frombuffer(marks, np.uint8)
    return None if values.max(initial=0) > 1 else int.from_bytes(np.packbits(values).tobytes())
