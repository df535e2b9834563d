"""The Python client. Each method is one route of the API, and returns that route's JSON."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from keepgate.connection import Connection, Json, given
from keepgate.errors import KeepgateError
from keepgate.failed_requests import ServiceError, Unreachable, is_transient
from keepgate.progress import Progress, unwatched
from keepgate.sheet.reading import SHEET_SUFFIXES, read_head, text_of
from keepgate.upload import DATASET_FIELDS, Body, multipart

__all__ = ["Client", "ServiceError", "Unreachable"]

ENDED = ("decided", "withdrawn", "not_fit")
# How long `wait` puts up with a service that is restarting.
OUTAGE_SECONDS = 60


def route(*segments: str | int) -> str:
    """A path under /v1 in which no name can reach another route."""
    for segment in map(str, segments):
        if "/" in segment or not segment.strip("."):
            raise KeepgateError(f"{segment!r} is not a name; give the name that the service knows it by")
    return "/v1/" + "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)


class Client(Connection):
    """`url` and `token` default to KEEPGATE_URL and KEEPGATE_TOKEN."""

    def _get(self, *segments: str | int, **params: Any) -> Json:
        return dict(self.request("GET", route(*segments), params=given(params)))

    def _post(self, *segments: str | int, **body: Any) -> Json:
        # Escaped to ASCII, so that an argument that is not Unicode gets the service's refusal, not a crash.
        content, headers = json.dumps(given(body)), {"Content-Type": "application/json"}
        return dict(self.request("POST", route(*segments), content=content, headers=headers))

    # Members and keys

    def me(self) -> Json:
        return self._get("me")

    def sign_in_link(self, page: str = "/") -> Json:
        """With `url`, which opens a page of the dashboard signed in as this member, once."""
        link = self._post("sign-in-links")
        path, secret = link["path"].split("#")
        query = "" if page == "/" else f"?next={quote(page)}"
        return link | {"url": f"{self.url}{path}{query}#{secret}"}

    def members(self) -> Iterator[Json]:
        return self.pages(route("members"))

    def add_member(self, name: str, role: str, passphrase: str | None = None) -> Json:
        """A worker or an owner needs the passphrase."""
        return self._post("members", name=name, role=role, passphrase=passphrase)

    def replace_token(self, name: str, passphrase: str | None = None) -> Json:
        return self._post("members", name, "token", passphrase=passphrase)

    def revoke_member(self, name: str) -> Json:
        return dict(self.request("DELETE", route("members", name)))

    def change_passphrase(self, passphrase: str, new_passphrase: str) -> Json:
        return self._post("keys", "change", passphrase=passphrase, new_passphrase=new_passphrase)

    def recover_passphrase(self, recovery_code: str, new_passphrase: str) -> Json:
        return self._post("keys", "recover", recovery_code=recovery_code, new_passphrase=new_passphrase)

    # Datasets

    def add_dataset(
        self, name: str, *files: str | Path, progress: Progress = unwatched, **options: Any
    ) -> Json:
        """The options are those of `keepgate dataset add`, such as `label`, `training`, `masks` and `rows`.

        `subset` is a list of NAME=WHAT. `progress` is told the stage, and how much of it is done out of how
        much (0 if unknown).
        """
        fields = {field: options.pop(field, None) for field in DATASET_FIELDS} | {"files": files}
        headers, body = multipart(fields, lambda sent, total: progress("uploading", sent, total))
        with self.stream(
            "POST",
            route("datasets"),
            params=given({"name": name, **options}),
            headers=headers | {"Accept": "application/x-ndjson"},
            content=body,
            timeout=3600,
        ) as response:
            for event in map(json.loads, response.iter_lines()):
                if "dataset" in event:
                    return dict(event["dataset"])
                if "problem" in event:
                    raise ServiceError(event["problem"]["status"], event["problem"])
                progress(event["stage"], event["done"], event["total"])
        raise Unreachable(f"the service broke off while building {name}; see its log, and add it again")

    def vouch_for_dataset(self, name: str, passphrase: str) -> Json:
        return self._post("datasets", name, "vouch", passphrase=passphrase)

    def dataset(self, name: str) -> Json:
        return self._get("datasets", name)

    def datasets(self) -> Iterator[Json]:
        return self.pages(route("datasets"))

    def board(self, dataset: str, metric: str | None = None, limit: int | None = None) -> Json:
        """The best arms on a dataset so far, by its main metric unless another is named."""
        return self._get("datasets", dataset, "board", metric=metric, limit=limit)

    # Sheets

    def stage(self, sheet: str | Json | Path, reason: str | None = None, *, dry_run: bool = False) -> Json:
        """Stage a sheet's text, a dict, or the file at a `Path`. With a reason, amend the sheet.

        A folder of code that it names goes with it: from the file's folder, or else the working one.
        A dry run gives the same answer, and records nothing.
        """
        options = {"reason": reason, "dry_run": dry_run or None}
        if isinstance(sheet, dict):
            sheet = json.dumps(sheet, indent=1, ensure_ascii=False)
        if isinstance(sheet, str):
            if "\n" not in sheet and sheet.endswith(SHEET_SUFFIXES):
                raise KeepgateError(f"a string is taken as a sheet's text; for a file, pass Path({sheet!r})")
            return self._post("sheets", text=sheet, code=self._send_code(sheet, Path("sheet")), **options)
        text = text_of(read_head(sheet), str(sheet))
        code = self._send_code(text, sheet)
        return self._post("sheets", text=text, filename=sheet.name, code=code, **options)

    def _send_code(self, text: str, sheet_file: Path) -> Json | None:
        # Most sheets have no code, and need not wait for the parser's imports.
        if not re.search(r"predict\W*:", text):
            return None
        from keepgate.labcode.package import package_of

        with tempfile.TemporaryDirectory() as scratch:
            if not (package := package_of(text, sheet_file, Path(scratch))):
                return None
            for digest, path in package.files.items():
                self.request("PUT", route("code", digest), content=Body(path, digest=digest))
        return package.pins.model_dump()

    def code(self, name: str, revision: int | None = None) -> Json:
        """The files, dependencies and commands of a sheet's own code."""
        return self._get("sheets", name, "code", revision=revision)

    def code_file(self, name: str, path: str, revision: int | None = None) -> bytes:
        params = given({"path": path, "revision": revision})
        return self.download(route("sheets", name, "code", "file"), params=params)

    def code_diff(self, name: str, old: int | None = None, new: int | None = None) -> Json:
        return self._get("sheets", name, "code", "diff", old=old, new=new)

    def save_code(self, name: str, folder: str | Path, revision: int | None = None) -> Json:
        """Unpack a sheet's code into a new folder. Returns what `code` does."""
        if Path(folder).exists():
            raise KeepgateError(f"{folder} exists already; name a new folder")
        code = self.code(name, revision)
        with tempfile.TemporaryDirectory() as scratch:
            archive, path = Path(scratch, "code.tar"), route("sheets", name, "code", "archive")
            self.save(path, archive, sha256=code["archive"], params={"revision": code["revision"]})
            shutil.unpack_archive(archive, folder, filter="data")
        return code

    def sheet(self, name: str) -> Json:
        return self._get("sheets", name)

    def sheet_file(self, name: str) -> str:
        """The sheet as it was written, with no derived value, to change and stage again."""
        return self.download(route("sheets", name, "file")).decode()

    def sheets(self, **filters: Any) -> Iterator[Json]:
        """Filters: state, lab, verdict, dataset, tag, setting, q, sort, order."""
        return self.pages(route("sheets"), **filters)

    def diff(self, name: str, old: int | None = None, new: int | None = None) -> Json:
        return self._get("sheets", name, "diff", old=old, new=new)

    def compare(self, old: str, new: str) -> Json:
        """What differs between two sheets."""
        return self._get("sheets", old, "diff", new)

    def report(self, name: str) -> str:
        """A decided sheet as one page of Markdown."""
        return self.download(route("sheets", name, "report")).decode()

    def withdraw(self, name: str, reason: str | None = None) -> Json:
        return self._post("sheets", name, "withdraw", reason=reason)

    def invite(self, name: str, reviewer: str | None = None) -> Json:
        return self._post("sheets", name, "invites", name=reviewer)

    def review(
        self,
        name: str,
        verdict: str,
        *,
        measures: str,
        computable: str,
        reachable: str,
        timely: str,
        digest: str | None = None,
        comment: str | None = None,
        builds_on: dict[str, str] | None = None,
    ) -> Json:
        """With the `digest` and `builds_on` that were read, it is refused if a sheet was amended since."""
        answers = {"measures": measures, "computable": computable, "reachable": reachable, "timely": timely}
        read = {"digest": digest, "builds_on": builds_on or {}}
        return self._post("sheets", name, "reviews", verdict=verdict, comment=comment, **read, **answers)

    def wait(
        self, name: str, timeout: float | None = None, seen: Callable[[Json], None] = lambda sheet: None
    ) -> Json:
        """The sheet, once it is decided, withdrawn or found not fit. `seen` is shown it after each look."""
        started = answered = time.monotonic()
        state = None
        while True:
            asked = time.monotonic()
            try:
                sheet = self.sheet(name)
                seen(sheet)
                state, answered = sheet["state"], time.monotonic()
                if state in ENDED:
                    return sheet
            except (Unreachable, ServiceError) as error:
                if not is_transient(error) or not state or time.monotonic() - answered > OUTAGE_SECONDS:
                    raise
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise KeepgateError(f"{name} is still {state} after {timeout:g} s", code="timeout")
            # A service that is slow to answer is busy, so it is asked less often.
            time.sleep(min(2, 0.1 + waited / 50 + 4 * (time.monotonic() - asked)))

    # The owner's

    def inbox(self) -> Json:
        return self._get("inbox")

    def release(self, name: str, phrase: str, passphrase: str) -> Json:
        return self._post("sheets", name, "release", phrase=phrase, passphrase=passphrase)

    def revoke(self, name: str, reason: str | None = None) -> Json:
        return self._post("sheets", name, "revoke", reason=reason)

    def stop(self, name: str, reason: str | None = None) -> Json:
        return self._post("sheets", name, "stop", reason=reason)

    def stop_run(self, run: int, reason: str | None = None) -> Json:
        return self._post("runs", run, "stop", reason=reason)

    def retry(self, name: str, passphrase: str) -> Json:
        return self._post("sheets", name, "retry", passphrase=passphrase)

    def retry_run(self, run: int, passphrase: str) -> Json:
        return self._post("runs", run, "retry", passphrase=passphrase)

    def tag(self, name: str, *tags: str) -> Json:
        return self._post("sheets", name, "tags", tags=tags)

    def holds(self) -> Iterator[Json]:
        return self.pages(route("holds"))

    def hold(self, name: str, tag: str = "all", reason: str | None = None) -> Json:
        return self._post("holds", name=name, tag=tag, reason=reason)

    def lift_hold(self, name: str, passphrase: str) -> Json:
        return self._post("holds", name, "lift", passphrase=passphrase)

    # Runs, pods and the ledger

    def runs(self, sheet: str | None = None, **filters: Any) -> Iterator[Json]:
        """Further filters: arm, lab, verdict, dataset, status, setting, q, sort, order."""
        return self.pages(route("runs"), sheet=sheet, **filters)

    def run(self, run: int) -> Json:
        return self._get("runs", run)

    def pods(self) -> Json:
        return self._get("pods")

    def costs(self) -> Iterator[Json]:
        return self.pages(route("costs"))

    def ledger(self, **filters: Any) -> Iterator[Json]:
        """Filters: sheet, kind, order."""
        return self.pages(route("ledger"), **filters)

    def ledger_head(self) -> Json:
        return self._get("ledger", "head")

    def export_ledger(self, target: str | Path, progress: Callable[[int], None] = lambda size: None) -> None:
        self.save(route("ledger", "export"), Path(target), progress=progress)

    def correct(self, entry: int, text: str) -> Json:
        return self._post("ledger", "corrections", entry=entry, text=text)
