"""Times what reads every run of a lab: `python -m benchmarks.lists FOLDER [--sheets 10000]`.

The rows of one trained sheet are copied in SQL, with scores drawn at random. That takes seconds, where
benchmarks.labs takes many minutes, but leaves a lab that is good only for reading.
"""

import contextlib
import sqlite3
import statistics
import time
from pathlib import Path

import click

from benchmarks.labs import copy_of, served
from benchmarks.timing import cpu_seconds
from keepgate_service.bootstrap import open_service
from keepgate_service.settings import Settings

PATHS = (
    "runs",
    "runs?sort=setting.objective",
    "runs?sort=arm",
    "runs?sort=-metric.top1",
    "datasets/text/board",
    "runs.csv",
)
NAME = "'copy-' || place"
# For each table: the rows of the trained sheet, and the columns in which a copy differs.
COPIES = {
    "sheets": ("name = 'sheet-0'", {"id": "id + 1000 + place", "name": NAME, "is_ranked": "false"}),
    "revisions": (
        "sheet = 'sheet-0'",
        {"sheet": NAME, "canonical": f"json_set(canonical, '$.name', {NAME})"},
    ),
    "arm_settings": ("sheet = 'sheet-0'", {"sheet": NAME}),
    "judgements": ("true", {"sheet": NAME, "entry": "entry + 1000 + place"}),
    "checkpoints": ("true", {"run": "run + 10 * place"}),
    "runs": (
        "true",
        {
            "id": "id + 10 * place",
            "sheet": NAME,
            "metrics": "json_set(metrics, '$.top1', abs(random() % 500))",
        },
    ),
}


def multiply(database: Path, sheets: int) -> None:
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        for (trigger,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            db.execute(f'DROP TRIGGER "{trigger}"')
        db.execute("CREATE TEMP TABLE copies (place)")
        db.executemany("INSERT INTO copies VALUES (?)", zip(range(1, sheets)))
        for table, (rows, changed) in COPIES.items():
            names = [column[1] for column in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(name, f'"{name}"') for name in names)
            db.execute(
                f"INSERT INTO {table} SELECT {values} FROM copies, {table} WHERE {rows} ORDER BY place"
            )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--sheets", default=10_000, show_default=True)
def main(folder: Path, sheets: int) -> None:
    with copy_of(folder, "fresh") as copy:
        multiply(copy / "home" / "keepgate.sqlite", sheets)
        # This ranks the copies, which would make the service late to start.
        open_service(Settings(home=copy / "home")).close()
        with served(copy) as lab, lab.client("viewer") as client:
            for path in PATHS:
                times, cpu = [], cpu_seconds(lab.child.process.pid)
                for _ in range(3):
                    began = time.perf_counter()
                    size = len(client.download(f"/v1/{path}", timeout=120))
                    times.append(time.perf_counter() - began)
                cpu = (cpu_seconds(lab.child.process.pid) - cpu) / len(times)
                click.echo(
                    f"{path:32}{statistics.median(times):7.3f} s{cpu:7.3f} s of CPU{size / 1e6:6.1f} MB"
                )


if __name__ == "__main__":
    main()
