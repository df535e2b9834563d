"""Requests to the service, with every failure turned into an error that a user can act on."""

import contextlib
import hashlib
import os
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO, Self

import httpx2

from keepgate.errors import KeepgateError
from keepgate.failed_requests import (
    PROBLEM_PREFIX,
    TRANSFER_OUTAGE_SECONDS,
    Patience,
    ServiceError,
    Unreachable,
    is_too_large_for_proxy,
)
from keepgate.files import digest_of
from keepgate.home import DEFAULT_HOME, URL_FILE, whole_path
from keepgate.network import late_answer, open_client, parse_address
from keepgate.upload import BODY_HEADER, Body
from keepgate.wording import brief

Json = dict[str, Any]
# Most callers stop within a screenful; those who go on want few round trips.
FIRST_PAGE, LATER_PAGES = 128, 1000
# nginx takes bodies of up to 1 MiB unless it is told otherwise.
PART_BYTES, SMALLEST_PART_BYTES = 2**20, 2**13
PARTS_ALONE, PARTS_AT_ONCE = 4, 3
# Parts stay smaller for this long after a proxy refused one, since its limit may be raised.
SHRUNK_SECONDS = 300
# How long the service may take to put a body's parts together.
JOINING_SECONDS = 3600


class Connection:
    """Safe to share between threads. Nothing is retried but the parts of a transfer that is under way."""

    def __init__(self, url: str | None = None, token: str | None = None, *, timeout: float = 30) -> None:
        token = (token or os.environ.get("KEEPGATE_TOKEN", "")).strip()
        if not token:
            raise KeepgateError(
                "no token: set KEEPGATE_TOKEN to the one from `keepgate init` or `keepgate member add`",
                code="not_configured",
            )
        if not (token.isascii() and token.isprintable()):
            raise KeepgateError(
                "KEEPGATE_TOKEN holds characters that no token has; copy it again", code="not_configured"
            )
        url = url or os.environ.get("KEEPGATE_URL") or _local_url()
        self.url = url.strip().rstrip("/").removesuffix("/v1")
        self._http = open_client(parse_address(self.url), token, timeout)
        self._part_bytes, self._shrunk_until = PART_BYTES, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    @contextlib.contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        """A successful response whose body is still to be read. `options` are httpx2's.

        A `content` of bytes, text, a `Path` or a `Body` goes in parts if it is large.
        """
        content = options.get("content")
        content = content.encode() if isinstance(content, str) else content
        body = Body(content) if isinstance(content, bytes | Path) else content
        with self._reaching():
            if isinstance(body, Body):
                response = self._send_body(method, path, body, options)
            else:
                response = self._send(method, path, **options)
            with contextlib.closing(response):
                yield response

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx2.RequestError as error:
            raise Unreachable(
                f"no answer from {self.url} ({str(error) or type(error).__name__}); "
                "check that `keepgate serve` is running and that KEEPGATE_URL names it"
            ) from error

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            request = self._http.build_request(method, path, **options)
        except UnicodeEncodeError as error:
            raise KeepgateError(f"`{brief(error.object)}` is not UTF-8 text; type it again") from None
        except httpx2.InvalidURL as error:
            raise KeepgateError(f"a name or a filter cannot be sent: {error}") from None
        response = self._http.send(request, stream=True)
        if response.status_code == HTTPStatus.ACCEPTED and BODY_HEADER in response.request.headers:
            response = late_answer(response)
        if not response.is_success:
            raise self._error(response)
        return response

    def _send_body(self, method: str, path: str, body: Body, options: Json) -> httpx2.Response:
        """Whole if it fits in a part. Parts shrink for as long as a proxy finds them too large."""
        part_bytes = self._part_bytes if time.monotonic() < self._shrunk_until else PART_BYTES
        while True:
            try:
                if body.size > part_bytes:
                    return self._send_in_parts(method, path, body, part_bytes, options)
                response = self._send(
                    method, path, **options | {"content": b"".join(body.parts(0, part_bytes))}
                )
                body.progress(body.size, body.size)
                return response
            except ServiceError as error:
                refused = min(part_bytes, body.size)
                if not is_too_large_for_proxy(error) or refused <= SMALLEST_PART_BYTES:
                    raise
                part_bytes = self._part_bytes = refused // 2
                self._shrunk_until = time.monotonic() + SHRUNK_SECONDS

    def _send_in_parts(
        self, method: str, path: str, body: Body, part_bytes: int, options: Json
    ) -> httpx2.Response:
        headers = options.get("headers", {}) | {BODY_HEADER: f"{body.digest()} {body.size}"}
        options = {"timeout": JOINING_SECONDS} | options | {"content": b"", "headers": headers}
        # The request goes first, so that one that is refused or needless costs no upload.
        try:
            return self._send(method, path, **options)
        except ServiceError as error:
            if error.code != "incomplete":
                raise
        upload = f"/v1/uploads/{body.digest()}"
        self._put_parts(upload, body, self.request("GET", upload)["received"], part_bytes)
        return self._send(method, path, **options)

    def _put_parts(self, upload: str, body: Body, start: int, part_bytes: int) -> None:
        """A few are under way at once. Only this thread waits to retry, so Ctrl-C ends that wait."""

        def put(offset: int, part: bytes) -> None:
            with self._reaching():
                self._send("PUT", f"{upload}/{offset}", content=part).read()

        def finish(offset: int, part: bytes, attempt: Future[None]) -> None:
            patience = Patience()
            while True:
                try:
                    attempt.result()
                    return body.progress(offset + len(part), body.size)
                except KeepgateError as error:
                    patience.wait_after(error)
                    attempt = pool.submit(put, offset, part)

        under_way: deque[tuple[int, bytes, Future[None]]] = deque()
        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            for number, part in enumerate(body.parts(start, part_bytes)):
                offset = start + number * part_bytes
                under_way.append((offset, part, pool.submit(put, offset, part)))
                # The first parts go alone, since a proxy may find them too large.
                while len(under_way) >= (PARTS_AT_ONCE if number >= PARTS_ALONE else 1):
                    finish(*under_way.popleft())
            for each in under_way:
                finish(*each)

    def request(self, method: str, path: str, **options: Any) -> Any:
        """The answer's JSON, or None if it has no body."""
        with self.stream(method, path, **options) as response:
            try:
                return response.json() if response.read() else None
            except ValueError:
                raise self.foreign_answer(response) from None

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
        outage_seconds: float = TRANSFER_OUTAGE_SECONDS,
        **options: Any,
    ) -> None:
        """Download to `target`, which is replaced only once all of it has come.

        Once begun, it resumes after an outage of up to `outage_seconds`. `progress` may raise to end it.
        """
        named, target = target, target.resolve()
        if not target.parent.is_dir() or (named.exists() and (not named.is_file() or _is_stream(named))):
            raise KeepgateError(f"cannot write {named}: name a regular file in a folder that exists")
        partial = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with partial.open("x+b") as file:
                patience, furthest = Patience(outage_seconds), 0
                while True:
                    try:
                        self._append(path, file, progress, options)
                        break
                    except KeepgateError as error:
                        if file.tell() > furthest:
                            patience, furthest = Patience(outage_seconds), file.tell()
                        if not furthest:
                            raise
                        patience.wait_after(error)
                        progress(file.tell())
            if sha256:
                _check_digest(path, digest_of(partial), sha256)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _append(self, path: str, file: BinaryIO, progress: Callable[[int], None], options: Json) -> None:
        """Fetch what the file still lacks, or all of it again from a route that cannot resume."""
        rest = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
        with self.stream("GET", path, **options | {"headers": options.get("headers", {}) | rest}) as response:
            # Truncating even an empty file makes ext4 write all of it to the disk when it is closed.
            if rest and response.status_code != HTTPStatus.PARTIAL_CONTENT:
                file.truncate(file.seek(0))
            for chunk in response.iter_bytes():
                file.write(chunk)
                progress(file.tell())

    def foreign_answer(self, response: httpx2.Response) -> ServiceError:
        """The error for an answer that came from something else, such as a proxy in front of the service."""
        detail = (
            f"{self.url} answered {response.status_code} {response.reason_phrase}, "
            "but not as a Keepgate service does; check KEEPGATE_URL"
        )
        return ServiceError(response.status_code, {"detail": detail})

    def _error(self, response: httpx2.Response) -> ServiceError:
        response.read()
        with contextlib.suppress(ValueError):
            problem = response.json()
            if isinstance(problem, dict) and str(problem.get("type")).startswith(PROBLEM_PREFIX):
                return ServiceError(response.status_code, problem)
        return self.foreign_answer(response)


def given(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def _local_url() -> str:
    home = whole_path(Path(os.environ.get("KEEPGATE_HOME") or DEFAULT_HOME))
    try:
        return (home / URL_FILE).read_text()
    except OSError:
        raise KeepgateError(
            "no service: set KEEPGATE_URL to its address, or run `keepgate serve` on this machine",
            code="not_configured",
        ) from None


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which may lead to a file that the shell is appending to."""
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return True
    return path.is_symlink() and _is_stream(path.parent / path.readlink())


def _check_digest(path: str, found: str, expected: str) -> None:
    if found != expected:
        raise KeepgateError(f"{path} hashes to {found}, not to {expected}; it was damaged or replaced")
