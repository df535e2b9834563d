"""`keepgate verify`: one pass over an export, in memory that does not grow with its length."""

import codecs
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from keepgate.entries import typed_data
from keepgate.entries.lab import Correction
from keepgate.errors import KeepgateError
from keepgate.ledger import GENESIS, Entry, Kind, read_entry
from keepgate.sheet.facts import Frozen
from keepgate.verify import datasets, members, releases, runs, sheets, verdicts
from keepgate.verify.checks import checking
from keepgate.verify.faults import FAULTS, Place, VerifyError, refusal
from keepgate.verify.state import Replay, Unsound, require
from keepgate.wording import brief

__all__ = ["Verified", "VerifyError", "verify_ledger"]

_SHORTEST_HEAD = 16


class Verified(Frozen):
    entries: int
    head: str
    sheets: int
    runs: int
    verdicts: int
    confirmed_keeps: int
    provisional_keeps: int
    owner_key: str
    """The newest."""
    signed_through: int
    """Entries up to this one cannot have been rewritten without the owner's key."""


def _correction(state: Replay, entry: Entry[Correction]) -> None:
    if state.actor(entry, "owner", "lab").role == "lab":
        state.history(entry).require_own(entry)
    require(0 < entry.data.entry < entry.seq, "it corrects an entry that does not exist")
    corrected = state.earlier.get(entry.data.entry)
    require(corrected.hash == entry.data.hash, "the entry that it corrects is not the one that it names")


_REPLAY: dict[Kind, Callable[[Replay, Any], None]] = {
    Kind.KEY_SET: members.key_set,
    Kind.MEMBER_ADDED: members.member_added,
    Kind.MEMBER_REVOKED: members.member_changed,
    Kind.TOKEN_REPLACED: members.member_changed,
    Kind.REVIEWER_INVITED: members.reviewer_invited,
    Kind.DATASET_ADDED: datasets.dataset_added,
    Kind.DATASET_VOUCHED: datasets.dataset_vouched,
    Kind.SLICE_OPENED: datasets.slice_opened,
    Kind.RESTORED: datasets.restored,
    Kind.STAGED: sheets.staged,
    Kind.WITHDRAWN: sheets.withdrawn,
    Kind.TAGGED: sheets.tagged,
    Kind.REVIEWED: sheets.reviewed,
    Kind.RELEASED: releases.released,
    Kind.RELEASE_VOIDED: releases.release_voided,
    Kind.HOLD_PLACED: releases.hold_placed,
    Kind.HOLD_LIFTED: releases.hold_lifted,
    Kind.CLAIMED: runs.claimed,
    Kind.ATTEMPT_ENDED: runs.attempt_ended,
    Kind.STOPPED: runs.stopped,
    Kind.RUN_FAILED: runs.run_ended,
    Kind.RETRIED: runs.retried,
    Kind.RECORD: runs.run_ended,
    Kind.COMPARED: verdicts.compared,
    Kind.SLICE_SCORED: verdicts.slice_scored,
    Kind.CONFIRMED: verdicts.slice_scored,
    Kind.VERDICT: verdicts.verdict,
    Kind.CORRECTION: _correction,
}


def verify_ledger(
    lines: Iterable[bytes], owner_key: str | None = None, head: str | None = None, *, two_cores: bool = False
) -> Verified:
    """`owner_key` is any key that the owner has had, and `head` any entry's hash, as saved elsewhere.

    With `two_cores` it forks, before it asks for the first line.
    """
    wanted_key, wanted_head = (text if text is None else text.strip().lower() for text in (owner_key, head))
    if wanted_head is not None and len(wanted_head) < _SHORTEST_HEAD:
        raise KeepgateError(f"a saved head needs at least {_SHORTEST_HEAD} hex digits; give the whole hash")
    seq, last = 0, GENESIS
    with checking(two_cores=two_cores) as checks, closing(Replay(checks)) as state:
        for number, line in enumerate(lines, 1):
            if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            entry = _replayed(state, line, number, seq, last)
            seq, last = entry.seq, entry.hash
            if state.keys and state.keys.key == wanted_key:
                wanted_key = None
            if wanted_head and last.startswith(wanted_head):
                wanted_head = None
    if state.keys is None:
        raise VerifyError("the file has no entries; export the ledger again")
    if wanted_key is not None:
        raise VerifyError(
            f"`{brief(wanted_key)}` is not one of this ledger's owner keys: it is another's ledger"
        )
    if wanted_head is not None:
        raise VerifyError(f"no entry is the saved head `{brief(wanted_head)}`: the tail was cut or rewritten")
    # The service writes a verdict together with the last result that it needs.
    for sheet, since in state.verdicts_due.items():
        raise VerifyError(
            f"the verdict of {brief(str(sheet))}, due after entry {since}, was dropped or cut off"
        )
    return Verified(
        entries=seq,
        head=last,
        sheets=state.sheets,
        runs=state.runs,
        verdicts=state.verdicts,
        confirmed_keeps=checks.counts["confirmed"],
        provisional_keeps=checks.counts["provisional"],
        owner_key=state.keys.key,
        signed_through=state.signed_through,
    )


def _replayed(state: Replay, line: bytes, number: int, seq: int, last: str) -> Entry[Any]:
    state.place = Place(number)
    try:
        require(
            seq or b'"hash"' in line, "this is no ledger in UTF-8; give what `keepgate ledger export` wrote"
        )
        entry: Entry[Any] = read_entry(line)
        state.place = Place(number, entry.seq, entry.kind, entry.sheet)
        if entry.seq != seq + 1:
            raise Unsound(f"entry {seq + 1} should be here, so entries were dropped, added or moved")
        require(entry.prev == last, "it does not follow the entry before it, so one of the two was replaced")
        require(state.keys or entry.kind is Kind.KEY_SET, "a ledger begins with the owner's key")
        if entry.format < state.format:
            raise Unsound(f"it goes back from format {state.format} to {entry.format}")
        state.format, state.data_as_written = entry.format, entry.data
        entry.data = typed_data(entry)
        if entry.kind is not Kind.TAGGED:
            state.last_staged = None
        state.histories.held = entry.sheet
        _REPLAY[entry.kind](state, entry)
    except FAULTS as error:
        raise refusal(state.place, error) from None
    state.earlier.add(line)
    state.checks.replayed(line)
    return entry
