"""Entries about the owner's releases, holds, stops and retries."""

from typing import Literal

from keepgate.entries.base import EntryData
from keepgate.ledger import Kind
from keepgate.signing import Release, SignedRelease

WhyVoided = Literal["revoked", "expired", "amended", "not_fit", "withdrawn", "restored", "outdated"]
"""`outdated`: a sheet that it builds on was amended."""


class Released(EntryData):
    KIND = Kind.RELEASED
    release: Release
    signature: str

    @property
    def signed(self) -> SignedRelease:
        return SignedRelease(release=self.release, signature=self.signature)


class ReleaseVoided(EntryData):
    KIND = Kind.RELEASE_VOIDED
    nonce: str
    why: WhyVoided
    reason: str | None = None
    """What the owner wrote."""


class HoldPlaced(EntryData):
    KIND = Kind.HOLD_PLACED
    name: str
    tag: str
    reason: str | None = None


class HoldLifted(EntryData):
    KIND = Kind.HOLD_LIFTED
    name: str


class Stopped(EntryData):
    KIND = Kind.STOPPED
    runs: list[int]
    """Empty if it was the scoring on a slice that the owner stopped."""
    reason: str | None = None


class Retried(EntryData):
    KIND = Kind.RETRIED
    runs: list[int]
    release: SignedRelease
    """The release that was used, signed again, perhaps for another slice."""
