"""Takes runs through a step of the jump rule, a team of blocks to a run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from keepgate_kernels.device import Buffer, Device, Halt
from keepgate_kernels.discrete.launch import DiscreteRun
from keepgate_kernels.ports import PORT, pack_ports, unpack_ports
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import PACKAGE, Array, Source

JUMP = Source(PACKAGE / "jump" / "jump.cu")
TARGETS = Source(PACKAGE / "jump" / "targets.cu")
ADDRESSES = 16 ** JUMP.constant("ADDRESS_ROOTS")
# Runs share a launch while their counts fit in this much.
LAUNCH_BYTES = {"cuda": 2**32, "host": 2**29}
# With fewer rows for each block, a team would wait at its barriers for longer than it saves.
ROWS_A_BLOCK = 2**18


class Jumper:
    def __init__(self, device: Device, corpus: Corpus) -> None:
        self._device = device
        self._corpus = corpus

    def step(self, states: Sequence[DiscreteRun], halt: Halt) -> None:
        """One step of each state. A step that is halted leaves its state as it was."""
        room = max(1, LAUNCH_BYTES[self._device.kind] // sum(self._scratch_bytes.values()))
        for first in range(0, len(states), room):
            if not halt():
                self._launch(states[first : first + room], halt)

    def _launch(self, states: Sequence[DiscreteRun], halt: Halt) -> None:
        device = self._device
        buffers = [self._buffers(state) for state in states]
        tasks = device.upload(np.concatenate(list(map(_task, states, buffers))))
        evidence = JUMP.pack("Evidence", rows=self._corpus.on(device), **self._index)
        size = max(1, min(device.team_blocks(JUMP) // len(states), len(self._corpus) // ROWS_A_BLOCK))
        fields = {"evidence": evidence, "tasks": tasks, "team_size": size}
        device.launch(JUMP, size * len(states), halt=halt, together=size > 1, **fields)
        for state, own, task in zip(
            states, buffers, device.download(tasks, JUMP.struct("Task")), strict=True
        ):
            if not task["finished"]:
                continue
            model = state.model.unpacked(device.download(own["model"], JUMP.struct("Model"))[0])
            ports = unpack_ports(device.download(own["tables"], PORT.struct("PortTables")), model.tables)
            model = replace(model, tables=model.tables | ports)
            state.set_models(model, model)
            state.progress["step"] += 1
            state.progress["accepted"] += task["moves"]

    def _buffers(self, state: DiscreteRun) -> dict[str, Buffer]:
        return {
            "model": self._device.upload(state.stored["model"]),
            "tables": self._device.upload(pack_ports(state.model.tables)),
            **{name: self._device.zeros(size) for name, size in self._scratch_bytes.items()},
        }

    @cached_property
    def _scratch_bytes(self) -> dict[str, int]:
        return {
            "notes": JUMP.struct("Notes").itemsize,
            "tally": 4 * max(ADDRESSES, self._corpus.vocabulary**2),
            "addresses": 4 * len(self._corpus),
        }

    @cached_property
    def _index(self) -> dict[str, Buffer]:
        """The rows in order of their targets, for the `Evidence` struct of sweep.cuh."""
        device, corpus = self._device, self._corpus
        keys, counted = device.empty(8 * len(corpus)), device.zeros(8 * corpus.vocabulary)
        blocks = device.parallel_blocks(TARGETS) if device.threads > 1 else 1
        device.launch(TARGETS, blocks, rows=corpus.on(device), keys=keys, counts=counted)
        device.sort(keys)
        counts = device.download(counted, np.int64)
        return {
            "by_target": keys,
            "target_ends": device.upload(np.cumsum(counts).astype(np.uint32)),
            "order": device.upload(np.argsort(-counts, kind="stable").astype(np.uint16)),
        }


def _task(state: DiscreteRun, buffers: dict[str, Buffer]) -> Array:
    steps = state.config.jump_steps
    kind = JUMP.constant(f"KIND_{steps[state.step].upper()}")
    return JUMP.pack("Task", kind=kind, look=steps[: state.step].count("look"), **buffers)
