"""Runs every command that ends by itself against a served lab, each as a process of its own."""

import json
import os
import shlex
import shutil
import time
from importlib.resources import files
from pathlib import Path

import pexpect

from benchmarks.labs import Served
from benchmarks.routes import TimingDesk
from benchmarks.timing import KEEPGATE, run_command
from tests.support.desk import ANSWERS, LAST, PASSPHRASE
from tests.support.small import sample_text, sheet_text

RESULTS = {
    "baselines": {"unigram": {"top1": 100}},
    "runs": [{"arm": "a", "seed": seed, "checkpoints": {LAST: {"top1": 400}}} for seed in (1, 2)],
}
REVIEW = " ".join(f"--{question} {answer}" for question, answer in ANSWERS.items())
AS_LAB = [
    "sheet new new.yaml",
    "sheet check k16.yaml",
    "sheet schema",
    "sheet judge first.yaml results.json",
    "dataset add by-command other.txt",
    "dataset list",
    "dataset show text",
    "sheet stage first.yaml",
    "sheet stage amended.yaml --reason seeds",
    "sheet diff typed",
    "sheet diff typed sheet-0",
    "sheet get typed",
    "sheet new own.yaml --code demo --dataset text",
    "try demo/sheet.yaml",
    "sheet stage demo/sheet.yaml",
    "sheet code demo --diff",
    "board text",
    "sheet invite typed",
    "sheet list",
    "sheet show sheet-0",
    "sheet report sheet-0",
    "member me",
    "dashboard",
    "watch sheet-0",
    "runs",
    "runs --csv",
    "run 1",
    "generate 1 --prompt ba",
    "replay 1",
    "pods",
    "costs",
    "ledger head",
    "ledger list",
    "ledger export ledger.jsonl",
    "verify ledger.jsonl",
]
AS_OWNER = [
    "revoke typed",
    "inbox",
    "tag typed costly",
    "hold add budget --tag costly",
    "hold list",
    "hold lift budget --passphrase-stdin",
    "retry to-retry --passphrase-stdin",
    "stop to-retry",
    "member add guest --role viewer",
    "member token guest",
    "member list",
    "member revoke guest",
    "passphrase change --passphrase-stdin",
    "ledger correct 1 remark",
    "migrate",
    "backup backup",
]


def _write_files() -> None:
    contents = {
        "k16.yaml": (files("keepgate_sheets") / "k16.yaml").read_text(),
        "first.yaml": sheet_text("typed"),
        "amended.yaml": sheet_text("typed", seeds=[1, 2, 3]),
        "results.json": json.dumps(RESULTS),
        "other.txt": sample_text(seed=2),
    }
    for name, content in contents.items():
        Path(name).write_text(content)
    demo = shutil.copytree(str(files("keepgate_sheets") / "demo-code"), Path("demo")) / "sheet.yaml"
    demo.write_text(demo.read_text().replace("counts_from: panel", "counts_from: training, again: true"))


def _release(phrase: str, variables: dict[str, str]) -> float:
    began = time.perf_counter()
    terminal = pexpect.spawn(str(KEEPGATE), ["release", "typed"], env=os.environ | variables)
    terminal.delaybeforesend = None
    terminal.sendline(phrase)
    terminal.expect("Passphrase")
    terminal.sendline(PASSPHRASE)
    shown, seconds = terminal.read(), time.perf_counter() - began
    if terminal.wait():
        raise RuntimeError(f"the release failed: {shown!r}")
    return seconds


def call_commands(desk: TimingDesk, lab: Served) -> dict[str, float]:
    """In the current folder, which it fills with files."""
    seconds = {}

    def variables(member: str, home: Path = lab.home) -> dict[str, str]:
        return {"KEEPGATE_URL": lab.url, "KEEPGATE_TOKEN": lab.tokens[member], "KEEPGATE_HOME": str(home)}

    def call(member: str, line: str, home: Path = lab.home, typed: str = PASSPHRASE) -> None:
        ran = run_command(
            *shlex.split(line), variables=variables(member, home), typed=f"{typed}\n{PASSPHRASE}"
        )
        seconds[line] = ran.seconds

    _write_files()
    pod = desk.pod()
    desk.fail("to-retry", pod)
    pod.leave()
    for line in AS_LAB:
        call("lab-a", line)
    call("reviewer", f"review typed --verdict FIT {REVIEW}")
    seconds["release typed"] = _release(desk.sheet("typed")["phrase"], variables("owner"))
    for line in AS_OWNER:
        call("owner", line)
    call("owner", "passphrase recover --passphrase-stdin", typed=lab.recovery_code)
    call("lab-a", "sheet withdraw typed")
    call("local-worker", "worker --device host --exit-when-idle 0")
    call("owner", "restore backup", Path("restored"))
    call("owner", "init --passphrase-stdin", Path("another"))
    return seconds
