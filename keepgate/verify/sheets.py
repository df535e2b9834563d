"""Replaying a sheet up to its release: staging, amending, withdrawing, tags and reviews."""

from keepgate.entries.sheets import Reviewed, Staged, Tagged, Withdrawn
from keepgate.ledger import Entry
from keepgate.verify.state import History, Replay, require


def staged(state: Replay, entry: Entry[Staged]) -> None:
    state.actor(entry, "lab")
    data, name = entry.data, entry.sheet or ""
    history = state.histories.get(name) or History(lab=entry.actor)
    history.require_own(entry)
    history.require_open()
    require(data.revision == history.revision + 1, f"revision {history.revision + 1} should come next")
    require(data.digest not in history.not_fit, "these contents had been found NOT_FIT")
    history.canonical, history.digest, history.revision = data.sheet, data.digest, data.revision
    sheet = history.sheet
    require(sheet.digest == data.digest and sheet.name == name, "the sheet has another digest or name")
    state.dataset(sheet)
    history.tags |= {*data.tags, *sheet.tags}
    history.rehearsal = sheet.rehearsal
    history.fit_reviews, history.release = {}, None
    state.histories.put(name, history)
    state.last_staged = entry
    state.sheets += history.revision == 1


def withdrawn(state: Replay, entry: Entry[Withdrawn]) -> None:
    state.actor(entry, "lab")
    history = state.history(entry)
    history.require_own(entry)
    history.require_open()
    history.withdrawn, history.release = True, None


def tagged(state: Replay, entry: Entry[Tagged]) -> None:
    history, staging = state.history(entry), state.last_staged
    if state.actor(entry, "owner", "lab").role == "lab":
        is_inherited = (
            staging
            and staging.actor == entry.actor
            and history.sheet.parent
            and set(entry.data.tags) <= set(staging.data.tags)
        )
        require(is_inherited, "a lab tags only the descendants of a sheet that it has just amended")
    history.tags.update(entry.data.tags)


def reviewed(state: Replay, entry: Entry[Reviewed]) -> None:
    reviewer, history, data = state.actor(entry, "lab", "reviewer"), state.history(entry), entry.data
    if reviewer.role == "reviewer":
        require(reviewer.invited_to == entry.sheet, f"{entry.actor} has no unused invitation to this sheet")
        reviewer.invited_to = None
    require(data.invited_by == reviewer.invited_by, "it does not say who invited the reviewer")
    require(entry.actor != history.lab, f"{entry.actor} reviews a sheet of which it is an author")
    is_current = (data.revision, data.digest) == (history.revision, history.digest)
    require(is_current, "the review is not of the sheet's latest revision")
    history.require_open()
    require(history.digest not in history.not_fit, "NOT_FIT had already ended this revision")
    if data.verdict == "FIT":
        history.fit_reviews[entry.hash] = entry.seq
    else:
        history.not_fit.add(history.digest)
        history.fit_reviews, history.release = {}, None
