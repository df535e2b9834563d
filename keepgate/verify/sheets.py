"""Replaying a sheet up to its release: staging, amending, withdrawing, tags and reviews."""

from keepgate.entries.sheets import Reviewed, Staged, Tagged, Withdrawn
from keepgate.ledger import Entry
from keepgate.sheet.sameness import experiment
from keepgate.verify.state import History, Replay, Unsound, require


def staged(state: Replay, entry: Entry[Staged]) -> None:
    state.actor(entry, "lab")
    data, name = entry.data, entry.sheet or ""
    history = state.histories.get(name) or History(lab=entry.actor)
    history.require_own(entry)
    history.require_open()
    require(data.revision == history.revision + 1, f"revision {history.revision + 1} should come next")
    require(data.digest not in history.not_fit, "these contents had been found NOT_FIT")
    history.canonical, history.digest, history.revision = data.sheet, data.digest, data.revision
    sheet, history.staged_in = history.sheet, entry.seq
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
        _require_answers(state, history, entry)
        history.fit_reviews[entry.hash] = entry
    else:
        history.not_fit.add(history.digest)
        history.fit_reviews, history.release = {}, None
        state.rejected[entry.seq] = entry.format, experiment(history.sheet, history.lab)


def _require_answers(state: Replay, history: History, fit: Entry[Reviewed]) -> None:
    if not state.rejected:
        return
    ours = experiment(history.sheet, history.lab)
    for seq, (rejected_in, theirs) in state.rejected.items():
        if (rejected_in, fit.format) != (1, 1) and ours.dataset == theirs.dataset and ours.is_same_as(theirs):
            is_answered = seq in fit.data.answers and fit.data.comment
            require(is_answered, f"the FIT does not answer entry {seq}, a NOT_FIT on the same experiment")


def require_fit_in_force(state: Replay, history: History, fit: Entry[Reviewed]) -> None:
    require_unamended(state, history, fit.seq)
    _require_answers(state, history, fit)


def require_unamended(state: Replay, history: History, since: int) -> None:
    """A review covers the sheets that its sheet builds on, and so on, as far as those that had begun."""
    names = sorted(history.sheet.builds_on)
    for name in names:
        earlier = state.histories.get(name)
        if earlier is None or earlier.staged_in > since:
            raise Unsound(f"{name}, which the sheet builds on, was staged or amended after the review")
        if not (earlier.started and earlier.released_in < since):
            names += sorted(earlier.sheet.builds_on.difference(names))
