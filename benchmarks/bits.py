"""The mixture's bits as a share of Kneser-Ney's: `python -m benchmarks.bits TEXT... [--order 5]`.

Each text is a dataset of its own. Of plain text, a document is a paragraph; of JSON Lines, a record.
"""

import time
from pathlib import Path

import click

from benchmarks.texts import splits
from keepgate_kernels.device import open_device
from keepgate_kernels.job import Run
from keepgate_kernels.ngram.config import NgramConfig
from keepgate_kernels.ngram.job import NgramJob

ARMS = {
    "Kneser-Ney": {"experts": []},
    "pointer": {"experts": ["pointer"]},
    "without classes": {"classes": False},
    "mixture": {},
    "Kneser-Ney in 1 MB": {"experts": [], "max_bytes": 10**6},
    "mixture in 1 MB": {"max_bytes": 10**6},
}


@click.command(help=__doc__)
@click.argument("texts", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--device", "kind", type=click.Choice(["cuda", "host"]), default="host")
@click.option("--order", default=5)
@click.option("--rows", default=14_287, help="In the panel, if the text is large enough.")
def main(texts: list[Path], kind: str, order: int, rows: int) -> None:
    for text in texts:
        training, panel = splits(text, rows=rows)
        click.echo(f"{text.name}: {len(training):,} training rows, {len(panel):,} in the panel")
        plain = None
        for name, settings in ARMS.items():
            began = time.perf_counter()
            job = NgramJob(open_device(kind), training, [Run(NgramConfig(order=order, **settings), seed=1)])
            job.advance({0: 1})
            found = job.score(0, panel).metrics
            plain = plain or found["bits"]
            click.echo(
                f"  {name:20}{found['bits'] / plain:6.3f}{found['bits'] / 4096 / len(panel):7.3f} bits a row"
                f"{found['top1']:7,} top1{found['top8']:7,} top8{found['model_bytes']:12,} bytes"
                f"{time.perf_counter() - began:7.2f} s"
            )


if __name__ == "__main__":
    main()
