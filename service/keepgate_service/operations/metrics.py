"""The lab's own metrics. They are read from the database, so every API process gives the same."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from shutil import disk_usage
from typing import Any

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import InstrumentedAttribute

from keepgate_service.context import Db
from keepgate_service.models import Run, StagedSheet
from keepgate_service.pods.places import list_pods
from keepgate_service.states import SheetState, Status
from keepgate_service.store.ledger import head

WAITING = (SheetState.STAGED, SheetState.FIT, SheetState.RELEASED)


def _by(name: str, text: str, label: str, values: Iterable[str], found: dict[str, Any]) -> Gauge:
    """A series for each value, so that one that is zero is not missing."""
    gauge = Gauge(f"keepgate_{name}", text, labels=[label])
    for value in values:
        gauge.add_metric([value], found.get(value, 0))
    return gauge


@dataclass
class LabMetrics(Collector):
    db: Db

    def _counts(self, column: InstrumentedAttribute[str]) -> dict[str, int]:
        return dict(self.db.execute(select(column, func.count()).group_by(column)).all())

    def collect(self) -> Iterator[Gauge]:
        db = self.db
        yield _by("sheets", "Sheets in each state.", "state", SheetState, self._counts(StagedSheet.state))
        yield _by("runs", "Runs of each status.", "status", Status, self._counts(Run.status))
        oldest = select(StagedSheet.state, func.min(StagedSheet.changed_at)).where(
            StagedSheet.state.in_(WAITING)
        )
        waits = {
            state: (db.now - at).total_seconds()
            for state, at in db.execute(oldest.group_by(StagedSheet.state))
        }
        yield _by(
            "longest_wait_seconds", "The longest that a sheet has been waiting.", "state", WAITING, waits
        )
        pods = list_pods(db)
        yield Gauge("keepgate_pods", "Pods that have a place.", len(pods.items))
        yield Gauge("keepgate_idle_pods", "Pods flagged as idle.", sum(pod.idle for pod in pods.items))
        yield Gauge("keepgate_usd_per_hour", "What the pods cost now.", float(pods.usd_per_hour))
        spent = db.scalar(select(func.sum(StagedSheet.usd))) or Decimal(0)
        yield Gauge("keepgate_usd_spent", "What all runs have cost.", float(spent))
        yield Gauge("keepgate_ledger_entries", "Entries in the ledger.", head(db).seq)
        free = disk_usage(db.service.settings.home).free
        yield Gauge("keepgate_disk_free_bytes", "Room on the disk of KEEPGATE_HOME.", free)
