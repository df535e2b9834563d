"""Keep each revision's file, the models at checkpoints, and whether a sheet is a rehearsal."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("revisions", sa.Column("written", sa.Text()))
    op.add_column("checkpoints", sa.Column("model", sa.Text()))
    op.add_column("sheets", sa.Column("rehearsal", sa.Boolean(), nullable=False, server_default=sa.false()))
    # Until now no command could have a built-in trainer's name.
    built_in = "trainer IN ('discrete', 'float_hinge', 'ngram')"
    op.execute(f"UPDATE sheets SET rehearsal = true WHERE device = 'host' AND {built_in}")
