"""The queue at the service's door, and the checking of the tokens of those that wait in it."""

import asyncio

import pytest
from starlette.requests import Request

from keepgate_service import turns, web
from keepgate_service.errors import Unauthorized
from tests.support.desk import ok


def test_requests_go_in_order_and_one_that_hangs_holds_nobody_up():
    began, others_ended = [], asyncio.Event()

    async def app(scope, _receive, _send):
        began.append((scope["path"], [each["path"] for each in scope["queue"]]))
        await (others_ended.wait() if scope["path"] == "/hangs" else asyncio.sleep(0))

    async def crowd():
        door = turns.Turns(app, at_once=1)
        paths = ("/first", "/hangs", "/gives-up", "/last")
        first, hangs, gives_up, last = (
            asyncio.create_task(door({"type": "http", "path": path}, None, None)) for path in paths
        )
        await first
        gives_up.cancel()
        await last
        others_ended.set()
        await hangs

    asyncio.run(crowd())
    assert [path for path, _ in began] == ["/first", "/hangs", "/last"]
    assert "/last" in began[1][1] and began[2][1] == []


def test_pages_and_heartbeats_pass_the_crowd_but_cannot_starve_it():
    began = []

    async def app(scope, _receive, _send):
        began.append(scope["path"])
        await asyncio.sleep(0)

    async def crowd():
        door = turns.Turns(app, at_once=1)

        async def ask(path, times=1):
            for _ in range(times):
                await door({"type": "http", "path": path}, None, None)

        others = (ask(f"/v1/runs/{number}") for number in range(4))
        await asyncio.gather(*others, ask("/v1/pods/a/heartbeat"), ask("/page", times=3))

    asyncio.run(crowd())
    assert " ".join(path.rpartition("/")[2] for path in began) == "0 1 heartbeat page 2 page 3 page"


def arrives(desk, member, queue=()):
    headers = [(b"authorization", f"Bearer {desk.tokens[member]}".encode())]
    return {"type": "http", "app": desk.http.app, "headers": headers, "queue": queue}


def caller(scope):
    return asyncio.run(web.identify(Request(scope))).name


def test_a_check_made_in_the_queue_serves_only_that_request_and_only_briefly(desk, monkeypatch):
    monkeypatch.setattr(web, "CHECK_LASTS_SECONDS", 60)
    ok(desk.send("owner", "DELETE", "members/pod-1"))
    revoked, prompt, late = (arrives(desk, member) for member in ("pod-1", "lab-a", "lab-a"))
    assert caller(arrives(desk, "lab-b", [revoked, prompt, late])) == "lab-b"
    ok(desk.send("owner", "DELETE", "members/lab-a"))

    assert caller(prompt) == "lab-a"
    for scope in (revoked, prompt, arrives(desk, "lab-a")):
        with pytest.raises(Unauthorized):
            caller(scope)
    monkeypatch.setattr(web, "CHECK_LASTS_SECONDS", 0)
    with pytest.raises(Unauthorized):
        caller(late)
