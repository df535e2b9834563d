"""What comes to lie in a lab's folder without being its program, and must not make a repeat look new."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.labcode.archive import ArchivedFile
from keepgate.sheet.extending import beside, extended
from keepgate.sheet.parts import LabCode
from keepgate.sheet.problems import SheetError
from keepgate.sheet.reading import SHEET_SUFFIXES, NotText, read_head, text_of
from keepgate.sheet.source import read_source

ONLY_IN_SHEETS = {"question", "decides", "bars", "fresh", "controls"}
NOTES = re.compile(
    r".*(\.(md|rst|pdf|html|ipynb|log|bak|orig|swp)|~)|nohup\.out|slurm-.*\.out|\.git(ignore|attributes)"
    r"|(readme|licen[cs]e|notes?|todo|changelog|log|report|results?)([-_.\d][^.]*\.txt|\.txt)?",
    re.IGNORECASE,
)


def is_sheet(path: Path) -> bool:
    """Settings may have `name` and `extends` too, so a file with no more must be beside what it extends."""
    if path.suffix not in SHEET_SUFFIXES or not path.is_file():
        return False
    with suppress(NotText, SheetError):
        # The search spares most files the parser.
        if re.search("trainer|extends", text := text_of(read_head(path), path.name)):
            source = read_source(text, path.name)
            keys = source.root.entries.keys()
            if "name" in keys and keys & {"trainer", "extends"}:
                whole = source if keys & ONLY_IN_SHEETS else extended(source, beside(str(path)), advice="")
                return bool(whole.root.entries.keys() & ONLY_IN_SHEETS)
    return False


def program_digest(code: LabCode, files: Iterable[ArchivedFile]) -> str:
    """Of what the lab chose to run. The lock is left out, since a dependency's new release changes it."""
    program = {
        file.path: file.digest
        for file in files
        if not NOTES.fullmatch(file.path.rpartition("/")[2]) or file.path in (*code.train, *code.predict)
    }
    return sha256_hex(canonical_json([program, code.train, code.predict, code.weights]))
