"""The training kernel's source."""

from keepgate_kernels.source import Source
from keepgate_kernels.trainers import PACKAGE

TRAIN = Source(PACKAGE / "discrete" / "train.cu")
