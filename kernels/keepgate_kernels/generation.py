"""Greedy generation from a model."""

import time
from collections.abc import Sequence

import numpy as np

from keepgate_kernels.device import Device
from keepgate_kernels.job import check_prompt
from keepgate_kernels.model import Model, read_scratch
from keepgate_kernels.ports import pack_ports
from keepgate_kernels.rows import MAX_CONTEXT, START_MARKER, Corpus
from keepgate_kernels.source import PACKAGE, Source

GENERATE = Source(PACKAGE / "generate.cu")
TIMED_TOKENS = 1024


def generate(device: Device, model: Model, prompt_ids: Sequence[int], count: int) -> list[int]:
    """The next `count` ids. A start marker, given or generated, begins a new row; an end marker does not."""
    check_prompt(prompt_ids, count, model.vocabulary)
    row = list(prompt_ids[-MAX_CONTEXT:])
    row = row[max(place for place, token in enumerate(row) if place == 0 or token == START_MARKER) :]
    tokens = device.upload(np.array(row + [0] * count, np.uint16))
    device.launch(
        GENERATE,
        1,
        model=device.upload(model.pack()),
        ports=device.upload(pack_ports(model.tables)),
        scratch=read_scratch(device, [model.config], 1),
        tokens=tokens,
        repeats=device.zeros(len(row) + count),
        prompt=len(row),
        total=len(row) + count,
    )
    generated: list[int] = device.download(tokens, np.uint16, first=len(row)).tolist()
    return generated


def tokens_per_second(device: Device, model: Model, panel: Corpus) -> int:
    """The rate of one stream of 1,024 tokens from the panel's longest row, by the wall clock."""
    prompt = panel.row(int(panel.lengths.argmax()))
    device.parallel_blocks(GENERATE)  # building the kernel is not generating
    started = time.perf_counter()
    generate(device, model, prompt, TIMED_TOKENS)
    return int(TIMED_TOKENS / (time.perf_counter() - started))
