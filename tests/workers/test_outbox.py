"""Only the service's own word ends a result's wait, whatever else answers at its address."""

import itertools

import pytest

from keepgate.client import Client
from keepgate_workers import outbox as outbox_module
from keepgate_workers.outbox import Outbox, Parcel
from tests.support.canned import Canned

TAKEN = {"report": (200, b'{"stop": [], "lost": []}'), "confirm": (204, b"")}
NOT_THE_SERVICE = [
    *[(status, b"<html>a proxy's page</html>") for status in (200, 302, 400, 401, 403, 404, 410, 413, 502)],
    (200, b""),
    (200, b"{}"),
    (404, b'{"detail": "Not Found"}'),
    (409, b'{"type": "about:blank", "title": "Conflict", "status": 409}'),
    (404, b'{"type": "urn:keepgate:http", "detail": "there is no such route"}'),
    (401, b'{"type": "urn:keepgate:unauthorized", "detail": "another lab"}'),
]


def deliver(folder, route, *answers):
    """The refusals that the parcel met, and how often it was sent."""
    refusals = []
    with Canned(*answers) as server, Client(server.url, "token") as client:
        outbox = Outbox(client, folder)
        outbox.post(Parcel("claim", route, b"result", {}, refused=refusals.append))
        assert outbox.drain(30)
    return [str(refusal) for refusal in refusals], [body for *_, body in server.seen].count(b"result")


@pytest.mark.parametrize("route", TAKEN)
def test_a_result_outlasts_every_answer_that_is_not_the_services(tmp_path, monkeypatch, route):
    monkeypatch.setattr(outbox_module, "pauses", lambda: itertools.repeat(0))
    assert deliver(tmp_path, route, *NOT_THE_SERVICE, TAKEN[route]) == ([], len(NOT_THE_SERVICE) + 1)


def test_the_services_own_refusal_drops_a_result(tmp_path):
    refusal = (409, b'{"type": "urn:keepgate:superseded", "detail": "taken over"}')
    assert deliver(tmp_path, "report", refusal) == (["taken over"], 1)


def test_results_that_the_service_keeps_failing_at_rest_on_disk_and_let_others_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox_module, "pauses", lambda: itertools.repeat(0))
    fault = (500, b'{"type": "urn:keepgate:internal", "detail": "the service has a fault"}')
    with Canned(fault, fault, fault, TAKEN["report"]) as server, Client(server.url, "token") as client:
        outbox = Outbox(client, tmp_path)
        for claim, body in (("bad", b"first"), ("bad", b"last"), ("good", b"other")):
            outbox.post(Parcel(claim, "report", body, {}))
        assert outbox.drain(30) and not outbox.is_empty
        assert Outbox(client, tmp_path).drain(30)
    assert [body for *_, body in server.seen] == [b"first"] * 3 + [b"other", b"first", b"last"]
