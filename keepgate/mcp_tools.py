"""Keepgate's tools for AI agents, which `mcp_server.py` serves.

Nothing that takes the owner's passphrase is here, whatever the token: a release is typed by a person.
"""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from keepgate.client import Client
from keepgate.connection import Json
from keepgate.errors import KeepgateError
from keepgate.files import path_from
from keepgate.labcode.diff import as_text
from keepgate.sheet.reading import read_head

# A result must fit in an agent's context, and a sheet may have thousands of runs.
MOST_RULES = 60
MOST_ARMS = 60
MOST_CHARACTERS = 40_000
WRITERS = ("stage_sheet", "review_sheet", "withdraw_sheet")

SheetName = Annotated[str, Field(description="The sheet's name.")]
SheetText = Annotated[str, Field(description="The sheet as YAML. Give this or `path`.")]
SheetPath = Annotated[
    str, Field(description="The sheet's file. A sheet that brings its own code needs this.")
]
Setting = Annotated[list[str], Field(description="Settings that must all hold, each as `key=value`.")]
Limit = Annotated[int, Field(ge=1, le=200, description="The most to list.")]
Dataset = Annotated[str, Field(description="A dataset's name.")]


class Tools:
    """Each public method is a tool, and its docstring is what the agent reads."""

    def __init__(self, connect: Callable[[], Client]) -> None:
        self._client = connect

    def sheet_schema(self) -> Json:
        """The JSON Schema of a sheet, with every trainer's settings, and a commented example to copy."""
        from keepgate.sheet.schema import json_schema
        from keepgate.sheet.template import new_sheet

        return {"example": new_sheet(), "schema": json_schema()}

    def list_datasets(self, limit: Limit = 20) -> Json:
        """The datasets that a sheet can name, with their sizes, baselines and unspent sealed slices."""
        return _first(self._client().datasets(), limit, without=("manifest",))

    def check_sheet(self, text: SheetText = "", path: SheetPath = "") -> Json:
        """Find every problem in a sheet, each with its line and a suggestion. Needs no service, and records
        nothing. To check it against its dataset too, call stage_sheet with `dry_run`."""
        from keepgate.fitness.report import check_sheet

        sheet = _one_of(text, path)
        draft, fitness = (
            check_sheet(read_head(sheet), str(sheet)) if isinstance(sheet, Path) else check_sheet(sheet)
        )
        return {"name": draft.name, "warnings": fitness.warnings, "fitness": fitness.model_dump(mode="json")}

    def stage_sheet(
        self,
        text: SheetText = "",
        path: SheetPath = "",
        reason: Annotated[str, Field(description="Why, if this amends a sheet of the same name.")] = "",
        dry_run: Annotated[bool, Field(description="Only say what staging would give.")] = False,
    ) -> Json:
        """Register a sheet for review, on permanent record, and get its digest and fitness report. Nothing
        runs until someone else has reviewed it and the owner has released it. Needs a lab's token."""
        from keepgate.labcode.package import written_code

        sheet = _one_of(text, path)
        if text and written_code(text):
            why = "the sheet brings its own code; save it to a file, and give that file's `path`"
            raise KeepgateError(why, code="usage")
        staged = self._client().stage(sheet, reason or None, dry_run=dry_run)
        return _status(staged) | {"dry_run": dry_run, "fitness": staged["fitness"]}

    def get_sheet(self, name: SheetName) -> Json:
        """Read a sheet: its `file` as written, which can be changed and staged again, all that it pins, its
        fitness report, reviews, earlier rejections, changes since its last review, children and state."""
        sheet = self._client().sheet(name)
        left_out = ("judgement", "arms", "bars", "phrase")
        return _without(sheet, left_out) | {"file": self._client().sheet_file(name)}

    def read_code(
        self,
        name: SheetName,
        path: Annotated[
            str, Field(description="A file to read; or a folder, ending in `/`, to keep to.")
        ] = "",
        diff: Annotated[
            bool, Field(description="What changed since the last revision, or the parent.")
        ] = False,
        start: Annotated[int, Field(ge=0, description="The `next` of the answer before, to read on.")] = 0,
    ) -> Json:
        """Read the code that a sheet brings: the list of its files, with its commands and dependencies; one
        file; or the changes. Read it before you review such a sheet: the code decides what an arm does."""
        path = path.removeprefix("./")
        is_folder = not path or path.endswith("/")
        if not (diff or is_folder):
            return _text_from(self._client().code_file(name, path), path, start)

        def chosen(files: list[Json]) -> list[Json]:
            return [
                each
                for each in files
                if (each["path"].startswith(path) if is_folder else each["path"] == path)
            ]

        found, key = (
            (self._client().code_diff(name), "files") if diff else (self._client().code(name), "listing")
        )
        files = [_without(file, ("digest",)) for file in chosen(found[key])]
        if not files and not chosen(self._client().code(name)["listing"]):
            raise KeepgateError(f"the code has no {path}; leave `path` out to list its files")
        shown = list(_while_there_is_room(files[start:]))
        return found | {key: shown, "next": start + len(shown) if files[start + len(shown) :] else None}

    def diff_sheets(
        self,
        name: SheetName,
        other: Annotated[str, Field(description="A second sheet, to compare the first with.")] = "",
    ) -> Json:
        """What differs between two sheets, key by key; or what one sheet's latest amendment changed."""
        return self._client().compare(name, other) if other else self._client().diff(name)

    def review_sheet(
        self,
        name: SheetName,
        digest: Annotated[str, Field(description="The digest that you read in get_sheet.")],
        verdict: Annotated[Literal["FIT", "NOT_FIT"], Field(description="Can the test decide its question?")],
        measures: Annotated[str, Field(description="What does it measure?")],
        computable: Annotated[str, Field(description="Can it be computed now?")],
        reachable: Annotated[str, Field(description="Can the instrument reach the bar?")],
        timely: Annotated[str, Field(description="Should it run now?")],
        comment: Annotated[
            str, Field(description="Anything else. A FIT must answer earlier rejections.")
        ] = "",
    ) -> Json:
        """Record a review of someone else's sheet, after reading it with get_sheet and any code with
        read_code. Judge whether it is a fit test, not whether it will pass. A NOT_FIT ends that revision
        for good."""
        answers: Json = {
            "measures": measures,
            "computable": computable,
            "reachable": reachable,
            "timely": timely,
        }
        return _status(
            self._client().review(name, verdict, digest=digest, comment=comment or None, **answers)
        )

    def withdraw_sheet(
        self, name: SheetName, reason: Annotated[str, Field(description="Why; it goes on record.")] = ""
    ) -> Json:
        """Withdraw one of your own sheets for good, before its runs have started."""
        return _status(self._client().withdraw(name, reason or None))

    def wait_for_verdict(
        self,
        name: SheetName,
        timeout: Annotated[float, Field(ge=0, le=3600, description="How many seconds to wait at most.")] = 45,
    ) -> Json:
        """Wait until a sheet is decided, withdrawn or found not fit, and give what get_verdict gives. If time
        runs out first, `done` is false and `waiting` says what it waits for: call again."""
        try:
            return _outcome(self._client().wait(name, timeout)) | {"done": True}
        except KeepgateError as error:
            if error.code != "timeout":
                raise
        return self.get_verdict(name) | {"done": False}

    def get_verdict(self, name: SheetName) -> Json:
        """A sheet's verdict with its standing and caveats, each arm's effect and interval, and the rules that
        did not hold. `verdict` is null until the sheet is decided."""
        return _outcome(self._client().sheet(name))

    def get_board(
        self,
        dataset: Dataset,
        metric: Annotated[str, Field(description="Rank by this, not by the main metric.")] = "",
        limit: Limit = 10,
    ) -> Json:
        """The best arms so far on a dataset by its main metric, with intervals, standing, baselines and the
        number of tries. Self-reported and rehearsal scores are listed apart."""
        return self._client().board(dataset, metric or None, limit)

    def list_sheets(
        self,
        search: Annotated[str, Field(description="Part of the name or question.")] = "",
        dataset: Dataset = "",
        state: Annotated[str, Field(description="Such as staged (waits for review) or decided.")] = "",
        verdict: Annotated[str, Field(description="Such as KEEP or negative.")] = "",
        setting: Setting = [],  # noqa: B006
        limit: Limit = 20,
    ) -> Json:
        """Earlier sheets of every lab, newest first, with their questions and verdicts. Look before you
        stage, so as not to repeat an experiment; or find the sheets that wait for your review."""
        filters = {"q": search, "dataset": dataset, "state": state, "verdict": verdict, "setting": setting}
        return _first(self._client().sheets(**_filled(filters)), limit)

    def list_runs(
        self,
        sheet: SheetName = "",
        dataset: Dataset = "",
        arm: Annotated[str, Field(description="An arm's name.")] = "",
        setting: Setting = [],  # noqa: B006
        sort: Annotated[str, Field(description="`metric.NAME` or `setting.NAME`; `-` first reverses.")] = "",
        limit: Limit = 20,
    ) -> Json:
        """Single runs with their settings and metrics, and the reason for any that failed."""
        filters = {"sheet": sheet, "dataset": dataset, "arm": arm, "setting": setting, "sort": sort}
        return _first(self._client().runs(**_filled(filters)), limit)


def _one_of(text: str, path: str) -> str | Path:
    if bool(text) == bool(path):
        raise KeepgateError("give either the sheet's `text` or its `path`", code="usage")
    return text or path_from(Path(), path)


def _filled(filters: Json) -> Json:
    return {key: value for key, value in filters.items() if value}


def _without(item: Json, keys: Iterable[str]) -> Json:
    return {key: value for key, value in item.items() if key not in keys}


def _first(items: Iterable[Json], limit: int, without: tuple[str, ...] = ()) -> Json:
    found = [_without(item, without) for item in itertools.islice(items, limit + 1)]
    return {"items": found[:limit], "more": len(found) > limit}


def _while_there_is_room(items: Iterable[Json]) -> Iterator[Json]:
    """The items up to and including the one that fills an answer."""
    room = MOST_CHARACTERS
    for item in items:
        yield item
        if (room := room - len(json.dumps(item))) <= 0:
            return


def _text_from(content: bytes, path: str, start: int) -> Json:
    if (text := as_text(content)) is None:
        raise KeepgateError(f"{path} is not text")
    end = start + MOST_CHARACTERS
    return {"path": path, "text": text[start:end], "next": end if end < len(text) else None}


def _status(sheet: Json) -> Json:
    return {key: sheet[key] for key in ("name", "state", "revision", "digest", "needs", "waiting")}


def _outcome(sheet: Json) -> Json:
    found = _status(sheet) | {"runs": sheet["runs"], "verdict": None}
    if not (judgement := sheet["judgement"]):
        return found
    missed = [rule for rule in judgement["rules"] if not rule["holds"]]
    arms = sorted(judgement["arms"].items(), key=lambda arm: arm[1]["verdict"] != judgement["verdict"])
    return {
        **found,
        **_without(judgement, ("rules", "effects")),
        "arms": dict(arms[:MOST_ARMS]),
        "rules_not_held": missed[:MOST_RULES],
        "left_out": {"arms": len(arms[MOST_ARMS:]), "rules_not_held": len(missed[MOST_RULES:])},
    }
