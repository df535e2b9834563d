"""Replaying releases and holds."""

from datetime import datetime
from typing import Any

from keepgate.entries.releases import HoldLifted, HoldPlaced, Released, ReleaseVoided
from keepgate.ledger import Entry
from keepgate.signing import Keys, Release, SignedRelease, check_release
from keepgate.verify.freshness import require_fresh_ancestors, require_fresh_slice
from keepgate.verify.inherited import require_pins
from keepgate.verify.sheets import require_fit_in_force
from keepgate.verify.state import Replay, require


def released(state: Replay, entry: Entry[Released]) -> None:
    history = state.history(entry)
    history.require_open()
    require(not history.release or has_expired(history.release, entry), "the sheet already has a release")
    release = signed_release(state, entry, entry.data.signed)
    require(release.nonce not in history.nonces, "this release was already given once")
    if entry.format > 1:
        require_fit_in_force(state, history, history.fit_reviews[release.review])
    history.seeds = history.sheet.seeds_for(release.nonce, release.seeds)
    require_pins(state, history, release)
    if entry.format > 1:
        require_fresh_slice(state, history.sheet, release.slice)
        require_fresh_ancestors(state, history.sheet)
    history.nonces.add(release.nonce)
    history.release, history.released_in = release, entry.seq


def signed_release(state: Replay, entry: Entry[Any], signed: SignedRelease) -> Release:
    """The release, if the owner signed it for this revision and a FIT on it."""
    state.actor(entry, "owner")
    history = state.history(entry)
    assert state.keys is not None
    state.check_later(_require_signature, signed, state.keys)
    release = signed.release
    signed_for = (release.sheet, release.revision, release.digest)
    require(signed_for == (entry.sheet, history.revision, history.digest), "it was signed for another sheet")
    require(
        release.review in history.fit_reviews,
        "the FIT that the owner signed for is not in force, or an entry before it was changed",
    )
    state.signed_through = max(state.signed_through, history.fit_reviews[release.review].seq)
    return release


def _require_signature(signed: SignedRelease, keys: Keys) -> None:
    check_release(signed, keys)


def has_expired(release: Release, entry: Entry[Any]) -> bool:
    return datetime.fromisoformat(entry.at) > release.expires


def release_voided(state: Replay, entry: Entry[ReleaseVoided]) -> None:
    history, voided = state.history(entry), entry.data
    match voided.why:
        case "revoked":
            state.actor(entry, "owner")
        case "amended" | "withdrawn":
            state.actor(entry, "lab")
            history.require_own(entry)
        case "not_fit":
            state.actor(entry, "lab", "reviewer")
            require(history.digest in history.not_fit, "the sheet had not been found NOT_FIT")
        case _:
            state.service_or(entry)
    require(voided.nonce in history.nonces, "there was no such release")
    if history.release and history.release.nonce == voided.nonce:
        require(not history.started, "the release had already been used")
        history.release = None
    else:
        require(voided.why != "revoked", "the release had already ended")


def hold_placed(state: Replay, entry: Entry[HoldPlaced]) -> None:
    state.actor(entry, "owner")
    require(entry.data.name not in state.holds, "a hold of that name was already in place")
    state.holds[entry.data.name] = entry


def hold_lifted(state: Replay, entry: Entry[HoldLifted]) -> None:
    state.actor(entry, "owner")
    require(state.holds.pop(entry.data.name, None), "there was no such hold")
