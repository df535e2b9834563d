"""For the command adapter, which has yet to read the sheet's own baselines."""

from keepgate.sheet.datasets import TEXT

BASELINES = tuple(TEXT.baselines)
