"""Limits, errors, settings and notifications."""

import errno
import http.server
import json
import os
import queue
import socket
import threading

import pytest

from keepgate.errors import KeepgateError
from keepgate_service.blobs import BlobStore
from keepgate_service.context import Service
from keepgate_service.database import database_url
from keepgate_service.limits import MAX_BODY_BYTES
from keepgate_service.settings import load_settings
from tests.support.desk import code, ok

JSON = {"Content-Type": "application/json"}


def test_bodies_past_their_limits_are_refused(desk):
    large = b" " * (MAX_BODY_BYTES + 1)
    for content in (large, iter([large])):
        assert code(desk.send("lab-a", "POST", "sheets", content=content, headers=JSON), 413)
    desk.launch()
    claim = desk.pod().claim()
    report, upload = f"claims/{claim['id']}/report", f"claims/{claim['id']}/files/{'0' * 64}"
    ok(desk.send("pod-1", "POST", report, content=b'{"runs": []}' + large, headers=JSON))
    assert code(desk.http.post(f"/v1/{report}", content=large, headers=JSON), 401)
    desk.service.settings.max_upload_bytes = 10
    for content in (b"x" * 11, iter([b"x" * 11])):
        assert code(desk.send("pod-1", "PUT", upload, content=content), 413)
    assert list(desk.service.blobs.scratch.iterdir()) == []


def test_every_error_is_a_problem(desk):
    assert desk.http.get("/healthz").json() == {"status": "ok"}
    assert code(desk.send("viewer", "GET", "nowhere"), 404)
    assert code(desk.send("viewer", "PATCH", "runs"), 405)
    for path in ("runs/99999999999999999999", "sheets/a%00b", "ledger?kind=gossip"):
        assert code(desk.send("viewer", "GET", path), 422)
    assert code(desk.send("lab-a", "POST", "sheets", content=b"{", headers=JSON), 422)
    assert code(desk.send("lab-a", "POST", "sheets", content=b"[" * 100_000, headers=JSON), 400)
    assert code(desk.post("owner", "ledger/corrections", entry=True, text="true is not 1"), 422)


def test_a_full_disk_refuses_a_report_that_can_be_sent_again(desk, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    desk.launch()
    pod = desk.pod()
    claim = pod.claim()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert code(pod.finish(claim), 503) == "unavailable"
    ok(pod.finish(claim))
    assert desk.sheet()["verdict"] == "KEEP"


def test_only_abandoned_scratch_files_are_cleared(tmp_path):
    store = BlobStore(tmp_path)
    (store.scratch / "folder").mkdir()
    for name in ("folder/file", "file", "in-use"):
        (store.scratch / name).touch()
    for name in ("folder", "file"):
        os.utime(store.scratch / name, (0, 0))
    store.clear_scratch()
    assert [path.name for path in store.scratch.iterdir()] == ["in-use"]


def test_a_bad_setting_is_named_and_its_secret_is_not(monkeypatch):
    with pytest.raises(KeepgateError, match="KEEPGATE_DATABASE_URL") as refusal:
        database_url(load_settings(database_url="mysql://me:secret@127.0.0.1/lab"))
    assert "secret" not in str(refusal.value)
    monkeypatch.setenv("KEEPGATE_MAX_PODS", "many")
    with pytest.raises(KeepgateError, match="KEEPGATE_MAX_PODS"):
        load_settings()


def test_a_dead_endpoint_keeps_no_notification_from_a_live_one(monkeypatch):
    received = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        http.server.HTTPServer(("127.0.0.1", 0), Handler) as live,
    ):
        threading.Thread(target=live.handle_request, daemon=True).start()
        urls = f"json://127.0.0.1:{silent.getsockname()[1]}?rto=3600 json://127.0.0.1:{live.server_port}"
        monkeypatch.setenv("KEEPGATE_NOTIFY", urls)
        notifier = Service(load_settings()).notifier
        notifier.send("s waits for release", "<b>as typed</b>")
        notifier.close()
        note = received.get(timeout=60)
    assert (note["title"], note["message"]) == ("s waits for release", "<b>as typed</b>")


def test_a_refusal_says_what_to_do_instead(desk):
    assert "member add NAME --role lab" in desk.stage(member="owner").json()["detail"]
    assert "use only a to z" in desk.post("owner", "holds", name="month end", tag="all").json()["detail"]
    assert "/openapi.json" in desk.send("owner", "GET", "experiments").json()["detail"]
