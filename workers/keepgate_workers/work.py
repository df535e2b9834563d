"""One claim from start to end: check it, fetch what it needs, train or confirm, and report."""

import logging
import math
import time
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from keepgate.canonical import sha256_hex
from keepgate.client import Client
from keepgate.errors import KeepgateError
from keepgate.failed_requests import TRIES_AT_A_FAULT, is_service_fault, is_transient, pauses
from keepgate.files import NO_ROOM
from keepgate.protocol import Claim, ClaimedRun, Confirmation, Directions, FreshScore
from keepgate.wording import printable
from keepgate_workers import disk, reports
from keepgate_workers.claim_checks import Signed, check_claim
from keepgate_workers.confirming import fresh_scores
from keepgate_workers.equipment import Equipment, Upgraded
from keepgate_workers.inputs import Cache, Dataset
from keepgate_workers.order import Order
from keepgate_workers.outbox import Outbox, Parcel
from keepgate_workers.scored import rows_file
from keepgate_workers.snapshots import snapshot_label, with_label, without_label
from keepgate_workers.stopping import StopRules
from keepgate_workers.task import Outcome, Task, Update, by_trainer, halted

log = logging.getLogger(__name__)


@dataclass
class Bench:
    """What stays from one claim to the next."""

    client: Client
    outbox: Outbox
    equipment: Equipment
    cache: Cache
    scratch: Path
    owner_key: str


class _Halted(Exception):
    """No run is left that needs what was being fetched."""


class Work:
    def __init__(self, bench: Bench, claim: Claim) -> None:
        self.claim = claim
        self.tasks = {run.id: Task(run.id, run.seed) for run in claim.runs}
        self._bench = bench
        self._open = dict(self.tasks)
        self._seconds = dict.fromkeys(self.tasks, 0.0)
        self._clock = time.monotonic()
        self._signed: Signed | None = None
        self._order: Order | None = None

    def direct(self, directions: Directions) -> None:
        """Called from other threads."""
        for run, task in self.tasks.items():
            if run in directions.lost:
                task.halt = "lost"
            elif run in directions.stop and task.halt != "lost":
                task.halt = "stopped"

    def give_back(self) -> None:
        for task in self.tasks.values():
            task.halt = task.halt or "gave_back"

    def do(self) -> None:
        """Whatever happens, every run gets an ending."""
        try:
            signed = self._check()
            order = self._order = self._order_for(signed)
            log.info("%s: claimed %d to %s", signed.sheet.name, len(self.tasks), self.claim.kind)
            if self.claim.kind == "confirm":
                self._confirm(signed, order)
            else:
                for updates in self._train(signed, order):
                    if any(update.outcome == "error" for update in updates):
                        self._blame_disk()
                    self._report(updates)
        except (_Halted, InterruptedError):
            if self.claim.kind == "train":
                self._report([replace(halted(task), log=task.log.content()) for task in self._open.values()])
        except disk.DiskFailed:
            raise
        except Upgraded as error:
            self._end_all("gave_back", str(error))
            raise
        except KeepgateError as error:
            self._end_all("error", f"the worker refused the claim: {error}")
        except Exception as error:
            if isinstance(error, OSError):
                self._blame_disk(error)
            log.exception("the claim failed")
            self._end_all("error", f"{type(error).__name__}: {error}", traceback.format_exc())
            self._bench.equipment.check_devices()

    def _blame_disk(self, error: OSError | None = None) -> None:
        """If the disk is why the claim failed, end its runs and raise `DiskFailed`.

        They go back at no cost if the disk would fail any run. One that is too large for it uses an attempt.
        """
        if reason := disk.own_fault(self._bench.scratch):
            self._end_all("gave_back", reason)
        elif error and error.errno in NO_ROOM:
            reason = f"the worker's disk cannot hold this run's files ({error.strerror})"
            self._end_all("error", reason)
        else:
            return
        raise disk.DiskFailed(f"{reason}; see to {self._bench.scratch.parent}")

    def _check(self) -> Signed:
        bench = self._bench
        signed = check_claim(self.claim, bench.owner_key, bench.equipment.kinds, bench.equipment.offers())
        # From now on a chain that stops short of this key, at one that may have been stolen, is refused.
        bench.owner_key = self.claim.keys[-1].keys.key
        self._signed = signed
        return signed

    def _order_for(self, signed: Signed) -> Order:
        bench = self._bench
        folder = bench.scratch / self.claim.id
        folder.mkdir(parents=True, exist_ok=True)
        device = {"kind": signed.sheet.device, "name": bench.equipment.card}
        return Order(signed.sheet, Dataset(signed.manifest, self._save, bench.cache), folder, device)

    def _save(self, digest: str, target: Path) -> None:
        """Outlasts any outage, and keeps what has come. It gives up once no run needs the file."""

        def check_wanted(size: int = 0) -> None:
            if all(task.halt for task in self._open.values()):
                raise _Halted

        path, waits = f"/v1/claims/{self.claim.id}/files/{digest}", pauses()
        # A slice that has begun to come is spent, so that download is seen through even at a shutdown.
        options: dict[str, Any] = (
            {"progress": check_wanted, "outage_seconds": math.inf} if self.claim.kind == "train" else {}
        )
        faults = 0
        while True:
            try:
                return self._bench.client.save(path, target, sha256=digest, **options)
            except KeepgateError as error:
                faults += is_service_fault(error)
                if not is_transient(error) or faults == TRIES_AT_A_FAULT:
                    raise
            check_wanted()
            time.sleep(next(waits))

    def _train(self, signed: Signed, order: Order) -> Iterator[list[Update]]:
        for run in self.claim.runs:
            self._prepare(signed, order, run)
        for trainer, tasks in by_trainer(self.tasks.values()):
            yield from self._bench.equipment.adapter(order.sheet, trainer).train(order, tasks)

    def _prepare(self, signed: Signed, order: Order, run: ClaimedRun) -> None:
        task = self.tasks[run.id]
        arm = task.arm = signed.sheet.arm(run.arm)
        recorded = [point.step for point in run.checkpoints]
        furthest = max([*recorded, run.snapshot.step - 1] if run.snapshot else recorded, default=-1)
        task.steps = [step for step in arm.steps if step > furthest or step == arm.last_step]
        if signed.sheet.stops:
            task.stop_rule = StopRules(signed.sheet, order.dataset, run)
        task.required_steps = signed.sheet.steps_needed(run.arm)
        if arm.start:
            task.start = order.folder / f"start-{run.id}"
            order.dataset.save(signed.release.starts[run.arm][str(run.seed)], task.start)
        if run.snapshot:
            labelled = order.folder / f"snapshot-{run.id}"
            order.dataset.save(run.snapshot.digest, labelled)
            label = snapshot_label(signed.release, run.arm, run.seed, run.snapshot.step)
            task.step, task.snapshot = run.snapshot.step, without_label(label, labelled)

    def _confirm(self, signed: Signed, order: Order) -> None:
        scores, files = [], {}
        for task, point in fresh_scores(self._bench.equipment, signed, order, self.claim, self.tasks):
            score = FreshScore(run=task.run, metrics=point.metrics, hits=point.hits)
            if content := rows_file(point, signed.sheet.terms.main):
                score.by_row, score.hits = (digest := sha256_hex(content)), None
                files[digest] = order.folder / f"rows-{task.run}"
                files[digest].write_bytes(content)
            scores.append(score)
        self._post_confirmation(Confirmation(scores=scores), files)

    def _post_confirmation(self, confirmation: Confirmation, files: Mapping[str, Path]) -> None:
        body = confirmation.model_dump_json().encode()
        parcel = Parcel(self.claim.id, "confirm", body, files)
        self._bench.outbox.post(parcel, is_irreplaceable=not self._is_repeatable)

    @property
    def _is_repeatable(self) -> bool:
        """Whether another attempt would be allowed, and sure to give the same."""
        return not self._signed or self._signed.sheet.kind == "built_in"

    def _end_all(self, outcome: Outcome, reason: str, details: str = "") -> None:
        log.warning("%s", reason)
        if self.claim.kind == "train":
            text = details.encode(errors="replace")
            self._report(
                [
                    Update(task, outcome=outcome, reason=reason, log=task.log.content() + text)
                    for task in self._open.values()
                ]
            )
        elif outcome == "error":
            self._post_confirmation(Confirmation(error=reports.clean_reason(reason)), {})

    def _report(self, updates: list[Update]) -> None:
        before, self._clock = self._clock, time.monotonic()
        for run in self._open:
            self._seconds[run] += (self._clock - before) / len(self._open)
        runs = [
            reports.run_report(self._for_the_record(update), self._seconds[update.task.run])
            for update in updates
            if update.task.halt != "lost"
        ]
        for report, uploads in reports.batches(runs):
            if order := self._order:
                report.device, report.versions = order.device, order.versions
                report.audited = dict(order.audited)
            body = report.model_dump_json().encode()
            snapshots = [uploads.get(run.snapshot.digest) for run in report.runs if run.snapshot]
            answered = partial(self._answered, [file for file in snapshots if isinstance(file, Path)])
            self._bench.outbox.post(
                Parcel(self.claim.id, "report", body, uploads, answered, self._refused),
                is_irreplaceable=not self._is_repeatable and any(run.end for run in report.runs),
            )
        for update in updates:
            if update.outcome:
                del self._open[update.task.run]
                why = update.reason and f" ({printable(reports.clean_reason(update.reason))})"
                log.info("run %d ended: %s%s", update.task.run, update.outcome, why)

    def _for_the_record(self, update: Update) -> Update:
        if self._signed:
            task = update.task
            if update.snapshot:
                step, state = update.snapshot
                label = snapshot_label(self._signed.release, task.arm.name, task.seed, step)
                update.snapshot = (step, with_label(label, self.claim.id, state))
            if point := update.checkpoint:
                if self._signed.sheet.keeps_rows(task.arm.name, point.step):
                    update.rows = rows_file(point, self._signed.sheet.terms.main)
                else:
                    point.hits = None
        return update

    def _answered(self, snapshots: list[Path], directions: Directions) -> None:
        """A long run's snapshots would fill the disk if they stayed until its end."""
        for path in snapshots:
            path.unlink(missing_ok=True)
        self.direct(directions)

    def _refused(self, error: Exception) -> None:
        """The record now has a gap, so the attempt ends here. The service ignores this for sealed runs."""
        self.direct(Directions(lost=list(self.tasks)))
        reason = f"the service refused a report: {error}"
        endings = [
            reports.run_report(Update(task, outcome="error", reason=reason), self._seconds[task.run])
            for task in self.tasks.values()
        ]
        for report, _ in reports.batches(endings):
            self._bench.outbox.post(Parcel(self.claim.id, "report", report.model_dump_json().encode(), {}))
