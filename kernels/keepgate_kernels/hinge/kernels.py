"""The float trainer's kernels, and the frames in the form that they take."""

from functools import cache

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.geometry import geometry
from keepgate_kernels.hinge.audit import audit_float
from keepgate_kernels.source import PACKAGE, Source

DESCEND = Source(PACKAGE / "hinge" / "descend.cu", audit_float)
PREDICT = Source(PACKAGE / "hinge" / "predict.cu", audit_float)
AXES, MAX_BLOCKS, MAX_TILE_ROWS = map(DESCEND.constant, ("AXES", "MAX_BLOCKS", "MAX_TILE_ROWS"))


@cache
def turns(device: Device) -> Buffer:
    """The `Turn` structs of queries.cuh, by frame."""
    frames = geometry().frames
    packed = np.empty(len(frames), DESCEND.struct("Turn"))
    packed["source"], packed["sign"] = np.abs(frames).argmax(-1), frames.sum(-1)
    return device.upload(packed)
