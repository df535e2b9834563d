"""One process's handle on the lab, and the transactions in which all of the logic runs."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache, cached_property, wraps
from typing import Concatenate, cast, overload

from sqlalchemy import Connection, CursorResult, Executable, Select, insert
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session
from sqlalchemy.sql.selectable import TypedReturnsRows

from keepgate.broker import Waker, embedded_url
from keepgate.sheet.sameness import Training
from keepgate_service.bell import Bell
from keepgate_service.blobs import BlobStore, open_backend
from keepgate_service.clock import Clock
from keepgate_service.database import begin, end_read, has_write_ahead_log, open_engine
from keepgate_service.models import Base
from keepgate_service.notify import Notifier
from keepgate_service.settings import Settings

_insert_into = cache(insert)


class Db(Session):
    """A transaction. Logic never commits; `Service.write` does."""

    def __init__(self, service: "Service", connection: Connection) -> None:
        super().__init__(connection, expire_on_commit=False)
        self.service, self._connection = service, connection
        self.now = service.clock()
        self.is_snapshot = False
        self.found: dict[object, object] = {}
        self.committed: list[Callable[[], object]] = []

    @overload
    def ask[*Columns](
        self, statement: TypedReturnsRows[*Columns], /, **values: object
    ) -> CursorResult[*Columns]: ...
    @overload
    def ask(self, statement: Executable, /, **values: object) -> object: ...
    def ask(self, statement: Executable, /, **values: object) -> object:
        """Rows of plain columns, at a third of what the ORM takes to give them.

        Building a statement costs more still, so those of busy routes are built once, with `bindparam`.
        """
        if self.autoflush:
            self.flush()
        return self._connection.execute(statement, values)

    def peek[Model](self, statement: Select[Model], /, **values: object) -> Sequence[Model]:
        """For models that are only read: plain rows, whose attributes have the same names."""
        return cast(Sequence[Model], self.ask(statement, **values).all())

    def insert(self, model: type[Base], rows: Sequence[Mapping[str, object]]) -> None:
        """Rows that this transaction does not need as objects. All of them name the same columns."""
        if rows:
            self.flush()
            self._connection.execute(_insert_into(model), rows)

    def after_commit(self, action: Callable[[], object]) -> None:
        self.committed.append(action)

    def wake(self, device: str) -> None:
        self.after_commit(lambda: self.service.wake(device))

    def notify(self, title: str, body: str) -> None:
        self.after_commit(lambda: self.service.notifier.send(title, body))


def once_per_transaction[**Key, Found](
    look: Callable[Concatenate[Db, Key], Found],
) -> Callable[Concatenate[Db, Key], Found]:
    """For finding what no write can change or replace."""

    @wraps(look)
    def remembering(db: Db, /, *key: Key.args, **named: Key.kwargs) -> Found:
        if (asked := (look, key, *named.items())) not in db.found:
            db.found[asked] = look(db, *key, **named)
        return cast(Found, db.found[asked])

    return remembering


def once_per_read[**Key, Found](
    look: Callable[Concatenate[Db, Key], Found],
) -> Callable[Concatenate[Db, Key], Found]:
    """A read sees one snapshot, so it need not ask twice."""
    remembering = once_per_transaction(look)

    @wraps(look)
    def finding(db: Db, /, *key: Key.args, **named: Key.kwargs) -> Found:
        return (remembering if db.is_snapshot else look)(db, *key, **named)

    return finding


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = open_engine(settings)
        self.reads_at_once = has_write_ahead_log(self.engine.url)
        """Whether a read waits for no lock, connection or network."""
        self.blobs = BlobStore(settings.home / "blobs", settings.blob_url)
        # Workers name files by digest, so a sealed slice must not be where those names are looked up.
        self.sealed = BlobStore(settings.home / "sealed", settings.blob_url)
        self.parts = open_backend(settings.home / "parts", settings.blob_url)
        self.notifier = Notifier(settings.notify.split())
        self.bell = Bell()
        self.time = Clock()
        self.steady_since = self.clock()
        """Since when this process has been able to take heartbeats without a break."""
        # Threads queue here in turn, rather than poll SQLite or use up the pool's connections.
        self._writer = threading.Lock()
        self.judging = threading.RLock()
        """Held while a sheet is judged, so that no two threads spend time and memory on that at once."""
        self.trainings: dict[str, list[Training]] = {}
        """What sheets train, by their digests, for comparing a new sheet with thousands."""

    def clock(self) -> datetime:
        return self.time.now()

    @cached_property
    def waker(self) -> Waker:
        return Waker(self.settings.broker_url or embedded_url(self.settings.home))

    def wake(self, device: str) -> None:
        """Tell workers that there may be work: those that wait on a request, and those on the broker."""
        self.waker.wake(device)
        self.bell.ring()

    def close(self) -> None:
        if "waker" in vars(self):
            self.waker.close()
        self.notifier.close()
        self.engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection outside any transaction, which is all that a single query needs."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except OperationalError:
            self.steady_since = self.clock()
            raise

    @contextmanager
    def read(self) -> Iterator[Db]:
        with self.connect() as connection:
            begin(connection, write=False)
            with Db(self, connection) as db:
                db.is_snapshot = True
                yield db
                end_read(connection)

    @contextmanager
    def write(self) -> Iterator[Db]:
        with self._writer, self.connect() as connection:
            begin(connection, write=True)
            with Db(self, connection) as db:
                yield db
                db.flush()
                connection.commit()
        for action in db.committed:
            action()
