"""From a sheet's text to a draft: everything that can be checked with no dataset, reported all at once."""

import re
from collections import Counter
from typing import Any

from keepgate.rules.reads import BASELINES, START
from keepgate.rules.syntax import LOGIC
from keepgate.sheet.arms import Setup, factored, known_trainer, read_arms
from keepgate.sheet.document import ARM_NAME, Command, Document, SeedDraw
from keepgate.sheet.limits import MAX_NAME, MAX_RUNS
from keepgate.sheet.model import FLOAT_TRAINER, GAP_BAR, GAP_RULE, SECTIONS, Sheet
from keepgate.sheet.problems import brief, listed, nearest
from keepgate.sheet.rule_checks import RuleChecker
from keepgate.sheet.source import Item, Source, read_source
from keepgate.sheet.typed import typed, validated
from keepgate_kernels.trainers import TRAINERS

# They stand in for keys that were refused, so that the rest of the sheet can still be checked.
_STAND_INS: dict[str, Any] = {
    **dict.fromkeys(("name", "question", "trainer", "dataset", "noise"), "x"),
    "format": 1,
    "arms": {"x": {}},
    "seeds": [0],
    "controls": ["unigram"],
    "bars": {"x": ""},
    "cost": {"gpu_minutes": 0, "usd": 0},
    "decides": {"keep": "x", "negative": "x"},
}


class Draft(Sheet):
    """A sheet with no dataset pinned, in which defaults that depend on the dataset are still None."""

    _source: Source

    def source(self) -> Source:
        """The file that it came from, to complain about."""
        return Source(self._source.file, self._source.root)


def parse_sheet(text: str | bytes, file: str = "sheet") -> Draft:
    source = read_source(text, file)
    document, refused = _document(source)
    command = document.trainer if isinstance(document.trainer, Command) else None
    trainer = command or (None if "trainer" in refused else known_trainer(source, source.at("trainer")))
    _check_size(source, document)
    setups = read_arms(source, trainer) if trainer else {}
    judged = _check_arms(source, document, "controls" in refused)
    _check_references(source, document, setups)
    rules = _rules(source, document, setups, judged)
    if setups and all(setup.config.get("batches") is not None for setup in setups.values()):
        check_checkpoints(source, document.checkpoints, max(s.config["batches"] for s in setups.values()))
    source.raise_problems()

    name = command.command if command else str(trainer)
    used = sorted({setup.trainer for setup in setups.values()})
    seeds = document.seeds
    draft = Draft.model_validate(
        document.model_dump()
        | factored(name, setups)
        | rules
        | {
            "trainer": name,
            "code": {name: command.digest} if command else {key: TRAINERS[key].code_digest for key in used},
            "metrics": sorted(set(command.metrics)) if command else None,
            "dataset_digest": "",
            "seeds": seeds.model_dump() if isinstance(seeds, SeedDraw) else sorted(seeds),
            "controls": sorted(set(document.controls)),
            "checkpoints": sorted(set(document.checkpoints) - {0}),
            "tags": sorted(set(document.tags)),
        }
    )
    draft._source = source
    return draft


def check_checkpoints(source: Source, steps: tuple[int, ...], last_step: int) -> None:
    if late := [f"{step:,}" for step in steps if step > last_step]:
        message = f"no arm reaches step {listed(late, 3)}: the last is {last_step:,}"
        source.complain(source.at("checkpoints"), message, "remove it, or raise `batches`")


def _document(source: Source) -> tuple[Document, set[str | int]]:
    values = typed(source, source.root, Document)
    if isinstance(version := values.get("format"), int) and version > 1:
        source.give_up(source.at("format").line, f"format {version} is unknown here", "write 1, or upgrade")
    document, paths = validated(source, source.root, Document, values)
    refused = {path[0] for path in paths}
    kept = {key: value for key, value in values.items() if key not in refused}
    return document or Document.model_validate(_STAND_INS | kept), refused


def _seed_count(document: Document) -> int:
    return document.seeds.draw if isinstance(document.seeds, SeedDraw) else len(document.seeds)


def _check_size(source: Source, document: Document) -> None:
    runs = len(document.arms) * _seed_count(document)
    if runs > MAX_RUNS:
        message = f"the arms and seeds make {runs:,} runs, and a sheet may have {MAX_RUNS:,}"
        source.complain(source.at("seeds"), message, "split it into several")
        source.raise_problems()
    if not isinstance(document.seeds, SeedDraw):
        for seed, count in Counter(document.seeds).items():
            if count > 1:
                source.complain(source.at("seeds"), f"seed {seed} is repeated", "list each seed once")


def _check_arms(source: Source, document: Document, controls_refused: bool) -> list[str]:
    """Gives the arms that get a verdict."""
    arms = source.at("arms").entries
    for name, item in arms.items():
        if not re.fullmatch(ARM_NAME, name) or len(name) > MAX_NAME:
            suggestion = f"use up to {MAX_NAME} letters, digits and `_`"
            source.complain(item, "an arm cannot have this name", suggestion)
        elif name in (*BASELINES, START, *LOGIC):
            source.complain(item, f"`{name}` already has a meaning in rules", "rename the arm")
    for place, control in enumerate(document.controls):
        if arms and control not in arms and control not in BASELINES:
            message = f"`{brief(control)}` is not an arm or a baseline"
            source.complain(source.at("controls", place), message, nearest(control, [*BASELINES, *arms]))
    judged = sorted(arms.keys() - set(document.controls))
    if arms and not judged and not controls_refused:
        source.complain(source.at("controls"), "every arm is a control", "leave an arm to be judged")
    return judged


def _check_references(source: Source, document: Document, setups: dict[str, Setup]) -> None:
    name = source.at("name").text
    for path in (("parent",), ("after", "sheet")):
        if name and source.at(*path).text == name:
            source.complain(source.at(*path), "a sheet cannot follow itself", "name an earlier sheet")
    if isinstance(document.trainer, Command):
        if document.trainer.command in TRAINERS:
            message = "this is a built-in trainer's name"
            source.complain(source.at("trainer", "command"), message, "register the command under another")
        if taken := {"noise", *LOGIC}.intersection(document.trainer.metrics):
            message = f"`{min(taken)}` already has a meaning in rules"
            source.complain(source.at("trainer", "metrics"), message, "rename the metric")
        return
    for arm, setup in setups.items():
        if isinstance(start := setup.config.get("start"), dict):
            item = source.at("arms", arm).child("start") or source.at("config", "start")
            if start["sheet"] == name:
                source.complain(item, "a sheet cannot start from itself", "name an earlier sheet")
            if isinstance(document.seeds, SeedDraw):
                message = "drawn seeds have no earlier run to start from"
                source.complain(source.at("seeds"), message, "list the seeds of the earlier sheet")


def _rules(source: Source, document: Document, setups: dict[str, Setup], judged: list[str]) -> dict[str, Any]:
    """Every rule's canonical text. Rules are read from the file, so one bad entry hides no other."""
    arms = list(source.at("arms").entries)
    declared = document.trainer.metrics if isinstance(document.trainer, Command) else None
    given = {name: trainer.metrics for name, trainer in TRAINERS.items()}
    metrics = {arm: declared or (given[setups[arm].trainer] if arm in setups else None) for arm in arms}
    checker = RuleChecker(source, metrics or {"": None}, is_command=bool(declared))
    seeds, steps = _seed_count(document), len(document.checkpoints)

    let = checker.named_values()
    rules: dict[str, Any] = {"noise": let.pop("noise", ""), "let": dict(sorted(let.items()))}
    for section in SECTIONS:
        rules[section] = {}
        for name, item in sorted(source.at(section).entries.items()):
            if not 0 < len(name) <= MAX_NAME or not name.isprintable():
                source.complain(item, "a rule cannot have this name", f"use 1 to {MAX_NAME} plain characters")
            if section == "bars":
                own = _bar_arms(source, item, judged)
                rule = checker.rule(item.child("rule") or item, section, own, seeds)
                rules[section][name] = {"rule": rule, "arms": own}
            else:
                scope = arms if section in ("checks", "stops") else judged
                rules[section][name] = checker.rule(
                    item, section, scope, seeds * (steps if section == "stops" else 1)
                )
    rules["outcomes"] = [
        {"label": item.at("label").text, "when": checker.rule(item.at("when"), "outcomes", judged, seeds)}
        for item in source.at("outcomes").elements
    ]
    _complete_bars(source, rules["bars"], setups, judged)

    named = sum(node.terms for node in checker.names.values.values())
    passes = 1 + bool(document.fresh) + steps * bool(document.stops)
    checker.count(source.at("let"), (named * passes + steps) * len(arms) * seeds)
    return rules


def _bar_arms(source: Source, bar: Item, judged: list[str]) -> list[str]:
    limited = bar.at("arms").elements
    if not limited:
        return judged
    own = {item.text for item in limited}.intersection(judged)
    for item in limited:
        if item.text in own:
            continue
        if item.text in source.at("arms").entries:
            source.complain(item, f"`{item.text}` is a control, which gets no verdict", "remove it here")
        else:
            source.complain(item, f"there is no arm `{brief(item.text)}`", nearest(item.text, judged))
    return sorted(own)


def _complete_bars(source: Source, bars: dict[str, Any], setups: dict[str, Setup], judged: list[str]) -> None:
    covered = {arm for bar in bars.values() for arm in bar["arms"]}
    if bars and (bare := [arm for arm in judged if arm not in covered]):
        source.complain(
            source.at("bars"), f"no bar applies to {listed(bare)}", "add one, or make it a control"
        )
    if floats := [arm for arm in judged if arm in setups and setups[arm].trainer == FLOAT_TRAINER]:
        if GAP_BAR in bars:
            source.complain(source.at("bars", GAP_BAR), "staging adds a bar of this name", "rename yours")
        merged = sorted({**bars, GAP_BAR: {"rule": GAP_RULE, "arms": floats}}.items())
        bars.clear()
        bars.update(merged)
