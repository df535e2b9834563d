"""All that differs between SQLite and PostgreSQL, but for the triggers in the migration."""

import re
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import psutil
import pydantic_core
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DisconnectionError, OperationalError, ProgrammingError
from sqlalchemy.pool import ConnectionPoolEntry

from keepgate.errors import KeepgateError
from keepgate_service.settings import Settings

LOCK_WAIT_SECONDS = 30
PING_AFTER_SECONDS = 0.05
REPLAN_AFTER_SECONDS = 2
WRITER_LOCK = int.from_bytes(b"keepgate")
# PostgreSQL takes a small table that it has never analysed for a large one, and then spends 100 ms compiling
# a query that runs in one.
NO_JIT = "SET LOCAL jit = off"

# Both drivers are in autocommit mode, so these alone open transactions. A reader sees one snapshot.
# A writer holds the one lock from its first read to its commit, and so sees all that came before it.
BEGIN_READ = {"sqlite": "BEGIN", "postgresql": f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {NO_JIT}"}
BEGIN_WRITE = {
    "sqlite": "BEGIN IMMEDIATE",
    # The limits last for the transaction, which is all that a pooler such as PgBouncer lets a client set.
    # The second frees the lock from a process that was paused while it held it.
    "postgresql": f"BEGIN ISOLATION LEVEL READ COMMITTED; {NO_JIT};"
    f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '60s';"
    f"SELECT pg_advisory_xact_lock({WRITER_LOCK})",
}
# The function that gives a JSON object's keys and values as rows.
JSON_ITEMS = {"sqlite": "json_each", "postgresql": "json_each_text"}
# PostgreSQL's codes for a server that has turned read-only, and for the idle limit above.
OUTAGES = ("25006", "25P03")
NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs.*|cifs|smb.*|afs|9p|ceph|lustre|gpfs|beegfs|fuse\.(sshfs|glusterfs|ceph.*)"
)


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.home / "keepgate.sqlite"))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise KeepgateError(
        "KEEPGATE_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE"
    )


def open_engine(settings: Settings) -> Engine:
    url = database_url(settings)
    shared: dict[str, Any] = {
        "pool_size": 8,
        "max_overflow": 8,
        "pool_use_lifo": True,
        "hide_parameters": True,
        "json_deserializer": pydantic_core.from_json,
    }
    if url.get_backend_name() == "sqlite":
        arguments: dict[str, Any] = {"isolation_level": None, "timeout": LOCK_WAIT_SECONDS}
        # The service has more statements than the 128 that a connection keeps prepared by default.
        arguments["cached_statements"] = 512
        # Opening a file is cheap, so no reader waits for a connection.
        engine = create_engine(url, connect_args=arguments, **shared | {"max_overflow": -1})
        journal = "WAL" if has_write_ahead_log(url) else "TRUNCATE"
        event.listen(engine, "connect", partial(_configure_sqlite, journal))
        event.listen(engine, "handle_error", _as_wrong_statement)
        return engine
    arguments = {"autocommit": True, "client_encoding": "utf8"}
    if "connect_timeout" not in url.query:
        arguments["connect_timeout"] = 5
    try:
        engine = create_engine(url, connect_args=arguments, **shared)
    except ImportError:
        raise KeepgateError("PostgreSQL needs its driver: pip install 'keepgate[postgres]'") from None
    event.listen(engine, "connect", _configure_postgresql)
    event.listen(engine, "checkout", _ping_if_idle)
    event.listen(engine, "handle_error", _as_outage)
    return engine


def has_write_ahead_log(url: URL) -> bool:
    """SQLite's needs shared memory, which a network file system does not give."""
    return url.get_backend_name() == "sqlite" and not _is_on_network(Path(str(url.database)))


def _is_on_network(path: Path) -> bool:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((mounts[folder] for folder in path.resolve().parents if folder in mounts), "")
    return bool(NETWORK_FILE_SYSTEMS.fullmatch(kind))


def _configure_sqlite(journal: str, connection: sqlite3.Connection, _: object) -> None:
    _set_journal(connection, journal)
    # Recursive triggers make REPLACE fire the DELETE triggers of the rows that it pushes out.
    # A backup copies whole pages, so nothing that was deleted may stay in them.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "recursive_triggers=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _set_journal(connection: sqlite3.Connection, journal: str) -> None:
    """SQLite does not wait for this change itself, when two processes open a new file at once."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode={journal}")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def copy_sqlite(connection: Connection, file: Path) -> None:
    """One snapshot of it, page by page."""
    try:
        with closing(sqlite3.connect(file)) as target:
            connection.connection.backup(target)
    except sqlite3.Error as error:
        raise KeepgateError(f"cannot copy the database: {error}") from error


def prepare_to_fill(connection: Connection) -> None:
    """Until it is next opened, SQLite writes new pages once, and not to its write-ahead log first."""
    if connection.dialect.name == "sqlite":
        # It cannot change while another program has the file open, and is then only slower.
        with suppress(OperationalError):
            connection.exec_driver_sql("PRAGMA journal_mode=TRUNCATE")


def _configure_postgresql(connection: Any, _: object) -> None:
    # A pooler gives a process id of its own. It may also change servers, which loses prepared statements.
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
        connection.prepare_threshold = None


def _ping_if_idle(connection: Any, record: ConnectionPoolEntry, _: object) -> None:
    """The server may have been restarted since. A busy service is spared most of these round trips."""
    now = time.monotonic()
    before, record.info["taken_at"] = record.info.get("taken_at", now), now
    try:
        # A prepared statement's plan suits the tables as they were, and one can grow a thousandfold before
        # PostgreSQL next analyses it.
        if now - record.info.setdefault("planned_at", now) > REPLAN_AFTER_SECONDS:
            record.info["planned_at"] = now
            connection.execute("DISCARD PLANS", prepare=False)
        elif now - before > PING_AFTER_SECONDS:
            connection.execute(";")
    except connection.Error as error:
        raise DisconnectionError from error


def _as_outage(context: ExceptionContext) -> Exception | None:
    """After a failover the pool's connections lead to the old server, so all of them are dropped."""
    if getattr(context.original_exception, "sqlstate", None) not in OUTAGES:
        return None
    context.is_disconnect = True
    return OperationalError(context.statement, None, context.original_exception)


def _as_wrong_statement(context: ExceptionContext) -> Exception | None:
    """SQLite calls one operational, but here an `OperationalError` always means an outage.

    It has the same code for what follows an outage that ended the transaction, such as a missing savepoint.
    """
    is_wrong = getattr(context.original_exception, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
    if is_wrong and context.connection and context.connection.connection.in_transaction:
        return ProgrammingError(context.statement, None, context.original_exception)
    return None


def _require_unicode(connection: Connection) -> None:
    """SQL_ASCII will do, since it stores the bytes that it is given."""
    if connection.dialect.name == "postgresql" and not inspect(connection).has_table("ledger"):
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise KeepgateError(
                f"this database's encoding, {encoding}, cannot hold every text; "
                "make one with `createdb --encoding UTF8 --template template0 NAME`"
            )


def begin(connection: Connection, *, write: bool) -> None:
    connection.exec_driver_sql((BEGIN_WRITE if write else BEGIN_READ)[connection.dialect.name])


def end_read(connection: Connection) -> None:
    """Left open, it would be rolled back, at which psycopg forgets its prepared statements."""
    if connection.dialect.name == "postgresql":
        connection.commit()


def migrate(engine: Engine) -> None:
    """Bring the schema up to date, in one transaction under the writer lock."""
    with engine.begin() as connection:
        begin(connection, write=True)
        if not _is_up_to_date(connection):
            _require_unicode(connection)
            _upgrade(connection)


def _is_up_to_date(connection: Connection) -> bool:
    """Asked without Alembic, which is slow to load. A migration's file starts with its revision."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    names = (file.name for file in (files("keepgate_migrations") / "versions").iterdir())
    latest = max(name for name in names if name[0].isdigit()).partition("_")[0]
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == latest


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("keepgate_migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise KeepgateError(f"this database is from a later Keepgate; upgrade it ({error})") from error
