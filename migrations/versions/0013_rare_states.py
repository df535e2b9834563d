"""Find rejections, and sheets whose scoring failed, without going through all the others."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_index("reviews_by_verdict_id", "reviews", ["verdict", "id"])
    op.create_index("sheets_by_confirm_failures", "sheets", ["confirm_failures"])
