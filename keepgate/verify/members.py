"""Replaying the owner's keys, and who is a member."""

from keepgate.entries.members import KeySet, MemberAdded, MemberRevoked, ReviewerInvited, TokenReplaced
from keepgate.ledger import Entry
from keepgate.signing import check_link
from keepgate.verify.state import KnownMember, Replay, Unsound, require


def key_set(state: Replay, entry: Entry[KeySet]) -> None:
    if state.keys:
        state.actor(entry, "owner")
    check_link(entry.data.link, state.keys)
    state.keys = entry.data.keys


def member_added(state: Replay, entry: Entry[MemberAdded]) -> None:
    # The first owner, who follows the first key, has nobody to be added by.
    if entry.seq > 2:
        state.actor(entry, "owner")
    _enrol(state, entry.data.name, KnownMember(entry.data.role))


def reviewer_invited(state: Replay, entry: Entry[ReviewerInvited]) -> None:
    state.actor(entry, "lab")
    state.history(entry).require_open()
    _enrol(state, entry.data.name, KnownMember("reviewer", invited_to=entry.sheet, invited_by=entry.actor))


def _enrol(state: Replay, name: str, member: KnownMember) -> None:
    require(not state.members.get(name), "there is already a member of that name")
    state.members.put(name, member)


def member_changed(state: Replay, entry: Entry[MemberRevoked | TokenReplaced]) -> None:
    state.actor(entry, "owner")
    member = state.members.get(entry.data.name)
    if member is None:
        raise Unsound("there is no member of that name")
    member.revoked = isinstance(entry.data, MemberRevoked)
