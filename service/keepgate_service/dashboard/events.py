"""Ledger entries in words, for timelines."""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

from keepgate.entries.causes import explained_in
from keepgate.ledger import Kind
from keepgate.rules.verdict import Decision
from keepgate.structs import from_json
from keepgate_service.dashboard.formats import count
from keepgate_service.models import LedgerEntry
from keepgate_service.views.ledger import Entry


class Event(NamedTuple):
    row: LedgerEntry
    at: datetime | None = None
    actor: str = ""
    what: str = "This entry cannot be read."
    note: str | None = None
    """What a member or a worker wrote, or why a verdict was given."""
    data: Any = None


def event(row: LedgerEntry) -> Event:
    try:
        entry = json.loads(row.line)
        data, at = entry["data"], datetime.fromisoformat(entry["at"]).astimezone(UTC)
        note = explained_in(data).why or data.get("text")
        if entry["kind"] == Kind.VERDICT:
            note = from_json(data, Decision).reason
        return Event(row, at, entry["actor"], _told(entry), note and str(note), data)
    except (ValueError, LookupError, TypeError, AttributeError):
        # The ledger's page must open on an entry that was tampered with, to say so.
        return Event(row, data=row.line)


def _told(entry: Entry) -> str:
    data = entry["data"]
    match entry["kind"]:
        case Kind.STAGED:
            return "staged it" if data["revision"] == 1 else f"amended it, as revision {data['revision']}"
        case Kind.REVIEWED:
            return f"found revision {data['revision']} {data['verdict']}"
        case Kind.RELEASED:
            despite = "".join(f" despite {hold}" for hold in data["release"]["waived"])
            return f"released {data['release']['digest'][:8]}{despite}"
        case Kind.RELEASE_VOIDED:
            return f"voided the release ({data['why']})"
        case Kind.CLAIMED:
            return f"took {count(len(data['runs']), 'run')} to {data['kind']}"
        case Kind.ATTEMPT_ENDED:
            return f"ended an attempt at {_work(data['runs'])} ({data['outcome']})"
        case Kind.STOPPED | Kind.RETRIED:
            return f"{entry['kind']} {_work(data['runs'])}"
        case Kind.RECORD | Kind.RUN_FAILED:
            mark = ", a rehearsal" if data["rehearsal"] else ""
            return f"sealed run {data['run']} ({data['arm']}, seed {data['seed']}{mark}) as {data['status']}"
        case Kind.SLICE_SCORED | Kind.CONFIRMED:
            return f"scored {count(len(data['scores']), 'model')} on the slice"
        case Kind.COMPARED:
            return "compared the results by row"
        case Kind.VERDICT:
            return "gave the verdict"
        case Kind.TAGGED:
            return f"tagged it {', '.join(data['tags'])}"
    return _PLAIN[entry["kind"]].format_map(data)


def _work(runs: list[int]) -> str:
    """An entry with no runs is about the scoring of a slice."""
    return count(len(runs), "run") if runs else "the scoring"


_PLAIN = {
    Kind.KEY_SET: "set the owner's key",
    Kind.MEMBER_ADDED: "added {name} as {role}",
    Kind.MEMBER_REVOKED: "revoked {name}",
    Kind.TOKEN_REPLACED: "replaced the token of {name}",
    Kind.DATASET_ADDED: "added the dataset {name}",
    Kind.DATASET_VOUCHED: "vouched that the slices of {name} are fresh",
    Kind.WITHDRAWN: "withdrew it",
    Kind.REVIEWER_INVITED: "invited {name} to review it",
    Kind.HOLD_PLACED: "placed the hold {name} on {tag}",
    Kind.HOLD_LIFTED: "lifted the hold {name}",
    Kind.SLICE_OPENED: "opened the sealed slice {slice:.8}",
    Kind.CORRECTION: "corrected entry {entry}",
    Kind.RESTORED: "restored the lab from a backup",
}
