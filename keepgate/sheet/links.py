"""What a sheet says of other sheets, as far as it can be checked while the sheet is read."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from keepgate.sheet.arms import Setup
from keepgate.sheet.document import ARM_NAME, Document, EarlierControlKeys, SeedChoice
from keepgate.sheet.extending import FindWritten, beside
from keepgate.sheet.model import Sheet, start_of
from keepgate.sheet.parts import Draw, EarlierControl, SeedsFrom
from keepgate.sheet.reads import START
from keepgate.sheet.source import Source
from keepgate.sheet.syntax import LOGIC

# Where the earlier sheet is not at hand, it is taken to have as many seeds as a KEEP needs.
_USUAL_SEED_COUNT = 2


@dataclass(frozen=True)
class OtherSheets:
    """Where the sheets that a sheet names are found."""

    staged: Callable[[str], Sheet | None] = lambda _name: None
    written: FindWritten = lambda _name: None
    advice: str = "stage that one first"
    """What to do if the sheet to extend is not found."""


def sheets_beside(file: str) -> OtherSheets:
    return OtherSheets(written=beside(file), advice="with no service, its file must be in the same folder")


def seeds_of(document: Document, others: OtherSheets) -> tuple[int, ...] | Draw | SeedsFrom:
    seeds = document.seeds
    if not isinstance(seeds, SeedChoice):
        return tuple(sorted(seeds))
    if seeds.draw:
        return Draw(draw=seeds.draw)
    earlier = others.staged(name := str(seeds.sheet))
    return SeedsFrom(sheet=name, count=earlier.seed_count if earlier else _USUAL_SEED_COUNT)


def earlier_controls(
    source: Source, document: Document, owners: Collection[str], others: OtherSheets
) -> dict[str, EarlierControl]:
    """By the name that rules give each. `owners` are the names of the arms and baselines."""
    found: dict[str, EarlierControl] = {}
    for place, control in enumerate(document.controls):
        if not isinstance(control, EarlierControlKeys):
            continue
        name, item = control.name or control.arm, source.at("controls", place)
        if not re.fullmatch(ARM_NAME, name):
            source.complain(item.at("as"), "a control cannot have this name", "use letters, digits and `_`")
        elif name in owners or name in (*found, START, *LOGIC):
            source.complain(item, f"`{name}` already has a meaning in rules", "give it another with `as:`")
        earlier = others.staged(control.sheet)
        facts = earlier.facts(control.arm) if earlier and control.arm in earlier.arms else None
        found[name] = EarlierControl(sheet=control.sheet, arm=control.arm, facts=facts)
    return found


def check_links(source: Source, document: Document, setups: Mapping[str, Setup]) -> None:
    name = source.at("name").text
    links = [source.at("parent"), source.at("after", "sheet"), source.at("seeds", "from")]
    for link in links + [control.at("sheet") for control in source.at("controls").elements]:
        if name and link.text == name:
            source.complain(link, "a sheet cannot follow itself", "name an earlier sheet")
    for arm, setup in setups.items():
        if start := start_of(setup.config):
            item = source.at("arms", arm).child("start") or source.at("config", "start")
            if start.sheet == name:
                source.complain(item, "a sheet cannot start from itself", "name an earlier sheet")
            if isinstance(document.seeds, SeedChoice) and document.seeds.draw:
                message = "drawn seeds have no earlier run to start from"
                source.complain(source.at("seeds"), message, f"write `seeds: {{from: {start.sheet}}}`")
