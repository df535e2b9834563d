"""Find runs by seed, as each view of a sheet that has not run does. Nothing finds them by configuration."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.drop_index("runs_by_configuration_id", "runs")
    op.create_index("runs_by_seed_dataset", "runs", ["seed", "dataset"])
