"""What Keepgate adds to each run of a trivial project, beside `mlflow run`, both with a warm environment.

python -m benchmarks.own_code --mlflow PATH/TO/mlflow
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.peer import QUIET, mlflow_server
from tests.labcode.folders import write
from tests.support.lab import ANSWERS, Lab
from tests.support.small import sheet_text

PROJECT = {
    "train.py": """import json, os, pathlib
run = pathlib.Path(os.environ["KEEPGATE_RUN"])
(run / "outputs/model.txt").write_text((run / "run.json").read_text())
""",
    "predict.py": """import json, os, pathlib, random
run = pathlib.Path(os.environ["KEEPGATE_RUN"])
rows = json.loads((run / "config.json").read_text())["rows"]
(run / "predictions.csv").write_text("\\n".join(["prediction", *random.choices("ab", k=rows)]))
""",
    "MLproject": "name: trivial\nentry_points: {main: {command: python -c pass}}\n",
}


def median_seconds(action: Callable[[int], float], times: int) -> float:
    """After one more that warms it."""
    return statistics.median([action(number) for number in range(times + 1)][1:])


def seconds_of(*command: object, **options: object) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)
    return time.perf_counter() - began


def time_keepgate(folder: Path, runs: int, times: int) -> float:
    """From the release request to the verdict."""
    chance = random.Random(0)
    table = "x,y\n" + "".join(f"{chance.random()},{chance.choice('ab')}\n" for _ in range(2000))
    with Lab(folder / f"lab-{runs}") as lab:
        lab.start_worker(run_lab_code=1)
        rows = lab.author.add_dataset("table", write(folder, {"t.csv": table}) / "t.csv", label="y")["rows"]
        trainer = {
            "code": str(folder / "project"),
            "train": "python train.py",
            "predict": "python predict.py",
        }

        def decide(number: int) -> float:
            keys = {"dataset": "table", "controls": ["majority"], "bars": {"good": "accuracy > 0.9"}}
            keys |= {"config": {"rows": rows, "number": number}, "seeds": {"draw": runs}, "noise": None}
            name = lab.author.stage(sheet_text(f"s{number}", trainer=trainer, **keys))["name"]
            phrase = lab.reviewer.review(name, "FIT", **ANSWERS)["phrase"]
            began = time.perf_counter()
            lab.owner.release(name, phrase, lab.passphrase)
            while (sheet := lab.owner.sheet(name))["state"] != "decided":
                time.sleep(0.02)
            assert sheet["verdict"] == "negative", sheet["judgement"]
            return time.perf_counter() - began

        return median_seconds(decide, times)


def time_mlflow(program: Path, folder: Path, times: int) -> float:
    """With `--env-manager local`, its cheapest way, against its own tracking server."""
    with mlflow_server(program, folder / "mlflow") as peer:
        path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | QUIET | {"MLFLOW_TRACKING_URI": peer.wire.url, "PATH": path}
        command = program, "run", folder / "project", "--env-manager", "local"
        return median_seconds(lambda _: seconds_of(*command, env=variables), times)


@click.command()
@click.option("--mlflow", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--times", default=5, show_default=True)
def main(mlflow: Path, times: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = write(Path(scratch) / "project", PROJECT).parent
        python = median_seconds(lambda _: seconds_of(sys.executable, "-c", "pass"), times)
        click.echo(f"starting Python: {python:.3f} s")
        click.echo(f"mlflow run: {time_mlflow(mlflow.absolute(), folder, times):.2f} s a run")
        for runs in (2, 10):
            seconds = time_keepgate(folder, runs, times)
            click.echo(f"Keepgate, {runs} runs: {seconds:.2f} s, or {seconds / runs:.2f} s a run")


if __name__ == "__main__":
    main()
