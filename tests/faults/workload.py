"""A lab, a reviewer and an owner who keep sheets coming, and repeat what gets no answer."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from keepgate.errors import KeepgateError
from keepgate.failed_requests import is_transient
from keepgate_workers.programs.registry import parse_command
from tests.labcode.folders import write
from tests.support.lab import ANSWERS
from tests.support.small import sheet_text

UNDISTURBED = "undisturbed-{}"
AT_ONCE = 2
PATIENCE_SECONDS = 120
# Unlike the built-in trainer, it needs the worker's disk. It saves a while after its last score.
COMMAND = """#!/bin/sh
set -e
for step in 0 1 2; do
  echo "{\\"step\\": $step, \\"metrics\\": {\\"top1\\": $((200 * step))}}"
  sleep 0.15
done
grep -o '"seed": *[0-9]*' run.json > outputs/model
"""
LAB_CODE = {
    "train.sh": """cd "$KEEPGATE_RUN"; sleep 0.3; grep -o '"seed": *[0-9]*' run.json > outputs/model""",
    "predict.sh": """test -s "$KEEPGATE_RUN/outputs/model" && sed -u s/tokens/predictions/""",
}


def write_command(folder):
    path = folder / "slow"
    path.write_text(COMMAND)
    path.chmod(0o755)
    return f"slow={path}"


def kinds_of_sheet(command):
    trainer = {"command": "slow", "digest": parse_command(command).digest(), "metrics": ["top1"]}
    return {
        "fresh": {
            "config": {"batches": 2000},
            "checkpoints": [500, 1000],
            "bars": {"learns": "top8 > start.top8"},
            "fresh": {"again": "top8 > 0"},
        },
        "stops": {
            "config": {"batches": 1500},
            "arms": {"a": {}, "r": {"objective": "R"}},
            "checkpoints": [400, 800],
            "stops": {"costly": "loss > 2000 * rows"},
        },
        "command": {"trainer": trainer, "config": {"batches": 2}, "checkpoints": [1]},
    }


def lab_code_sheet(folder):
    """It has no fresh rule, since a fault while such code has the slice rightly spends it."""
    code = str(write(folder / "mylab", LAB_CODE))
    return {"trainer": {"code": code, "train": "sh train.sh", "predict": "sh predict.sh"}, "config": None}


def patiently(action, done_already=()):
    """`done_already` are the refusals that a repeat may get if the first try took effect."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return action()
        except KeepgateError as error:
            if getattr(error, "problem", {}).get("type", "").rpartition(":")[2] in done_already:
                return None
            if not is_transient(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class Workload:
    def __init__(self, lab, kinds):
        self.lab, self.kinds = lab, kinds
        self.released = {}
        """The kind of each sheet that was released."""
        self.heads = []
        """Heads of the ledger that were read after something was acknowledged."""
        self._numbers = itertools.count()
        self._ending = threading.Event()

    def make_fit(self, name, kind):
        lab = self.lab
        phrase = patiently(lambda: lab.author.stage(sheet_text(name, **self.kinds[kind])))["phrase"]
        patiently(lambda: lab.reviewer.review(name, "FIT", **ANSWERS))
        return phrase

    def decide(self, name, kind):
        owner, passphrase = self.lab.owner, self.lab.passphrase
        phrase = self.make_fit(name, kind)
        patiently(lambda: owner.release(name, phrase, passphrase), ("already_released", "started"))
        self.released[name] = kind
        self.heads.append(patiently(owner.ledger_head))
        self.lab.eventually(lambda: self._is_settled(name))
        self.heads.append(patiently(owner.ledger_head))

    def _is_settled(self, name):
        time.sleep(0.2)
        owner, passphrase = self.lab.owner, self.lab.passphrase
        sheet = patiently(lambda: owner.sheet(name))
        # Three faults in a row may have hit one run, or one confirmation.
        if sheet["verdict"] == "blocked" or (sheet["verdict"] and "failed" in sheet["runs"]):
            patiently(lambda: owner.retry(name, passphrase), ("nothing_to_retry", "slice_scored"))
            return False
        return sheet["verdict"]

    def decide_undisturbed(self):
        """One sheet of each kind, for the others to be compared with."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda kind: self.decide(UNDISTURBED.format(kind), kind), self.kinds))

    def _keep_deciding(self):
        while not self._ending.is_set():
            number = next(self._numbers)
            self.decide(f"sheet-{number}", list(self.kinds)[number % len(self.kinds)])

    @contextlib.contextmanager
    def running(self):
        """On leaving, waits for the verdict of every sheet that was begun."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            self._drivers = [pool.submit(self._keep_deciding) for _ in range(AT_ONCE)]
            try:
                yield
            finally:
                self._ending.set()
        self.check()

    def check(self):
        for driver in self._drivers:
            if driver.done():
                driver.result()
