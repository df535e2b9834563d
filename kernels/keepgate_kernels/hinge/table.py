"""A run's float table. It stays on the device between launches; here it is by token, block and axis."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.geometry import geometry
from keepgate_kernels.hinge.kernels import AXES, MAX_BLOCKS, MAX_TILE_ROWS, PREDICT, turns
from keepgate_kernels.model import Model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array


class FloatTable:
    def __init__(
        self,
        device: Device,
        model: Model,
        straight_through: bool,
        weights: Array | None = None,
        squares: Array | None = None,
    ) -> None:
        """`model` is the snapped table of `weights`, which by default are the vectors of its roots.

        `squares` are AdaGrad's sums of squared gradients.
        """
        self.device = device
        self._model = model
        self.vocabulary, self.blocks = model.tables["codes"].shape
        snapped = geometry().roots.astype(np.float32)[model.tables["codes"]]
        self.weights = self._upload(snapped if weights is None else weights)
        self.squares = self.zeros() if squares is None else self._upload(squares)
        # What the forward pass reads.
        self._seen = self._upload(snapped) if straight_through else self.weights
        self._roots = self._upload(model.tables["codes"])
        self._settings = device.upload(model.pack())

    def pack(self) -> Array:
        """The `Table` struct of vectors.cuh."""
        return PREDICT.pack("Table", model=self._settings, seen=self._seen, roots=self._roots)

    def zeros(self) -> Buffer:
        """Four bytes for each coordinate."""
        return self.device.zeros(self.blocks * self.vocabulary * AXES * 4)

    def download(self, buffer: Buffer, dtype: DTypeLike = np.float32, axes: int = AXES) -> Array:
        flat = self.device.download(buffer, dtype, count=self.blocks * self.vocabulary * axes)
        return flat.reshape(self.blocks, self.vocabulary, axes).swapaxes(0, 1).copy()

    def snapped(self) -> Model:
        codes = self.download(self._roots, np.int8, axes=1)[:, :, 0]
        return replace(self._model, tables=self._model.tables | {"codes": codes})

    def hits(self, panel: Corpus) -> Array:
        """For each row, whether the forward pass scores its target first of the whole vocabulary."""
        hits = self.device.zeros(len(panel))
        self.device.launch(
            PREDICT,
            min(self.device.parallel_blocks(PREDICT), -(-len(panel) // MAX_TILE_ROWS)),
            turns=turns(self.device),
            table=self.pack(),
            rows=panel.on(self.device),
            hits=hits,
        )
        return self.device.download(hits, np.bool_)

    def _upload(self, by_token: Array) -> Buffer:
        by_block = np.zeros((MAX_BLOCKS, self.vocabulary, *by_token.shape[2:]), by_token.dtype)
        by_block[: self.blocks] = by_token.swapaxes(0, 1)
        return self.device.upload(by_block)
