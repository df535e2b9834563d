"""A pod's place in the lab: joining, the heartbeat that keeps the place and its lease, and leaving."""

import contextlib
import logging
import threading
import time
import uuid
from http import HTTPStatus
from pathlib import Path

from keepgate.client import Client
from keepgate.errors import KeepgateError
from keepgate.protocol import MAX_LIVE_LOG, Directions, Heartbeat, Join, Joined
from keepgate_workers.link import has_status, send
from keepgate_workers.settings import WorkerSettings
from keepgate_workers.work import Bench, Work

TIMEOUT_SECONDS = 5
LIVE_LOG_SECONDS = 2

log = logging.getLogger(__name__)


class Place:
    def __init__(self, settings: WorkerSettings, bench: Bench, id_file: Path) -> None:
        self.id = settings.pod_id or uuid.uuid4().hex
        self.lease_seconds = 0.0
        self._settings, self._bench, self._id_file = settings, bench, id_file
        self._joined: Join | None = None
        self._joining = threading.Lock()
        self._logs_sent: dict[tuple[str, int], str] = {}
        self._logs_due = 0.0

    @property
    def is_lost(self) -> bool:
        return self._joined is None

    def lose(self) -> None:
        self._joined = None

    def keep(self) -> None:
        """Join, unless the service has this pod with all that it now offers."""
        equipment = self._bench.equipment
        with self._joining:
            offers = equipment.offers()
            if self._joined and self._joined.trainers == offers:
                return
            before = self._id_file.read_text() if self._id_file.exists() else ""
            join = Join(
                id=self.id,
                name=self._settings.pod_name,
                card=equipment.card,
                usd_per_hour=self._settings.usd_per_hour,
                devices=equipment.kinds,
                trainers=offers,
                workers=self._settings.pod_workers,
                replaces=before if len(before) == len(self.id) and before != self.id else None,
            )
            self.lease_seconds = send(self._bench.client, "/v1/pods", join, Joined).lease_seconds
            self._joined = join
            with contextlib.suppress(OSError):
                self._id_file.write_text(self.id)
        offered = ", ".join(f"{offer.name} {offer.code_digest or ''}".strip() for offer in join.trainers)
        log.info("joined as %s (%s) on %s with %s", join.name, join.card, " and ".join(join.devices), offered)

    def beat(self, work: Work | None) -> None:
        beat = Heartbeat()
        if work:
            steps = {run: task.step for run, task in work.tasks.items()}
            beat = Heartbeat(claims=[work.claim.id], steps=steps, logs=self._changed_logs(work))
        path = f"/v1/pods/{self.id}/heartbeat"
        try:
            directions = send(self._bench.client, path, beat, Directions, timeout=TIMEOUT_SECONDS)
        except KeepgateError as error:
            if has_status(error, HTTPStatus.GONE):
                self.lose()
            raise
        if work:
            self._logs_sent |= {(work.claim.id, run): text for run, text in beat.logs.items()}
            work.direct(directions)

    def _changed_logs(self, work: Work) -> dict[int, str]:
        """A program that scores a slice could quote it, so only training has a live log."""
        if work.claim.kind != "train" or time.monotonic() < self._logs_due:
            return {}
        self._logs_due = time.monotonic() + LIVE_LOG_SECONDS
        self._logs_sent = {key: text for key, text in self._logs_sent.items() if key[0] == work.claim.id}
        tails = {run: task.log.tail(MAX_LIVE_LOG) for run, task in work.tasks.items()}
        return {
            run: text for run, text in tails.items() if text != self._logs_sent.get((work.claim.id, run), "")
        }

    def leave(self) -> None:
        if self._joined:
            leave(self._bench.client, self.id)


def leave(client: Client, pod: str) -> None:
    with contextlib.suppress(KeepgateError):
        client.request("DELETE", f"/v1/pods/{pod}", timeout=TIMEOUT_SECONDS)
