"""Know what splits share by their content, in place of their documents' hashes.

The service measures the overlaps of the datasets that it has when it next starts.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.drop_table("sealed_documents")
    op.create_table(
        "split_overlaps",
        sa.Column("split", sa.Text, nullable=False),
        sa.Column("other", sa.Text, nullable=False),
        sa.Column("is_readable", sa.Boolean, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("shared", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("split", "other", "is_readable", name="split_overlaps_pk"),
    )
    op.create_index("split_overlaps_by_other", "split_overlaps", ["other"])
    for table in ("surveys", "vouches"):
        op.create_table(
            table,
            sa.Column("dataset", sa.Text, nullable=False),
            sa.PrimaryKeyConstraint("dataset", name=f"{table}_pk"),
        )
