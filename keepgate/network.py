"""How a request reaches the service: its proxy, the certificates that it trusts, and a slow answer."""

import contextlib
import ipaddress
import os
import socket
import ssl
import urllib.request
from collections.abc import Iterator

import httpx2

from keepgate.errors import KeepgateError


def parse_address(url: str) -> httpx2.URL:
    with contextlib.suppress(httpx2.InvalidURL):
        address = httpx2.URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address
    raise KeepgateError(f"KEEPGATE_URL is {url!r}; it should look like http://127.0.0.1:8765")


def is_this_machine(host: str) -> bool:
    name = host.rstrip(".")
    if name in ("localhost", socket.gethostname().lower()) or name.endswith(".localhost"):
        return True
    with contextlib.suppress(ValueError):
        number = ipaddress.ip_address(name)
        return number.is_loopback or number.is_unspecified
    return False


def proxy_for(address: httpx2.URL) -> str | None:
    """A proxy can read a plain HTTP request, token and all, so only KEEPGATE_PROXY sends one through it.

    HTTPS passes a proxy in a tunnel, and follows the usual variables.
    """
    proxy = os.environ.get("KEEPGATE_PROXY")
    is_tunnelled = address.scheme == "https" and not is_this_machine(address.host)
    if not proxy and is_tunnelled and not urllib.request.proxy_bypass(address.netloc.decode()):
        named = urllib.request.getproxies()
        proxy = named.get("https") or named.get("all")
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted(address: httpx2.URL) -> ssl.SSLContext:
    if address.scheme == "http":
        # Loading the certificate authorities is the slowest part of a command, and plain HTTP needs none.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise KeepgateError(
            f"cannot read certificates from SSL_CERT_FILE, {os.environ.get('SSL_CERT_FILE')} "
            f"({error.strerror}); point it at a PEM file, or unset it"
        ) from None


def open_client(address: httpx2.URL, token: str, timeout: float) -> httpx2.Client:
    unusable = "the proxy that KEEPGATE_PROXY, HTTPS_PROXY or ALL_PROXY names"
    try:
        return httpx2.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"},
            timeout=timeout,
            verify=_trusted(address),
            proxy=proxy_for(address),
            trust_env=False,
        )
    # Neither message quotes the proxy's address, which may hold a password.
    except ImportError:
        raise KeepgateError(
            f"{unusable} speaks SOCKS: pip install 'httpx2[socks]', or add {address.host} to NO_PROXY"
        ) from None
    except (ValueError, httpx2.InvalidURL):
        raise KeepgateError(f"{unusable} must be an http://, https:// or socks5:// address") from None


def late_answer(accepted: httpx2.Response) -> httpx2.Response:
    """The real answer in a 202, by which the service keeps a slow request alive: spaces, status and body."""
    chunks, read = accepted.iter_bytes(), b""
    while b"\n" not in read and (chunk := next(chunks, b"")):
        read += chunk
    status, _, begun = read.lstrip().partition(b"\n")

    class Rest(httpx2.SyncByteStream):
        def __iter__(self) -> Iterator[bytes]:
            yield begun
            yield from chunks

        def close(self) -> None:
            accepted.close()

    if not status.isdigit():
        accepted.close()
        raise httpx2.ReadError("the answer broke off before its status")
    return httpx2.Response(int(status), stream=Rest(), request=accepted.request)
