"""Keep what the service failed to do for a sheet, so that every process passes it over and can say why."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("sheets", sa.Column("fault", sa.Text))
    op.add_column("sheets", sa.Column("fault_at", sa.DateTime))
