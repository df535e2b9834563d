"""One API process, on uvicorn."""

import asyncio
import socket
import sys
from collections.abc import Callable

import uvicorn

from keepgate import startup
from keepgate.errors import KeepgateError
from keepgate_service.app import create_app
from keepgate_service.bootstrap import open_service
from keepgate_service.context import Service
from keepgate_service.operations.logs import configure_logs
from keepgate_service.operations.stores import prepare_stores
from keepgate_service.runs.verdicts import settle_all
from keepgate_service.settings import Settings

DEFAULT_PORT = 8765
SHUTDOWN_SECONDS = 10
# Longer than a proxy keeps an idle connection (Caddy two minutes, Google's load balancer ten), so that
# none is closed just as it is reused.
KEEP_ALIVE_SECONDS = 620
# Beside a thread that computes, another waits this long for the interpreter after each call to the database.
# At Python's own 5 ms, a heartbeat on PostgreSQL would take a tenth of a second.
SWITCH_SECONDS = 0.001
LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service, on_stop: Callable[[], None]) -> None:
        super().__init__(config)
        self._service = service
        self._on_stop = on_stop

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self._on_stop)
        self._service.bell.close()
        await super().shutdown(sockets)


def serve(
    settings: Settings,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    on_ready: Callable[[str], None] = lambda url: None,
    on_stop: Callable[[], None] = lambda: None,
) -> None:
    """Blocks until SIGINT or SIGTERM. Requests are answered from `on_ready(url)` until `on_stop` returns."""
    configure_logs(settings.log_level)
    service = open_service(settings)
    prepare_stores(service)
    settle_all(service)
    app = create_app(service)
    family, address = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise KeepgateError(
            f"cannot listen on {address}:{port} ({error.strerror}); choose another --port"
        ) from None
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    startup.loaded()
    sys.setswitchinterval(SWITCH_SECONDS)
    with listener:
        on_ready(_url(listener, address))
        _Server(config, service, on_stop).run([listener])


def _url(listener: socket.socket, address: str) -> str:
    """Where a client on this machine finds the service. "Every interface" is no address to connect to."""
    bound, port = listener.getsockname()[:2]
    return f"http://{LOOPBACK_OF.get(bound, address)}:{port}"
