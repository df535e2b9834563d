from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keepgate.signing import (
    KeyLink,
    Keys,
    Release,
    SignatureError,
    SignedRelease,
    derive_key,
    public_key,
    sign,
    verified_release,
)

OLD, NEW, RECOVERY, STRANGER = (Ed25519PrivateKey.generate() for _ in range(4))
TERMS = Release(
    sheet="s",
    revision=1,
    digest="1" * 64,
    review="2" * 64,
    waived=[],
    slice=None,
    starts={},
    expires=datetime(2030, 1, 1, tzinfo=UTC),
    nonce="3" * 64,
)


def link(key, before=None, endorser=None, carried=()):
    previous = before and before.keys.fingerprint()
    keys = Keys(key=public_key(key), recovery_key=public_key(RECOVERY), previous=previous, carried=carried)
    return KeyLink(keys=keys, signature=sign(key, keys), endorsement=endorser and sign(endorser, keys))


def signed(key, **changes):
    return SignedRelease(release=TERMS.model_copy(update=changes), signature=sign(key, TERMS))


FIRST = link(OLD)


@pytest.mark.parametrize(
    "change",
    [
        {"sheet": "t"},
        {"revision": 2},
        {"waived": ["budget"]},
        {"starts": {"a": {"1": "4" * 64}}},
        {"expires": datetime(2031, 1, 1, tzinfo=UTC)},
        *({key: "4" * 64} for key in ("digest", "review", "slice", "nonce")),
    ],
)
def test_every_term_is_signed(change):
    assert verified_release(signed(OLD), [FIRST], public_key(OLD)) == TERMS
    with pytest.raises(SignatureError):
        verified_release(signed(OLD, **change), [FIRST], public_key(OLD))


@pytest.mark.parametrize("endorser", [OLD, RECOVERY])
def test_an_old_key_is_good_only_for_what_the_new_one_carried(endorser):
    chain = [FIRST, link(NEW, FIRST, endorser)]
    assert verified_release(signed(NEW), chain, public_key(OLD)) == TERMS
    with pytest.raises(SignatureError):
        verified_release(signed(OLD), chain, public_key(OLD))
    carrying = [FIRST, link(NEW, FIRST, endorser, [TERMS.fingerprint()])]
    assert verified_release(signed(OLD), carrying, public_key(NEW)) == TERMS


def test_a_stranger_cannot_get_into_the_chain():
    theirs = link(STRANGER)
    borrowed = FIRST.model_copy(
        update={"keys": FIRST.keys.model_copy(update={"recovery_key": public_key(STRANGER)})}
    )
    for chain in (
        [],
        [theirs],
        [FIRST, theirs],
        [FIRST, link(STRANGER, FIRST)],
        [FIRST, link(STRANGER, FIRST, STRANGER)],
        [borrowed, link(STRANGER, borrowed, STRANGER)],
    ):
        with pytest.raises(SignatureError):
            verified_release(signed(STRANGER), chain, public_key(OLD))


def test_a_key_depends_on_the_salt_and_not_on_how_an_accent_was_typed():
    cost = {"memory_cost": 32, "iterations": 1, "lanes": 1}
    composed, decomposed, salted = (
        public_key(derive_key(text, salt * 16, cost))
        for text, salt in [("caf\u00e9", b"a"), ("cafe\u0301", b"a"), ("caf\u00e9", b"b")]
    )
    assert composed == decomposed != salted
