"""A worker's life: join, wait for work, claim and run it, and leave."""

import contextlib
import logging
import queue
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.failed_requests import is_transient, pauses
from keepgate.protocol import MAX_WAIT_SECONDS, Claim, ClaimRequest, Waited
from keepgate.signing import KeyLink, current_keys
from keepgate_workers import disk
from keepgate_workers.inputs import FILES_KEPT
from keepgate_workers.link import has_status, read
from keepgate_workers.place import Place
from keepgate_workers.settings import WorkerSettings
from keepgate_workers.signals import next_of
from keepgate_workers.work import Bench, Work

# A stop arrives in the heartbeat's reply, and must take effect within two seconds.
BUSY_BEAT_SECONDS = 0.5
# How soon an idle worker offers a command that was rebuilt.
OFFER_SECONDS = 2
HAND_OVER_SECONDS = 1
DRAIN_SECONDS = 0.5
LAST_DRAIN_SECONDS = 3
DISK_PAUSE_SECONDS = 2

log = logging.getLogger(__name__)


class Pod:
    def __init__(self, settings: WorkerSettings, bench: Bench, id_file: Path) -> None:
        self.hand_over: Callable[[], bool] = lambda: False
        """Asks Celery to call `claim_and_run`. False if there is no broker to ask through."""
        self._settings, self._bench = settings, bench
        self._place = Place(settings, bench, id_file)
        self._work: Work | None = None
        self._working = threading.Lock()
        self._looked = threading.Event()
        self._idle_since = time.monotonic()
        self._disk_failed_at: float | None = None
        self._has_joined = self._ending = False
        self._fatal: Exception | None = None
        # Unlike an Event, this may be rung from a signal handler.
        self._ended: queue.SimpleQueue[None] = queue.SimpleQueue()

    def claim_and_run(self, claimed: Callable[[Claim], None] = lambda claim: None) -> None:
        """Work until there is none. This is the Celery task, and what a pod with no broker calls itself."""
        if not self._working.acquire(blocking=False):
            return
        try:
            self._looked.set()
            while self._has_joined and not self._ending and self._has_disk() and (claim := self._claim()):
                claimed(claim)
                self._do(claim)
        except Exception as error:
            self._fail(error)
        finally:
            self._working.release()

    def end(self) -> None:
        """Give back what is running, with a snapshot, and make `run` return."""
        self._ending = True
        if work := self._work:
            work.give_back()
        self._ended.put(None)

    def run(self) -> None:
        """Everything else happens in other threads, so that this one is free to take a signal."""
        threading.Thread(target=self._serve, name="pod", daemon=True).start()
        next_of(self._ended)
        with self._working:
            # Leaving hands back what the pod holds, so one with undelivered results lets its place lapse.
            self._bench.outbox.drain(0)
            if not self._bench.outbox.is_empty:
                log.warning("results are undelivered; start the worker again with the same KEEPGATE_HOME")
            elif not self._settings.pod_id:
                self._place.leave()
        if self._fatal:
            raise self._fatal

    def _fail(self, error: Exception) -> None:
        self._fatal = self._fatal or error
        self.end()

    def _serve(self) -> None:
        try:
            self._join_patiently()
            threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
            self._has_joined, self._idle_since = True, time.monotonic()
            self._wait_for_work()
        except Exception as error:
            self._fail(error)
        self.end()

    def _join_patiently(self) -> None:
        for tries, pause in enumerate(pauses()):
            try:
                # A mistyped key would otherwise cost every sheet its three attempts.
                chain = self._bench.client.request("GET", "/v1/keys")["chain"]
                current_keys([KeyLink.model_validate(link) for link in chain], self._bench.owner_key)
                # Joining hands back what this worker held before a crash, so what it finished goes first.
                if self._drain() and not self._ending:
                    self._place.keep()
                return
            except KeepgateError as error:
                if not is_transient(error) or (self._idle_left() <= 0 and self._bench.outbox.drain(0)):
                    raise
                if not tries:
                    log.warning("waiting for the service: %s", error)
            time.sleep(pause)

    def _idle_left(self) -> float:
        limit = self._settings.exit_when_idle
        return MAX_WAIT_SECONDS if limit is None else self._idle_since + limit - time.monotonic()

    def _wait_for_work(self) -> None:
        waits = pauses()
        while not self._ending:
            # This also waits for the end of any work in hand.
            with self._working:
                has_disk = self._has_disk()
            has_work = self._long_poll() if has_disk else None
            if has_work:
                self._start_work()
            elif self._idle_left() <= 0 and not self._working.locked():
                log.info("nothing to do for %g s", self._settings.exit_when_idle)
                return
            if has_work is None:
                time.sleep(next(waits))
            else:
                waits = pauses()

    def _start_work(self) -> None:
        """As a Celery task, unless the broker does not deliver one in time."""
        self._looked.clear()
        if not (self._working.locked() or (self.hand_over() and self._looked.wait(HAND_OVER_SECONDS))):
            self.claim_and_run()

    def _long_poll(self) -> bool | None:
        """Whether there is work for this pod. None if the service did not say."""
        seconds = max(0, min(self._settings.ask_seconds, self._idle_left(), MAX_WAIT_SECONDS))
        path = f"/v1/pods/{self._place.id}/work"
        try:
            self._place.keep()
            answer = self._bench.client.request("GET", path, params={"wait": seconds}, timeout=seconds + 10)
            waited = read(answer, Waited)
        except KeepgateError as error:
            self._put_up_with(error)
            return None
        if self._settings.pod_id:
            # The workers of one machine leave together, once the last of them has been idle long enough.
            self._idle_since = max(self._idle_since, time.monotonic() - waited.idle_seconds)
            time.sleep(0 if waited.has_work or seconds else BUSY_BEAT_SECONDS)
        return waited.has_work

    def _put_up_with(self, error: KeepgateError) -> None:
        if has_status(error, HTTPStatus.GONE):
            self._place.lose()
        elif not is_transient(error):
            raise error

    def _claim(self) -> Claim | None:
        """The request is repeated until it is answered, so a claim whose reply was lost is found again."""
        request, waits = ClaimRequest(id=uuid.uuid4().hex, pod=self._place.id), pauses()
        while True:
            try:
                self._place.keep()
                answer = self._bench.client.request("POST", "/v1/claims", json=request.model_dump())
                return None if answer is None else read(answer, Claim)
            except KeepgateError as error:
                self._put_up_with(error)
            if self._ending or self._idle_left() <= 0:
                return None
            time.sleep(next(waits))

    def _do(self, claim: Claim) -> None:
        work = self._work = Work(self._bench, claim)
        if self._ending:
            work.give_back()
        try:
            work.do()
        except disk.DiskFailed as error:
            log.error("%s", error)
            self._disk_failed_at = time.monotonic()
        finally:
            # The lease is kept until the results are in, and a command's outputs are read where it left them.
            self._drain()
            self._work = None
            shutil.rmtree(self._bench.scratch, ignore_errors=True)
            with contextlib.suppress(OSError):
                self._bench.cache.trim(0 if self._disk_failed_at else FILES_KEPT)
        self._idle_since = time.monotonic()

    def _has_disk(self) -> bool:
        """After a failure of its disk, a worker leaves work to others until the disk takes a file again."""
        if self._disk_failed_at:
            is_rested = time.monotonic() - self._disk_failed_at > DISK_PAUSE_SECONDS
            if not is_rested or disk.fault_of(self._bench.scratch):
                return False
            self._disk_failed_at = None
        return True

    def _drain(self) -> bool:
        while not self._bench.outbox.drain(DRAIN_SECONDS):
            if self._ending:
                return self._bench.outbox.drain(LAST_DRAIN_SECONDS)
        return True

    def _beat(self) -> None:
        beat_at = offered_at = time.monotonic()
        while self._work or not self._ending:
            interval = self._place.lease_seconds / 4
            time.sleep(min(BUSY_BEAT_SECONDS, interval))
            work, now = self._work, time.monotonic()
            try:
                if not self._ending and (
                    self._place.is_lost or (not work and now - offered_at >= OFFER_SECONDS)
                ):
                    offered_at = now
                    self._place.keep()
                if work or (not self._ending and now - beat_at >= interval):
                    self._place.beat(work)
                    beat_at = now
            except KeepgateError as error:
                # With no place, training on would take the lab past its caps, out of the owner's sight.
                if has_status(error, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.CONFLICT):
                    return self._fail(error)
                # Training goes on: a lapsed attempt may report until another has taken over.
                log.debug("no heartbeat: %s", error)
        return None
