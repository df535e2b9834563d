"""Entries about the owner's keys and the lab's members."""

from typing import Literal

from keepgate.entries.base import EntryData
from keepgate.ledger import Kind
from keepgate.signing import KeyLink, Keys

Role = Literal["owner", "lab", "worker", "viewer", "reviewer"]


class KeySet(EntryData):
    KIND = Kind.KEY_SET
    keys: Keys
    signature: str
    endorsement: str | None

    @property
    def link(self) -> KeyLink:
        return KeyLink(keys=self.keys, signature=self.signature, endorsement=self.endorsement)


class MemberAdded(EntryData):
    KIND = Kind.MEMBER_ADDED
    name: str
    role: Role


class MemberRevoked(EntryData):
    KIND = Kind.MEMBER_REVOKED
    name: str


class TokenReplaced(EntryData):
    """A revoked member that gets a new token is a member again."""

    KIND = Kind.TOKEN_REPLACED
    name: str


class ReviewerInvited(EntryData):
    KIND = Kind.REVIEWER_INVITED
    name: str
