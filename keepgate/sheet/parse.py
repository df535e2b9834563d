"""From a sheet's text to a draft: everything that can be checked with no dataset, reported all at once."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from pydantic import Field

from keepgate.sheet.arms import Setup, factored, known_trainer, name_of, read_arms
from keepgate.sheet.datasets import ANY_DATASET, TEXT
from keepgate.sheet.document import ARM_NAME, Code, CodeDocument, Command, Document
from keepgate.sheet.extending import as_yaml, extended
from keepgate.sheet.facts import DatasetTerms
from keepgate.sheet.grid import Grid, expanded
from keepgate.sheet.limits import MAX_NAME, MAX_RUNS
from keepgate.sheet.links import OtherSheets, check_links, earlier_controls, seeds_of
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import Draw, LabCode, SeedsFrom, count_seeds
from keepgate.sheet.reads import START
from keepgate.sheet.scope import Scope
from keepgate.sheet.sections import read_rules
from keepgate.sheet.source import Source, read_source
from keepgate.sheet.steps import check_steps
from keepgate.sheet.syntax import LOGIC
from keepgate.sheet.trainers import code_digest, trainer_facts
from keepgate.sheet.typed import typed, validated
from keepgate.wording import brief, nearest

# They stand in for keys that were refused, so that the rest of the sheet can still be checked.
_STAND_INS: dict[str, Any] = {
    **dict.fromkeys(("name", "question", "trainer", "dataset"), "x"),
    "format": 1,
    "cost": {"gpu_minutes": 0, "usd": 0},
}
_NEEDED_FOR_A_KEEP = (("seeds",), ("controls",), ("decides", "keep"), ("decides", "negative"))


class Draft(Sheet):
    """A sheet with no dataset pinned, in which defaults that depend on the dataset are still None."""

    _written: Source
    _source: Source
    _others: OtherSheets
    _setups: dict[str, Setup]
    written_out: str | None = Field(None, exclude=True)
    """For a sheet that extends another: a file with all its keys, as their authors gave them."""
    inherited_code: LabCode | None = Field(None, exclude=True)
    """That of the sheet that it extends, unless it names a trainer of its own."""
    written_code: Code | None = Field(None, exclude=True)

    def source(self) -> Source:
        """The file that it came from, to complain about."""
        return Source(self._source.file, self._source.root)

    def on(self, terms: DatasetTerms) -> "Draft":
        """The same sheet, checked again with the names that one dataset gives."""
        return _draft(Source(self._written.file, self._written.root), terms, self._others, self._setups)


def parse_sheet(text: str | bytes, file: str = "sheet", others: OtherSheets | None = None) -> Draft:
    source, others = read_source(text, file), others or OtherSheets()
    draft = _draft(extended(source, others.written, others.advice), ANY_DATASET, others)
    if source.at("extends").blank:
        return draft
    parent = others.staged(source.at("extends").text) if source.at("trainer").blank else None
    inherited = {"written_out": as_yaml(draft._written.root), "inherited_code": parent and parent.lab_code}
    return draft.model_copy(update=inherited)


def _draft(
    written: Source, terms: DatasetTerms, others: OtherSheets, setups: dict[str, Setup] | None = None
) -> Draft:
    """`setups` are the arms' settings if they have been read before, since no dataset changes them."""
    document, refused = _document(written)
    source, grid = expanded(written)
    arms = source.at("arms").entries
    if terms.subsets is None:
        terms = _without_namesakes(terms, document, grid.names(source))
    command = document.trainer if isinstance(document.trainer, Command | Code) else None
    trainer = command or (None if "trainer" in refused else known_trainer(source, source.at("trainer")))
    _check_keys(source, refused)
    seeds = seeds_of(document, others)
    seed_count = _seed_count(source, seeds)
    setups = setups or (read_arms(source, trainer) if trainer else {})
    controls = _controls(source, document, terms, grid)
    earlier = earlier_controls(source, document, {*grid.names(source), *terms.baselines}, others)
    check_links(source, document, setups)
    facts, of_arm = trainer_facts(source, command, setups, terms)
    by_arm = {arm: of_arm.get(arm) for arm in arms}
    by_arm |= {name: by_arm[copies[0]] for name, copies in grid.copies.items() if name}
    judged = sorted(arms.keys() - set(controls))
    scope = Scope(by_arm or {"": None}, terms, {name: control.facts for name, control in earlier.items()})
    rules = read_rules(source, document, scope, grid, judged, seed_count)
    source.raise_problems()

    name = name_of(trainer or "")
    draft = Draft.model_validate(
        document.model_dump(exclude={"grid", "extends"})
        | factored(name, setups)
        | rules
        | {
            "trainer": name,
            "trainers": facts,
            "code": {name: code_digest(command or name) for name in facts},
            "metrics": sorted(set(command.metrics or ())) if command else None,
            "written_code": command if isinstance(command, Code) else None,
            "dataset_digest": "",
            "terms": terms,
            "seeds": seeds,
            "controls": sorted([*controls, *earlier]),
            "earlier": earlier,
            "checkpoints": sorted(set(document.checkpoints)),
            "tags": sorted(set(document.tags)),
        }
    )
    draft._written, draft._source, draft._others, draft._setups = written, source, others, setups
    if all(setup.config.get("batches", 0) is not None for setup in setups.values()):
        check_steps(source, draft)
        source.raise_problems()
    return draft


def _without_namesakes(terms: DatasetTerms, document: Document, arms: Collection[str]) -> DatasetTerms:
    """With no dataset at hand, an arm may be named like a baseline of another kind of data."""
    earlier = (one.name or one.arm for one in document.controls if not isinstance(one, str))
    names = {*arms, *earlier}
    if isinstance(document.trainer, str):
        names -= TEXT.baselines.keys()
    baselines = {name: metrics for name, metrics in terms.baselines.items() if name not in names}
    return terms.model_copy(update={"baselines": baselines})


def _document(source: Source) -> tuple[Document, set[str | int]]:
    has_code = source.at("trainer").entries.keys() & {"code", "train", "predict"}
    model = CodeDocument if has_code else Document
    values = typed(source, source.root, model)
    if isinstance(version := values.get("format"), int) and version > 1:
        source.give_up(source.at("format").line, f"format {version} is unknown here", "write 1, or upgrade")
    document, paths = validated(source, source.root, model, values)
    refused = {path[0] for path in paths}
    kept = {key: value for key, value in values.items() if key not in refused}
    return document or (Document if "trainer" in refused else model).model_validate(
        _STAND_INS | kept
    ), refused


def _check_keys(source: Source, refused: set[str | int]) -> None:
    """Which keys a sheet needs depends on whether it can KEEP."""
    needed: list[tuple[str, ...]] = [] if source.at("grid").value else [("arms",)]
    if source.at("bars").value:
        needed += _NEEDED_FOR_A_KEEP
    elif not source.at("outcomes").value:
        message = "this is empty" if source.root.child("bars") else "this key is missing"
        source.complain(source.at("bars"), message, "add a bar, or `outcomes` for a sheet that only measures")
    elif source.at("fresh").value:
        source.complain(
            source.at("fresh"), "a sheet with no bars opens no slice", "add a bar, or remove this"
        )
    if source.at("fresh_checks").value and not source.at("fresh").value:
        source.complain(source.at("fresh_checks"), "no slice is opened without `fresh` rules", "add one")
    for path in needed:
        if path[0] not in refused and source.at(*path).blank:
            source.complain(source.at(*path), "this key is missing", f"add `{path[-1]}:`")


def _seed_count(source: Source, seeds: tuple[int, ...] | Draw | SeedsFrom) -> int:
    count = count_seeds(seeds)
    if (runs := len(source.at("arms").entries) * count) > MAX_RUNS:
        message = f"the arms and seeds make {runs:,} runs, and a sheet may have {MAX_RUNS:,}"
        source.complain(source.at("seeds"), message, "split it into several")
        source.raise_problems()
    for seed, times in Counter(seeds if isinstance(seeds, tuple) else ()).items():
        if times > 1:
            source.complain(source.at("seeds"), f"seed {seed} is repeated", "list each seed once")
    return count


def _controls(source: Source, document: Document, terms: DatasetTerms, grid: Grid) -> list[str]:
    """Checks the arms' names as well."""
    arms = source.at("arms").entries
    for name, item in grid.names(source).items():
        if not re.fullmatch(ARM_NAME, name) or len(name) > MAX_NAME:
            suggestion = f"use up to {MAX_NAME} letters, digits and `_`"
            source.complain(item, "an arm cannot have this name", suggestion)
        elif name in (*terms.baselines, START, *LOGIC):
            source.complain(item, f"`{name}` already has a meaning in rules", "rename the arm")
    named = {place: control for place, control in enumerate(document.controls) if isinstance(control, str)}
    for place, control in named.items():
        if arms and grid.arms(control)[0] not in arms and control not in terms.baselines:
            message = f"`{brief(control)}` is not an arm or a baseline"
            source.complain(
                source.at("controls", place), message, nearest(control, [*terms.baselines, *arms])
            )
    controls = {arm for control in named.values() for arm in grid.arms(control)}
    if arms and controls.issuperset(arms):
        source.complain(source.at("controls"), "every arm is a control", "leave an arm to be judged")
    return sorted(controls)
