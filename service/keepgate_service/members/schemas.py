"""Requests and answers about members and keys."""

from datetime import datetime
from typing import Literal

from keepgate.entries.members import Role
from keepgate.signing import KeyLink
from keepgate_service.fields import Answer, Body, Name, Phrase


class MaybePassphrase(Body):
    passphrase: Phrase | None = None


class NewMember(MaybePassphrase):
    name: Name
    role: Literal["owner", "lab", "worker", "viewer"]


class Invitation(Body):
    name: Name | None = None


class Credentials(Answer):
    name: str
    role: str
    token: str
    owner_key: str


class MemberView(Answer):
    name: str
    role: Role
    added_by: str
    added_at: datetime
    revoked_at: datetime | None
    sheet: str | None


class KeyChain(Answer):
    owner_key: str
    chain: list[KeyLink]


class PassphraseChange(Body):
    passphrase: Phrase
    new_passphrase: Phrase


class Recovery(Body):
    recovery_code: Phrase
    new_passphrase: Phrase


class NewKeys(Answer):
    owner_key: str
    recovery_code: str | None = None
