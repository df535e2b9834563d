"""What the database itself guarantees, whatever our Python does."""

import json
import sqlite3
import threading
from contextlib import closing, nullcontext

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from keepgate.entries.lab import Correction
from keepgate.entries.sheets import Withdrawn
from keepgate.errors import KeepgateError
from keepgate.verify.ledger import verify_ledger
from keepgate_service import bootstrap
from keepgate_service.context import Service
from keepgate_service.database import begin, migrate
from keepgate_service.models import Base, Run, StagedSheet
from keepgate_service.settings import Settings
from keepgate_service.states import RUN_MOVES, SHEET_MOVES, SheetState, Status, WrongMove
from keepgate_service.store import ledger
from keepgate_service.views import ledger as ledger_views
from tests.support.desk import PASSPHRASE, code, ok, on_both_databases, together

APPEND_ONLY = [
    "ledger",
    "owner_keys",
    "datasets",
    "revisions",
    "reviews",
    "checkpoints",
    "judgements",
]


@on_both_databases
def test_the_migration_makes_the_models(desk):
    with desk.service.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@on_both_databases
def test_an_unknown_state_is_refused_and_every_known_one_is_not(desk):
    desk.launch()
    desk.pod().claim()
    for table, column, known in (("sheets", "state", SheetState), ("runs", "status", Status)):
        for value in (*known, "paused"):
            with desk.service.connect() as connection:
                begin(connection, write=True)
                with nullcontext() if value in known else pytest.raises(IntegrityError, match="no such"):
                    connection.exec_driver_sql(f"UPDATE {table} SET {column} = '{value}'")
                connection.exec_driver_sql("ROLLBACK")


def test_a_move_that_the_tables_lack_is_refused():
    sheet, run = StagedSheet(name="s", state=SheetState.STAGED), Run(status=Status.QUEUED)
    with pytest.raises(WrongMove, match="from staged to released"):
        sheet.state = SheetState.RELEASED
    with pytest.raises(WrongMove, match="from queued to fault"):
        run.status = Status.FAULT
    assert SHEET_MOVES.keys() == {None, *SheetState} and RUN_MOVES.keys() == {None, *Status}


@on_both_databases
def test_evidence_cannot_be_rewritten(desk):
    desk.decide(device="cuda", fresh={"holds": "top1 > unigram.top1 + noise"})
    pod = desk.pod()
    claim = pod.claim()
    pod.fetch(claim, claim["release"]["release"]["slice"])
    ok(pod.confirm(claim))
    sqlite = desk.service.engine.name == "sqlite"

    statements = [
        "UPDATE releases SET used_at = NULL",
        "UPDATE releases SET voided = 'revoked'",
        "UPDATE slice_uses SET opened_at = NULL",
        "UPDATE attempts SET outcome = NULL",
        "INSERT INTO checkpoints (run, step, metrics) VALUES (1, 7, '{}')",
        "INSERT INTO ledger SELECT max(seq) + 1, 'new', 'fork', 'verdict', NULL, '' FROM ledger",
        "INSERT INTO releases SELECT 9, sheet, 'new', '', '', at, 1, at, NULL, NULL FROM releases",
    ]
    columns = [column.name for column in Run.__table__.columns if column.name not in ("verdict", "standing")]
    statements += [f"UPDATE runs SET {column} = {column}" for column in columns]
    for table in [*APPEND_ONLY, "releases", "runs", "attempts", "slice_uses"]:
        column = Base.metadata.tables[table].columns[0].name
        statements += [f"DELETE FROM {table}", f"UPDATE {table} SET {column} = {column}"]
        statements += [
            f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}" if sqlite else f"TRUNCATE {table} CASCADE"
        ]
    with desk.service.connect() as connection:
        if sqlite:
            # As any other program that opens the file has them.
            connection.exec_driver_sql("PRAGMA recursive_triggers=OFF")
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        for statement in statements:
            with pytest.raises(IntegrityError):
                connection.exec_driver_sql(statement)
                pytest.fail(statement)


@on_both_databases
def test_a_run_needs_a_used_release(desk):
    desk.launch()
    run = {
        "sheet": "s",
        "release": 1,
        "arm": "a",
        "seed": 1,
        "lab": "lab-a",
        "dataset": "text",
        "rehearsal": True,
    }
    with pytest.raises(IntegrityError, match="a run needs its release"), desk.service.write() as db:
        db.add(Run(**run, trainer="discrete", code_digest="", configuration="", last_step=1))


@on_both_databases
def test_processes_append_at_once_and_every_export_verifies(desk, monkeypatch):
    monkeypatch.setattr(ledger, "EXPORT_BYTES", 2000)
    first = desk.get("ledger/head")

    def appender():
        with closing(Service(desk.service.settings)) as service:
            for _ in range(15):
                with service.write() as db:
                    ledger.append(
                        db, "owner", None, Correction(entry=first["seq"], hash=first["hash"], text="é")
                    )

    def exporter():
        return [verify_ledger(desk.export(), head=first["hash"]).entries for _ in range(5)]

    *_, sizes = together(appender, appender, appender, exporter)
    assert sizes == sorted(sizes)
    assert verify_ledger(desk.export()).entries == first["seq"] + 45


@on_both_databases
def test_a_page_of_large_entries_ends_early_and_none_is_lost(desk, monkeypatch):
    monkeypatch.setattr(ledger_views, "EXPORT_BATCH", 2)
    whole = desk.get("ledger", limit=5, order="oldest")["items"]
    monkeypatch.setattr(ledger_views, "PAGE_BYTES", 1)
    first = desk.get("ledger", limit=5, order="oldest")
    second = desk.get("ledger", limit=5, order="oldest", cursor=first["next_cursor"])
    assert ([entry["seq"] for entry in whole], first["items"] + second["items"]) == (
        [1, 2, 3, 4, 5],
        whole[:4],
    )


@on_both_databases
def test_a_refused_transaction_leaves_nothing_and_wakes_nobody(desk):
    before = desk.export()
    with pytest.raises(KeepgateError), desk.service.write() as db:
        ledger.append(db, "lab-a", "s", Withdrawn())
        db.flush()
        db.wake("host")
        raise KeepgateError
    assert (desk.export(), desk.wakes) == (before, [])


@on_both_databases
def test_a_correction_is_a_new_entry(desk):
    ok(desk.stage())
    staged = desk.get("ledger", sheet="s", kind="staged")["items"][0]
    assert code(desk.post("lab-b", "ledger/corrections", entry=staged["seq"], text="not mine"), 403)
    assert code(desk.post("lab-a", "ledger/corrections", entry=1, text="not a sheet's"), 403)
    entry = ok(desk.post("lab-a", "ledger/corrections", entry=staged["seq"], text="a typo"))
    assert [json.loads(line) for line in desk.export()[-2:]] == [staged, entry]
    assert entry["data"]["hash"] == staged["hash"]


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    return Settings(home=tmp_path / "100% new", database_url=url)


def test_a_new_file_that_another_process_is_setting_up_is_waited_for(tmp_path):
    with closing(sqlite3.connect(tmp_path / "keepgate.sqlite", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        with closing(Service(Settings(home=tmp_path))) as service:
            threading.Timer(0.2, other.rollback).start()
            with service.engine.connect() as connection:
                assert connection.scalar(text("PRAGMA journal_mode")) == "wal"


def test_setting_up_happens_once_and_a_later_schema_is_refused(empty):
    with closing(Service(empty)) as one, closing(Service(empty)) as other:
        together(lambda: migrate(one.engine), lambda: migrate(other.engine))
        with pytest.raises(KeepgateError, match="keepgate init"):
            bootstrap.open_service(empty)
        bootstrap.init(empty, PASSPHRASE)
        worker = bootstrap.local_worker(empty)
        with pytest.raises(KeepgateError, match="set up already"):
            bootstrap.init(empty, PASSPHRASE)
        assert bootstrap.local_worker(empty) == worker
        with one.write() as db:
            db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(KeepgateError, match="later Keepgate"):
        bootstrap.open_service(empty)
