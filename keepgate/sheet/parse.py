"""From a sheet's text to a draft: everything that can be checked with no dataset, reported all at once."""

import re
from collections import Counter
from typing import Any

from pydantic import Field

from keepgate.sheet.arms import Setup, factored, known_trainer, name_of, read_arms
from keepgate.sheet.datasets import ANY_DATASET, TEXT
from keepgate.sheet.document import ARM_NAME, Code, CodeDocument, Command, Document, SeedDraw
from keepgate.sheet.facts import DatasetTerms, MetricFacts, TrainerFacts
from keepgate.sheet.grid import Grid, expanded
from keepgate.sheet.limits import MAX_NAME, MAX_RUNS
from keepgate.sheet.model import Sheet, start_of
from keepgate.sheet.reads import START
from keepgate.sheet.scope import Scope
from keepgate.sheet.sections import read_rules
from keepgate.sheet.source import Source, read_source
from keepgate.sheet.steps import check_steps
from keepgate.sheet.syntax import LOGIC
from keepgate.sheet.typed import typed, validated
from keepgate.wording import brief, nearest
from keepgate_kernels.trainers import TRAINERS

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
    written_code: Code | None = Field(None, exclude=True)

    def source(self) -> Source:
        """The file that it came from, to complain about."""
        return Source(self._source.file, self._source.root)

    def on(self, terms: DatasetTerms) -> "Draft":
        """The same sheet, checked again with the names that one dataset gives."""
        return _draft(Source(self._written.file, self._written.root), terms)


def parse_sheet(text: str | bytes, file: str = "sheet") -> Draft:
    return _draft(read_source(text, file), ANY_DATASET)


def _draft(written: Source, terms: DatasetTerms) -> Draft:
    document, refused = _document(written)
    source, grid = expanded(written)
    arms = source.at("arms").entries
    if terms.subsets is None:
        # The dataset is not at hand, and on text an arm may be named like another kind's baseline.
        baselines = {name: metrics for name, metrics in terms.baselines.items() if name not in arms}
        terms = terms.model_copy(update={"baselines": baselines | TEXT.baselines})
    command = document.trainer if isinstance(document.trainer, Command | Code) else None
    trainer = command or (None if "trainer" in refused else known_trainer(source, source.at("trainer")))
    _check_keys(source, refused)
    seeds = _seed_count(source, document)
    setups = read_arms(source, trainer) if trainer else {}
    controls = _controls(source, document, terms, grid)
    _check_references(source, document, setups)
    used = sorted({setup.trainer for setup in setups.values()})
    facts = {
        name: _declared_facts(source, command, terms) if command else _built_in_facts(name) for name in used
    }
    by_arm = {arm: facts[setups[arm].trainer] if arm in setups else None for arm in arms}
    by_arm |= {name: by_arm[copies[0]] for name, copies in grid.copies.items() if name}
    judged = sorted(arms.keys() - set(controls))
    rules = read_rules(source, document, Scope(by_arm or {"": None}, terms), grid, judged, seeds)
    source.raise_problems()

    name = name_of(trainer or "")
    draft = Draft.model_validate(
        document.model_dump(exclude={"grid"})
        | factored(name, setups)
        | rules
        | {
            "trainer": name,
            "trainers": facts,
            "code": {name: _code_digest(command or name) for name in used},
            "metrics": sorted(set(command.metrics or ())) if command else None,
            "written_code": command if isinstance(command, Code) else None,
            "dataset_digest": "",
            "terms": terms,
            "seeds": {"draw": seeds} if isinstance(document.seeds, SeedDraw) else sorted(document.seeds),
            "controls": controls,
            "checkpoints": sorted(set(document.checkpoints)),
            "tags": sorted(set(document.tags)),
        }
    )
    draft._written, draft._source = written, source
    if all(setup.config.get("batches", 0) is not None for setup in setups.values()):
        check_steps(source, draft)
        source.raise_problems()
    return draft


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


def _seed_count(source: Source, document: Document) -> int:
    seeds = document.seeds
    count = seeds.draw if isinstance(seeds, SeedDraw) else len(seeds)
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
    for name, item in arms.items():
        if not re.fullmatch(ARM_NAME, name) or len(name) > MAX_NAME:
            suggestion = f"use up to {MAX_NAME} letters, digits and `_`"
            source.complain(item, "an arm cannot have this name", suggestion)
        elif name in (*terms.baselines, START, *LOGIC):
            source.complain(item, f"`{name}` already has a meaning in rules", "rename the arm")
    for place, control in enumerate(document.controls):
        if arms and grid.arms(control)[0] not in arms and control not in terms.baselines:
            message = f"`{brief(control)}` is not an arm or a baseline"
            source.complain(
                source.at("controls", place), message, nearest(control, [*terms.baselines, *arms])
            )
    controls = {arm for control in document.controls for arm in grid.arms(control)}
    if arms and controls.issuperset(arms):
        source.complain(source.at("controls"), "every arm is a control", "leave an arm to be judged")
    return sorted(controls)


def _check_references(source: Source, document: Document, setups: dict[str, Setup]) -> None:
    name = source.at("name").text
    for path in (("parent",), ("after", "sheet")):
        if name and source.at(*path).text == name:
            source.complain(source.at(*path), "a sheet cannot follow itself", "name an earlier sheet")
    for arm, setup in setups.items():
        if start := start_of(setup.config):
            item = source.at("arms", arm).child("start") or source.at("config", "start")
            if start.sheet == name:
                source.complain(item, "a sheet cannot start from itself", "name an earlier sheet")
            if isinstance(document.seeds, SeedDraw):
                message = "drawn seeds have no earlier run to start from"
                source.complain(source.at("seeds"), message, "list the seeds of the earlier sheet")


def _code_digest(trainer: str | Command | Code) -> str:
    """A lab's code has one only when its folder is pinned."""
    if isinstance(trainer, str):
        return TRAINERS[trainer].code_digest
    return trainer.digest if isinstance(trainer, Command) else ""


def _built_in_facts(name: str) -> TrainerFacts:
    trainer = TRAINERS[name]
    return TrainerFacts.model_validate(
        {**trainer.facts, "kind": "built_in", "only_with": trainer.config.ONLY_WITH}
    )


def _declared_facts(source: Source, trainer: Command | Code, terms: DatasetTerms) -> TrainerFacts:
    given = trainer.metrics if isinstance(trainer.metrics, dict) else dict.fromkeys(trainer.metrics or ())
    if taken := {"noise", *LOGIC}.intersection(given):
        message = f"`{min(taken)}` already has a meaning in rules"
        source.complain(source.at("trainer", "metrics"), message, "rename the metric")
    declared = {name: MetricFacts(**one.model_dump()) if one else None for name, one in given.items()}
    return terms.facts_for("command" if isinstance(trainer, Command) else "lab_code", declared)
