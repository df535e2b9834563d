"""Findings about one arm's rules. Its bars must be shown to be missable; any other refusal takes a proof."""

from collections.abc import Collection, Iterator

from keepgate.fitness.bounds import Bounds, can_be
from keepgate.fitness.extremes import extreme, headline_metrics
from keepgate.fitness.findings import Finding, FindingKind
from keepgate.fitness.misses import finds_a_miss
from keepgate.fitness.ranges import Ranges
from keepgate.fitness.thresholds import demands, needs, within_noise
from keepgate.sheet.parts import ON_SLICE, RULE_GROUPS, SINGULAR, Section
from keepgate.sheet.proxies import bars_on_model, reads_proxies
from keepgate.sheet.syntax import PAIRED, Node
from keepgate.wording import listed

# With fewer, a test's interval is much wider than its rows suggest.
FEW_UNITS = 10


def rule_findings(ranges: Ranges) -> Iterator[Finding]:
    weak = list(_weak_tests(ranges))
    yield from weak
    if any(finding.refuses for finding in weak):
        return
    if ranges.sheet.bars:
        yield from _refusals(ranges)
        yield from _warnings(ranges)
    yield from _guards(ranges)


def _weak_tests(ranges: Ranges) -> Iterator[Finding]:
    """A `beats` needs something to measure luck by."""
    sheet, dataset = ranges.sheet, ranges.dataset
    for group in RULE_GROUPS:
        split = "slice" if group in ON_SLICE else "panel"
        units = dataset and (dataset.slice_units if group in ON_SLICE else dataset.panel_units)
        advice = "add the dataset again, split into more of them"
        if sheet.seed_count == 1:
            is_hopeless, why, advice = True, "with one seed", "use three or more"
        elif not units or units >= FEW_UNITS or sheet.kind == "command":
            continue
        elif is_hopeless := units == 1:
            why = f"on a {split} of one document or group"
        else:
            why = f"on a {split} of {units} documents or groups"
        passing = "no result" if is_hopeless else "only a large lead"
        for name, rule in sheet.rules(group, ranges.arm).items():
            for test in sheet.names.tests(rule)[:1]:
                yield Finding(
                    kind="cannot_be_met" if is_hopeless else "few_documents",
                    message=f"{passing} could pass `{test.text}` {why}",
                    advice=advice,
                    refuses=is_hopeless,
                    section=group,
                    bar=name,
                )


def _own_bars(ranges: Ranges) -> dict[str, Node]:
    """The bars that the lab wrote: those that its trainer requires make no sheet a test."""
    bars = ranges.sheet.rules("bars", ranges.arm)
    required = ranges.sheet.facts(ranges.arm).required_bars
    return {name: rule for name, rule in bars.items() if name not in required}


def _is_a_test(rules: Collection[Node], ranges: Ranges) -> bool:
    return can_be(False, rules, ranges) and finds_a_miss(rules, ranges)


def _refusals(ranges: Ranges) -> Iterator[Finding]:
    sheet, arm, bars = ranges.sheet, ranges.arm, _own_bars(ranges)
    panel = f"on this panel of {ranges.dataset.panel_rows:,} rows" if ranges.dataset else "on any panel"

    def refusal(kind: FindingKind, message: str, advice: str, bar: str | None = None) -> Finding:
        return Finding(kind=kind, message=message, advice=advice, refuses=True, section="bars", bar=bar)

    unmet = [name for name, rule in bars.items() if not can_be(True, [rule], ranges)]
    for name in unmet:
        asked = needs(Bounds(ranges), bars[name])[0] or bars[name].text
        yield refusal(
            "cannot_be_met", f"bar {name} ({asked}) cannot be met {panel}", "bring it in reach", name
        )
    if not unmet and not can_be(True, sheet.rules("bars", arm).values(), ranges):
        yield refusal("cannot_be_met", f"the bars cannot be met together {panel}", "make them agree")
    elif not unmet and not can_be(False, bars.values(), ranges):
        yield refusal(
            "cannot_be_missed", f"the bars cannot be missed {panel}", "ask for a lead over a control"
        )
    elif not unmet and not finds_a_miss(bars.values(), ranges):
        message = f"no result was found that misses the bars {panel}"
        yield refusal("not_examined", message, "ask plainly for a lead over a control")
    elif reads_proxies(sheet, arm) and not _is_a_test(bars_on_model(sheet, arm).values(), ranges):
        advice = f"add a bar on the exported model's `{sheet.facts(arm).main}`"
        yield refusal("float_scores_alone", "the bars could be met on float scores alone", advice)
    for section in ON_SLICE:
        for name, rule in sheet.rules(section, arm).items():
            if not can_be(True, [rule], Ranges(sheet, arm, None)):
                message = f"{SINGULAR[section]} {name} cannot be met"
                yield refusal("cannot_be_met", message, "bring it in reach", name).model_copy(
                    update={"section": section}
                )


def _warnings(ranges: Ranges) -> Iterator[Finding]:
    sheet, bars, bounds = ranges.sheet, _own_bars(ranges), Bounds(ranges)
    reads = {read for rule in bars.values() for read in sheet.names.reads(rule)}
    perfect, no_hits = (extreme(bounds, reads, right) for right in (True, False))
    can_fail = {name: rule for name, rule in bars.items() if can_be(False, [rule], ranges)}
    read_arms = {*sheet.arms_read(ranges.arm, "bars"), *sheet.earlier}
    controls = [control for control in sheet.controls if control in sheet.baselines or control in read_arms]

    def warning(kind: FindingKind, bar: str, message: str, advice: str) -> Finding:
        return Finding(kind=kind, message=message, advice=advice, section="bars", bar=bar)

    for name, rule in bars.items():
        if not can_fail or not can_be(True, [rule], ranges):
            continue
        if name not in can_fail:
            yield warning("cannot_be_missed", name, f"bar {name} cannot be missed", "it tests nothing")
            continue
        if not can_be(True, [rule], ranges, perfect):
            message = f"a perfect model would miss bar {name}"
            yield warning("perfect_model_misses", name, message, "see that it points the right way")
        if not can_be(False, [rule], ranges, no_hits):
            message = f"a model with no hits would pass bar {name}"
            yield warning("no_hits_passes", name, message, "it says nothing for the model")
        parts = [demand for demand in demands(bounds, rule) if demand]
        if near := [control for control in controls if any(within_noise(bounds, d, control) for d in parts)]:
            message = f"bar {name} is closer to {listed(near, 6)} than the noise"
            yield warning("within_noise", name, message, "chance alone could decide it, so add `noise` to it")
    headline = headline_metrics(ranges)
    reads_hits = any(read.op in PAIRED or (read.metric in headline and not read.owner) for read in reads)
    if headline and can_fail and not reads_hits and can_be(True, bars.values(), ranges, no_hits):
        message = f"no bar reads {listed(headline)} or wins, so a model with no hits could pass them all"
        yield Finding(
            kind="no_hits_passes", message=message, advice="add one if a KEEP is to mean that it predicts"
        )


def _guards(ranges: Ranges) -> Iterator[Finding]:
    """Rules other than bars that come out the same whatever the arm scores."""
    fatal: dict[Section, tuple[bool, str]] = {
        "checks": (True, "check {} can never hold, so no verdict but blocked is possible"),
        "power": (True, "power rule {} can never hold, so the test cannot decide"),
        "stops": (False, "stop rule {} would end every run at its first checkpoint"),
        "fresh": (False, "fresh rule {} cannot be missed, so the slice would be spent for nothing"),
    }
    for section, (needed, message) in fatal.items():
        for name, rule in ranges.sheet.rules(section, ranges.arm).items():
            where = Ranges(ranges.sheet, ranges.arm, None) if section == "fresh" else ranges
            if not can_be(needed, [rule], where):
                yield Finding(
                    kind="cannot_decide",
                    message=message.format(name),
                    advice="amend it",
                    section=section,
                    bar=name,
                )
    for outcome, when in ranges.sheet.outcome_rules:
        if when and not can_be(True, [when], ranges):
            message = f"outcome {outcome.label} can never hold"
            yield Finding(
                kind="cannot_decide",
                message=message,
                advice="amend it",
                section="outcomes",
                bar=outcome.label,
            )
