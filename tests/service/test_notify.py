"""A lab's words reach a chat as words, and within its limit."""

import json
import queue

import pytest
import requests

from keepgate_service.notify import Notifier

CHATS = {
    f"discord://{'1' * 24}/{'t' * 64}": ("content", 2000),
    f"mmost://127.0.0.1/{'t' * 26}": ("text", 4000),
    f"rocket://{'a' * 17}%2F{'b' * 48}@127.0.0.1/": ("text", 1000),
}


@pytest.mark.parametrize("url", CHATS, ids=lambda url: url.partition(":")[0])
def test_links_and_mentions_stay_text_and_a_long_message_is_cut(monkeypatch, url):
    sent = queue.Queue()

    def send(session, request, **options):
        sent.put(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 200, b"{}"
        return response

    monkeypatch.setattr(requests.Session, "send", send)
    notifier = Notifier([url])
    notifier.send("s waits for review", "[sign in](https://lab.example) @channel " + "long " * 2000)
    notifier.close()
    field, limit = CHATS[url]
    text = sent.get(timeout=60)[field]
    assert (r"\[sign in\]" in text, "@channel" in text, len(text) <= limit) == (True, False, True)
