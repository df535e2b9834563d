"""Celery, for the service and the workers alike, on Redis or on a SQLite file.

The database is the queue of record. A message says only "look for work", so one that is lost, repeated or
forged does no harm: the claim decides.
"""

import logging
import os
import queue
import threading
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

WAKE_TASK = "keepgate.wake"
# More wake-ups than pods tell nobody anything new, and the sweeper repeats itself while no worker listens.
MOST_WAITING = 32
EMBEDDED = "sqlite"
REDIS_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 5, "socket_keepalive": True}

log = logging.getLogger(__name__)


def queue_name(device: str) -> str:
    return f"keepgate.{device}"


def embedded_url(home: Path) -> str:
    """The broker has a file of its own, so that its polling never holds the database's writer lock."""
    return f"{EMBEDDED}://localhost/{quote(str(home.resolve() / 'broker.sqlite'))}"


def _verified(url: str) -> str:
    """Left to itself, kombu checks no certificate for rediss://. The address's own options still count."""
    address = urlsplit(url)
    if address.scheme != "rediss":
        return url
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(address.query))
    if options["ssl_cert_reqs"].lower().endswith("required"):
        options.setdefault("ssl_check_hostname", "true")
    return address._replace(query=urlencode(options)).geturl()


def celery_app(url: str) -> Any:
    from celery import Celery
    from kombu.transport import TRANSPORT_ALIASES

    TRANSPORT_ALIASES[EMBEDDED] = "keepgate.embedded_broker:Transport"
    # Celery lets these override any setting, and they may be meant for another program on this machine.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("keepgate", broker=_verified(url), set_as_current=False, fixups=[])
    app.conf.update(
        broker_transport_options=REDIS_OPTIONS if url.startswith("redis") else {},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # Or each thread would search every installed package for a backend, to store no result in.
        result_backend_thread_safe=True,
        task_publish_retry=False,
        # No limit: kombu counts an ack that Redis missed against it for ever, and the worker would go deaf.
        worker_prefetch_multiplier=0,
        # CUDA does not survive a fork, and this pool makes none. It also answers `celery inspect` while a
        # task runs. The second thread only turns away the wake-ups that come meanwhile.
        worker_pool="threads",
        worker_concurrency=2,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_hijack_root_logger=False,
    )
    return app


def publish(app: Any, device: str) -> None:
    """Send one wake-up now, for a device or to one pod. Raises if the broker cannot take it."""
    name = queue_name(device)
    with app.connection_for_write() as connection:
        channel = connection.ensure_connection(max_retries=0).default_channel
        if channel.queue_declare(name).message_count < MOST_WAITING:
            app.send_task(WAKE_TASK, queue=name, connection=connection)


class Waker:
    """Publishes from a thread of its own, so that a slow or dead broker delays no request."""

    def __init__(self, url: str) -> None:
        self._devices: queue.Queue[str | None] = queue.Queue()
        self._thread = threading.Thread(target=self._publish, args=(url,), name="waker", daemon=True)
        self._thread.start()

    def wake(self, device: str) -> None:
        """Call this after the commit. A wake-up that is lost is made good by the sweeper's next."""
        if self._devices.qsize() < MOST_WAITING:
            self._devices.put(device)

    def close(self) -> None:
        self._devices.put(None)
        self._thread.join(1)

    def _publish(self, url: str) -> None:
        app = celery_app(url)
        # Celery loads these on first use, which would otherwise fall on the first release.
        _ = app.amqp, app.backend
        while (device := self._devices.get()) is not None:
            try:
                publish(app, device)
            except Exception as error:
                log.warning("the broker took no wake-up, so workers will find the work later: %s", error)
