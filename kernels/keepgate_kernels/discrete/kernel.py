"""The training kernel's source."""

from keepgate_kernels.source import PACKAGE, Source

TRAIN = Source(PACKAGE / "discrete" / "train.cu")
