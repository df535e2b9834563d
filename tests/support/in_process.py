"""An HTTP client of an application in this process.

Starlette's `TestClient` changes threads sixteen times for a request, which costs more than most requests do.
"""

import asyncio
from contextlib import contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal


class Transport(httpx2.BaseTransport):
    def __init__(self, app, loop):
        # Uvicorn gives each request a `state`.
        self.asgi = httpx2.ASGITransport(lambda scope, *channels: app(scope | {"state": {}}, *channels))
        self.loop = loop

    def handle_request(self, request):
        request.read()
        return asyncio.run_coroutine_threadsafe(self.answer(request), self.loop).result()

    async def answer(self, request):
        response = await self.asgi.handle_async_request(request)
        body = httpx2.ByteStream(b"".join([chunk async for chunk in response.stream]))
        return httpx2.Response(response.status_code, headers=response.headers, stream=body)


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
