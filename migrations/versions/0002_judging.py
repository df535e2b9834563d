"""Let a sheet wait for its verdict, which is worked out while no lock is held."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("sheets", sa.Column("judge_after", sa.Integer()))
    op.add_column("sheets", sa.Column("to_score", sa.JSON()))
    # Judging a sheet that waits for its slice fills in `to_score`. Entry 1 is about no sheet.
    op.execute("UPDATE sheets SET judge_after = 1 WHERE state = 'confirming'")
