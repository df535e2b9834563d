"""A staged sheet. Loading one needs only its bytes, so an old ledger verifies whatever trainers become."""

import hashlib
import itertools
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.errors import KeepgateError
from keepgate.rules.reads import FLOAT_METRICS, Names
from keepgate.rules.syntax import PAIRED, Node, parse_rule

Verdict = Literal["KEEP", "blocked", "inconclusive", "diagnostic_stop", "negative"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""A sheet's verdict is the first of these that one of its arms has."""
Section = Literal["checks", "power", "stops", "bars", "fresh"]
SECTIONS: tuple[Section, ...] = get_args(Section)

FLOAT_TRAINER = "float_hinge"
GAP_BAR = "export_gap_band"
GAP_RULE = "export_gap <= max(24, spread(top1))"


class Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Draw(Frozen):
    draw: int


class Bar(Frozen):
    rule: str
    arms: tuple[str, ...]


class Outcome(Frozen):
    label: str
    when: str


class Cost(Frozen):
    gpu_minutes: Decimal
    usd: Decimal


class Decides(Frozen):
    keep: str
    negative: str


class After(Frozen):
    sheet: str
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Arm:
    name: str
    trainer: str
    code_digest: str
    config: dict[str, Any]
    control: bool
    checkpoints: tuple[int, ...]
    start: tuple[str, str] | None
    """The sheet and arm whose models this arm starts from."""

    @property
    def last_step(self) -> int:
        return int(self.config["batches"])

    @property
    def steps(self) -> tuple[int, ...]:
        """Every step at which a run is scored."""
        last = self.last_step
        return (0, *(step for step in self.checkpoints if step < last), last) if last else (0,)


class Sheet(Frozen):
    """`config` holds the settings that all arms share, and `arms` the rest, however the lab wrote them."""

    format: Literal[1]
    name: str
    question: str
    trainer: str
    code: dict[str, str]
    metrics: tuple[str, ...] | None
    dataset: str
    dataset_digest: str
    device: Literal["cuda", "host"]
    config: dict[str, Any]
    arms: dict[str, dict[str, Any]]
    seeds: tuple[int, ...] | Draw
    controls: tuple[str, ...]
    checkpoints: tuple[int, ...]
    noise: str
    let: dict[str, str]
    checks: dict[str, str]
    power: dict[str, str]
    stops: dict[str, str]
    bars: dict[str, Bar]
    fresh: dict[str, str]
    outcomes: tuple[Outcome, ...]
    cost: Cost
    decides: Decides
    tags: tuple[str, ...]
    parent: str | None
    after: After | None

    @cached_property
    def canonical(self) -> bytes:
        return canonical_json(self.model_dump())

    @cached_property
    def digest(self) -> str:
        return sha256_hex(self.canonical)

    @property
    def rehearsal(self) -> bool:
        """The host stands in for a GPU only under our own kernels; for a command it just picks workers."""
        return self.device == "host" and not self.is_command

    @property
    def is_command(self) -> bool:
        return self.metrics is not None

    @property
    def seed_count(self) -> int:
        return self.seeds.draw if isinstance(self.seeds, Draw) else len(self.seeds)

    @property
    def run_count(self) -> int:
        return len(self.arms) * self.seed_count

    @property
    def judged_arms(self) -> list[str]:
        return [arm.name for arm in self._arms.values() if not arm.control]

    def seeds_for(self, nonce: str) -> tuple[int, ...]:
        """The listed seeds, or those drawn from the nonce that the owner signed."""
        if not isinstance(self.seeds, Draw):
            return self.seeds
        drawn: set[int] = set()
        counter = itertools.count()
        while len(drawn) < self.seeds.draw:
            block = hashlib.sha256(f"keepgate seed {nonce} {next(counter)}".encode()).digest()
            drawn.add(int.from_bytes(block[:4]) >> 1)
        return tuple(sorted(drawn))

    def runs(self, nonce: str) -> list[tuple[str, int]]:
        return list(itertools.product(self.arms, self.seeds_for(nonce)))

    def arm(self, name: str) -> Arm:
        return self._arms[name]

    def configuration(self, arm: str) -> str:
        """A digest that two arms share, on any sheets, if they train the same thing on the same data."""
        found = self.arm(arm)
        command = found.code_digest if self.is_command else None
        return sha256_hex(canonical_json([found.trainer, command, found.config, self.dataset_digest]))

    @cached_property
    def names(self) -> Names:
        return Names({name: parse_rule(rule) for name, rule in {**self.let, "noise": self.noise}.items()})

    def rules(self, section: Section, arm: str) -> dict[str, Node]:
        """The rules of a section that apply to an arm, by name."""
        return self._bars[arm] if section == "bars" else self._rules[section]

    @cached_property
    def outcome_rules(self) -> list[tuple[str, Node]]:
        return [(outcome.label, parse_rule(outcome.when)) for outcome in self.outcomes]

    def arms_read(self, arm: str, *sections: Section) -> set[str]:
        rules = [rule for section in sections for rule in self.rules(section, arm).values()]
        return {read.owner for rule in rules for read in self.names.reads(rule) if read.owner in self.arms}

    def reads_floats(self, arm: str) -> bool:
        """Whether a float score, its own or another arm's, enters the arm's bars."""
        reads = (read for rule in self.rules("bars", arm).values() for read in self.names.reads(rule))
        return not self.is_command and any(read.metric in FLOAT_METRICS for read in reads)

    def export_bars(self, arm: str) -> dict[str, Node]:
        """The arm's bars that float scores alone cannot meet."""
        bars = self.rules("bars", arm)
        return {name: rule for name, rule in bars.items() if self.names.rests_on_export(rule, arm)}

    @cached_property
    def needs_hits(self) -> bool:
        rules = [rule for section in self._rules.values() for rule in section.values()]
        rules += [rule for _, rule in self.outcome_rules]
        return any(read.op in PAIRED for rule in rules for read in self.names.reads(rule))

    @cached_property
    def _rules(self) -> dict[Section, dict[str, Node]]:
        bars = {name: bar.rule for name, bar in self.bars.items()}
        texts = {section: bars if section == "bars" else getattr(self, section) for section in SECTIONS}
        return {key: {name: parse_rule(rule) for name, rule in texts[key].items()} for key in SECTIONS}

    @cached_property
    def _bars(self) -> dict[str, dict[str, Node]]:
        by_arm: dict[str, dict[str, Node]] = {arm: {} for arm in self.arms}
        for name, rule in self._rules["bars"].items():
            for arm in self.bars[name].arms:
                by_arm[arm][name] = rule
        return by_arm

    @cached_property
    def _arms(self) -> dict[str, Arm]:
        arms, controls = {}, set(self.controls)
        for name, own in self.arms.items():
            config = {**self.config, **own}
            trainer = config.pop("trainer", self.trainer)
            start = None if self.is_command else config.get("start")
            earlier = (start["sheet"], start["arm"]) if isinstance(start, dict) else None
            code = self.code[trainer]
            arms[name] = Arm(name, trainer, code, config, name in controls, self.checkpoints, earlier)
        return arms


@lru_cache(maxsize=128)
def load_sheet(canonical: bytes | str) -> Sheet:
    """The sheet that these stored bytes hold. It is shared between callers, so change nothing in it."""
    try:
        sheet = Sheet.model_validate_json(canonical)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "JSON"
        raise KeepgateError(f"this is not a staged sheet of format 1 ({where!r}: {first['msg']})") from None
    # The digest is of what was stored, never of how this release would write it.
    vars(sheet)["canonical"] = canonical.encode() if isinstance(canonical, str) else canonical
    return sheet
