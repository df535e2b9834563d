"""A staged sheet. Loading one needs only its bytes, so an old ledger verifies whatever trainers become."""

import hashlib
import itertools
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal

from pydantic import ValidationError

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.errors import KeepgateError
from keepgate.sheet.facts import DatasetTerms, Frozen, TrainerFacts, TrainerKind
from keepgate.sheet.parts import (
    SECTIONS,
    After,
    Arm,
    Bar,
    Cost,
    Decides,
    Draw,
    EarlierControl,
    LabCode,
    Outcome,
    RuleGroup,
    SeedsFrom,
    Start,
    count_seeds,
)
from keepgate.sheet.reads import SEED, START, Names, Read, main_metrics, shared_names
from keepgate.sheet.stored import stored_keys
from keepgate.sheet.syntax import PAIRED, Node, parse_rule

DEFAULT_ALPHA = Decimal("0.05")


class Sheet(Frozen):
    """`config` holds the settings that all arms share, and `arms` the rest, however the lab wrote them."""

    format: Literal[1]
    name: str
    question: str
    trainer: str
    code: dict[str, str]
    trainers: dict[str, TrainerFacts]
    metrics: tuple[str, ...] | None
    """Those that the sheet itself declares."""
    lab_code: LabCode | None = None
    """A draft has none: its folder is pinned at staging."""
    dataset: str
    dataset_digest: str
    terms: DatasetTerms
    device: Literal["cuda", "host"]
    config: dict[str, Any]
    arms: dict[str, dict[str, Any]]
    peers: dict[str, dict[str, str]] = {}  # noqa: RUF012
    """By arm: the arm at its own point of the grid that each name in its rules stands for."""
    seeds: tuple[int, ...] | Draw | SeedsFrom
    deterministic: bool = False
    alpha: Decimal = DEFAULT_ALPHA
    controls: tuple[str, ...]
    earlier: dict[str, EarlierControl] = {}  # noqa: RUF012
    """Those of the controls that are arms of earlier sheets."""
    checkpoints: tuple[int, ...]
    noise: str | None
    let: dict[str, str]
    checks: dict[str, str]
    power: dict[str, str]
    stops: dict[str, str]
    bars: dict[str, Bar]
    fresh: dict[str, str]
    fresh_checks: dict[str, str] = {}  # noqa: RUF012
    outcomes: tuple[Outcome, ...]
    cost: Cost
    decides: Decides
    tags: tuple[str, ...]
    parent: str | None
    after: After | None
    staged_in_format_1: bool = False

    @cached_property
    def canonical(self) -> bytes:
        return canonical_json(self.model_dump())

    @cached_property
    def digest(self) -> str:
        return sha256_hex(self.canonical)

    @property
    def rehearsal(self) -> bool:
        """The host stands in for a GPU only under our own kernels; for a command it just picks workers."""
        return self.device == "host" and self.kind == "built_in"

    @cached_property
    def kind(self) -> TrainerKind:
        """Only built-in trainers can share a sheet, so all of its trainers are of one kind."""
        return next(iter(self.trainers.values())).kind

    def facts(self, arm: str) -> TrainerFacts:
        return self.trainers[self.arm(arm).trainer]

    @property
    def baselines(self) -> dict[str, tuple[str, ...]]:
        """The dataset's, each with its metrics."""
        return self.terms.baselines

    @property
    def seed_count(self) -> int:
        return count_seeds(self.seeds)

    @property
    def run_count(self) -> int:
        return len(self.arms) * self.seed_count

    @cached_property
    def judged_arms(self) -> list[str]:
        return [arm.name for arm in self._arms.values() if not arm.control]

    @cached_property
    def sample_arms(self) -> list[str]:
        """One judged arm for each different set of bars. Between them they have every rule."""
        return list({tuple(self._bars[arm]): arm for arm in self.judged_arms}.values())

    @cached_property
    def builds_on(self) -> frozenset[str]:
        """The sheets whose results this one needs."""
        links = (self.after, self.seeds, *self.earlier.values(), *(arm.start for arm in self._arms.values()))
        return frozenset(
            link.sheet for link in links if isinstance(link, After | SeedsFrom | EarlierControl | Start)
        )

    def seeds_for(self, nonce: str, inherited: Sequence[int] = ()) -> tuple[int, ...]:
        """The listed seeds, or those that follow from the `nonce` or the `seeds` that the owner signed."""
        if isinstance(self.seeds, SeedsFrom):
            return tuple(inherited)
        if not isinstance(self.seeds, Draw):
            return self.seeds
        drawn: set[int] = set()
        counter = itertools.count()
        while len(drawn) < self.seeds.draw:
            block = hashlib.sha256(f"keepgate seed {nonce} {next(counter)}".encode()).digest()
            drawn.add(int.from_bytes(block[:4]) >> 1)
        return tuple(sorted(drawn))

    def runs(self, nonce: str, inherited: Sequence[int] = ()) -> list[tuple[str, int]]:
        return list(itertools.product(self.arms, self.seeds_for(nonce, inherited)))

    def arm(self, name: str) -> Arm:
        return self._arms[name]

    def configuration(self, arm: str) -> str:
        """A digest that two arms share, on any sheets, if they train the same thing on the same data."""
        found = self.arm(arm)
        command = None if self.kind == "built_in" else found.code_digest
        return sha256_hex(canonical_json([found.trainer, command, found.config, self.dataset_digest]))

    @cached_property
    def names(self) -> Names:
        named = self.let | ({"noise": self.noise} if self.noise else {})
        return shared_names(
            tuple(named.items()),
            any(SEED in facts.metrics for facts in self.trainers.values()),
            frozenset([*self.arms, *self.earlier, *self.baselines]).union(*self.peers.values()),
            self.terms.main,
            tuple(main_metrics(self.trainers.values(), self.terms).items()),
            tuple([rule for group in self._rules.values() for rule in group.values()]),
        )

    def rules(self, group: RuleGroup, arm: str) -> dict[str, Node]:
        """The rules of a section that apply to an arm, by name."""
        return self._bars[arm] if group == "bars" else self._rules[group]

    @cached_property
    def outcome_rules(self) -> list[tuple[Outcome, Node | None]]:
        return [(outcome, parse_rule(outcome.when) if outcome.when else None) for outcome in self.outcomes]

    def other(self, arm: str, owner: str) -> str:
        """The arm or baseline that a name in this arm's rules stands for."""
        return self.peers.get(arm, {}).get(owner, owner)

    def reads(self, arm: str, *groups: RuleGroup) -> frozenset[Read]:
        """Worked out once for all the arms that have the same bars."""
        key = groups, tuple(self._bars[arm]) if "bars" in groups else ()
        if key not in self._reads:
            rules = (rule for group in groups for rule in self.rules(group, arm).values())
            self._reads[key] = frozenset().union(*map(self.names.reads, rules))
        return self._reads[key]

    @cached_property
    def _reads(self) -> dict[object, frozenset[Read]]:
        return {}

    def arms_read(self, arm: str, *groups: RuleGroup) -> set[str]:
        return {self.other(arm, read.owner) for read in self.reads(arm, *groups)} & self.arms.keys()

    def stops_at(self, arm: str, step: int) -> bool:
        """Whether the stop rules apply at this step. Format 1 never applied them at an arm's last."""
        last = self.arm(arm).last_step - self.staged_in_format_1
        return bool(self.stops) and step <= last and step in self._listed_steps

    @cached_property
    def _listed_steps(self) -> frozenset[int]:
        return frozenset(self.checkpoints)

    def steps_needed(self, arm: str) -> tuple[int, ...]:
        """The steps that a run may not leave out: its last, and those that some rule reads."""
        return self._steps_needed[arm]

    @cached_property
    def _steps_needed(self) -> dict[str, tuple[int, ...]]:
        read = {0 if read.owner == START else read.step for read in self._every_read}
        return {
            name: tuple(
                step
                for step in arm.steps
                if step in read or step == arm.last_step or self.stops_at(name, step)
            )
            for name, arm in self._arms.items()
        }

    @cached_property
    def needs_hits(self) -> bool:
        """Whether some rule reads results by row, or would use them."""
        return self.has_tests or any(read.op in PAIRED or read.subset for read in self._every_read)

    @cached_property
    def has_tests(self) -> bool:
        return any(self.names.tests(rule) for group in self._rules.values() for rule in group.values())

    def keeps_rows(self, arm: str, step: int) -> bool:
        """Results by row are stored for the final model, and at other steps where a rule may read them."""
        return step == self.arm(arm).last_step or self.needs_hits

    @cached_property
    def metrics_read(self) -> set[str]:
        return {read.metric or self.terms.main for read in self._every_read}

    @cached_property
    def _every_read(self) -> set[Read]:
        return set().union(
            *(self.names.reads(rule) for group in self._rules.values() for rule in group.values())
        )

    @cached_property
    def _rules(self) -> dict[RuleGroup, dict[str, Node]]:
        texts: dict[RuleGroup, dict[str, str]] = {section: getattr(self, section) for section in SECTIONS}
        texts["bars"] = {name: bar.rule for name, bar in self.bars.items()}
        outcomes = texts["outcomes"] = {}
        for place, outcome in enumerate(self.outcomes, 1):
            if outcome.when:
                outcomes[f"{outcome.label} ({place})" if outcome.label in outcomes else outcome.label] = (
                    outcome.when
                )
        return {key: {name: parse_rule(rule) for name, rule in rules.items()} for key, rules in texts.items()}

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
            trainer = config.pop("trainer", self.trainer) if self.kind == "built_in" else self.trainer
            # In format 1 a command's `start` was a setting like any other.
            earlier = None if self.staged_in_format_1 and self.kind != "built_in" else start_of(config)
            code = self.code[trainer]
            arms[name] = Arm(name, trainer, code, config, name in controls, self.checkpoints, earlier)
        return arms


def start_of(config: dict[str, Any]) -> Start | None:
    start = config.get("start")
    if isinstance(start, dict) and "sheet" in start:
        return Start(start["sheet"], start["arm"], start.get("step"))
    return None


@lru_cache(maxsize=128)
def load_sheet(canonical: bytes | str) -> Sheet:
    """The sheet that these stored bytes hold. It is shared between callers, so change nothing in it."""
    try:
        sheet = Sheet.model_validate(stored_keys(canonical))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "JSON"
        raise KeepgateError(f"this is not a staged sheet of format 1 ({where!r}: {first['msg']})") from None
    except (ValueError, RecursionError) as error:
        raise KeepgateError(f"this is not a staged sheet of format 1 ({error})") from None
    # The digest is of what was stored, never of how this release would write it.
    vars(sheet)["canonical"] = canonical.encode() if isinstance(canonical, str) else canonical
    return sheet
