"""CPU time to stage and judge large sheets and to verify a long ledger. Run: python -m benchmarks.sheets"""

import multiprocessing
import random
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from keepgate.fitness.report import assess
from keepgate.rows.split import SplitRows
from keepgate.rules.explain import judge
from keepgate.rules.results import Pairings, Results, Scores
from keepgate.rules.row_reader import RowReader
from keepgate.verify.ledger import verify_ledger
from tests.support.sheets import BASELINES, DATASET, run, sheet_text, staged

ROWS = 14_287
ENTRIES = 100_000


def timed(label, work):
    began = time.process_time()
    answer = work()
    print(f"{label:44} {time.process_time() - began:8.3f} s")
    return answer


def stage_and_judge(arms, seeds):
    # The service judges with NumPy, which must not count towards the verifier's memory.
    from keepgate.rows.columns import bits_by_numpy

    text = sheet_text(
        arms={f"arm{n}": {"batch_rows": n + 1} for n in range(arms)},
        seeds=list(range(seeds)),
        noise="max(24, spread(top1), ceil_sqrt(4 * (wins(successor) + losses(successor))))",
        bars={
            "paired": "wins(successor) - losses(successor) >= noise",
            "first": "top1 >= unigram.top1 + noise",
        },
    )
    dataset = replace(DATASET, panel_rows=ROWS)
    sheet = timed(f"parse and pin {arms} arms on {seeds} seeds", lambda: staged(text, dataset))
    timed("  its fitness report", lambda: assess(sheet, dataset))

    files, chance = {}, random.Random(0)

    def scores(name, right):
        """Right on rows of its own, each with a chance of `right` in 256."""
        hits = chance.randbytes(ROWS).translate(bytes(value < right for value in range(256)))
        files[name] = {"top1": hits}
        return Scores({"rows": ROWS, "top1": hits.count(1)}, name)

    baselines = {name: scores(name, 64) for name in BASELINES}
    finals = {(arm, seed): scores(f"{arm} {seed}", 128) for arm, seed in sheet.runs("")}
    runs = [run(*place, final.metrics, hits=final.by_row) for place, final in finals.items()]
    reader = RowReader(lambda: SplitRows(ROWS), files.__getitem__, "top1", bits_by_numpy)
    results = Results(range(seeds), runs, baselines, pairings=Pairings(reader=reader))
    judgement = timed("  its verdict, with hits", lambda: judge(sheet, results))
    assert all(rule.holds for rule in judgement.rules), judgement.reason


def write_ledger(path):
    # It loads the service, which must not count towards the verifier's memory.
    from tests.support.ledgers import Ledger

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
