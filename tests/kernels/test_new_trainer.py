"""The steps of docs/architecture.md for adding a trainer, followed on a copy of the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from keepgate_kernels.source import PACKAGE
from keepgate_kernels.trainers import TRAINERS
from tests.support.forking import Forked

SCRIPT = """
import gc, json, os, sys, tempfile
from keepgate.signing import ARGON2_COST

# Keepgate is loaded anew from the copy, with the library that holds its counters. The rest stay loaded.
gc.disable()
sys.path.insert(0, sys.argv[1])
for name in [name for name in sys.modules if name.startswith(("keepgate", "tests", "prometheus"))]:
    del sys.modules[name]

import keepgate_service.server, keepgate_workers.main
from keepgate import signing
from keepgate_kernels.trainers import TRAINERS
from keepgate_workers.replay import generate, replay
from tests.support import forking
from tests.support.lab import StockedLab
from tests.support.small import sheet_text

signing.ARGON2_COST = ARGON2_COST
# This process has loaded the copy, so the service and the worker are forks of it.
sockets = tempfile.mkdtemp(dir=os.environ["KEEPGATE_TEST_RUN_FOLDER"])
with forking.own_server(sockets), StockedLab(sys.argv[2]) as lab, lab.start_worker():
    rules = {"bars": {"gains": "lucky > start.lucky + noise"}, "fresh": {"again": "lucky > 0"}}
    sheet = lab.decide(sheet_text("toy", trainer="toy", config={"stride": 50}, **rules))
    run = lab.runs("toy")["a", 1]
    used = {"replay": replay(lab.author, run["id"]), "generated": generate(lab.author, run["id"], "ba", 2)}
    digests = {name: trainer.code_digest for name, trainer in TRAINERS.items()}
    print(json.dumps({"sheet": sheet, "metrics": run["metrics"], "digests": digests, **used}))
"""


def test_one_folder_and_one_line_take_a_new_trainer_from_staging_to_a_verdict(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name)
    shutil.copytree(Path(__file__).with_name("toy"), package / "toy")
    listing = package / "trainers.py"
    listing.write_text(listing.read_text().replace("= {\n", '= {\n    "toy": declared_in("toy"),\n'))

    command = [sys.executable, "-c", SCRIPT, tmp_path, tmp_path / "lab"]
    with Forked(command, stdout=subprocess.PIPE) as child:
        found = json.load(child.stdout)
    assert child.returncode == 0

    assert (found["sheet"]["verdict"], found["sheet"]["judgement"]["basis"]) == ("KEEP", "practice")
    assert "has_looked" in json.dumps(found["sheet"]["judgement"])
    assert found["metrics"].keys() == {"lucky", "unlucky", "looked_at"}
    assert found["replay"]["matches"] and len(found["generated"]["token_ids"]) == 2
    assert all(found["digests"][name] == trainer.code_digest for name, trainer in TRAINERS.items())
