"""Reads a safetensors file in place. The library would copy every tensor, also those that nobody looks at."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

LENGTH_BYTES = 8
TYPES = {f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "UIF" for bits in (8, 16, 32, 64)} | {
    "BOOL": "?"
}


def tensors_in(content: bytes | memoryview) -> dict[str, NDArray[Any]]:
    """Read-only views of the content, by name. Raises ValueError if it is malformed."""
    view = memoryview(content)
    data_start = LENGTH_BYTES + int.from_bytes(view[:LENGTH_BYTES], "little")
    data, tensors = view[data_start:], {}
    try:
        for name, entry in json.loads(bytes(view[LENGTH_BYTES:data_start])).items():
            if name != "__metadata__":
                start, end = entry["data_offsets"]
                tensor = np.frombuffer(data[start:end], TYPES[entry["dtype"]]).reshape(entry["shape"])
                tensors[name] = np.require(tensor, requirements=["ALIGNED"])
    except (AttributeError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"its header is malformed: {error!r}") from None
    return tensors
