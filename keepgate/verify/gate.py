"""Replaying what comes before a run: keys, members, datasets, staging, review, release and holds."""

from datetime import datetime
from typing import Any

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.ledger import Entry, Kind
from keepgate.signing import KeyLink, Release, SignedRelease, check_link, check_release
from keepgate.verify.state import Dataset, History, Member, State, Unsound, require


def key_set(state: State, entry: Entry) -> None:
    if state.keys:
        by_owner(state, entry)
    link = KeyLink.model_validate(entry.data)
    check_link(link, state.keys)
    state.keys = link.keys


def by_owner(state: State, entry: Entry) -> None:
    state.actor(entry, "owner")


def member_added(state: State, entry: Entry) -> None:
    # The first owner, who follows the first key, has nobody to be added by.
    if entry.seq > 2:
        by_owner(state, entry)
    _enrol(state, entry, Member(entry.data["role"]))


def reviewer_invited(state: State, entry: Entry) -> None:
    state.actor(entry, "lab")
    state.history(entry)
    _enrol(state, entry, Member("reviewer", invited_to=entry.sheet))


def _enrol(state: State, entry: Entry, member: Member) -> None:
    require(not state.members.get(entry.data["name"]), "there is already a member of that name")
    state.members.put(entry.data["name"], member)


def member_changed(state: State, entry: Entry) -> None:
    by_owner(state, entry)
    member = state.members.get(entry.data["name"])
    if member is None:
        raise Unsound("there is no member of that name")
    # A new token makes a revoked member a member again.
    member.revoked = entry.kind is Kind.MEMBER_REVOKED


def dataset_added(state: State, entry: Entry) -> None:
    state.actor(entry, "lab")
    manifest, baselines = entry.data["manifest"], entry.data["baselines"]
    require(sha256_hex(canonical_json(manifest)) == entry.data["digest"], "the manifest has another digest")
    for digest, text in baselines.items():
        require(sha256_hex(text.encode()) == digest, "the baselines are not those that the manifest pins")
    state.datasets.put(entry.data["digest"], Dataset(manifest, baselines))


def _require_open(history: History) -> None:
    require(not history.withdrawn, "the sheet had been withdrawn")
    require(not history.started, "the sheet's runs had already begun")


def staged(state: State, entry: Entry) -> None:
    state.actor(entry, "lab")
    data, name = entry.data, entry.sheet or ""
    history = state.histories.get(name) or History()
    _require_open(history)
    require(data["revision"] == history.revision + 1, f"revision {history.revision + 1} should come next")
    history.canonical, history.digest, history.revision = data["sheet"], data["digest"], data["revision"]
    sheet = history.sheet
    require(sheet.digest == data["digest"] and sheet.name == name, "the sheet has another digest or name")
    state.dataset(sheet)
    history.authors.add(entry.actor)
    history.tags |= {*data["tags"], *sheet.tags}
    history.rehearsal = sheet.rehearsal
    history.fit_reviews, history.release = {}, None
    state.histories.put(name, history)
    state.sheets += history.revision == 1


def withdrawn(state: State, entry: Entry) -> None:
    state.actor(entry, "lab")
    history = state.history(entry)
    _require_open(history)
    history.withdrawn, history.release = True, None


def tagged(state: State, entry: Entry) -> None:
    state.actor(entry, "owner", "lab")
    state.history(entry).tags.update(entry.data["tags"])


def reviewed(state: State, entry: Entry) -> None:
    reviewer, history, data = state.actor(entry, "lab", "reviewer"), state.history(entry), entry.data
    if reviewer.role == "reviewer":
        require(reviewer.invited_to == entry.sheet, f"{entry.actor} has no unused invitation to this sheet")
        reviewer.invited_to = None
    require(entry.actor not in history.authors, f"{entry.actor} reviews a sheet of which it is an author")
    is_current = (data["revision"], data["digest"]) == (history.revision, history.digest)
    require(is_current, "the review is not of the sheet's latest revision")
    _require_open(history)
    require(history.digest not in history.not_fit, "NOT_FIT had already ended this revision")
    if data["verdict"] == "FIT":
        history.fit_reviews[entry.hash] = entry.seq
    else:
        history.not_fit.add(history.digest)
        history.fit_reviews, history.release = {}, None


def released(state: State, entry: Entry) -> None:
    history = state.history(entry)
    _require_open(history)
    require(not history.release or has_expired(history.release, entry), "the sheet already has a release")
    release = signed_release(state, entry, entry.data)
    require(release.nonce not in history.nonces, "this release was already given once")
    sheet = history.sheet
    if sheet.after:
        earlier = _earlier(state, history, sheet.after.sheet)
        require(earlier.verdict == sheet.after.verdict, "the verdict that `after` waits for is not on record")
    history.seeds = sheet.seeds_for(release.nonce)
    for arm in map(sheet.arm, sheet.arms):
        if arm.start:
            models = _earlier(state, history, arm.start[0]).models
            on_record = {str(seed): models.get((arm.start[1], seed)) for seed in history.seeds}
            require(release.starts.get(arm.name) == on_record, f"arm {arm.name} starts from another model")
    history.nonces.add(release.nonce)
    history.release, history.released_in = entry.data["release"], entry.seq


def signed_release(state: State, entry: Entry, data: dict[str, Any]) -> Release:
    """The release, if the owner signed it for this revision and a FIT on it."""
    by_owner(state, entry)
    history = state.history(entry)
    assert state.keys is not None
    release = check_release(SignedRelease.model_validate(data), state.keys)
    signed_for = (release.sheet, release.revision, release.digest)
    require(signed_for == (entry.sheet, history.revision, history.digest), "it was signed for another sheet")
    require(
        release.review in history.fit_reviews,
        "the FIT that the owner signed for is not in force, or an entry before it was changed",
    )
    state.signed_through = max(state.signed_through, history.fit_reviews[release.review])
    return release


def has_expired(release: dict[str, Any], entry: Entry) -> bool:
    return datetime.fromisoformat(entry.at) > datetime.fromisoformat(release["expires"])


def _earlier(state: State, history: History, name: str) -> History:
    earlier = state.histories.get(name)
    if earlier is None or (earlier.rehearsal and not history.rehearsal):
        raise Unsound(f"the sheet rests on {name}, which was never staged or is a rehearsal")
    return earlier


def release_voided(state: State, entry: Entry) -> None:
    state.service_or(entry, "owner", "lab", "reviewer")
    history = state.history(entry)
    require(entry.data["nonce"] in history.nonces, "there was no such release")
    if history.release and history.release["nonce"] == entry.data["nonce"]:
        require(not history.started, "the release had already been used")
        history.release = None


def hold_placed(state: State, entry: Entry) -> None:
    by_owner(state, entry)
    state.holds[entry.data["name"]] = entry


def hold_lifted(state: State, entry: Entry) -> None:
    by_owner(state, entry)
    require(state.holds.pop(entry.data["name"], None), "there was no such hold")
