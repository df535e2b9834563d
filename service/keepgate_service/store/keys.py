"""Turning the owner's passphrase into the signing key, and replacing that key."""

import base64
import re
import secrets
import threading
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import bindparam, delete, func, select

from keepgate import signing
from keepgate.entries.members import KeySet
from keepgate.signing import KeyLink, Keys, Release, SignedRelease
from keepgate_service import models
from keepgate_service.context import Db, Service
from keepgate_service.errors import Conflict, Forbidden, Invalid, TooMany
from keepgate_service.models import OwnerKey, WrongSecret
from keepgate_service.states import LIVE, Status
from keepgate_service.store.accounts import Caller
from keepgate_service.store.ledger import append

SHORTEST_PASSPHRASE = 8
MOST_GUESSES = 10
GUESS_WINDOW = timedelta(minutes=5)

_LINKS = select(OwnerKey.link).order_by(OwnerKey.id)
_NEWEST = select(OwnerKey).order_by(OwnerKey.id.desc()).limit(1)
_NEWEST_LINK = _NEWEST.with_only_columns(OwnerKey.link)
_GUESSES = select(func.count()).where(
    WrongSecret.member == bindparam("name"), WrongSecret.at > bindparam("since")
)
# One derivation at a time bounds the memory in use, and keeps guesses from outrunning their count.
_deriving = threading.Lock()


@dataclass(frozen=True)
class Unlocked:
    """Proof that an owner has just typed the passphrase, or the recovery code."""

    caller: Caller
    key: Ed25519PrivateKey


@dataclass(frozen=True)
class NewKey:
    key: Ed25519PrivateKey
    derivation: dict[str, Any]


def chain(db: Db) -> list[KeyLink]:
    return [KeyLink.model_validate_json(link) for link in db.ask(_LINKS).scalars()]


def _newest(db: Db) -> OwnerKey:
    return db.peek(_NEWEST)[0]


def current(db: Db) -> Keys:
    return KeyLink.model_validate_json(db.ask(_NEWEST_LINK).scalar_one()).keys


def _derive(secret: str, derivation: dict[str, Any]) -> Ed25519PrivateKey:
    return signing.derive_key(secret, bytes.fromhex(derivation["salt"]), derivation["cost"])


def new_key(secret: str) -> NewKey:
    if len(secret) < SHORTEST_PASSPHRASE:
        raise Invalid(f"a passphrase needs at least {SHORTEST_PASSPHRASE} characters")
    derivation = {"salt": secrets.token_hex(16), "cost": signing.ARGON2_COST}
    with _deriving:
        return NewKey(_derive(secret, derivation), derivation)


def new_recovery() -> tuple[str, NewKey]:
    letters = base64.b32encode(secrets.token_bytes(20)).decode()
    return "-".join(re.findall("....", letters)), new_key(letters)


def unlock(service: Service, caller: Caller, secret: str, *, recovery: bool = False) -> Unlocked:
    """This is slow on purpose, so call it before opening the transaction that uses the result."""
    caller.require("owner")
    with _deriving:
        with service.read() as db:
            if db.ask(_GUESSES, name=caller.name, since=db.now - GUESS_WINDOW).scalar_one() >= MOST_GUESSES:
                raise TooMany(
                    f"{MOST_GUESSES} wrong tries in {GUESS_WINDOW.seconds // 60} minutes; wait as long"
                )
            row = _newest(db)
        keys = KeyLink.model_validate_json(row.link).keys
        if recovery:
            key = _derive(re.sub(r"[\s-]", "", secret).upper(), row.recovery_derivation)
        else:
            key = _derive(secret, row.derivation)
        if signing.public_key(key) == (keys.recovery_key if recovery else keys.key):
            return Unlocked(caller, key)
        with service.write() as db:
            db.execute(delete(WrongSecret).where(WrongSecret.at <= db.now - GUESS_WINDOW))
            db.add(WrongSecret(member=caller.name, at=db.now))
    raise Forbidden(f"that is not the {'recovery code' if recovery else 'passphrase'}", "wrong_passphrase")


def still_current(db: Db, unlocked: Unlocked) -> Keys:
    keys = current(db)
    if signing.public_key(unlocked.key) not in (keys.key, keys.recovery_key):
        raise Conflict("the passphrase was changed just now; type the new one", "key_changed")
    return keys


def sign_release(db: Db, unlocked: Unlocked, release: Release) -> SignedRelease:
    still_current(db, unlocked)
    return SignedRelease(release=release, signature=signing.sign(unlocked.key, release))


def genuine_release(stored: str, keys: Keys) -> Release | None:
    """What a row of the releases table says, if the owner signed it."""
    try:
        return signing.check_release(SignedRelease.model_validate_json(stored), keys)
    except (ValueError, signing.SignatureError):
        return None


def set_first_keys(db: Db, actor: str, new: NewKey, recovery: NewKey) -> Keys:
    public, recovery_public = signing.public_key(new.key), signing.public_key(recovery.key)
    keys = Keys(key=public, recovery_key=recovery_public, previous=None, carried=[])
    return _add_link(db, actor, keys, new, recovery.derivation, None)


def replace_keys(db: Db, unlocked: Unlocked, new: NewKey, recovery: NewKey | None = None) -> Keys:
    before = still_current(db, unlocked)
    keys = Keys(
        key=signing.public_key(new.key),
        recovery_key=signing.public_key(recovery.key) if recovery else before.recovery_key,
        previous=before.fingerprint(),
        carried=_usable_releases(db, before),
    )
    recovery_derivation = recovery.derivation if recovery else _newest(db).recovery_derivation
    return _add_link(
        db, unlocked.caller.name, keys, new, recovery_derivation, signing.sign(unlocked.key, keys)
    )


def _usable_releases(db: Db, keys: Keys) -> list[str]:
    """The releases that may yet be claimed or retried. Only those that the old key signed."""
    failed = select(models.Run.sheet).where(models.Run.status == Status.FAILED)
    is_usable = (
        models.StagedSheet.state.in_(LIVE)
        | models.StagedSheet.name.in_(failed)
        | (models.StagedSheet.confirm_failures > 0)
    )
    query = (
        select(models.Release.signed)
        .join(models.StagedSheet)
        .where(models.Release.voided.is_(None), is_usable)
    )
    releases = filter(None, (genuine_release(text, keys) for text in db.scalars(query)))
    return sorted(release.fingerprint() for release in releases)


def _add_link(
    db: Db, actor: str, keys: Keys, new: NewKey, recovery_derivation: dict[str, Any], endorsement: str | None
) -> Keys:
    link = KeyLink(keys=keys, signature=signing.sign(new.key, keys), endorsement=endorsement)
    db.add(
        OwnerKey(
            link=link.model_dump_json(), derivation=new.derivation, recovery_derivation=recovery_derivation
        )
    )
    append(db, actor, None, KeySet(keys=keys, signature=link.signature, endorsement=endorsement))
    return keys
