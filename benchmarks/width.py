"""Times features on inputs far past the usual size, by each interface: `python -m benchmarks.width [CASE]`.

Each case has a lab of its own. A figure is one call.
CPU time is that of the caller, the service and the worker together.
"""

import contextlib
import json
import random
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import httpx2
import psutil

from benchmarks.agent import agent
from benchmarks.own_code import PROJECT
from benchmarks.timing import run_command
from tests.labcode.folders import write
from tests.support.lab import ANSWERS, Lab
from tests.support.small import sheet_text

# It guesses, and writes nothing but the predictions.
PREDICT = """import os, pathlib, random, json, pyarrow.parquet
run = pathlib.Path(os.environ["KEEPGATE_RUN"])
rows = pyarrow.parquet.read_metadata(run / "inputs.parquet").num_rows
classes = json.loads((run / "run.json").read_text())["classes"]
(run / "predictions.csv").write_text("\\n".join(["prediction", *random.choices(classes, k=rows)]))
"""


def _cpu_seconds() -> float:
    """Of this process and all that it has started, ended or not."""
    total, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


class Interfaces:
    """Each method takes one step as lab-a, and prints its time and the size of its answer."""

    def __init__(self, lab: Lab, browser: httpx2.Client, call_tool: Callable[..., Any]) -> None:
        self.lab, self._browser, self._call_tool = lab, browser, call_tool

    def timed(self, label: str, step: Callable[[], Any]) -> Any:
        cpu, began = _cpu_seconds(), time.perf_counter()
        found = step()
        seconds, cpu = time.perf_counter() - began, _cpu_seconds() - cpu
        size = len(found if isinstance(found, str | bytes) else json.dumps(found))
        click.echo(f"  {label[:60]:60}{seconds:7.2f} s{cpu:7.2f} s of CPU{size / 1000:10,.0f} KB")
        return found

    def commands(self, *lines: str) -> None:
        for line in lines:
            self.timed(f"keepgate {line}", partial(self._output, line))

    def _output(self, line: str) -> str:
        return run_command(*shlex.split(line), variables=self.lab.environment("lab-a")).output

    def client(self, method: str, *arguments: Any) -> Any:
        """The client's methods are one request each, so this stands for HTTP too."""
        return self.timed(f"client {method}", lambda: getattr(self.lab.author, method)(*arguments))

    def tool(self, tool: str, **arguments: Any) -> Any:
        return self.timed(f"mcp {tool}", lambda: self._call_tool(tool, **arguments))

    def pages(self, *paths: str) -> None:
        for path in paths:
            self.timed(f"page {path}", partial(self._page, path))

    def _page(self, path: str) -> bytes:
        return self._browser.get(path).raise_for_status().content

    def decide(self, name: str) -> None:
        self.lab.reviewer.review(name, "FIT", **ANSWERS)
        self.lab.start_worker(run_lab_code=1)
        self.lab.release(name)
        found = self.timed("from release to verdict", lambda: self.lab.author.wait(name, 600)["verdict"])
        if found == "blocked":
            raise RuntimeError(self.lab.author.sheet(name)["judgement"]["reason"])


@contextlib.contextmanager
def interfaces() -> Iterator[Interfaces]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        Lab(Path(folder, "lab")) as lab,
        httpx2.Client(base_url=lab.url, timeout=600) as browser,
        agent(lab.url, lab.tokens["lab-a"]) as call_tool,
    ):
        browser.post("/sign-in", data={"token": lab.tokens["owner"]})
        yield Interfaces(lab, browser, call_tool)


def _write_table(rows: int, columns: int, classes: int) -> None:
    chance = random.Random(0)
    with Path("data.csv").open("w") as file:
        print(*(f"x{column}" for column in range(columns)), "y", sep=",", file=file)
        for row in range(rows):
            print(*chance.choices(range(10**6), k=columns), f"class-{row % classes}", sep=",", file=file)


def _write_project(files: dict[str, str]) -> None:
    write(Path("code"), files | {"train.py": PROJECT["train.py"], "predict.py": PREDICT})
    write(Path("code"), {"requirements.txt": "pyarrow\n"})
    trainer = {"code": "code", "train": "python train.py", "predict": "python predict.py"}
    keys = {"dataset": "data", "controls": ["majority"], "bars": {"good": "beats(majority)"}}
    Path("s.yaml").write_text(sheet_text("s", trainer=trainer, noise=None, config=None, **keys))


def _source(chance: random.Random, lines: int) -> str:
    return "".join(f"value_{line} = compute({chance.random()}, scale={line})\n" for line in range(lines))


def _own_code(use: Interfaces, files: dict[str, str]) -> None:
    _write_table(2000, 1, 2)
    use.lab.author.add_dataset("data", Path("data.csv"), label="y")
    _write_project(files)
    use.commands("sheet stage s.yaml", "try s.yaml", "sheet code s", "sheet code s --diff")
    use.pages("/sheets/s", "/sheets/s/code")
    use.tool("read_code", name="s")
    # A tenth of the files change in one line.
    write(Path("code"), {path: files[path] + "changed = True\n" for path in list(files)[::10]})
    use.tool("stage_sheet", path="s.yaml", reason="A tenth has changed.")
    use.commands("sheet code s --diff", "sheet code s train.py", "sheet code s --save saved")
    use.client("code", "s")
    use.client("code_diff", "s")
    use.tool("read_code", name="s", diff=True)
    use.pages("/sheets/s/code", "/sheets/s/code/view?path=train.py")
    use.decide("s")


def many_files(use: Interfaces) -> None:
    """A lab's code of 9,000 files, 40 MB in all."""
    chance = random.Random(0)
    _own_code(use, {f"part{n % 90}/module{n}.py": _source(chance, 90) for n in range(9000)})


def large_files(use: Interfaces) -> None:
    """A lab's code of eight files, 250 MB in all."""
    text = _source(random.Random(0), 560_000)
    _own_code(use, {f"table{n}.py": f"number = {n}\n{text}" for n in range(8)})


def _dataset(use: Interfaces, arguments: str) -> None:
    use.commands(f"dataset add data {arguments}", "dataset show data", "dataset list")
    use.client("dataset", "data")
    use.tool("list_datasets")
    use.pages("/datasets", "/datasets/data")
    _write_project({})
    use.commands("sheet stage s.yaml", "try s.yaml", "sheet show s")
    use.tool("get_sheet", name="s")
    use.decide("s")
    use.commands("board data")
    use.pages("/sheets/s", "/sheets/s/result", "/datasets/data/board")


def wide_table(use: Interfaces) -> None:
    """A table of 2,000 rows and 10,000 columns."""
    _write_table(2000, 10_000, 2)
    _dataset(use, "data.csv --label y")


def many_classes(use: Interfaces) -> None:
    """A table of 200,000 rows in 10,000 classes."""
    _write_table(200_000, 4, 10_000)
    _dataset(use, "data.csv --label y")


def small_files(use: Interfaces) -> None:
    """A folder of 50,000 files of 1 KB, in 100 classes."""
    chance = random.Random(0)
    write(Path("photos"), {f"class-{n % 100}/{n}.bin": chance.randbytes(500).hex() for n in range(50_000)})
    _dataset(use, "photos")


def many_arms(use: Interfaces) -> None:
    """A sheet of 1,000 arms, on two seeds."""
    use.lab.add_dataset()
    arms = {f"arm{n}": {"batches": 10 + n % 20, "kept_cells": 1 + n // 20} for n in range(1000)}
    Path("s.yaml").write_text(sheet_text("s", arms=arms, config=None, bars={"good": "beats(unigram)"}))
    use.commands("sheet check s.yaml", "sheet stage s.yaml", "sheet show s")
    use.tool("check_sheet", path="s.yaml")
    Path("s.yaml").write_text(Path("s.yaml").read_text().replace('"kept_cells": ', '"kept_cells": 1'))
    use.tool("stage_sheet", path="s.yaml", reason="More cells.")
    use.tool("diff_sheets", name="s")
    use.pages("/sheets/s")
    use.decide("s")
    use.commands("sheet show s", "sheet report s", "watch s", "runs s", "runs s --csv", "board text")
    use.client("sheet", "s")
    for tool in ("get_sheet", "get_verdict", "wait_for_verdict"):
        use.tool(tool, name="s")
    use.tool("list_runs", sheet="s", sort="-metric.top1")
    use.tool("get_board", dataset="text")
    use.pages("/", "/sheets/s", "/sheets/s/result", "/runs?sheet=s", "/runs/1", "/datasets/text/board")


CASES = {
    case.__name__.replace("_", "-"): case
    for case in (many_files, large_files, wide_table, many_classes, small_files, many_arms)
}


@click.command(help=__doc__)
@click.argument("cases", type=click.Choice(list(CASES)), nargs=-1)
def main(cases: tuple[str, ...]) -> None:
    for name in cases or CASES:
        click.echo(CASES[name].__doc__)
        with interfaces() as use:
            CASES[name](use)


if __name__ == "__main__":
    main()
