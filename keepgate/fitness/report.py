"""The report that reviewer and owner read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from keepgate.fitness.bounds import Bounds
from keepgate.fitness.design import design_findings
from keepgate.fitness.findings import Finding
from keepgate.fitness.outlook import Outlook, outlook
from keepgate.fitness.proofs import rule_findings
from keepgate.fitness.ranges import Ranges
from keepgate.fitness.thresholds import needs, needs_if_seeds_agree
from keepgate.sheet.datasets import DatasetFacts
from keepgate.sheet.facts import Frozen
from keepgate.sheet.links import sheets_beside
from keepgate.sheet.model import Sheet
from keepgate.sheet.parse import Draft, parse_sheet
from keepgate.sheet.parts import RULE_GROUPS
from keepgate.sheet.reads import START, Read
from keepgate.sheet.source import Source
from keepgate.sheet.syntax import Node
from keepgate.wording import listed

# Terms of rules, over the arms that differ. It keeps the report to about a second.
_MOST_TERMS = 30_000
_NOT_EXAMINED = Finding(
    kind="not_examined",
    message="the rules are too many to be examined",
    advice="use fewer, or split the sheet into several",
    refuses=True,
    section="bars",
)


class BarOnPanel(Frozen):
    bar: str
    arms: tuple[str, ...]
    rule: str
    needs: str | None
    """Such as `score >= 1,941`."""
    threshold: int | float | None


class FitnessReport(Frozen):
    panel_rows: int | None
    bars: list[BarOnPanel]
    findings: list[Finding]
    outlook: Outlook | None = None
    """Until its release, for a sheet that could KEEP."""

    @property
    def refused(self) -> bool:
        return any(finding.refuses for finding in self.findings)

    @property
    def warnings(self) -> list[str]:
        return [str(finding) for finding in self.findings if not finding.refuses]

    def raise_if_refused(self, source: Source) -> None:
        """With whatever else has been found wrong with the source."""
        for finding in self.findings:
            if finding.refuses:
                path = (part for part in (finding.section, finding.bar) if part)
                source.complain(source.at(*path), finding.message, finding.advice)
        source.raise_problems()


def check_sheet(text: str | bytes, file: str = "sheet") -> tuple[Draft, FitnessReport]:
    """All that can be checked with no service: the format, and what is true of the bars on any panel."""
    draft = parse_sheet(text, file, sheets_beside(file))
    report = assess(draft, None)
    report.raise_if_refused(draft.source())
    return draft, report


def assess(sheet: Sheet, dataset: DatasetFacts | None) -> FitnessReport:
    findings: dict[Finding, list[str]] = defaultdict(list)
    bars: dict[BarOnPanel, list[str]] = defaultdict(list)
    named, budget = sum(node.terms for node in sheet.names.values.values()), _MOST_TERMS
    for arms in _alike(sheet):
        for rule in _rules_of(sheet, arms[0]):
            budget -= (rule.terms + named) * (sheet.seed_count if sheet.names.reads_seed(rule) else 1)
        if budget < 0:
            findings[_NOT_EXAMINED] += arms
            continue
        ranges = Ranges(sheet, arms[0], dataset)
        for finding in rule_findings(ranges):
            findings[finding] += arms
        for bar in _on_panel(ranges):
            bars[bar] += arms
    return FitnessReport(
        panel_rows=dataset.panel_rows if dataset else None,
        bars=sorted(
            (bar.model_copy(update={"arms": tuple(sorted(arms))}) for bar, arms in bars.items()),
            key=lambda bar: bar.bar,
        ),
        findings=[
            *(_naming_arms(sheet, *pair) for pair in findings.items()),
            *design_findings(sheet),
            *_of_dataset(dataset),
        ],
        outlook=outlook(sheet),
    )


def _of_dataset(dataset: DatasetFacts | None) -> list[Finding]:
    advice = "check that the data is as you meant it"
    warnings = dataset.warnings if dataset else ()
    return [Finding(kind="dataset", message=warning, advice=advice) for warning in warnings]


def _rules_of(sheet: Sheet, arm: str) -> list[Node]:
    return [rule for group in RULE_GROUPS for rule in sheet.rules(group, arm).values()]


def _alike(sheet: Sheet) -> Iterable[list[str]]:
    """Judged arms in groups of which the same things are certain, so that a sweep is analysed once."""
    groups = defaultdict(list)
    reads_by_bars: dict[tuple[str, ...], set[Read]] = {}
    certain: dict[object, tuple[object, ...]] = {}
    for arm in map(sheet.arm, sheet.judged_arms):
        bars = tuple(sheet.rules("bars", arm.name))
        if bars not in reads_by_bars:
            reads_by_bars[bars] = set().union(*map(sheet.names.reads, _rules_of(sheet, arm.name)))
        owners = [sheet.other(arm.name, read.owner) for read in reads_by_bars[bars]]
        # Nothing else about an arm enters its ranges.
        key = (
            arm.trainer,
            bars,
            arm.config.get("batches"),
            *("" if one == arm.name else one for one in owners),
        )
        if key not in certain:
            certain[key] = tuple(map(partial(_certain, Ranges(sheet, arm.name, None)), reads_by_bars[bars]))
        groups[arm.trainer, bars, certain[key]].append(arm.name)
    return groups.values()


def _certain(ranges: Ranges, read: Read) -> object:
    """What sets one arm's read apart from another's: whether it is of itself, and its range."""
    normal = ranges.normal(read)
    return (
        normal.owner in ("", START) and normal.owner,
        normal.step,
        ranges.facts(normal).max == "steps" and ranges.of(normal),
    )


def _naming_arms(sheet: Sheet, finding: Finding, arms: list[str]) -> Finding:
    whose = "" if len(arms) == len(sheet.judged_arms) else f"for {listed(sorted(arms), 6)}, "
    return finding.model_copy(update={"arms": tuple(sorted(arms)), "message": whose + finding.message})


def _on_panel(ranges: Ranges) -> Iterator[BarOnPanel]:
    bounds, required = Bounds(ranges), ranges.sheet.facts(ranges.arm).required_bars
    for name, rule in ranges.sheet.rules("bars", ranges.arm).items():
        words, threshold = needs_if_seeds_agree(ranges, rule) if name in required else needs(bounds, rule)
        yield BarOnPanel(bar=name, arms=(), rule=rule.text, needs=words, threshold=threshold)
