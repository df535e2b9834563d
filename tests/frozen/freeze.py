"""Freezes a small lab as this version writes it: `python -m tests.frozen.freeze tests/frozen/VERSION.tar.xz`.

Each release that changes a stored format adds an archive. One that has been released is never made again.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from keepgate_service.operations.backup import back_up
from tests.labcode.folders import write
from tests.support.lab import ANSWERS, Lab
from tests.support.small import sample_text, sheet_text

EXAMPLES = Path(__file__).parents[2] / "examples"
LEARNS = {"learns": "top8 > start.top8"}
TRAINED = {
    "moves": {
        "arms": {"a": {}, "r": {"objective": "R"}, "relation": {"read": "relation"}},
        "seeds": {"draw": 2},
        "checkpoints": [100],
        "stops": {"costly": "loss > 2000 * rows"},
        "bars": LEARNS | {"paired": "wins(unigram) > 0"},
        "fresh": {"again": "top8 > 0"},
    },
    "jump": {"config": {"rule": "jump", "read": "port"}, "parent": "moves"},
    "hinge": {"trainer": "float_hinge", "config": {"batches": 20}},
    "ngram": {
        "trainer": "ngram",
        "config": {"order": 3},
        "seeds": {"draw": 3},
        "bars": {"ahead": "beats(unigram, top1)"},
        "fresh": {"again": "beats(unigram, top1)"},
    },
}
OWN_CODE = {
    "train.py": "from keepgate.trainer import current\n"
    "run = current()\n"
    "(run.outputs / 'model.txt').write_text(str(run.seed))\n",
    "predict.py": "import random\n"
    "from keepgate.trainer import current\n"
    "run = current()\n"
    "guesses = random.Random(run.seed).choices('ab', k=run.config['rows'])\n"
    "(run.folder / 'predictions.csv').write_text('\\n'.join(['prediction', *guesses]))\n",
}


def counting_sheet():
    sheet = yaml.safe_load((EXAMPLES / "count_trainer.yaml").read_text())
    changes = {"arms": {"one_token": {"context": 1}}, "fresh": {"again": "top1 > unigram.top1"}}
    return json.dumps(sheet | changes | {"config": {"batches": 20, "batch_rows": 100}})


def own_code_sheet(lab):
    """A lab's folder on a table."""
    table = "x,y\n" + "".join(f"{number},{'ab'[number % 2]}\n" for number in range(400))
    added = lab.author.add_dataset("table", write(lab.folder, {"t.csv": table}) / "t.csv", label="y")
    write(lab.folder / "code", OWN_CODE)
    trainer = {"code": "code", "train": "python train.py", "predict": "python predict.py"}
    keys = {"dataset": "table", "config": {"rows": added["rows"]}, "controls": ["majority"], "noise": None}
    text = sheet_text("own", trainer=trainer, bars={"ahead": "beats(majority)"}, **keys)
    return write(lab.folder, {"own.json": text}) / "own.json"


def live(lab):
    """Every step of the gate, and a model of each kind."""
    owner, author = lab.owner, lab.author
    lab.add_dataset(text=sample_text(1500), rows=300)
    command = f"counts={EXAMPLES / 'count_trainer.py'}"
    lab.start_worker(card="none", usd_per_hour="1.5", commands=command, run_lab_code=1)
    owner.hold("budget", "costly", "until the grant")
    for name, changes in TRAINED.items():
        lab.decide(sheet_text(name, **changes))
    lab.decide(counting_sheet())
    lab.decide(own_code_sheet(lab))
    lab.stop_workers()

    author.stage(sheet_text("given-up"))
    lab.tokens["guest"] = author.invite("given-up", "guest")["token"]
    lab.client("guest").review("given-up", "NOT_FIT", **ANSWERS)
    author.stage(sheet_text("given-up", seeds=[1, 2, 3]), "a third seed")
    lab.reviewer.review("given-up", "FIT", comment="It has a third seed now.", **ANSWERS)
    owner.tag("given-up", "costly")
    lab.release("given-up")
    owner.revoke("given-up", "too dear")
    author.withdraw("given-up")
    owner.lift_hold("budget", lab.passphrase)
    owner.revoke_member("guest")
    lab.launch(sheet_text("unused", noise=5))
    owner.change_passphrase(lab.passphrase, lab.passphrase)
    owner.correct(1, "Ce n’était qu’un essai.")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def freeze(archive):
    with tempfile.TemporaryDirectory() as scratch, Lab(scratch) as lab:
        live(lab)
        folder = lab.folder / "frozen"
        back_up(lab.service_settings, folder / "backup")
        lab.owner.export_ledger(folder / "ledger.jsonl")
        known = {
            "token": lab.tokens["owner"],
            "passphrase": lab.passphrase,
            "owner_key": lab.owner_key,
            "head": lab.owner.ledger_head()["hash"],
            "sheets": list(lab.owner.sheets()),
            "runs": [lab.owner.run(run["id"]) for run in lab.owner.runs()],
        }
        (folder / "known.json").write_text(json.dumps(known))
        with tarfile.open(archive, "x:xz") as tar:
            tar.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    freeze(sys.argv[1])
