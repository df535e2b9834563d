"""The Celery worker, whose one task claims and runs. `celery inspect active` shows its sheet."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from keepgate.broker import WAKE_TASK, celery_app, publish, queue_name
from keepgate.protocol import Claim
from keepgate_workers.pod import HAND_OVER_SECONDS, Pod

RESTART_SECONDS = 2
# Whoever reaches the broker may look at a worker, but not command it. A stop comes from the service.
LOOKS = ("active", "active_queues", "ping", "query_task", "registered", "reserved", "scheduled", "stats")

log = logging.getLogger(__name__)


def listen(url: str, devices: Sequence[str], name: str, pod: Pod) -> None:
    """Consume in a thread, leaving signals to the main one. A dead broker stops nothing."""
    threading.Thread(target=_consume, args=(url, devices, name, pod), name="celery", daemon=True).start()


def _consume(url: str, devices: Sequence[str], name: str, pod: Pod) -> None:
    app = celery_app(url)
    # The pool's threads look the task up in the default application.
    app.set_default()
    _register(app, pod)
    # Another pod may take a device's wake-up and be unable to use it, so each has a queue of its own too.
    own, publisher = f"pod.{name}", ThreadPoolExecutor(1, "publisher")

    def hand_over() -> bool:
        # A broker that hangs, as the embedded one does while a paused worker holds it, must not hold up work.
        sent = publisher.submit(publish, app, own)
        try:
            sent.result(HAND_OVER_SECONDS)
        except Exception as error:
            sent.cancel()
            log.debug("the broker took no task: %s", error)
            return False
        return True

    def ready(consumer: object) -> None:
        pod.hand_over = hand_over
        log.info("listening for wake-ups")

    while True:
        try:
            worker = app.WorkController(
                hostname=f"keepgate@{name}",
                queues=[queue_name(each) for each in (own, *devices)],
                without_gossip=True,
                without_heartbeat=True,
                without_mingle=True,
                ready_callback=ready,
            )
            worker.start()
        except Exception as error:
            log.warning("cannot listen to the broker, so working without it: %s", error)
        time.sleep(RESTART_SECONDS)


def _register(app: Any, pod: Pod) -> None:
    from celery.worker import state
    from celery.worker.control import Panel
    from celery.worker.request import Request

    class ShownRequest(Request):  # type: ignore[misc]
        """A message cannot name the sheet, since only the claim decides which it is."""

        claim: Claim | None = None

        def info(self, safe: bool = False) -> dict[str, Any]:
            claim = self.claim
            about = {"sheet": claim.release.release.sheet, "kind": claim.kind} if claim else {}
            return {**super().info(safe), "args": [], "kwargs": about}

    def claim_and_run(task: Any, /, *arguments: object, **named: object) -> None:
        """Whatever a message carries is ignored: anyone may have sent it."""
        request = state.requests.get(task.request.id, ShownRequest)
        pod.claim_and_run(lambda claim: setattr(request, "claim", claim))

    for command in Panel.data.keys() - LOOKS:
        del Panel.data[command]
    # Celery's own tasks call whatever a message names.
    app.tasks.clear()
    app.task(name=WAKE_TASK, shared=False, bind=True, Request=ShownRequest)(claim_and_run)
