"""Keep results by row as files, and each sheet's standing and tries."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("checkpoints", sa.Column("by_row", sa.Text()))
    op.add_column("checkpoints", sa.Column("pairings", sa.JSON()))
    op.add_column("sheets", sa.Column("arms_judged", sa.Integer()))
    for table in ("sheets", "runs"):
        op.add_column(table, sa.Column("standing", sa.Text()))
        # No earlier sheet could have had a `beats`.
        op.execute(f"UPDATE {table} SET standing = 'provisional' WHERE verdict = 'KEEP'")
    op.execute(
        "UPDATE sheets SET arms_judged = "
        "(SELECT count(DISTINCT arm) FROM runs WHERE runs.sheet = sheets.name AND runs.verdict <> '') "
        "WHERE state = 'decided'"
    )
