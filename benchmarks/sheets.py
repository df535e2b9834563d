"""CPU time to stage and judge large sheets and to verify a long ledger. Run: python -m benchmarks.sheets"""

import multiprocessing
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from keepgate.fitness.report import assess
from keepgate.rows.split import SplitRows
from keepgate.rules.explain import judge
from keepgate.rules.results import Pairings, Results
from keepgate.rules.row_reader import RowReader
from keepgate.verify.ledger import verify_ledger
from tests.support.ledgers import Ledger
from tests.support.sheets import BASELINES, DATASET, run, sheet_text, staged

ENTRIES = 100_000


def timed(label, work):
    began = time.process_time()
    answer = work()
    print(f"{label:44} {time.process_time() - began:8.3f} s")
    return answer


def stage_and_judge(arms, seeds):
    text = sheet_text(
        arms={f"arm{n}": {"batch_rows": n + 1} for n in range(arms)},
        seeds=list(range(seeds)),
        noise="max(24, spread(top1), ceil_sqrt(4 * (wins(successor) + losses(successor))))",
        bars={
            "paired": "wins(successor) - losses(successor) >= noise",
            "first": "top1 >= unigram.top1 + noise",
        },
    )
    sheet = timed(f"parse and pin {arms} arms on {seeds} seeds", lambda: staged(text))
    timed("  its fitness report", lambda: assess(sheet, DATASET))

    # Each side is right on its first so many rows, and its results by row are named by that number.
    rows, top1 = DATASET.panel_rows, {seed: 700 + seed for seed in range(seeds)}
    reader = RowReader(
        lambda: SplitRows(rows), lambda name: {"top1": (b"\1" * int(name)).ljust(rows, b"\0")}, "top1"
    )
    baselines = {name: replace(one, by_row=str(one.metrics["top1"])) for name, one in BASELINES.items()}
    runs = [run(arm, seed, {"top1": top1[seed]}, hits=str(top1[seed])) for arm, seed in sheet.runs("")]
    scores = Results(range(seeds), runs, baselines, pairings=Pairings(reader=reader))
    judgement = timed("  its verdict, with hits", lambda: judge(sheet, scores))
    assert all(rule.holds for rule in judgement.rules), judgement.reason


def write_ledger(path):
    ledger = Ledger()
    while len(ledger.lines) < ENTRIES:
        ledger.decided(name=f"sheet-{len(ledger.lines)}", arms={"A": {}, "R": {"objective": "R"}})
    path.write_bytes(b"".join(ledger.lines))


def verify():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ledger.jsonl"
        # In a process of its own, so that the peak below is the verifier's.
        writer = multiprocessing.Process(target=write_ledger, args=(path,))
        writer.start()
        writer.join()
        with path.open("rb") as lines:
            found = timed(
                f"verify {ENTRIES:,} entries ({path.stat().st_size >> 20} MB)", lambda: verify_ledger(lines)
            )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"  {found.verdicts:,} verdicts recomputed; peak memory {peak} MB")


if __name__ == "__main__":
    verify()
    for shape in ((2, 2), (64, 2), (2, 64), (1024, 1), (1024, 4)):
        stage_and_judge(*shape)
