"""A worker's life as a pod: join, keep a heartbeat, claim whenever woken, and leave."""

import contextlib
import logging
import queue
import shutil
import threading
import time
import uuid
from http import HTTPStatus
from pathlib import Path

from keepgate.connection import is_transient
from keepgate.errors import KeepgateError
from keepgate.protocol import Claim, ClaimRequest, Directions, Heartbeat, Join, Joined
from keepgate.signing import KeyLink, current_keys
from keepgate_workers.link import has_status, pauses, send
from keepgate_workers.settings import WorkerSettings
from keepgate_workers.work import Bench, DiskFull, Work

# A stop arrives in the heartbeat's reply, and must take effect within two seconds.
BUSY_BEAT_SECONDS = 0.5
BEAT_TIMEOUT_SECONDS = 5
DRAIN_SECONDS = 0.5
LAST_DRAIN_SECONDS = 3
FIRST_DISK_PAUSE_SECONDS = 2
LONGEST_DISK_PAUSE_SECONDS = 300

log = logging.getLogger(__name__)


class Pod:
    def __init__(self, settings: WorkerSettings, bench: Bench, id_file: Path) -> None:
        self._settings = settings
        self._bench = bench
        self._id_file = id_file
        self._id = uuid.uuid4().hex
        self._request = uuid.uuid4().hex
        self._joined: Join | None = None
        self._lease_seconds = 0.0
        self._work: Work | None = None
        self._ending = False
        self._fatal: KeepgateError | None = None
        # Unlike an Event, this may be rung from a signal handler.
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._idle = threading.Event()
        self._joining = threading.Lock()

    def wake(self) -> None:
        """Look for work. Returns once there is none, so a busy pod takes no further wake-up."""
        self._idle.clear()
        self._bell.put(None)
        self._idle.wait()

    def end(self) -> None:
        """Give back what is running, with a snapshot, and make `run` return."""
        self._ending = True
        if work := self._work:
            work.give_back()
        self._bell.put(None)

    def run(self) -> None:
        try:
            self._join_patiently()
            threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
            self._serve()
        finally:
            self._ending = True
            self._leave()
        if self._fatal:
            raise self._fatal

    def _join_patiently(self) -> None:
        began, limit = time.monotonic(), self._settings.exit_when_idle
        for tries, pause in enumerate(pauses()):
            try:
                # A mistyped key would otherwise cost every sheet its three attempts.
                chain = self._bench.client.request("GET", "/v1/keys")["chain"]
                current_keys([KeyLink.model_validate(link) for link in chain], self._bench.owner_key)
                # Joining hands back what this worker held before a crash, so what it finished goes first.
                if self._drain():
                    self._join()
                return
            except KeepgateError as error:
                is_overdue = limit is not None and time.monotonic() - began > limit
                if not is_transient(error) or (is_overdue and self._bench.outbox.drain(0)):
                    raise
                if not tries:
                    log.warning("waiting for the service: %s", error)
            if not self._rest(pause):
                return

    def _join(self) -> None:
        equipment = self._bench.equipment
        with self._joining:
            before = self._id_file.read_text() if self._id_file.exists() else ""
            join = Join(
                id=self._id,
                name=self._settings.pod_name,
                card=equipment.card,
                usd_per_hour=self._settings.usd_per_hour,
                devices=equipment.kinds,
                trainers=equipment.offers(),
                replaces=before if len(before) == len(self._id) and before != self._id else None,
            )
            self._lease_seconds = Joined.model_validate(
                send(self._bench.client, "/v1/pods", join)
            ).lease_seconds
            self._joined = join
            with contextlib.suppress(OSError):
                self._id_file.write_text(self._id)
        offered = ", ".join(f"{offer.name} {offer.code_digest}" for offer in join.trainers)
        log.info("joined as %s (%s) on %s with %s", join.name, join.card, " and ".join(join.devices), offered)

    def _serve(self) -> None:
        idle_since = time.monotonic()
        ask, limit = self._settings.ask_seconds, self._settings.exit_when_idle
        disk_pause = FIRST_DISK_PAUSE_SECONDS
        while not self._ending:
            if claim := self._claim():
                try:
                    self._do(claim)
                    idle_since, disk_pause = time.monotonic(), FIRST_DISK_PAUSE_SECONDS
                    continue
                except DiskFull as error:
                    log.error("%s", error)
                    self._rest(disk_pause)
                    disk_pause = min(2 * disk_pause, LONGEST_DISK_PAUSE_SECONDS)
            left = ask if limit is None else idle_since + limit - time.monotonic()
            if left <= 0:
                log.info("nothing to do for %g s", limit)
                return
            if not claim:
                self._idle.set()
                with contextlib.suppress(queue.Empty):
                    self._bell.get(timeout=min(left, ask))

    def _claim(self) -> Claim | None:
        """The request keeps its id until it is answered, so a claim whose reply was lost is found again."""
        try:
            if not self._joined or self._joined.trainers != self._bench.equipment.offers():
                self._join()
            answer = send(self._bench.client, "/v1/claims", ClaimRequest(id=self._request, pod=self._id))
        except KeepgateError as error:
            if has_status(error, HTTPStatus.GONE):
                self._joined = None
                self._bell.put(None)
            elif not is_transient(error):
                raise
            return None
        self._request = uuid.uuid4().hex
        return Claim.model_validate(answer) if answer else None

    def _do(self, claim: Claim) -> None:
        self._idle.clear()
        work = self._work = Work(self._bench, claim)
        if self._ending:
            work.give_back()
        try:
            work.do()
        finally:
            # The lease is kept until the results are in, and a command's outputs are read where it left them.
            self._drain()
            self._work = None
            shutil.rmtree(self._bench.scratch, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._bench.cache.trim()

    def _drain(self) -> bool:
        while not self._bench.outbox.drain(DRAIN_SECONDS):
            if self._ending:
                return self._bench.outbox.drain(LAST_DRAIN_SECONDS)
        return True

    def _rest(self, seconds: float) -> bool:
        """Sleep through wake-ups, but not through a shutdown. False if one came."""
        until = time.monotonic() + seconds
        while not self._ending and (left := until - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                self._bell.get(timeout=left)
        return not self._ending

    def _beat(self) -> None:
        last = time.monotonic()
        while self._work or not self._ending:
            time.sleep(min(BUSY_BEAT_SECONDS, self._lease_seconds / 4))
            work = self._work
            if work or (not self._ending and time.monotonic() - last >= self._lease_seconds / 4):
                try:
                    self._heartbeat(work)
                    last = time.monotonic()
                except KeepgateError as error:
                    if has_status(error, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                        self._fatal = error
                        self.end()
                        return
                    # Training goes on: a lapsed attempt may report until another has taken over.
                    log.debug("no heartbeat: %s", error)

    def _heartbeat(self, work: Work | None) -> None:
        beat = Heartbeat()
        if work:
            beat = Heartbeat(
                claims=[work.claim.id], steps={run: task.step for run, task in work.tasks.items()}
            )
        try:
            answer = send(
                self._bench.client, f"/v1/pods/{self._id}/heartbeat", beat, timeout=BEAT_TIMEOUT_SECONDS
            )
        except KeepgateError as error:
            if not has_status(error, HTTPStatus.GONE) or self._ending:
                raise
            self._join()
        else:
            if work:
                work.direct(Directions.model_validate(answer))

    def _leave(self) -> None:
        """Leaving hands back what the pod holds, so one with undelivered results lets its place lapse."""
        if not self._bench.outbox.drain(0):
            log.warning("results are undelivered; start the worker again with the same KEEPGATE_HOME")
        elif self._joined:
            with contextlib.suppress(KeepgateError):
                self._bench.client.request("DELETE", f"/v1/pods/{self._id}", timeout=BEAT_TIMEOUT_SECONDS)
