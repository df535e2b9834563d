"""A sheet's rules, section by section, checked and in their canonical text."""

from collections.abc import Mapping
from typing import Any

from keepgate.sheet.document import Document
from keepgate.sheet.facts import TrainerFacts
from keepgate.sheet.grid import Grid
from keepgate.sheet.limits import MAX_NAME
from keepgate.sheet.parts import ON_SLICE, SECTIONS
from keepgate.sheet.rule_checks import RuleChecker
from keepgate.sheet.scope import Scope
from keepgate.sheet.source import Item, Source
from keepgate.wording import brief, listed, nearest


def read_rules(
    source: Source, document: Document, scope: Scope, grid: Grid, judged: list[str], seeds: int
) -> dict[str, Any]:
    """The keys that hold rules. They are read from the file, so one bad entry hides no other."""
    arms, steps = list(source.at("arms").entries), len(document.checkpoints)
    checker = RuleChecker(source, scope, grid)
    let = checker.named_values()
    rules: dict[str, Any] = {"noise": let.pop("noise", None), "let": dict(sorted(let.items()))}
    applies_to = {"checks": arms, "stops": arms, "fresh_checks": _on_slice(source, checker, grid, judged)}
    for section in SECTIONS:
        rules[section] = {}
        for name, item in sorted(source.at(section).entries.items()):
            if not 0 < len(name) <= MAX_NAME or not name.isprintable():
                source.complain(item, "a rule cannot have this name", f"use 1 to {MAX_NAME} plain characters")
            if section == "bars":
                own = _bar_arms(source, item, grid, judged)
                rule = checker.rule(item.child("rule") or item, section, own, seeds)
                rules[section][name] = {"rule": rule, "arms": own}
            else:
                own = applies_to.get(section, judged)
                times = seeds * (steps if section == "stops" else 1)
                rules[section][name] = checker.rule(item, section, own, times)
    whens = [
        checker.rule(item.at("when"), "outcomes", judged, seeds) for item in source.at("outcomes").elements
    ]
    rules["outcomes"] = [
        outcome.model_dump() | {"when": when or None}
        for outcome, when in zip(document.outcomes, whens, strict=False)
    ]
    for item in source.at("outcomes").elements[:-1]:
        if item.entries and item.at("when").blank:
            source.complain(item.at("when"), "only the last outcome may have no rule", "add `when:`")
    if rules["bars"]:
        rules["bars"] = _completed(source, rules["bars"], scope.arms, judged)
    rules["peers"] = _peers(source, grid, checker.readers)

    named = sum(node.terms for node in checker.names.values.values())
    passes = 1 + bool(document.fresh) + steps * bool(document.stops)
    checker.count(source.at("let"), (named * passes + steps) * len(arms) * seeds)
    return rules


def _on_slice(source: Source, checker: RuleChecker, grid: Grid, judged: list[str]) -> list[str]:
    """The judged arms, and those that their rules on the slice read."""
    items = (item for section in ON_SLICE for item in source.at(section).entries.values())
    owners = {owner for item in items for owner in checker.owners_in(item) if owner}
    return sorted(
        {*judged, *(arm for name in owners for arm in grid.arms(name))} & source.at("arms").entries.keys()
    )


def _bar_arms(source: Source, bar: Item, grid: Grid, judged: list[str]) -> list[str]:
    limited = bar.at("arms").elements
    if not limited:
        return judged
    own = {arm for item in limited for arm in grid.arms(item.text)}.intersection(judged)
    for item in limited:
        if own.intersection(grid.arms(item.text)):
            continue
        if grid.arms(item.text)[0] in source.at("arms").entries:
            source.complain(item, f"`{item.text}` is a control, which gets no verdict", "remove it here")
        else:
            source.complain(item, f"there is no arm `{brief(item.text)}`", nearest(item.text, judged))
    return sorted(own)


def _completed(
    source: Source, bars: dict[str, Any], facts: Mapping[str, TrainerFacts | None], judged: list[str]
) -> dict[str, Any]:
    """The lab's bars, and those that each arm's trainer requires."""
    covered = {arm for bar in bars.values() for arm in bar["arms"]}
    if bare := [arm for arm in judged if arm not in covered]:
        source.complain(
            source.at("bars"), f"no bar applies to {listed(bare)}", "add one, or make it a control"
        )
    required: dict[str, Any] = {}
    for arm in judged:
        for name, rule in trainer.required_bars.items() if (trainer := facts[arm]) else ():
            required.setdefault(name, {"rule": rule, "arms": []})["arms"].append(arm)
    for name in required.keys() & bars.keys():
        source.complain(source.at("bars", name), "staging adds a bar of this name", "rename yours")
    return dict(sorted((bars | required).items()))


def _peers(source: Source, grid: Grid, readers: Mapping[str, set[str]]) -> dict[str, dict[str, str]]:
    peers: dict[str, dict[str, str]] = {}
    for name in sorted(readers.keys() & grid.copies.keys() - {""}):
        for arm, peer in grid.peers(grid.points, name).items():
            if peer is not None:
                peers.setdefault(arm, {})[name] = peer
            elif arm in readers[name]:
                message = f"a rule reads {name}, but arm {arm} is not varied as {name} is"
                source.complain(source.at("grid"), message, f"name one of {listed(grid.copies[name], 3)}")
                break
    return peers
