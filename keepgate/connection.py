"""Requests to the service, with every failure turned into an error that a user can act on."""

import contextlib
import hashlib
import os
import secrets
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import httpx2

from keepgate.errors import KeepgateError
from keepgate.home import DEFAULT_HOME, URL_FILE, whole_path

Json = dict[str, Any]
LOOPBACK = ("127.0.0.1", "::1", "localhost")
# Most callers stop within a screenful; those who go on want few round trips.
FIRST_PAGE, LATER_PAGES = 128, 1000


class ServiceError(KeepgateError):
    """The service refused. `problem` is its RFC 9457 answer."""

    def __init__(self, status: int, problem: Json) -> None:
        super().__init__(problem.get("detail") or problem.get("title") or f"the service answered {status}")
        self.status = status
        self.problem = problem


class Unreachable(KeepgateError):
    """No whole answer came. The request may or may not have taken effect."""


class Connection:
    """Safe to share between threads. Nothing is retried."""

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout: float = 30) -> None:
        token = (token or os.environ.get("KEEPGATE_TOKEN", "")).strip()
        if not token:
            raise KeepgateError(
                "no token: set KEEPGATE_TOKEN to the one from `keepgate init` or `keepgate member add`"
            )
        if not (token.isascii() and token.isprintable()):
            raise KeepgateError("KEEPGATE_TOKEN holds characters that no token has; copy it again")
        url = url or os.environ.get("KEEPGATE_URL") or _local_url()
        self.url = url.strip().rstrip("/").removesuffix("/v1")
        address = _parsed(self.url)
        self._http = httpx2.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"},
            timeout=timeout,
            # Loading the certificate authorities is the slowest part of a command, and plain HTTP needs none.
            verify=True if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy named in the environment must not be handed a token meant for this machine.
            trust_env=address.host not in LOOPBACK,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    @contextlib.contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        """A successful response whose body is still to be read. `options` are httpx2's."""
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise ServiceError(response.status_code, self._problem(response))
                yield response
        except httpx2.RequestError as error:
            raise Unreachable(
                f"no answer from {self.url} ({str(error) or type(error).__name__}); "
                "check that `keepgate serve` is running and that KEEPGATE_URL names it"
            ) from error

    def request(self, method: str, path: str, **options: Any) -> Any:
        """The answer's JSON, or None if it has no body."""
        with self.stream(method, path, **options) as response:
            try:
                return response.json() if response.read() else None
            except ValueError:
                raise ServiceError(response.status_code, self._problem(response)) from None

    def pages(self, path: str, **params: Any) -> Iterator[Json]:
        """Every item of a list, fetched a page at a time. Parameters that are None are left out."""
        limit = FIRST_PAGE
        while True:
            page = self.request("GET", path, params={"limit": limit} | given(params))
            yield from page["items"]
            if not page.get("next_cursor"):
                return
            params["cursor"], limit = page["next_cursor"], LATER_PAGES

    def download(self, path: str, *, sha256: str | None = None, **options: Any) -> bytes:
        with self.stream("GET", path, **options) as response:
            content = response.read()
        if sha256:
            _check_digest(path, hashlib.sha256(content).hexdigest(), sha256)
        return content

    def save(
        self,
        path: str,
        target: Path,
        *,
        sha256: str | None = None,
        progress: Callable[[int], None] = lambda size: None,
        **options: Any,
    ) -> None:
        """Download to `target`, which is replaced only once all of it has come."""
        target = target.resolve()
        if not target.parent.is_dir() or (target.exists() and not target.is_file()):
            raise KeepgateError(f"cannot write {target}: name a regular file in a folder that exists")
        partial = target.with_name(f".{secrets.token_hex(8)}.part")
        digest = hashlib.sha256()
        try:
            with partial.open("xb") as file, self.stream("GET", path, **options) as response:
                for chunk in response.iter_bytes():
                    digest.update(chunk)
                    file.write(chunk)
                    progress(file.tell())
            if sha256:
                _check_digest(path, digest.hexdigest(), sha256)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _problem(self, response: httpx2.Response) -> Json:
        response.read()
        with contextlib.suppress(ValueError):
            if isinstance(problem := response.json(), dict):
                return problem
        return {
            "detail": f"{self.url} answered {response.status_code} {response.reason_phrase}, "
            "but not as a Keepgate service does; check KEEPGATE_URL"
        }


def given(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def _local_url() -> str:
    home = whole_path(Path(os.environ.get("KEEPGATE_HOME") or DEFAULT_HOME))
    try:
        return (home / URL_FILE).read_text()
    except OSError:
        raise KeepgateError(
            "no service: set KEEPGATE_URL to its address, or run `keepgate serve` on this machine"
        ) from None


def _parsed(url: str) -> httpx2.URL:
    with contextlib.suppress(httpx2.InvalidURL):
        address = httpx2.URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address
    raise KeepgateError(f"KEEPGATE_URL is {url!r}; it should look like http://127.0.0.1:8765")


def _check_digest(path: str, found: str, expected: str) -> None:
    if found != expected:
        raise KeepgateError(f"{path} hashes to {found}, not to {expected}; it was damaged or replaced")
