"""Times all that depends on a dataset's size: `python -m benchmarks.datasets TEXT...`.

Each text gets a throwaway lab with a `host` worker, and goes by line from `dataset add` to a backup.
"""

import contextlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import click
import psutil

from benchmarks.timing import peak_megabytes, run_command
from tests.support.lab import ANSWERS, Lab


def add_dataset(lab: Lab, text: Path, *options: str) -> dict[str, str]:
    """The memory is that of the process that builds it, which is the service's only child."""
    service, peak = psutil.Process(lab.service.process.pid), 0.0
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(
            run_command, "dataset", "add", "text", text, *options, variables=lab.environment("lab-a")
        )
        while not adding.done():
            # It may end between being listed and being read.
            with contextlib.suppress(OSError, IndexError):
                peak = max([peak, *(peak_megabytes(child.pid) for child in service.children())])
            time.sleep(0.05)
    return {"dataset add": f"{adding.result().seconds:.2f} s, {peak:.0f} MB"}


def measure(lab: Lab, text: Path) -> dict[str, str]:
    def command(*words: object) -> dict[str, str]:
        label = " ".join(word for word in words if isinstance(word, str))
        return {label: f"{run_command(*words, variables=lab.environment('lab-a')).seconds:.2f} s"}

    worker, sheet = lab.start_worker(), lab.folder / "k16.yaml"
    sheet.write_text((files("keepgate_sheets") / sheet.name).read_text() + "device: host\n")
    found = add_dataset(lab, text) | command("dataset", "show", "text") | command("sheet", "stage", sheet)
    lab.reviewer.review("k16", "FIT", **ANSWERS)
    lab.release("k16")
    began = time.perf_counter()
    lab.decided("k16")
    seconds = time.perf_counter() - began
    found["release to verdict"] = f"{seconds:.2f} s, {peak_megabytes(worker.process.pid):.0f} MB"
    found |= command("generate", "1") | command("replay", "1") | command("backup", lab.folder / "backup")
    return found | {"the service's peak": f"{peak_megabytes(lab.service.process.pid):.0f} MB"}


@click.command(help=__doc__)
@click.argument("texts", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(texts: tuple[Path, ...]) -> None:
    for text in texts:
        click.echo(f"{text.name}, {text.stat().st_size:,} bytes")
        with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
            for what, figure in measure(lab, text).items():
                click.echo(f"  {what:24} {figure}")


if __name__ == "__main__":
    main()
