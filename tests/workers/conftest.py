import json
import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keepgate import signing
from keepgate.canonical import canonical_json, sha256_hex
from keepgate.manifest import read_manifest
from keepgate.protocol import Claim, ClaimedRun, Report
from keepgate.rules.results import Scores
from keepgate.sheet.datasets import DatasetFacts
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.pin import pin
from keepgate_workers import reports
from keepgate_workers.adapters.command import CommandAdapter
from keepgate_workers.inputs import Cache, Dataset
from keepgate_workers.order import Order
from keepgate_workers.sandbox import choice
from keepgate_workers.sandbox.choice import NoSandbox, find_sandbox
from keepgate_workers.sandbox.other_user import OtherUser
from keepgate_workers.sandbox.rooms import remove
from keepgate_workers.task import Task
from tests.support.servers import missing
from tests.support.small import sheet_text
from tests.workers.commands import registered
from tests.workers.lab_code import Bench


class Paperwork:
    """An owner's key and a dataset of four panel rows, from which to write signed claims."""

    def __init__(self):
        self.key = Ed25519PrivateKey.generate()
        self.owner_key = signing.public_key(self.key)
        self.files = {}
        baselines = {"format": 1, "unigram": {"top1": 1, "top8": 4, "hits": "1000"}}
        self.manifest = {
            "format": 1,
            "vocabulary": 16,
            "tokenizer": None,
            "training": {"file": self.split([0, 2, 3, 4, 5, 2, 3, 1]), "rows": 7},
            "panel": {"file": self.split([0, 2, 3, 4, 1]), "rows": 4, "baselines": self.add(baselines)},
            "practice": {"file": self.split([0, 3, 4, 5, 1]), "rows": 4, "baselines": "0" * 64},
            "sealed": [{"file": self.split([0, 4, 5, 2, 1]), "rows": 4, "baselines": "0" * 64}],
        }

    def add(self, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.files[sha256_hex(content)] = content
        return sha256_hex(content)

    def split(self, ids):
        tokens = np.array(ids, np.uint16)
        return self.add(
            safetensors.numpy.save({"tokens": tokens, "is_target": (tokens > 0).astype(np.uint8)})
        )

    def sheet(self, **changes):
        baselines = dict.fromkeys(("unigram", "successor", "trigram"), Scores({"top1": 1, "top8": 4}))
        facts = DatasetFacts(sha256_hex(canonical_json(self.manifest)), 16, 7, 4, baselines)
        return pin(parse_sheet(sheet_text("paper", **changes)), facts)

    def order(self, sheet, folder):
        def save(digest, target):
            target.write_bytes(self.files[digest])

        return Order(sheet, Dataset(read_manifest(self.manifest), save, Cache()), folder)

    def claim(self, sheet, **changes):
        now = datetime.now(UTC)
        fields = {
            "sheet": sheet.name,
            "revision": 1,
            "digest": sheet.digest,
            "review": "1" * 64,
            "waived": [],
        }
        fields |= {"slice": None, "starts": {}, "expires": now + timedelta(days=1), "nonce": "2" * 64}
        release = signing.Release(**fields | changes)
        keys = signing.Keys(key=self.owner_key, recovery_key="3" * 64, previous=None, carried=[])
        runs = enumerate(sheet.runs(release.nonce), 1)
        return Claim(
            id="4" * 32,
            kind="train",
            sheet=sheet.canonical.decode(),
            manifest=canonical_json(self.manifest).decode(),
            release=signing.SignedRelease(release=release, signature=signing.sign(self.key, release)),
            keys=[signing.KeyLink(keys=keys, signature=signing.sign(self.key, keys), endorsement=None)],
            used_at=now,
            runs=[ClaimedRun(id=number, arm=arm, seed=seed, attempt=1) for number, (arm, seed) in runs],
        )


@pytest.fixture
def paper():
    return Paperwork()


@pytest.fixture
def run(paper, tmp_path):
    """Runs a shell script as the trainer of a sheet with checkpoints at 0, 3 and 10; gives its updates."""

    def start(script, prepare=lambda task: None, metrics=("top1",), passed=()):
        command = registered(tmp_path, script) if isinstance(script, str) else script
        trainer = {"command": "mine", "digest": command.digest(), "metrics": list(metrics)}
        sheet = paper.sheet(trainer=trainer, config={"batches": 10, "rate": 0.25}, checkpoints=[3])
        task = Task(1, 7, steps=[0, 3, 10])
        task.arm = sheet.arm("a")
        prepare(task)
        batches = CommandAdapter(command, passed).train(paper.order(sheet, tmp_path), [task])
        updates = [update for batch in batches for update in batch]
        for report, _ in reports.batches(reports.run_report(update, 0) for update in updates):
            Report.model_validate_json(report.model_dump_json())
        return updates

    return start


@pytest.fixture(scope="session")
def sandboxes(tmp_path_factory):
    """By kind; each keeps its environments from one test to the next."""
    home, found = tmp_path_factory.mktemp("home"), {}
    rooms = Path(tempfile.mkdtemp(dir="/var/tmp"))

    def find(kind):
        if kind not in found:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(choice, "OtherUser", lambda home: OtherUser(home, rooms))
                try:
                    found[kind] = find_sandbox(home, kind)
                except NoSandbox as error:
                    missing(str(error))
        return found[kind]

    yield find
    remove(rooms)


@pytest.fixture
def text(paper, sandboxes, tmp_path):
    return Bench(paper, sandboxes("bubblewrap"), tmp_path)


@pytest.fixture
def table(text):
    return text.use_table()


@pytest.fixture(params=["bubblewrap", "user"])
def either(request, paper, sandboxes, tmp_path):
    if request.param == "user" and os.geteuid():
        pytest.skip("only root can become another user")
    return Bench(paper, sandboxes(request.param), tmp_path).use_table()
