"""The report that reviewer and owner read. It refuses a sheet only on a proof; anything less is a warning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from keepgate.fitness.bounds import Bounds, Form, can_be
from keepgate.fitness.ranges import BATCH_COUNTS, NESTED, ROWS, Ranges
from keepgate.fitness.thresholds import demands, stated, within_noise
from keepgate.numbers import shown
from keepgate.rules.reads import BASELINES, Read
from keepgate.rules.syntax import PAIRED, Node
from keepgate.sheet.model import FLOAT_TRAINER, GAP_BAR, SECTIONS, Frozen, Section, Sheet
from keepgate.sheet.parse import Draft, parse_sheet
from keepgate.sheet.pin import DatasetFacts
from keepgate.sheet.problems import listed
from keepgate.sheet.source import Source

Kind = Literal[
    "cannot_be_met",
    "cannot_be_missed",
    "float_scores_alone",
    "perfect_model_misses",
    "no_hits_passes",
    "within_noise",
    "cannot_decide",
    "one_seed",
    "same_arms",
    "ran_before",
    "not_examined",
]
# Terms of rules, over the arms that differ. It keeps the report to about a second.
_MOST_TERMS = 30_000
_MOST_EARLIER = 20


@dataclass(frozen=True)
class EarlierRun:
    configuration: str
    sheet: str
    arm: str
    verdict: str | None
    rehearsal: bool


class Finding(Frozen):
    kind: Kind
    message: str
    advice: str
    refuses: bool = False
    arms: tuple[str, ...] = ()
    section: Section | None = None
    bar: str | None = None
    """The name of the rule that it is about, in `section`."""

    def __str__(self) -> str:
        return f"{self.message}; {self.advice}"


class BarOnPanel(Frozen):
    bar: str
    arms: tuple[str, ...]
    rule: str
    needs: str | None
    """Such as `top1 >= 1,941`."""
    threshold: int | float | None


class FitnessReport(Frozen):
    panel_rows: int | None
    bars: list[BarOnPanel]
    findings: list[Finding]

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
    draft = parse_sheet(text, file)
    report = assess(draft, None)
    report.raise_if_refused(draft.source())
    return draft, report


def assess(sheet: Sheet, dataset: DatasetFacts | None, earlier: Iterable[EarlierRun] = ()) -> FitnessReport:
    findings: dict[Finding, list[str]] = defaultdict(list)
    bars: dict[BarOnPanel, list[str]] = defaultdict(list)
    named, budget = sum(node.terms for node in sheet.names.values.values()), _MOST_TERMS
    for arms in _alike(sheet):
        budget -= sum(rule.terms + named for rule in _rules_of(sheet, arms[0]))
        if budget < 0:
            message = "the rules are too many to be examined"
            findings[Finding(kind="not_examined", message=message, advice="check each bar yourself")] += arms
            continue
        ranges = Ranges(sheet, arms[0], dataset)
        for finding in (*_refusals(ranges), *_warnings(ranges), *_guards(ranges)):
            findings[finding] += arms
        for bar in _on_panel(ranges):
            bars[bar] += arms
    return FitnessReport(
        panel_rows=dataset.panel_rows if dataset else None,
        bars=sorted(
            (bar.model_copy(update={"arms": tuple(sorted(arms))}) for bar, arms in bars.items()),
            key=lambda bar: bar.bar,
        ),
        findings=[*(_for(sheet, *pair) for pair in findings.items()), *_design(sheet, earlier)],
    )


def _rules_of(sheet: Sheet, arm: str) -> list[Node]:
    return [rule for section in SECTIONS for rule in sheet.rules(section, arm).values()]


def _alike(sheet: Sheet) -> Iterable[list[str]]:
    """Judged arms in groups of which the same things are certain, so that a sweep is analysed once."""
    groups = defaultdict(list)
    read: dict[tuple[str, ...], tuple[set[str], bool]] = {}
    for name in sheet.judged_arms:
        arm = sheet.arm(name)
        bars = tuple(sheet.rules("bars", name))
        if bars not in read:
            reads = set().union(*map(sheet.names.reads, _rules_of(sheet, name)))
            read[bars] = {one.owner for one in reads}, any(one.metric in BATCH_COUNTS for one in reads)
        owners, counts_batches = read[bars]
        groups[
            arm.trainer, bars, name in owners and name, counts_batches and str(arm.config["batches"])
        ].append(name)
    return groups.values()


def _for(sheet: Sheet, finding: Finding, arms: list[str]) -> Finding:
    whose = "" if len(arms) == len(sheet.judged_arms) else f"for {listed(sorted(arms), 6)}, "
    return finding.model_copy(update={"arms": tuple(sorted(arms)), "message": whose + finding.message})


def _own_bars(ranges: Ranges) -> dict[str, Node]:
    """The bars that the lab wrote: the one that staging adds makes no sheet a test."""
    bars = ranges.sheet.rules("bars", ranges.arm)
    is_float = ranges.sheet.arm(ranges.arm).trainer == FLOAT_TRAINER
    return {name: rule for name, rule in bars.items() if not (is_float and name == GAP_BAR)}


def _refusals(ranges: Ranges) -> Iterator[Finding]:
    sheet, arm, bars = ranges.sheet, ranges.arm, _own_bars(ranges)
    panel = f"on this panel of {ranges.dataset.panel_rows:,} rows" if ranges.dataset else "on any panel"

    def refusal(kind: Kind, message: str, advice: str, bar: str | None = None) -> Finding:
        return Finding(kind=kind, message=message, advice=advice, refuses=True, section="bars", bar=bar)

    unmet = [name for name, rule in bars.items() if not can_be(True, [rule], ranges)]
    for name in unmet:
        needs = _needs(Bounds(ranges), bars[name])[0] or bars[name].text
        yield refusal(
            "cannot_be_met", f"bar {name} ({needs}) cannot be met {panel}", "bring it in reach", name
        )
    if not unmet and not can_be(True, sheet.rules("bars", arm).values(), ranges):
        yield refusal("cannot_be_met", f"the bars cannot be met together {panel}", "make them agree")
    elif not unmet and not can_be(False, bars.values(), ranges):
        yield refusal(
            "cannot_be_missed", f"the bars cannot be missed {panel}", "ask for a lead over a control"
        )
    elif sheet.reads_floats(arm) and not can_be(False, sheet.export_bars(arm).values(), ranges):
        advice = "add a bar on the exported model, such as `top1 >= unigram.top1 + noise`"
        yield refusal("float_scores_alone", "the bars could be met on float scores alone", advice)
    for name, rule in sheet.rules("fresh", arm).items():
        if not can_be(True, [rule], Ranges(sheet, arm, None)):
            finding = refusal("cannot_be_met", f"fresh rule {name} cannot be met", "bring it in reach", name)
            yield finding.model_copy(update={"section": "fresh"})


def _extreme(bounds: Bounds, rules: Iterable[Node], perfect: bool) -> dict[Read, Form]:
    """The scores of a model that is right on every row, or on none."""
    dataset, rows = bounds.ranges.dataset, bounds.metric(ROWS)
    rows = Form(dataset.panel_rows) if dataset else rows
    counts = (*NESTED, "float_top1") if perfect else ("top1", "top8", "float_top1")
    scores = {Read("name", "", metric): rows if perfect else Form() for metric in counts}
    for read in {read for rule in rules for read in bounds.names.reads(rule) if read.op in PAIRED}:
        theirs = bounds.metric(Read("name", read.owner, "top1"))
        wins, losses = (rows.plus(theirs, -1), Form()) if perfect else (Form(), theirs)
        scores[read] = wins if read.op == "wins" else losses
    return scores


def _warnings(ranges: Ranges) -> Iterator[Finding]:
    sheet, bars, bounds = ranges.sheet, _own_bars(ranges), Bounds(ranges)
    perfect, no_hits = (_extreme(bounds, bars.values(), right) for right in (True, False))
    can_fail = {name: rule for name, rule in bars.items() if can_be(False, [rule], ranges)}
    read_arms = sheet.arms_read(ranges.arm, "bars")
    controls = [control for control in sheet.controls if control in BASELINES or control in read_arms]

    def warning(kind: Kind, bar: str, message: str, advice: str) -> Finding:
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
    has_hits = not sheet.is_command or "top1" in (sheet.metrics or ())
    if (
        has_hits
        and can_fail
        and can_be(True, bars.values(), ranges, no_hits)
        and not _scores_hits(sheet, bars)
    ):
        message = "no bar reads top1, top8 or wins, so a model with no hits could pass them all"
        yield Finding(
            kind="no_hits_passes", message=message, advice="add one if a KEEP is to mean that it predicts"
        )


def _scores_hits(sheet: Sheet, bars: dict[str, Node]) -> bool:
    reads = [read for rule in bars.values() for read in sheet.names.reads(rule)]
    return any(read.op in PAIRED or (read.metric in ("top1", "top8") and not read.owner) for read in reads)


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


def _needs(bounds: Bounds, rule: Node) -> tuple[str | None, int | float | None]:
    parts = demands(bounds, rule)
    if not bounds.ranges.dataset or None in parts:
        return None, None
    words, numbers = zip(*(stated(bounds, part) for part in parts if part), strict=True)
    return " and ".join(words), shown(numbers[0]) if len(numbers) == 1 and numbers[0] is not None else None


def _on_panel(ranges: Ranges) -> Iterator[BarOnPanel]:
    bounds, own = Bounds(ranges), _own_bars(ranges)
    for name, rule in ranges.sheet.rules("bars", ranges.arm).items():
        needs, threshold = (
            _needs(bounds, rule) if name in own else ("export_gap <= 24 if the seeds agree", 24)
        )
        yield BarOnPanel(bar=name, arms=(), rule=rule.text, needs=needs, threshold=threshold)


def _design(sheet: Sheet, earlier: Iterable[EarlierRun]) -> Iterator[Finding]:
    if sheet.seed_count == 1:
        yield Finding(
            kind="one_seed", message="with one seed this sheet cannot KEEP", advice="use two or more"
        )
    if sheet.stops and not sheet.checkpoints:
        message = "the stop rules will never apply, as there is no checkpoint between step 0 and the last"
        yield Finding(kind="cannot_decide", message=message, advice="add `checkpoints`", section="stops")
    by_configuration = defaultdict(list)
    for arm in sheet.arms:
        by_configuration[sheet.configuration(arm)].append(arm)
    for arms in by_configuration.values():
        if len(arms) > 1:
            message = f"arms {listed(arms, 6)} have the same settings"
            yield Finding(
                kind="same_arms", message=message, advice="they will train the same models", arms=tuple(arms)
            )
    repeats = [run for run in earlier if run.sheet != sheet.name and run.configuration in by_configuration]
    for run in repeats[:_MOST_EARLIER]:
        arms = by_configuration[run.configuration]
        ran = "rehearsed" if run.rehearsal else "ran"
        result = f"with the verdict {run.verdict}" if run.verdict else "and it has no verdict"
        message = f"sheet {run.sheet} already {ran} the settings of {listed(arms, 6)} as {run.arm}, {result}"
        yield Finding(kind="ran_before", message=message, advice="say what is new", arms=tuple(arms))
    if more := len(repeats[_MOST_EARLIER:]):
        message = f"{more:,} more earlier arms had these settings"
        yield Finding(kind="ran_before", message=message, advice="say what is new")
