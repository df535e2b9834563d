"""PostgreSQL and SQLite as operators really run them."""

from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from keepgate.errors import KeepgateError
from keepgate_service import bootstrap
from keepgate_service.routes.operations import readiness
from keepgate_service.settings import Settings
from keepgate_service.store.ledger import head
from tests.support.lab import PASSPHRASE
from tests.support.servers import PgBouncer
from tests.support.waiting import eventually


def opened(home, url=None):
    settings = Settings(home=home, database_url=url)
    bootstrap.init(settings, PASSPHRASE)
    return closing(bootstrap.open_service(settings))


def test_a_read_only_server_is_an_outage_that_pauses_leases_and_passes(postgres, postgres_url, tmp_path):
    read_only = f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET default_transaction_read_only = %s"
    with opened(tmp_path, postgres_url) as service:
        before = service.steady_since
        postgres.execute(read_only % "on")
        service.engine.dispose()
        # Like connections to an old primary, these stay read-only after the database is well again.
        with service.connect(), service.connect():
            pass
        postgres.execute(read_only % "off")
        with pytest.raises(OperationalError, match="read-only"):
            readiness(service)
        assert service.steady_since > before
        assert readiness(service) == {"status": "ready"}

        with pytest.raises(OperationalError), service.write() as db:
            process = db.scalar(text("SELECT pg_backend_pid()"))
            db.execute(text("SET LOCAL idle_in_transaction_session_timeout = 1"))
            eventually(lambda: not psutil.pid_exists(process))
            head(db)


def test_a_lab_works_through_pgbouncer(postgres, postgres_url, tmp_path):
    with PgBouncer(postgres) as bouncer:
        url = postgres_url.replace(f":{postgres.port}/", f":{bouncer.port}/")
        with opened(tmp_path, url) as service:
            for _ in range(8):
                readiness(service)
            with service.read() as db:
                assert db.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 0


def test_sql_ascii_and_the_urls_own_options_work_and_latin1_is_refused(postgres, tmp_path):
    for encoding in ("sql_ascii", "latin1"):
        postgres.execute(f"CREATE DATABASE in_{encoding} ENCODING '{encoding}' TEMPLATE template0")
    with pytest.raises(KeepgateError, match="LATIN1"):
        opened(tmp_path, postgres.url("in_latin1"))
    url = postgres.url("in_sql_ascii") + "?options=-cwork_mem%3D5MB"
    with opened(tmp_path, url) as service, service.read() as db:
        assert db.execute(text("SELECT current_setting('work_mem'), :word"), {"word": "é✓"}).one() == (
            "5MB",
            "é✓",
        )


def test_sqlite_keeps_no_write_ahead_log_on_a_network_file_system(tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=tmp_path, fstype="nfs4"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    with opened(tmp_path / "home") as service, service.read() as db:
        assert db.scalar(text("PRAGMA journal_mode")) == "truncate"
