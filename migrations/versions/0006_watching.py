"""Keep a claim's time and progress, a pod's number of workers, and which files are only passing."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name in ("seconds", "charged_seconds", "progress_seconds"):
        op.add_column("claims", sa.Column(name, sa.Double, nullable=False, server_default="0"))
    op.add_column("claims", sa.Column("steps", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("claims", sa.Column("blocked_by", sa.Text))
    for table, name in (("claims", "is_stall_told"), ("sheets", "is_overrun_told")):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("pods", sa.Column("workers", sa.Integer, nullable=False, server_default="1"))
    op.create_table(
        "passing_files",
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="passing_files_run_fk"),
        sa.PrimaryKeyConstraint("run", "digest", name="passing_files_pk"),
    )
