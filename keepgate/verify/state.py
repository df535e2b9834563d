"""What the verifier remembers of the entries so far. What it has not used lately goes to a temporary file."""

from typing import Any

from msgspec import Raw, Struct

from keepgate.entries.releases import HoldPlaced
from keepgate.entries.sheets import Reviewed, Staged
from keepgate.entries.verdicts import SliceScore
from keepgate.errors import KeepgateError
from keepgate.freshness import Overlap
from keepgate.ledger import SERVICE, Entry
from keepgate.manifest import Manifest
from keepgate.rules.results import Pairing, RunResult
from keepgate.rules.standing import Tries
from keepgate.sheet.model import Sheet, load_sheet
from keepgate.sheet.sameness import Experiment
from keepgate.signing import Keys, Release
from keepgate.verify.checks import Check, Checks
from keepgate.verify.faults import Place
from keepgate.verify.on_disk import EarlierEntries, Shelf

ArmAndSeed = tuple[str, int]

SHEETS_IN_MEMORY = 64


class Unsound(KeepgateError):
    """An intact entry says what the gate would never have allowed, or what its own numbers contradict."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsound(otherwise)


class KnownMember(Struct):
    role: str
    invited_to: str | None = None
    """The one sheet that a reviewer may yet review."""
    invited_by: str | None = None
    revoked: bool = False


class KnownDataset(Struct):
    manifest: Manifest
    baselines: dict[str, str]
    """The text of each public baselines file, by its digest."""
    added_by: str = ""


class PanelUse(Struct):
    tries: Tries = Tries()
    failures: dict[str, list[str]] = {}
    """By sheet that opened a slice: its arms that earned no KEEP there."""


class History(Struct):
    """One sheet's life so far."""

    lab: str
    canonical: str = ""
    digest: str = ""
    revision: int = 0
    staged_in: int = 0
    tags: set[str] = set()
    withdrawn: bool = False
    fit_reviews: dict[str, Entry[Reviewed]] = {}
    """Each FIT on this revision, by its hash."""
    not_fit: set[str] = set()
    """The digests that a review has ended."""
    release: Release | None = None
    released_in: int = 0
    nonces: set[str] = set()
    seeds: tuple[int, ...] = ()
    started: bool = False
    runs: dict[int, ArmAndSeed] = {}
    claimed: set[ArmAndSeed] = set()
    attempts: dict[int, int] = {}
    """By run: how many claims have taken it."""
    halted: set[int] = set()
    results: dict[ArmAndSeed, RunResult] = {}
    """What a verdict needs of each ended run; dropped once no retry could ask for another verdict."""
    records: dict[ArmAndSeed, int] = {}
    """The entry that holds each run's record."""
    slice_baselines: str | None = None
    confirmed: list[SliceScore] | None = None
    """The scores on the fresh slice: None until it is scored, and empty if it could not be."""
    pairings: dict[str, dict[str, Pairing]] = {}
    """Those on record, of the `panel` and of the `slice`."""
    seeds_seen: str | None = None
    tries: Tries = Tries()
    """What its verdict adds to the tries on its panel."""
    verdict: str | None = None
    outcome: str | None = None
    untrusted: set[str] = set()
    """The arms that its verdict rules out as controls."""
    rehearsal: bool = False

    @property
    def sheet(self) -> Sheet:
        return load_sheet(self.canonical)

    @property
    def release_in_force(self) -> Release:
        if self.release is None:
            raise Unsound("the sheet has no release in force")
        return self.release

    def require_open(self) -> None:
        require(not self.withdrawn, "the sheet had been withdrawn")
        require(not self.started, "the sheet's runs had already begun")

    def require_own(self, entry: Entry[Any]) -> None:
        require(entry.actor == self.lab, f"the sheet belongs to {self.lab}, not to {entry.actor}")

    def run(self, run_id: int, arm: str, seed: int) -> ArmAndSeed:
        """The run, if the release covers it and its id has meant no other."""
        run = (arm, seed)
        require(arm in self.sheet.arms and seed in self.seeds, "the release does not cover this run")
        require(self.runs.setdefault(run_id, run) == run, f"run {run_id} was another arm or seed before")
        return run


class Replay:
    """The lab as the entries so far leave it."""

    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self.earlier = EarlierEntries()
        self.keys: Keys | None = None
        self.holds: dict[str, Entry[HoldPlaced]] = {}
        self.rejected: dict[int, tuple[int, Experiment]] = {}
        """The format of each NOT_FIT and what it was of, by its entry."""
        self.verdicts_due: dict[str | None, int] = {}
        self.members = Shelf[KnownMember](4096)
        self.datasets = Shelf[KnownDataset](16)
        self.histories = Shelf[History](SHEETS_IN_MEMORY)
        self.opened_slices = Shelf[str](4096)
        self.overlaps = Shelf[list[Overlap]](4096)
        self.was_restored = False
        self.vouched: set[str] = set()
        self.panel_uses = Shelf[PanelUse](16)
        self.seeds_run = Shelf[str](4096)
        """By panel, trainer and seed: a sheet that ran it."""
        self.sheets = self.runs = self.verdicts = 0
        self.signed_through = 0
        self.format = 1
        self.place = Place(0)
        self.data_as_written = Raw()
        """Both are of the entry that is being replayed."""
        self.last_staged: Entry[Staged] | None = None
        """The last entry, if it staged a sheet, not counting the tags that it passed down."""

    def close(self) -> None:
        for shelf in (
            self.members,
            self.datasets,
            self.earlier,
            self.histories,
            self.opened_slices,
            self.overlaps,
            self.panel_uses,
            self.seeds_run,
        ):
            shelf.close()

    def check_later(self, check: Check, *arguments: object) -> None:
        """Nothing may change the arguments afterwards."""
        self.checks.waiting.append((self.place, check, arguments))

    def history(self, entry: Entry[Any]) -> History:
        history = self.histories.get(entry.sheet or "")
        if history is None:
            raise Unsound("its sheet was never staged")
        return history

    def dataset(self, sheet: Sheet) -> KnownDataset:
        dataset = self.datasets.get(sheet.dataset_digest)
        if dataset is None:
            raise Unsound("the sheet pins a dataset that was never added")
        return dataset

    def actor(self, entry: Entry[Any], *roles: str) -> KnownMember:
        member = self.members.get(entry.actor)
        if member is None or member.role not in roles:
            raise Unsound(f"{entry.actor} is not a member with the role {' or '.join(roles)}")
        require(not member.revoked, f"{entry.actor} had been revoked")
        return member

    def service_or(self, entry: Entry[Any], *roles: str) -> None:
        if entry.actor != SERVICE:
            require(roles, f"only the service writes such an entry, not {entry.actor}")
            self.actor(entry, *roles)
