"""Reports on their way to the service: sent in order from a thread, so that training never waits for them.

A report that cannot go at once is also written to disk, where a restarted worker finds it. It stays in memory
if the disk is full, so only the loss of service, disk and process together loses one.

If the service keeps failing at one claim's report, that claim's reports rest on disk while others pass.
"""

import contextlib
import json
import logging
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

from keepgate.client import Client
from keepgate.failed_requests import (
    TRIES_AT_A_FAULT,
    ServiceError,
    Unreachable,
    is_service_fault,
    is_transient,
    pauses,
)
from keepgate.files import sync
from keepgate.protocol import Directions
from keepgate.upload import Body
from keepgate_workers.link import JSON, has_status
from keepgate_workers.task import File

MOST_IN_MEMORY = 8
# Less than the service's pause after a fault, so that no other worker is given the runs meanwhile.
REST_SECONDS = 20
ADDRESS, BODY = "address.json", "body.json"

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Parcel:
    claim: str
    route: Literal["report", "confirm"]
    body: File
    uploads: Mapping[str, File]
    """By digest. They go first, since the body names them."""
    answered: Callable[[Directions], None] = lambda directions: None
    refused: Callable[[Exception], None] = lambda error: None
    folder: Path | None = None


class Outbox:
    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._changed = threading.Condition()
        self._parcels: deque[Parcel] = deque()
        self._resting: dict[str, float] = {}
        """By claim, when its reports are next tried."""
        self._failing = False
        self._next_number = 0
        folder.mkdir(exist_ok=True)
        for kept in sorted(folder.iterdir()):
            if (kept / ADDRESS).exists():
                self._parcels.append(_load(kept))
                self._next_number = int(kept.name) + 1
            else:
                shutil.rmtree(kept)
        threading.Thread(target=self._deliver_all, name="outbox", daemon=True).start()

    def post(self, parcel: Parcel, *, is_irreplaceable: bool = False) -> None:
        """What no later attempt could make again goes to disk at once."""
        with self._changed:
            self._parcels.append(parcel)
            if is_irreplaceable or self._failing or len(self._parcels) > MOST_IN_MEMORY:
                self._keep()
            self._changed.notify_all()

    @property
    def is_empty(self) -> bool:
        return not self._parcels

    def drain(self, seconds: float) -> bool:
        """Whether all was delivered in this time, but for what rests. What was not is put on disk."""
        with self._changed:
            is_drained = self._changed.wait_for(
                lambda: all(parcel.claim in self._resting for parcel in self._parcels), seconds
            )
            self._keep()
            return is_drained

    def _keep(self) -> None:
        """Stops at the first that does not fit: a run's end must never arrive without its checkpoints."""
        for parcel in self._parcels:
            if parcel.folder is None:
                folder = self._folder / f"{self._next_number:012}"
                try:
                    _store(parcel, folder)
                except OSError:
                    shutil.rmtree(folder, ignore_errors=True)
                    return
                self._next_number += 1

    def _next_due(self) -> Parcel | None:
        now = time.monotonic()
        return next((each for each in self._parcels if self._resting.get(each.claim, now) <= now), None)

    def _deliver_all(self) -> None:
        while True:
            with self._changed:
                while not (parcel := self._next_due()):
                    self._changed.wait(REST_SECONDS if self._parcels else None)
            is_settled = self._deliver_patiently(parcel)
            with self._changed:
                self._failing = False
                if is_settled:
                    self._discard(parcel)
                else:
                    self._resting[parcel.claim] = time.monotonic() + REST_SECONDS
                self._changed.notify_all()

    def _discard(self, parcel: Parcel) -> None:
        self._parcels.remove(parcel)
        self._resting.pop(parcel.claim, None)
        if parcel.folder:
            with contextlib.suppress(OSError):
                (parcel.folder / ADDRESS).unlink()
                shutil.rmtree(parcel.folder)

    def _deliver_patiently(self, parcel: Parcel) -> bool:
        """True once the service itself has taken or refused the parcel; False if it keeps failing at it."""
        waits, faults = pauses(), 0
        while True:
            folder = parcel.folder
            try:
                parcel.answered(self._deliver(parcel))
                return True
            except Exception as error:
                if isinstance(error, FileNotFoundError) and parcel.folder != folder:
                    # It was put on disk meanwhile, and has its files there.
                    continue
                if _is_final(error):
                    log.error("a report was refused: %s", error)
                    parcel.refused(error)
                    return True
                faults += is_service_fault(error)
                with self._changed:
                    if not self._failing:
                        log.warning("keeping results until the service takes them: %s", error)
                    self._failing = True
                    self._keep()
            if faults == TRIES_AT_A_FAULT:
                return False
            time.sleep(next(waits))

    def _deliver(self, parcel: Parcel) -> Directions:
        """A proxy may answer 200 with a page of its own, so a success counts only in the service's form."""
        claim = f"/v1/claims/{parcel.claim}"
        for digest, file in parcel.uploads.items():
            self._send_unanswered("PUT", f"{claim}/files/{digest}", content=Body(file, digest=digest))
        if parcel.route == "confirm":
            self._send_unanswered("POST", f"{claim}/confirm", content=parcel.body, headers=JSON)
            return Directions()
        directions = Directions.model_validate(
            self._client.request("POST", f"{claim}/report", content=parcel.body, headers=JSON)
        )
        if "lost" not in directions.model_fields_set:
            raise Unreachable("the answer to a report did not come from the service")
        return directions

    def _send_unanswered(self, method: str, path: str, **options: Any) -> None:
        with self._client.stream(method, path, **options) as response:
            if response.status_code != HTTPStatus.NO_CONTENT:
                raise self._client.foreign_answer(response)


def _is_final(error: Exception) -> bool:
    """Only the service's refusal of the report itself drops it, or the loss of a file that it names."""
    # A bad token says nothing about the report; the heartbeat ends the worker, and the report is kept.
    if isinstance(error, ServiceError):
        return not (is_transient(error) or has_status(error, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN))
    return isinstance(error, FileNotFoundError)


def _store(parcel: Parcel, folder: Path) -> None:
    """The address comes last and by a rename, so a folder that has one is whole."""
    folder.mkdir()
    address = {"format": 1, "claim": parcel.claim, "route": parcel.route, "uploads": list(parcel.uploads)}
    for name, file in {
        **parcel.uploads,
        BODY: parcel.body,
        "unfinished": json.dumps(address).encode(),
    }.items():
        if isinstance(file, Path):
            (folder / name).hardlink_to(file)
        else:
            (folder / name).write_bytes(file)
        sync(folder / name)
    (folder / "unfinished").rename(folder / ADDRESS)
    sync(folder)
    sync(folder.parent)
    kept = _load(folder)
    parcel.body, parcel.uploads, parcel.folder = kept.body, kept.uploads, folder


def _load(folder: Path) -> Parcel:
    address = json.loads((folder / ADDRESS).read_bytes())
    uploads = {digest: folder / digest for digest in address["uploads"]}
    return Parcel(address["claim"], address["route"], folder / BODY, uploads, folder=folder)
