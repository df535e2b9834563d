"""Let a new attempt set aside the checkpoints of a training that it does not carry on."""

import sqlalchemy as sa
from alembic import op
from keepgate_migrations.triggers import forbid, lift  # type: ignore[import-not-found]

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("resumed_from", sa.Integer))
    op.add_column("attempts", sa.Column("set_aside", sa.JSON))
    lift("checkpoints", "DELETE", "rows of checkpoints never change")
    again = "SELECT 1 FROM runs WHERE id = OLD.run AND status = 'running' AND attempt > 1"
    stays = f"NOT EXISTS ({again} AND last_step <> OLD.step)"
    forbid("checkpoints", "DELETE", "only a new attempt sets a checkpoint aside", stays)
