"""Bodies that come in parts, and downloads that start in the middle."""

import httpx2
import pytest

from keepgate import connection
from keepgate.canonical import sha256_hex
from keepgate.upload import Body
from keepgate_service import late_answers, uploads
from tests.support.desk import code, ok

MODEL = bytes(range(256)) * 4
DIGEST = sha256_hex(MODEL)


@pytest.fixture
def claim(desk):
    desk.launch()
    return desk.pod().claim()


def part(desk, start, end, member="pod-1", content=MODEL):
    return desk.send(member, "PUT", f"uploads/{DIGEST}/{start}", content=content[start:end])


def finish(desk, claim):
    headers = {"Keepgate-Body": f"{DIGEST} {len(MODEL)}"}
    return desk.send("pod-1", "PUT", f"claims/{claim['id']}/files/{DIGEST}", headers=headers)


def test_parts_may_repeat_overlap_and_come_in_any_order(desk, claim):
    for start, end in [(700, 1024), (0, 300), (0, 300), (200, 500)]:
        ok(part(desk, start, end))
    ok(part(desk, 500, 700, member="pod-2"))
    assert code(finish(desk, claim)) == "incomplete"
    assert ok(desk.send("pod-1", "GET", f"uploads/{DIGEST}")) == {"received": 500}
    ok(part(desk, 500, 800))
    ok(finish(desk, claim))
    assert desk.service.blobs.read(DIGEST) == MODEL
    assert len(list(desk.service.parts.listed())) == 1


def test_damaged_parts_are_dropped_and_limits_hold(desk, claim, monkeypatch):
    ok(part(desk, 0, 1024, content=MODEL[::-1]))
    assert code(finish(desk, claim)) == "damaged"
    assert code(finish(desk, claim)) == "incomplete"
    assert code(part(desk, 0, 10, member="viewer"), 403)
    assert code(desk.send("pod-1", "PUT", f"uploads/{DIGEST}/{2**50}", content=b"x"), 413)
    ok(part(desk, 0, 10))
    monkeypatch.setattr(uploads, "ABANDONED_SECONDS", -1)
    uploads.clear_abandoned(desk.service)
    assert list(desk.service.parts.listed()) == []
    desk.service.settings.max_upload_bytes = 1000
    assert code(finish(desk, claim), 413)


def test_a_download_gives_the_range_that_is_asked_for(desk):
    desk.decide()
    path = f"runs/{desk.runs()[0]['id']}/model"
    whole = desk.send("viewer", "GET", path).content
    for span, status, expected in [
        ("3-", 206, whole[3:]),
        ("2-4", 206, whole[2:5]),
        ("-2", 206, whole[-2:]),
        ("0-1,3-4", 200, whole),
        ("999-", 416, b""),
    ]:
        response = desk.send("viewer", "GET", path, headers={"Range": f"bytes={span}"})
        assert (response.status_code, response.content) == (status, expected)


def pods_client(desk, monkeypatch, part_bytes):
    monkeypatch.setitem(desk.http.headers, "Authorization", f"Bearer {desk.tokens['pod-1']}")
    monkeypatch.setattr(connection, "open_client", lambda *_: desk.http)
    monkeypatch.setattr(connection, "PART_BYTES", part_bytes)
    return connection.Connection("http://127.0.0.1", "unused")


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_client_reads_a_slow_answer_or_refusal_as_it_does_a_quick_one(desk, claim, monkeypatch, is_slow):
    monkeypatch.setattr(late_answers, "QUIET_SECONDS", 0 if is_slow else 60)
    statuses = []
    monkeypatch.setitem(
        desk.http.event_hooks, "response", [lambda answer: statuses.append(answer.status_code)]
    )
    client = pods_client(desk, monkeypatch, part_bytes=600)
    with client.stream("PUT", f"/v1/claims/{claim['id']}/files/{DIGEST}", content=MODEL) as response:
        assert response.status_code == 204
    assert statuses == ([202, 200, 204, 204, 202] if is_slow else [409, 200, 204, 204, 204])
    assert desk.service.blobs.read(DIGEST) == MODEL


def test_parts_that_go_at_once_arrive_whole_though_one_is_lost_and_sent_again(desk, claim, monkeypatch):
    offsets, progress = [], []

    def lose_one(request):
        if request.method == "PUT" and "/uploads/" in request.url.path:
            offsets.append(offset := int(request.url.path.rpartition("/")[2]))
            if offset == 600 and offsets.count(600) == 1:
                raise httpx2.ConnectError("lost")

    monkeypatch.setitem(desk.http.event_hooks, "request", [lose_one])
    body = Body(MODEL, progress=lambda sent, _: progress.append(sent))
    client = pods_client(desk, monkeypatch, part_bytes=100)
    client.request("PUT", f"/v1/claims/{claim['id']}/files/{DIGEST}", content=body)
    assert desk.service.blobs.read(DIGEST) == MODEL
    assert sorted(offsets) == sorted([*range(0, len(MODEL), 100), 600])
    assert progress == [*range(100, len(MODEL), 100), len(MODEL)]
