"""Notifications through Apprise. Each endpoint has a thread of its own, so a dead one delays nothing."""

import logging
import queue
import threading
from contextlib import suppress

BACKLOG = 256
# These read markup and mentions in what Apprise sends them as plain text.
CHATS = ("Discord", "Fluxer", "Guilded", "Mattermost", "Revolt", "Zulip")
ZERO_WIDTH_SPACE = "\u200b"

log = logging.getLogger(__name__)

Outbox = queue.Queue[tuple[str, str] | None]


class Notifier:
    def __init__(self, urls: list[str]) -> None:
        self._outboxes = [Outbox(BACKLOG) for _ in urls]
        for place, (url, outbox) in enumerate(zip(urls, self._outboxes, strict=True), 1):
            threading.Thread(target=_deliver, args=(place, url, outbox), name="notify", daemon=True).start()

    def send(self, title: str, body: str) -> None:
        self._post((title, body))

    def close(self) -> None:
        self._post(None)

    def _post(self, message: tuple[str, str] | None) -> None:
        for outbox in self._outboxes:
            # What a dead endpoint misses is still in the inbox.
            with suppress(queue.Full):
                outbox.put_nowait(message)


def _deliver(place: int, url: str, outbox: Outbox) -> None:
    import apprise
    from apprise.conversion import text_to_markdown

    # These URLs hold secrets, so the log names them by their place in the list.
    endpoint = apprise.Apprise()
    if not endpoint.add(url):
        log.error("URL %d of KEEPGATE_NOTIFY is not one that Apprise knows", place)
        return
    plugin = endpoint[0]
    if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
        plugin.overflow_mode = apprise.OverflowMode.TRUNCATE
    # Apprise escapes text only for a service that it sends Markdown, and leaves mentions alone.
    is_escaped = plugin.resolve_format(apprise.NotifyFormat.TEXT) == apprise.NotifyFormat.MARKDOWN
    is_chat = is_escaped or str(plugin.service_name) in CHATS

    def as_text(text: str) -> str:
        if is_chat and not is_escaped:
            text = text_to_markdown(text)  # type: ignore[no-untyped-call]
        return text.replace("@", f"@{ZERO_WIDTH_SPACE}") if is_chat else text

    while message := outbox.get():
        title, body = map(as_text, message)
        if not endpoint.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT):
            log.warning("URL %d of KEEPGATE_NOTIFY did not take a notification", place)
