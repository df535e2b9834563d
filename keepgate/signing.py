"""The owner's keys, and the releases that they sign.

No private key is stored. Each is derived when needed from a secret that the owner types and a salt
that only the service has.
"""

import secrets
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.errors import KeepgateError

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PublicKey = Digest
Signature = Annotated[str, Field(pattern=r"^[0-9a-f]{128}$")]

# RFC 9106's second recommended setting. Each key stores its own, so this can rise in a later release.
ARGON2_COST = {"memory_cost": 64 * 1024, "iterations": 3, "lanes": 4}


class SignatureError(KeepgateError):
    """Something claims the owner's signature and does not have it."""


class Statement(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def signed_bytes(self) -> bytes:
        return canonical_json(self.model_dump(mode="json"))

    def fingerprint(self) -> str:
        return sha256_hex(self.signed_bytes())


class Release(Statement):
    """Everything that the owner agrees to by typing a release."""

    kind: Literal["release"] = "release"
    format: Literal[1] = 1
    sheet: str
    revision: int
    digest: Digest
    review: Digest
    """The hash of the FIT review's ledger entry, which pins the whole ledger up to it."""
    waived: list[str]
    slice: Digest | None
    """Where `fresh` rules are scored: a sealed slice, or the practice slice for a rehearsal."""
    starts: dict[str, dict[str, Digest]]
    """The model that a run starts from, by arm and seed, for arms that name an earlier one."""
    # Left out when empty, so that the releases of sheets with neither keep their signed bytes.
    seeds: list[int] = Field([], exclude_if=lambda seeds: not seeds)
    """For a sheet that takes an earlier one's."""
    controls: dict[str, dict[str, Digest]] = Field({}, exclude_if=lambda controls: not controls)
    """The hash of each record of an earlier sheet that serves as a control, by its name and seed here."""
    expires: AwareDatetime
    nonce: Digest


class SignedRelease(Statement):
    release: Release
    signature: Signature


class Keys(Statement):
    """One generation of the owner's keys."""

    kind: Literal["keys"] = "keys"
    format: Literal[1] = 1
    key: PublicKey
    recovery_key: PublicKey
    previous: Digest | None
    """The fingerprint of the generation before."""
    carried: list[Digest]
    """Fingerprints of the releases in hand at the change. An older key is good for these alone."""


class KeyLink(Statement):
    keys: Keys
    signature: Signature
    """By the new key itself, so that whoever trusts it can trust the generations before."""
    endorsement: Signature | None
    """By the key or the recovery key of the generation before."""


def derive_key(secret: str, salt: bytes, cost: dict[str, int]) -> Ed25519PrivateKey:
    # Keyboards spell accented letters in different ways; the owner means the same passphrase.
    typed = unicodedata.normalize("NFKC", secret).encode()
    kdf = Argon2id(
        salt=salt,
        length=32,
        iterations=cost["iterations"],
        lanes=cost["lanes"],
        memory_cost=cost["memory_cost"],
    )
    return Ed25519PrivateKey.from_private_bytes(kdf.derive(typed))


def public_key(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def new_nonce() -> str:
    return secrets.token_hex(32)


def sign(key: Ed25519PrivateKey, statement: Statement) -> str:
    return key.sign(statement.signed_bytes()).hex()


def is_signed(key: str, statement: Statement, signature: str) -> bool:
    try:
        verifier = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
        verifier.verify(bytes.fromhex(signature), statement.signed_bytes())
    except InvalidSignature:
        return False
    return True


def check_link(link: KeyLink, before: Keys | None) -> None:
    """Raise unless `link` rightly follows `before`, which is None at the start of the chain."""
    if not is_signed(link.keys.key, link.keys, link.signature):
        raise SignatureError("an owner's key is not signed by itself")
    if link.keys.previous != (before.fingerprint() if before else None):
        raise SignatureError("an owner's key does not name the key before it")
    if before and not (
        link.endorsement
        and any(is_signed(key, link.keys, link.endorsement) for key in (before.key, before.recovery_key))
    ):
        raise SignatureError("a new owner's key is signed by neither the old key nor the recovery code")


def current_keys(chain: Sequence[KeyLink], trusted_key: str) -> Keys:
    """Follow the chain, which must hold `trusted_key`, to its newest generation."""
    if all(link.keys.key != trusted_key for link in chain):
        raise SignatureError(
            f"the owner's key {trusted_key[:16]}… is not in this lab's chain of keys; "
            "check it against the one that `keepgate init` printed"
        )
    for place, link in enumerate(chain):
        check_link(link, chain[place - 1].keys if place else None)
    return chain[-1].keys


def check_release(signed: SignedRelease, keys: Keys) -> Release:
    """The release, if these keys signed it or carried it over."""
    release = signed.release
    if is_signed(keys.key, release, signed.signature) or release.fingerprint() in keys.carried:
        return release
    raise SignatureError(f"the release of {release.sheet} does not carry the owner's signature")


def verified_release(signed: SignedRelease, chain: Sequence[KeyLink], trusted_key: str) -> Release:
    return check_release(signed, current_keys(chain, trusted_key))
