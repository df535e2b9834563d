"""Rules that the database itself enforces, so that they hold against a bug in our Python too.

A released migration's rules must never change: a later one adds or drops its own. Alembic's batch mode
drops a SQLite table's triggers, so a migration that uses it must create them again.
"""

from alembic import op


def _name(table: str, event: str, message: str) -> str:
    return f"{table}_{event.split()[0].lower()}_" + "".join(c if c.isalnum() else "_" for c in message)[:32]


def lift(table: str, event: str, message: str) -> None:
    """Undo an earlier migration's `forbid`."""
    name = _name(table, event, message)
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute(f"DROP TRIGGER {name}" if is_sqlite else f"DROP FUNCTION {name}() CASCADE")


def forbid(table: str, event: str, message: str, when: str = "TRUE") -> None:
    """Refuse `event` on each row for which `when`, an SQL condition over OLD and NEW, holds."""
    name = _name(table, event, message)
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            f"CREATE TRIGGER {name} BEFORE {event} ON {table} WHEN {when} "
            f"BEGIN SELECT RAISE(ABORT, '{message}'); END"
        )
        return
    refuse = f"RAISE EXCEPTION '{message}' USING ERRCODE = 'integrity_constraint_violation'"
    op.execute(
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN IF {when} THEN {refuse}; END IF; RETURN {'OLD' if event == 'DELETE' else 'NEW'}; END $$"
    )
    each = "STATEMENT" if event == "TRUNCATE" else "ROW"
    op.execute(f"CREATE TRIGGER {name} BEFORE {event} ON {table} FOR EACH {each} EXECUTE FUNCTION {name}()")


def keep_rows(table: str, keys: list[str], message: str, when: str = "TRUE") -> None:
    """Refuse every way of removing a row. Each of `keys` lists the columns of one unique key."""
    forbid(table, "DELETE", message, when)
    if op.get_bind().dialect.name == "postgresql":
        # TRUNCATE fires no row trigger.
        forbid(table, "TRUNCATE", message)
        return
    # INSERT OR REPLACE removes the row in its way without firing the DELETE trigger.
    kept = when.replace("OLD.", "kept.")
    clashes = (" AND ".join(f"kept.{column} = NEW.{column}" for column in key.split()) for key in keys)
    in_the_way = (f"EXISTS (SELECT 1 FROM {table} AS kept WHERE {clash} AND ({kept}))" for clash in clashes)
    forbid(table, "INSERT", message, " OR ".join(in_the_way))


def append_only(table: str, *keys: str) -> None:
    message = f"rows of {table} never change"
    forbid(table, "UPDATE", message)
    keep_rows(table, list(keys), message)
