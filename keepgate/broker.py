"""Celery, for the service and the workers alike, on Redis or on a SQLite file.

The database is the queue of record. A message says only "look for work", so one that is lost, repeated or
forged does no harm: the claim decides.
"""

import contextlib
import logging
import os
import queue
import threading
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

WAKE_TASK = "keepgate.wake"
# More wake-ups than pods tell nobody anything new, and the sweeper repeats itself while no worker listens.
MOST_WAITING = 32
SQLITE_POLL_SECONDS = 0.04
SQLITE_WAITING = (
    "SELECT 1 FROM kombu_message JOIN kombu_queue ON queue_id = kombu_queue.id WHERE visible AND name = ?"
)
SOCKET_TIMEOUT_SECONDS = 5

log = logging.getLogger(__name__)


def queue_name(device: str) -> str:
    return f"keepgate.{device}"


def embedded_url(home: Path) -> str:
    """The broker has a file of its own, so that its polling never holds the database's writer lock."""
    from sqlalchemy import URL

    return f"sqla+{URL.create('sqlite', database=str(home.resolve() / 'broker.sqlite'))}"


def _is_embedded(url: str) -> bool:
    return url.startswith("sqla+")


def _verified(url: str) -> str:
    """Left to itself, kombu checks no certificate for rediss://. The address's own options still count."""
    address = urlsplit(url)
    if address.scheme != "rediss":
        return url
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(address.query))
    if options["ssl_cert_reqs"].lower().endswith("required"):
        options.setdefault("ssl_check_hostname", "true")
    return address._replace(query=urlencode(options)).geturl()


@cache
def _prepare_sqlite_transport() -> type:
    """Gives the class of its queues, which the cache keeps alive, since kombu's registry does not."""
    from kombu.transport.sqlalchemy import Channel, Transport, models
    from sqlalchemy.orm import relationship

    class QuickChannel(Channel):  # type: ignore[misc]
        """kombu takes the file's write lock and builds two queries only to find a queue empty."""

        def _get(self, name: str) -> Any:
            with self.session.bind.connect() as connection:
                if not connection.exec_driver_sql(SQLITE_WAITING, (name,)).first():
                    raise queue.Empty
            return super()._get(name)

    Transport.Channel = QuickChannel
    # This transport hands its options to `create_engine`, so the interval cannot be one of them.
    Transport.polling_interval = SQLITE_POLL_SECONDS
    # kombu's own class asks for the `noload` loader, which SQLAlchemy is removing. It takes this one instead.
    columns = {"__tablename__": "kombu_queue", "messages": relationship("Message", backref="queue")}
    return type("Queue", (models.Queue, models.ModelBase), columns)


def celery_app(url: str) -> Any:
    from celery import Celery

    # Celery lets these override any setting, and they may be meant for another program on this machine.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    options: dict[str, Any] = {}
    if _is_embedded(url):
        _prepare_sqlite_transport()
    else:
        options = {
            "socket_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_keepalive": True,
        }
    app = Celery("keepgate", broker=_verified(url), set_as_current=False, fixups=[])
    app.conf.update(
        broker_transport_options=options,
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
        if _is_embedded(app.conf.broker_url):
            # kombu only hides the rows that it has delivered.
            channel.session.query(channel.message_cls).filter_by(visible=False).delete()
            channel.session.commit()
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
        # On SQLite, two processes that both make a missing queue collide; so make them before a worker is up.
        with contextlib.suppress(Exception), app.connection_for_write() as connection:
            for name in map(queue_name, ("cuda", "host")):
                connection.ensure_connection(max_retries=0).default_channel.queue_declare(name)
        while (device := self._devices.get()) is not None:
            try:
                publish(app, device)
            except Exception as error:
                log.warning("the broker took no wake-up, so workers will find the work later: %s", error)
