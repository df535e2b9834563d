"""The Celery worker. Its one task wakes the pod, and lasts as long as the pod finds work."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from keepgate.broker import WAKE_TASK, celery_app, queue_name

RESTART_SECONDS = 2

log = logging.getLogger(__name__)


def listen(url: str, devices: Sequence[str], name: str, wake: Callable[[], None]) -> None:
    """Consume in a thread, leaving signals and the device to the main one. A dead broker stops nothing."""
    threading.Thread(target=_consume, args=(url, devices, name, wake), name="celery", daemon=True).start()


def _consume(url: str, devices: Sequence[str], name: str, wake: Callable[[], None]) -> None:
    app = celery_app(url)
    app.set_current()

    def look_for_work(*arguments: object, **named: object) -> None:
        """Whatever a message carries is ignored: anyone may have sent it."""
        wake()

    # Celery's own tasks call whatever a message names.
    app.tasks.clear()
    app.task(name=WAKE_TASK, shared=False)(look_for_work)
    while True:
        try:
            worker = app.WorkController(
                hostname=f"keepgate@{name}",
                queues=[queue_name(device) for device in devices],
                without_gossip=True,
                without_heartbeat=True,
                without_mingle=True,
                ready_callback=lambda consumer: log.info("listening for wake-ups"),
            )
            worker.start()
        except Exception as error:
            log.warning("cannot listen to the broker, so asking the service for work instead: %s", error)
        time.sleep(RESTART_SECONDS)
