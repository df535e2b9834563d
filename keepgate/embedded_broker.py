"""The embedded broker: a transport for kombu whose queues are rows of one SQLite table.

kombu's own, through SQLAlchemy's ORM, takes the file's write lock only to find a queue empty, and would
make every worker load SQLAlchemy.
"""

import json
import queue
import sqlite3
from functools import cached_property
from typing import Any

from kombu.transport import virtual

POLL_SECONDS = 0.04
TABLE = "CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, queue TEXT, body TEXT)"
OLDEST = "SELECT id, body FROM messages WHERE queue = ? ORDER BY id LIMIT 1"


class Channel(virtual.Channel):  # type: ignore[misc]
    """Each statement is a transaction of its own."""

    @cached_property
    def _file(self) -> sqlite3.Connection:
        file = sqlite3.connect(self.connection.client.virtual_host, autocommit=True, check_same_thread=False)
        file.execute(TABLE)
        return file

    def _put(self, name: str, message: object, **_: object) -> None:
        self._file.execute("INSERT INTO messages (queue, body) VALUES (?, ?)", (name, json.dumps(message)))

    def _get(self, name: str, timeout: float | None = None) -> Any:
        for number, body in self._file.execute(OLDEST, (name,)).fetchall():
            # Of several workers that saw it, the one that deletes it has it.
            if self._file.execute("DELETE FROM messages WHERE id = ? AND body = ?", (number, body)).rowcount:
                return json.loads(body)
        raise queue.Empty

    def _size(self, name: str) -> int:
        return int(self._file.execute("SELECT count(*) FROM messages WHERE queue = ?", (name,)).fetchone()[0])

    def _purge(self, name: str) -> int:
        return self._file.execute("DELETE FROM messages WHERE queue = ?", (name,)).rowcount

    def close(self) -> None:
        super().close()
        if file := self.__dict__.pop("_file", None):
            file.close()


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = POLL_SECONDS
    driver_type, driver_name = "sql", "sqlite3"
    # Celery connects again after these, as when a paused process holds the file's lock.
    connection_errors = (*virtual.Transport.connection_errors, sqlite3.OperationalError)
