"""Keep decided sheets' scores in order, for boards and for runs sorted by a metric; and runs by arm.

The service fills these in for the sheets that it has when it next starts.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("sheets", sa.Column("is_ranked", sa.Boolean, server_default=sa.false(), nullable=False))
    op.create_index("sheets_by_is_ranked", "sheets", ["is_ranked"])
    op.create_index("runs_by_arm_id", "runs", ["arm", "id"])
    _create("run_scores", metric=sa.Text(), value=sa.Double(), run=sa.Integer())
    _create(
        "arm_scores",
        dataset=sa.Text(),
        metric=sa.Text(),
        group=sa.Text(),
        mean=sa.Double(),
        decided_at=sa.DateTime(),
        sheet=sa.Text(),
        arm=sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
    )


def _create(table: str, **key: sa.types.TypeEngine[Any]) -> None:
    columns = (sa.Column(name, kind, nullable=False) for name, kind in key.items())
    op.create_table(
        table, *columns, sa.PrimaryKeyConstraint(*key, name=f"{table}_pk"), sqlite_with_rowid=False
    )
