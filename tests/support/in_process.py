"""An HTTP client of an application in this process.

Starlette's `TestClient` changes threads sixteen times for a request, which costs more than most requests do.
The client's own ASGI transport tries to import Trio's helpers for each.
"""

import asyncio
from contextlib import contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal


class Transport(httpx2.BaseTransport):
    def __init__(self, app, loop):
        self.app, self.loop = app, loop

    def handle_request(self, request):
        url, sent = request.url, []
        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1",
            "method": request.method,
            "scheme": url.scheme,
            "path": url.path,
            "raw_path": url.raw_path.partition(b"?")[0],
            "query_string": url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
            "server": (url.host, url.port),
            "client": ("127.0.0.1", 123),
            "state": {},
        }
        unread = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": request.read()})

        async def send(message):
            sent.append(message)

        asyncio.run_coroutine_threadsafe(self.app(scope, unread.get, send), self.loop).result()
        start, *parts = sent
        body = httpx2.ByteStream(b"".join(part.get("body", b"") for part in parts))
        return httpx2.Response(start["status"], headers=start["headers"], stream=body)


@contextmanager
def serving(app):
    """Runs the application on one event loop, as a server does. Gives a client, which has it as `app`."""
    with (
        start_blocking_portal(backend_options={"use_uvloop": True}) as portal,
        portal.wrap_async_context_manager(app.router.lifespan_context(app)),
    ):
        transport = Transport(app, portal.call(asyncio.get_running_loop))
        with httpx2.Client(transport=transport, base_url="http://testserver", follow_redirects=True) as http:
            http.app = app
            yield http
