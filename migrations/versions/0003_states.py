"""Refuse an unknown state, and keep the earlier runs that a started sheet repeats."""

import sqlalchemy as sa
from alembic import op
from keepgate_migrations.triggers import forbid  # type: ignore[import-not-found]

revision = "0003"
down_revision = "0002"

KNOWN = {
    ("sheets", "state"): "staged fit not_fit released running confirming decided withdrawn",
    ("runs", "status"): "queued running finished stopped fault failed",
}


def upgrade() -> None:
    op.add_column("sheets", sa.Column("repeats", sa.JSON()))
    # SQLite cannot add a CHECK to a table that exists.
    for (table, column), names in KNOWN.items():
        unknown = f"NEW.{column} NOT IN {tuple(names.split())}"
        for event in ("INSERT", f"UPDATE OF {column}"):
            forbid(table, event, f"there is no such {column}", unknown)
