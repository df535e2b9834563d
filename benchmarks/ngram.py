"""Times the n-gram trainer on generated text: `python -m benchmarks.ngram --device cuda [--lmplz PROGRAM]`.

Each time is of the calls that a worker makes, from token arrays in the host's memory to the score, so it
includes the upload. Kernels are built beforehand.
"""

import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

from keepgate_kernels.device import Device, open_device
from keepgate_kernels.job import Run
from keepgate_kernels.ngram.config import NgramConfig
from keepgate_kernels.ngram.job import NgramJob
from keepgate_kernels.ngram.model import load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array, Source

BABBLE = Source(Path(__file__).with_name("babble.cu"))
DOCUMENT = BABBLE.constant("DOCUMENT")
VOCABULARY = 4096


def babble(device: Device, count: int, seed: int) -> Array:
    documents = -(-count // DOCUMENT)
    tokens = device.empty(2 * documents * DOCUMENT)
    device.launch(BABBLE, device.parallel_blocks(BABBLE), tokens=tokens, seed=seed, documents=documents)
    return device.download(tokens, np.uint16)


def write_babble(device: Device, count: int, path: Path) -> None:
    """The training text, as a token file."""
    text = babble(device, count, seed=1)
    device.trim()
    with path.open("wb") as file:
        file.write(struct.pack("<4sIQI44x", b"UORT", 1, len(text), VOCABULARY))
        text.tofile(file)


def timed_run(device: Device, splits: list[tuple[Array, Array]], **settings: Any) -> tuple[float, str]:
    began = time.perf_counter()
    training, panel = (Corpus(*split, VOCABULARY) for split in splits)
    job = NgramJob(device, training, [Run(NgramConfig(**settings), seed=1)])
    job.advance({0: 1})
    trained = time.perf_counter()
    metrics = job.score(0, panel).metrics
    ended = time.perf_counter()
    distinct = ", ".join(f"{count:,}" for count in load_model(job.export(0)).summary.distinct)
    times = f"{trained - began:.2f} s to train and {ended - trained:.2f} s to score"
    return ended - began, f"{times}\n  {metrics}\n  distinct grams: {distinct}"


def time_kenlm(program: Path, tokens: Array, order: int) -> float:
    """From a file of ids to a model that is thrown away. KenLM adds the markers itself."""
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "text")
        np.savetxt(text, tokens.reshape(-1, DOCUMENT)[:, 1:-1], fmt="%d")
        options = f"-o {order} -S 4G --discount_fallback --arpa /dev/null".split()
        began = time.perf_counter()
        subprocess.run([program, *options, "-T", folder, "--text", text], check=True, capture_output=True)
        return time.perf_counter() - began


@click.command(help=__doc__)
@click.option("--device", "kind", type=click.Choice(["cuda", "host"]), default="cuda")
@click.option("--tokens", default=2_090_000_000)
@click.option("--rows", default=10_800_000)
@click.option("--order", default=11)
@click.option(
    "--lmplz", type=click.Path(exists=True, path_type=Path), help="KenLM's program, to time beside."
)
def main(kind: str, tokens: int, rows: int, order: int, lmplz: Path | None) -> None:
    device = open_device(kind)
    click.echo(device.describe())
    small, *splits = (
        (text := babble(device, count, seed), text != 0) for seed, count in enumerate((10**4, tokens, rows))
    )
    timed_run(device, [small, small], order=order)
    for name, experts in (("Kneser-Ney", []), ("the mixture", ["pointer", "cache"])):
        if kind == "cuda":
            import cupy

            cupy.get_default_memory_pool().free_all_blocks()
        seconds, details = timed_run(device, splits, order=order, experts=experts)
        click.echo(f"{name}: {seconds:.2f} s, of which {details}")
        if kind == "cuda":
            free, total = cupy.cuda.runtime.memGetInfo()
            click.echo(
                f"  GPU memory, with the context and all that the pool took: {(total - free) / 1e9:.1f} GB"
            )
    if lmplz:
        click.echo(f"KenLM: {time_kenlm(lmplz, splits[0][0], order):.2f} s")


if __name__ == "__main__":
    main()
