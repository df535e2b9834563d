"""All that differs between SQLite and PostgreSQL, but for the triggers in the migration."""

import sqlite3
from importlib.resources import files
from typing import Any

import pydantic_core
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from keepgate.errors import KeepgateError
from keepgate_service.settings import Settings

LOCK_WAIT_SECONDS = 30
WRITER_LOCK = int.from_bytes(b"keepgate")

# Both drivers are in autocommit mode, so these alone open transactions. A reader sees one snapshot.
# A writer holds the one lock from its first read to its commit, and so sees all that came before it.
BEGIN_READ = {"sqlite": "BEGIN", "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"}
BEGIN_WRITE = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITER_LOCK})",
}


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
        engine = create_engine(url, connect_args=arguments, **shared)
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    # The second limit frees the writer lock from a process that was paused while it held it.
    limits = f"-c lock_timeout={LOCK_WAIT_SECONDS}s -c idle_in_transaction_session_timeout=60s"
    arguments = {"autocommit": True, "connect_timeout": 5, "options": limits}
    try:
        return create_engine(url, connect_args=arguments, pool_pre_ping=True, **shared)
    except ImportError:
        raise KeepgateError("PostgreSQL needs its driver: pip install 'keepgate[postgres]'") from None


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Recursive triggers make REPLACE fire the DELETE triggers of the rows that it pushes out.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "recursive_triggers=ON"):
        connection.execute(f"PRAGMA {pragma}")


def begin(connection: Connection, *, write: bool) -> None:
    connection.exec_driver_sql((BEGIN_WRITE if write else BEGIN_READ)[connection.dialect.name])


def migrate(engine: Engine) -> None:
    """Bring the schema up to date, in one transaction under the writer lock."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with engine.begin() as connection:
        begin(connection, write=True)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("keepgate_migrations")).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise KeepgateError(f"this database is from a later Keepgate; upgrade it ({error})") from error
