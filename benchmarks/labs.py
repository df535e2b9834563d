"""Makes a lab of any size to measure against: `python -m benchmarks.labs FOLDER --sheets 10000`.

Every sheet takes the service's own steps from staging to verdict, so the ledger verifies. To save the
training, one set of small models stands in for every sheet's: the numbers are not those of its config.
"""

import contextlib
import json
import os
import random
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from benchmarks.timing import Wire
from keepgate import local, protocol
from keepgate.canonical import sha256_hex
from keepgate.client import Client
from keepgate_kernels.trainers import TRAINERS
from keepgate_service.bootstrap import open_service
from keepgate_service.context import Db
from keepgate_service.models import Pod
from keepgate_service.pods import places
from keepgate_service.releases import gate, releasing
from keepgate_service.runs import claims, preparing, reports
from keepgate_service.sheets import reviews, staging
from keepgate_service.sheets.schemas import NewReview
from keepgate_service.store import keys
from keepgate_service.store.accounts import Caller, holder_of
from tests.support.lab import ANSWERS, PASSPHRASE, Lab
from tests.support.small import sheet_text

ARMS = {"A": {"objective": "A"}, "R": {"objective": "R"}}
SEEDS = [1, 2, 3, 4, 5]
LABS = ("lab-a", "lab-b", "lab-c")
WAITING_SHEETS = 20
SIZES = {"fresh": 1, "small": 100, "medium": 1000, "large": 10_000}
READY = "READY"


def numbered_sheet(number: int) -> str:
    """Each has a config of its own, and a bar that some clear."""
    chance = random.Random(number)
    kept_cells = chance.choice([4, 8, 16, 32])
    return sheet_text(
        f"sheet-{number}",
        question=f"With {kept_cells} cells kept, does a dose of {200 + number} batches beat the unigram?",
        config={"batches": 200 + number, "kept_cells": kept_cells},
        arms=ARMS,
        seeds=SEEDS,
        checkpoints=[100],
        bars={
            "beats": f"top1 > unigram.top1 + {chance.choice([1, 5, 20, 300])}",
            "learns": "top8 > start.top8",
        },
        tags=[f"campaign-{number // 500}"],
    )


def join_request(name: str) -> protocol.Join:
    offer = protocol.TrainerOffer(
        name="discrete", code_digest=TRAINERS["discrete"].code_digest, most_runs=128
    )
    return protocol.Join(
        id=uuid.uuid4().hex, name=name, card="none", usd_per_hour="1.5", devices=["host"], trainers=[offer]
    )


def _report(claim: protocol.Claim, samples: dict[tuple[str, int], Any], last_step: int) -> protocol.Report:
    runs = []
    for run in claim.runs:
        sample = samples[run.arm, run.seed]
        points = [*sample["checkpoints"][:-1], sample["checkpoints"][-1] | {"step": last_step}]
        end = protocol.Ending(outcome="finished", model=sample["model_digest"], seconds=sample["seconds"])
        runs.append(protocol.RunReport(run=run.id, checkpoints=points, end=end))
    return protocol.Report(
        runs=runs, **{key: sample["record"][key] for key in ("device", "versions", "audited")}
    )


def _stage_and_review(db: Db, callers: dict[str, Caller], number: int) -> Any:
    prepared = staging.prepare(db.service, numbered_sheet(number), "sheet")
    sheet = staging.stage(db, callers[LABS[number % len(LABS)]], prepared, None)
    return reviews.review(db, callers["reviewer"], sheet.name, NewReview(verdict="FIT", **ANSWERS))


def build(folder: Path, sheets: int) -> None:
    """`sheets` decided sheets of ten runs each, of which sheet-0 is really trained, and a few that wait."""
    with Lab(folder) as lab:
        for name, role in [*((name, "lab") for name in LABS[1:]), ("viewer", "viewer")]:
            lab.add_member(name, role)
        lab.add_dataset()
        lab.start_worker()
        lab.decide(numbered_sheet(0))
        samples = lab.runs("sheet-0")
        lab.stop_workers()
        lab.service.stop()
    credentials = {"tokens": lab.tokens, "owner_key": lab.owner_key, "recovery_code": lab.recovery_code}
    (folder / "credentials.json").write_text(json.dumps(credentials))
    with contextlib.closing(open_service(lab.service_settings)) as service:
        hashes = {name: sha256_hex(token.encode()) for name, token in lab.tokens.items()}
        with service.connect() as connection:
            callers = {name: holder_of(connection, token_hash) for name, token_hash in hashes.items()}
        unlocked, worker = keys.unlock(service, callers["owner"], PASSPHRASE), callers["local-worker"]
        pod = join_request("pod-1")
        with service.write() as db:
            places.join(db, worker, pod)
        with click.progressbar(range(1, sheets + WAITING_SHEETS), label="sheets") as numbers:
            for number in numbers:
                with service.write() as db:
                    db.notify = db.wake = lambda *_: None
                    sheet = _stage_and_review(db, callers, number)
                    if number >= sheets:
                        continue
                    releasing.release(db, unlocked, sheet.name, gate.phrase_for(sheet))
                    claim = claims.claim_work(db, worker, db.get_one(Pod, pod.id), uuid.uuid4().hex)
                assert claim
                report = _report(claim, samples, 200 + number)
                prepared = preparing.prepare(service, worker, claim.id, report)
                with service.write() as db:
                    reports.take_report(db, worker, claim.id, report, prepared)
        with service.write() as db:
            places.leave(db, worker, pod.id)
    (folder / READY).touch()


@contextlib.contextmanager
def copy_of(folder: Path, size: str) -> Iterator[Path]:
    """A lab to use up, copied from the one of this size in `folder`, which is made if it is not there."""
    if not (folder / size / READY).exists():
        shutil.rmtree(folder / size, ignore_errors=True)
        build(folder / size, SIZES[size])
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        copy = shutil.copytree(folder / size, Path(scratch, size))
        # Or the first commits would wait for the copy to reach the disk.
        os.sync()
        yield copy


@dataclass
class Served:
    port: int
    home: Path
    tokens: dict[str, str]
    owner_key: str
    recovery_code: str
    child: local.Child

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self, member: str) -> Client:
        return Client(self.url, self.tokens[member])

    def wire(self, member: str) -> Wire:
        return Wire(self.port, self.tokens[member])


@contextlib.contextmanager
def served(folder: Path, **settings: object) -> Iterator[Served]:
    """Serve a lab that `build` made. `settings` are in lower case and without KEEPGATE_."""
    port, home = local.free_port(), folder / "home"
    variables = {f"KEEPGATE_{key.upper()}": str(value) for key, value in settings.items() if value}
    with local.start_service(home, port, variables, folder / "service.log") as child:
        yield Served(port, home, **json.loads((folder / "credentials.json").read_text()), child=child)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--sheets", default=10_000, show_default=True)
def main(folder: Path, sheets: int) -> None:
    build(folder, sheets)


if __name__ == "__main__":
    main()
