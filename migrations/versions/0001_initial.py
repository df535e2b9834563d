"""The first schema."""

import sqlalchemy as sa
from alembic import op
from keepgate_migrations.triggers import append_only, forbid, keep_rows  # type: ignore[import-not-found]

revision = "0001"
down_revision = None

SEALED = "('finished', 'stopped', 'fault')"


def upgrade() -> None:
    _tables()
    _triggers()


def _tables() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("manifest", sa.Text, nullable=False),
        sa.Column("added_by", sa.Text, nullable=False),
        sa.Column("added_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="datasets_pk"),
        sa.UniqueConstraint("name", name="datasets_name_unique"),
    )
    op.create_table(
        "holds",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("placed_by", sa.Text, nullable=False),
        sa.Column("placed_at", sa.DateTime, nullable=False),
        sa.Column("entry", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("name", name="holds_pk"),
    )
    op.create_table(
        "ledger",
        sa.Column("seq", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("prev", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("sheet", sa.Text),
        sa.Column("line", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="ledger_pk"),
        sa.UniqueConstraint("hash", name="ledger_hash_unique"),
        sa.UniqueConstraint("prev", name="ledger_prev_unique"),
    )
    op.create_index("ledger_by_kind_seq", "ledger", ["kind", "seq"])
    op.create_index("ledger_by_sheet_seq", "ledger", ["sheet", "seq"])
    op.create_table(
        "members",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("added_by", sa.Text, nullable=False),
        sa.Column("added_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
        sa.Column("sheet", sa.Text),
        sa.PrimaryKeyConstraint("id", name="members_pk"),
        sa.UniqueConstraint("name", name="members_name_unique"),
        sa.UniqueConstraint("token_hash", name="members_token_hash_unique"),
    )
    op.create_table(
        "owner_keys",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("link", sa.Text, nullable=False),
        sa.Column("derivation", sa.JSON, nullable=False),
        sa.Column("recovery_derivation", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="owner_keys_pk"),
    )
    op.create_table(
        "pods",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("member", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("card", sa.Text, nullable=False),
        sa.Column("usd_per_hour", sa.BigInteger, nullable=False),
        sa.Column("devices", sa.JSON, nullable=False),
        sa.Column("trainers", sa.JSON, nullable=False),
        sa.Column("joined_at", sa.DateTime, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.Column("worked_at", sa.DateTime, nullable=False),
        sa.Column("idle_notified", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pods_pk"),
    )
    op.create_table(
        "sealed_documents",
        sa.Column("slice", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("slice", "fingerprint", name="sealed_documents_pk"),
    )
    op.create_index("sealed_documents_by_fingerprint", "sealed_documents", ["fingerprint"])
    op.create_table(
        "sheets",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("lab", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("trainer", sa.Text, nullable=False),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("parent", sa.Text),
        sa.Column("after", sa.Text),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("usd", sa.BigInteger, nullable=False),
        sa.Column("confirm_failures", sa.Integer, nullable=False),
        sa.Column("confirmed", sa.Boolean, nullable=False),
        sa.Column("staged_at", sa.DateTime, nullable=False),
        sa.Column("changed_at", sa.DateTime, nullable=False),
        sa.Column("cost", sa.JSON, nullable=False),
        sa.Column("question", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="sheets_pk"),
        sa.UniqueConstraint("name", name="sheets_name_unique"),
    )
    op.create_index("sheets_by_after", "sheets", ["after"])
    op.create_index("sheets_by_dataset_id", "sheets", ["dataset", "id"])
    op.create_index("sheets_by_lab_id", "sheets", ["lab", "id"])
    op.create_index("sheets_by_parent", "sheets", ["parent"])
    op.create_index("sheets_by_state_id", "sheets", ["state", "id"])
    op.create_index("sheets_by_verdict_id", "sheets", ["verdict", "id"])
    op.create_table(
        "sign_ins",
        sa.Column("secret_hash", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("is_link", sa.Boolean, nullable=False),
        sa.Column("expires", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("secret_hash", name="sign_ins_pk"),
    )
    op.create_index("sign_ins_by_expires", "sign_ins", ["expires"])
    op.create_table(
        "slice_uses",
        sa.Column("slice", sa.Text, nullable=False),
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("opened_at", sa.DateTime),
        sa.PrimaryKeyConstraint("slice", name="slice_uses_pk"),
    )
    op.create_index("slice_uses_by_sheet", "slice_uses", ["sheet"])
    op.create_table(
        "wrong_secrets",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("member", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="wrong_secrets_pk"),
    )
    op.create_table(
        "arm_settings",
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("arm", sa.Text, nullable=False),
        sa.Column("setting", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="arm_settings_sheet_fk"),
        sa.PrimaryKeyConstraint("sheet", "arm", "setting", name="arm_settings_pk"),
    )
    op.create_index("arm_settings_by_setting_sheet_arm", "arm_settings", ["setting", "sheet", "arm"])
    op.create_table(
        "claims",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("member", sa.Text, nullable=False),
        sa.Column("pod", sa.Text, nullable=False),
        sa.Column("pod_name", sa.Text, nullable=False),
        sa.Column("card", sa.Text, nullable=False),
        sa.Column("usd_per_hour", sa.BigInteger, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("entry", sa.Integer, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("renewed_at", sa.DateTime, nullable=False),
        sa.Column("closed", sa.Text),
        sa.Column("environment", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="claims_sheet_fk"),
        sa.PrimaryKeyConstraint("id", name="claims_pk"),
    )
    op.create_index("claims_by_closed", "claims", ["closed"])
    op.create_index("claims_by_sheet", "claims", ["sheet"])
    op.create_table(
        "judgements",
        sa.Column("entry", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("judgement", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="judgements_sheet_fk"),
        sa.PrimaryKeyConstraint("entry", name="judgements_pk"),
    )
    op.create_index("judgements_by_sheet", "judgements", ["sheet"])
    op.create_table(
        "releases",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("nonce", sa.Text, nullable=False),
        sa.Column("signed", sa.Text, nullable=False),
        sa.Column("by", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("entry", sa.Integer, nullable=False),
        sa.Column("expires", sa.DateTime, nullable=False),
        sa.Column("used_at", sa.DateTime),
        sa.Column("voided", sa.Text),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="releases_sheet_fk"),
        sa.PrimaryKeyConstraint("id", name="releases_pk"),
        sa.UniqueConstraint("nonce", name="releases_nonce_unique"),
    )
    op.create_index(
        "a_sheet_is_released_once",
        "releases",
        ["sheet"],
        unique=True,
        sqlite_where=sa.text("voided IS NULL"),
        postgresql_where=sa.text("voided IS NULL"),
    )
    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("invited_by", sa.Text),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("measures", sa.Text, nullable=False),
        sa.Column("computable", sa.Text, nullable=False),
        sa.Column("reachable", sa.Text, nullable=False),
        sa.Column("timely", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("entry_hash", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="reviews_sheet_fk"),
        sa.PrimaryKeyConstraint("id", name="reviews_pk"),
    )
    op.create_index(
        "an_invite_reviews_once",
        "reviews",
        ["reviewer"],
        unique=True,
        sqlite_where=sa.text("invited_by IS NOT NULL"),
        postgresql_where=sa.text("invited_by IS NOT NULL"),
    )
    op.create_index("reviews_by_sheet", "reviews", ["sheet"])
    op.create_table(
        "revisions",
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("canonical", sa.Text, nullable=False),
        sa.Column("fitness", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="revisions_sheet_fk"),
        sa.PrimaryKeyConstraint("sheet", "number", name="revisions_pk"),
    )
    op.create_table(
        "tags",
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("tag", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="tags_sheet_fk"),
        sa.PrimaryKeyConstraint("sheet", "tag", name="tags_pk"),
    )
    op.create_index("tags_by_tag", "tags", ["tag"])
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("sheet", sa.Text, nullable=False),
        sa.Column("release", sa.Integer, nullable=False),
        sa.Column("arm", sa.Text, nullable=False),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("lab", sa.Text, nullable=False),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("rehearsal", sa.Boolean, nullable=False),
        sa.Column("trainer", sa.Text, nullable=False),
        sa.Column("code_digest", sa.Text, nullable=False),
        sa.Column("configuration", sa.Text, nullable=False),
        sa.Column("last_step", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("claim", sa.Text),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("stop_rule", sa.Text),
        sa.Column("stopped_by_owner", sa.Boolean, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("snapshot", sa.Text),
        sa.Column("snapshot_step", sa.Integer, nullable=False),
        sa.Column("model_digest", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("usd", sa.BigInteger, nullable=False),
        sa.Column("started_at", sa.DateTime),
        sa.Column("ended_at", sa.DateTime),
        sa.Column("record_entry", sa.Integer),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["release"], ["releases.id"], name="runs_release_fk"),
        sa.ForeignKeyConstraint(["sheet"], ["sheets.name"], name="runs_sheet_fk"),
        sa.PrimaryKeyConstraint("id", name="runs_pk"),
    )
    op.create_index("a_run_is_made_once", "runs", ["sheet", "arm", "seed"], unique=True)
    op.create_index("runs_by_configuration_id", "runs", ["configuration", "id"])
    op.create_index("runs_by_dataset_id", "runs", ["dataset", "id"])
    op.create_index("runs_by_lab_id", "runs", ["lab", "id"])
    op.create_index("runs_by_sheet_id", "runs", ["sheet", "id"])
    op.create_index("runs_by_sheet_status", "runs", ["sheet", "status"])
    op.create_index("runs_by_status_id", "runs", ["status", "id"])
    op.create_index("runs_by_verdict_id", "runs", ["verdict", "id"])
    op.create_table(
        "attempts",
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("claim", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("ending", sa.JSON, nullable=False),
        sa.Column("ended_at", sa.DateTime),
        sa.ForeignKeyConstraint(["claim"], ["claims.id"], name="attempts_claim_fk"),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="attempts_run_fk"),
        sa.PrimaryKeyConstraint("run", "number", name="attempts_pk"),
    )
    op.create_index("attempts_by_claim_run", "attempts", ["claim", "run"], unique=True)
    op.create_table(
        "checkpoints",
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("hits", sa.LargeBinary),
        sa.Column("cell_counts", sa.JSON),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="checkpoints_run_fk"),
        sa.PrimaryKeyConstraint("run", "step", name="checkpoints_pk"),
    )


def _triggers() -> None:
    append_only("ledger", "seq", "hash", "prev")
    append_only("owner_keys", "id")
    append_only("datasets", "id", "name")
    append_only("sealed_documents", "slice fingerprint")
    append_only("revisions", "sheet number")
    append_only("reviews", "id")
    append_only("checkpoints", "run step")
    append_only("judgements", "entry")

    follows = "EXISTS (SELECT 1 FROM ledger WHERE seq = NEW.seq - 1 AND hash = NEW.prev)"
    forbid("ledger", "INSERT", "an entry must follow the head", f"NEW.seq <> 1 AND NOT {follows}")

    spent = "OLD.opened_at IS NOT NULL"
    forbid("slice_uses", "UPDATE", "an opened slice is spent for good", spent)
    keep_rows("slice_uses", ["slice"], "an opened slice is spent for good", spent)

    keep_rows("releases", ["id", "nonce"], "a release stays on record")
    standing = "SELECT 1 FROM releases WHERE sheet = NEW.sheet AND voided IS NULL"
    forbid("releases", "INSERT", "a sheet is released once", f"EXISTS ({standing})")
    forbid("releases", "UPDATE OF id, sheet, nonce, expires", "the terms of a release never change")
    over = "OLD.used_at IS NOT NULL OR OLD.voided IS NOT NULL"
    forbid("releases", "UPDATE OF used_at, voided", "a release is used or voided once", over)

    used = "SELECT 1 FROM releases WHERE id = NEW.release AND sheet = NEW.sheet AND used_at IS NOT NULL"
    forbid("runs", "INSERT", "a run needs its release", f"NOT EXISTS ({used})")
    keep_rows("runs", ["id", "sheet arm seed"], "a run stays on record")
    identity = (
        "id, sheet, release, arm, seed, lab, dataset, rehearsal, "
        "trainer, code_digest, configuration, last_step"
    )
    forbid("runs", f"UPDATE OF {identity}", "what a run is never changes")
    progress = (
        "status, claim, attempt, failures, stop_rule, stopped_by_owner, step, metrics, snapshot, "
        "snapshot_step, model_digest, reason, seconds, usd, started_at, ended_at, record_entry"
    )
    forbid("runs", f"UPDATE OF {progress}", "the run is sealed", f"OLD.status IN {SEALED}")
    keep_rows("attempts", ["run number", "claim run"], "an attempt stays on record")
    for table, event, row in [
        ("checkpoints", "INSERT", "NEW"),
        ("attempts", "INSERT", "NEW"),
        ("attempts", "UPDATE", "OLD"),
    ]:
        sealed = f"EXISTS (SELECT 1 FROM runs WHERE id = {row}.run AND status IN {SEALED})"
        forbid(table, event, "the run is sealed", sealed)
