"""Copying every row from one database to another, of the same kind or not."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Table, func, insert, select, text

from keepgate.progress import Progress
from keepgate_service.models import Base

BATCH = 1000


@contextmanager
def _without_triggers(connection: Connection) -> Iterator[None]:
    """They refuse the checkpoints of a sealed run. A rollback brings them back too."""
    if connection.dialect.name == "sqlite":
        triggers = connection.exec_driver_sql(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        ).all()
        off, on = [f"DROP TRIGGER {name}" for name, _ in triggers], [sql for _, sql in triggers]
    else:
        off, on = (
            [f"ALTER TABLE {table} {switch} TRIGGER USER" for table in Base.metadata.tables]
            for switch in ("DISABLE", "ENABLE")
        )
    for statement in off:
        connection.exec_driver_sql(statement)
    yield
    for statement in on:
        connection.exec_driver_sql(statement)


def _in_batches(source: Connection, target: Connection, table: Table) -> Iterator[int]:
    for rows in source.execute(select(table).execution_options(yield_per=BATCH)).mappings().partitions():
        target.execute(insert(table), list(map(dict, rows)))
        yield len(rows)
    if target.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        # A row that brings its own number does not advance the sequence.
        sequence = func.pg_get_serial_sequence(table.name, serial.name)
        target.execute(select(func.setval(sequence, func.max(serial))))


def _from_attached(target: Connection, table: Table) -> Iterator[int]:
    names = ", ".join(map(target.dialect.identifier_preparer.format_column, table.columns))
    statement = f"INSERT INTO main.{table} ({names}) SELECT {names} FROM source.{table}"
    yield target.exec_driver_sql(statement).rowcount


def copy_rows(source: Connection, target: Connection, progress: Progress) -> None:
    """Both are in a transaction and have today's schema, and the target is empty."""
    tables, done = Base.metadata.sorted_tables, 0
    total = sum(source.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar_one() for table in tables)
    # Between two SQLite files, no row need pass through Python.
    if is_attached := source.dialect.name == target.dialect.name == "sqlite":
        target.execute(text("ATTACH :file AS source"), {"file": source.engine.url.database})
    with _without_triggers(target):
        for table in tables:
            for count in _from_attached(target, table) if is_attached else _in_batches(source, target, table):
                progress("copying the database", done := done + count, total)
