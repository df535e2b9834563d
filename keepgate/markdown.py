"""A sheet, and a decided sheet's report, each as one page of Markdown. Users' text stays text."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from keepgate.display import FAULTY_CONTROL, written
from keepgate.fitness.report import FitnessReport
from keepgate.numbers import spelled
from keepgate.rules.by_seed import FEW_SEEDS, Result, by_rule_and_arm
from keepgate.rules.explain import Judgement, RuleResult
from keepgate.rules.reasons import BASIS_WORDS
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import SECTIONS, Draw, LabCode, SeedsFrom
from keepgate.structs import as_json
from keepgate.wording import listed, printable, verdict_words

REHEARSAL = "> **Rehearsal.** This sheet runs on the host, not on a GPU. Its verdict is not a result."
REVIEW_TEXTS = ("measures", "computable", "reachable", "timely", "comment")

# An underscore inside a word is no emphasis. `://`, `www.` and `@` would make links.
_MARKUP = re.compile(
    r"[\\`*\[\]&|~#$@]|<(?![ =])|(?<! )>|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]", re.IGNORECASE
)
_HOLDS = {True: "holds", False: "**false**", None: "**unknown**"}


def sheet_page(sheet: Sheet, fitness: FitnessReport | None = None) -> str:
    """All that the owner is asked to sign. Nothing is left out, however many arms or rules there are."""
    blocks = [f"# {_text(sheet.name)}", *_question(sheet), *_plan(sheet), *_rules(sheet, fitness)]
    if follows := sheet.decides.by_verdict:
        blocks += ["## Decides", _bullets({verdict: _text(text) for verdict, text in follows.items()})]
    blocks += _findings(fitness)
    return "\n\n".join(blocks) + "\n"


def report_page(
    sheet: Sheet,
    judgement: Judgement,
    provenance: Mapping[str, str] | None = None,
    fitness: FitnessReport | None = None,
    reviews: Sequence[Mapping[str, Any]] = (),
    attempts: Sequence[Sequence[str]] = (),
) -> str:
    verdict = {"Verdict": _text(judgement.reason), "Rests on": BASIS_WORDS[judgement.basis]}
    if judgement.outcome:
        verdict["Outcome, on the panel"] = _text(judgement.outcome)
    if judgement.caveats:
        verdict["Provisional because"] = _text("; ".join(caveat.message for caveat in judgement.caveats))
    if judgement.data_supplied_by:
        verdict["Data supplied by"] = _text(", ".join(judgement.data_supplied_by))
    if judgement.tries:
        verdict["Tries on this panel"] = str(judgement.tries)
    if follows := sheet.decides.by_verdict.get(judgement.verdict):
        verdict["Would follow" if judgement.rehearsal else "Follows"] = _text(follows)
    arms = [
        [_text(name), verdict_words(arm.verdict, arm.standing), _text(arm.outcome or ""), _text(arm.reason)]
        for name, arm in judgement.arms.items()
    ]
    blocks = [f"# {_text(sheet.name)}: {judgement.words}", *_question(sheet), _bullets(verdict)]
    blocks += [_table(["Arm", "Verdict", "Outcome", "Why"], arms), *_effects(judgement)]
    blocks += ["## Results", *_results(judgement.rules)]
    if attempts:
        rows = [list(map(_text, row)) for row in attempts]
        blocks += ["## Attempts", _table(["Run", "Attempt", "Ended as", "Why", "Its training"], rows)]
        blocks += ["Any other run finished at its first attempt."]
    blocks += [*_plan(sheet), *_rules(sheet, None), *_findings(fitness), *_reviews(reviews)]
    if provenance:
        blocks += ["## Record", _bullets({_text(label): _text(text) for label, text in provenance.items()})]
    return "\n\n".join(blocks) + "\n"


def _findings(fitness: FitnessReport | None) -> list[str]:
    if fitness is None:
        return []
    findings = "\n".join(f"- Warning: {_text(str(finding))}" for finding in fitness.findings)
    outlook = ["\n".join(f"- {_text(line)}" for line in fitness.outlook.lines)] if fitness.outlook else []
    return ["## Fitness", findings or "No warnings.", *outlook]


def review_title(review: Mapping[str, Any]) -> str:
    """For a review or a rejection, as the API gives them."""
    whose = f" of {review['sheet'] or "another lab's sheet"}" if "sheet" in review else ""
    invited = f", invited by {review['invited_by']}" if review["invited_by"] else ""
    verdict = f"{review['verdict']} by {review['reviewer']}{invited}"
    return f"Review of revision {review['revision']}{whose}: {verdict}"


def _reviews(reviews: Sequence[Mapping[str, Any]]) -> list[str]:
    blocks = ["## Reviews"] if reviews else []
    for review in reviews:
        said = {key.capitalize(): _text(review[key]) for key in REVIEW_TEXTS if review[key]}
        blocks += [f"### {_text(review_title(review))}", _bullets(said)]
    return blocks


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))


def _code(text: str) -> str:
    text = printable(text)
    return _text(text) if "`" in text or "|" in text or not text else f"`{text}`"


def _bullets(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- **{label}:** {fact}" for label, fact in facts.items())


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))


def _settings(config: Mapping[str, object], has_decimals: bool = True) -> str:
    return ", ".join(_code(f"{key}: {written(value, has_decimals)}") for key, value in config.items())


def _question(sheet: Sheet) -> list[str]:
    return [*([REHEARSAL] if sheet.rehearsal else []), f"**Question:** {_text(sheet.question)}"]


def seeds_in_words(seeds: tuple[int, ...] | Draw | SeedsFrom) -> str:
    if isinstance(seeds, tuple):
        return ", ".join(map(str, seeds))
    return (
        f"{seeds.draw}, drawn at release"
        if isinstance(seeds, Draw)
        else f"the {seeds.count} of {seeds.sheet}"
    )


def controls_in_words(sheet: Sheet) -> list[str]:
    earlier = {name: f"{name} (arm {one.arm} of {one.sheet})" for name, one in sheet.earlier.items()}
    return [earlier.get(name, name) for name in sheet.controls]


def _declared(sheet: Sheet) -> Iterable[str]:
    for name in sheet.metrics or ():
        facts = sheet.trainers[sheet.trainer]
        metric = facts.metrics[name]
        known = {
            "main": "yes" if name == facts.main else None,
            "min": metric.min,
            "max": metric.max,
            "better": metric.better,
        }
        said = ", ".join(f"{key}: {value}" for key, value in known.items() if value is not None)
        yield f"{name} ({said})" if said else name


def _lab_code(name: str, code: LabCode) -> dict[str, str]:
    return {
        "Train": _code(shlex.join(code.train)),
        "Predict": _code(shlex.join(code.predict)),
        "Pretrained weights": _settings({label: digest[:12] for label, digest in code.weights.items()}),
        "To read the code": _code(f"keepgate sheet code {name}"),
    }


def _plan(sheet: Sheet) -> list[str]:
    is_built_in = sheet.kind == "built_in"
    code = ", ".join(
        f"{_text(trainer)} (code {_code(digest[:12])})" for trainer, digest in sheet.code.items()
    )
    facts = {
        "Digest": _code(sheet.digest),
        "Trainer": f"{code} on {sheet.device}",
        **(_lab_code(sheet.name, sheet.lab_code) if sheet.lab_code else {}),
        "Declared metrics": _text(", ".join(_declared(sheet))),
        "Dataset": f"{_text(sheet.dataset)} ({_code(sheet.dataset_digest[:12])})",
        "Seeds": _text(seeds_in_words(sheet.seeds)),
        "Deterministic": "the seeds must give the same results" if sheet.deterministic else "",
        "Alpha": str(sheet.alpha) if sheet.has_tests else "",
        "Runs": f"{sheet.run_count:,}",
        "Controls": _text(", ".join(controls_in_words(sheet))),
        "Checkpoints": ", ".join(map(str, sheet.checkpoints)),
        "Estimate": _text(f"{sheet.cost.gpu_minutes} GPU min, {sheet.cost.usd} USD"),
        "Tags": _text(", ".join(sheet.tags)),
        "Parent": _text(sheet.parent or ""),
        "After": _text(f"{sheet.after.sheet} has {sheet.after.wanted}") if sheet.after else "",
        "Shared settings": _settings(sheet.config, is_built_in),
    }
    arms = [
        [_text(name), "control" if sheet.arm(name).control else "judged", _settings(own, is_built_in)]
        for name, own in sheet.arms.items()
    ]
    given = {label: fact for label, fact in facts.items() if fact}
    return ["## What runs", _bullets(given), _table(["Arm", "Role", "Its own settings"], arms)]


def _rules(sheet: Sheet, fitness: FitnessReport | None) -> list[str]:
    needs = defaultdict(list)
    for bar in fitness.bars if fitness else ():
        if bar.needs:
            whose = "" if bar.arms == sheet.bars[bar.bar].arms else _text(f"{listed(bar.arms, 6)}: ")
            needs[bar.bar].append(whose + _code(bar.needs))
    judged = tuple(sheet.judged_arms)
    bars = [
        [_text(name), _code(bar.rule), "all" if bar.arms == judged else _text(", ".join(bar.arms))]
        + (["; ".join(needs[name])] if needs else [])
        for name, bar in sheet.bars.items()
    ]
    others = [("noise", "", sheet.noise)] if sheet.noise else []
    for section in ("let", *SECTIONS):
        if section != "bars":
            others += [(section, name, rule) for name, rule in getattr(sheet, section).items()]
    for outcome in sheet.outcomes:
        label = f"{outcome.label} ({outcome.verdict})" if outcome.verdict else outcome.label
        others.append(("outcomes", label, outcome.when or "otherwise"))
    heads = ["Bar", "Rule", "Arms", *(["On this panel"] if needs else [])]
    rows = [[key, _text(name), _code(rule)] for key, name, rule in others]
    return [
        "## What counts as success",
        _table(heads, bars) if bars else "It has no bars, so it measures and cannot KEEP.",
        *([_table(["Key", "Name", "Rule"], rows)] if rows else []),
    ]


def _effects(judgement: Judgement) -> list[str]:
    rows = [
        [*map(_text, (one.arm, one.against, one.metric, one.words)), BASIS_WORDS[one.basis], one.counts]
        for one in judgement.effects
        if one.against not in judgement.faulty_controls
    ]
    heads = ["Arm", "Against", "Metric", "Difference (interval)", "On", "Interval counts"]
    parts = [_table(heads, rows)] if rows else []
    parts += [f"The control {_text(name)} {FAULTY_CONTROL}." for name in judgement.faulty_controls]
    return ["## Effects", *parts] if parts else []


def _results(rules: Sequence[RuleResult]) -> list[str]:
    rows, notes = [], []
    for each in by_rule_and_arm(as_json(rules)):
        shown, tally = each.shown(), ""
        if each.is_cut():
            held = sum(result["holds"] is True for result in each.results)
            shown, tally = shown[:1], f" (holds on {held} of {len(each.results)})"
            notes = [f"With more than {FEW_SEEDS} seeds, each rule is shown on its worst."]
        for rule in shown:
            seed = "all" if rule["seed"] is None else f"{rule['seed']}{tally}"
            rows.append([_text(each.arm), _text(f"{each.section}.{each.name}"), seed, *_figures(rule)])
            rows += [["", _code(part["rule"]), "", *_figures(part)] for part in rule["comparisons"]]
    return [_table(["Arm", "Rule", "Seed", "Value", "Threshold", "Margin", "Result"], rows), *notes]


def _figures(rule: Result) -> list[str]:
    numbers = (rule["value"], rule["threshold"], rule["margin"])
    value, threshold, margin = ("" if number is None else spelled(number) for number in numbers)
    needs = _code(f"{rule['comparison']} {threshold}") if threshold else ""
    return [value, needs, margin, _HOLDS[rule["holds"]]]
