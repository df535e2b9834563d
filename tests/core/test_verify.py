import copy
import json
import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keepgate import ledger as ledger_format
from keepgate.canonical import sha256_hex
from keepgate.cli.ledger import verify_file
from keepgate.entries.base import TYPES
from keepgate.entries.members import MemberAdded
from keepgate.ledger import FORMAT, Kind
from keepgate.verify import state
from keepgate.verify.ledger import _REPLAY, VerifyError, verify_ledger
from tests.support.ledgers import SLICE, Ledger, rehashed

STRANGER = Ed25519PrivateKey.generate()
FRESH = {"fresh": {"holds_up": "top1 > unigram.top1"}}
STOPS = {"stops": {"low": "top1 < 5"}, "checkpoints": [50]}
FAILED = {"status": "failed", "steps": [0]}
AFTER = {"name": "next", "after": {"sheet": "trial", "verdict": "KEEP"}}
FROM_FIRST = {"name": "next", "config": {"batches": 100, "start": {"sheet": "trial", "arm": "A"}}}


@pytest.fixture(scope="module")
def whole():
    ledger = Ledger().stage(noise=9).review().release().revoke().decided(seeds={"draw": 2}).change_key()
    ledger.released(name="stopped", **STOPS).claim().record(
        top1=1, steps=[0, 50], status="stopped", stop_rule="low"
    )
    ledger.decide().released(name="retried").claim().record(0).record(1, **FAILED).decide()
    ledger.retry(1).claim(1).record(1).decide()
    ledger.add(Kind.CORRECTION, "owner", None, entry=len(ledger.lines), hash=ledger.head, text="A note.")
    ledger.released(name="fresh", after={"sheet": "retried", "verdict": "KEEP"}, **FRESH).claim().record()
    return ledger.claim(kind="confirm").open_slice().confirm(top1=120).decide()


def rejected(ledger):
    return ledger.stage().review("NOT_FIT").stage(name="renamed")


def amend_and_decide(ledger):
    ledger.decided(noise=1)


def claim_with_the_seeds_of_an_amended_sheet(ledger):
    ledger.stage(name="next", seeds={"from": "trial"}).review().release(seeds=[1, 2])
    ledger.aside(lambda other: other.stage(seeds=[3, 4])).claim()


def entries_of(ledger):
    return [json.loads(line) for line in ledger.lines]


def refusal(lines, **known):
    with pytest.raises(VerifyError) as refused:
        verify_ledger(lines, **known)
    return str(refused.value)


def test_an_honest_ledger_verifies(whole):
    found = verify_ledger(iter(whole.lines), whole.first_key, whole.head)
    assert (found.entries, found.sheets, found.runs, found.verdicts) == (len(whole.lines), 4, 8, 5)
    assert (found.head, found.owner_key) == (whole.head, whole.keys.key)
    assert entries_of(whole)[found.signed_through - 1]["hash"] == whole.fit


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b"\n \t \n", b"  \n  "])
def test_it_verifies_as_any_editor_saves_it(whole, line_end, tmp_path):
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + b"".join(whole.lines).replace(b"\n", line_end))
    assert verify_file(tmp_path / "saved", None)["head"] == whole.head


def test_a_file_that_was_spoilt_on_its_way_is_refused_with_the_cause(whole):
    assert "cut short" in refusal([*whole.lines[:5], whole.lines[5][:100]])
    assert "UTF-8" in refusal(b"".join(whole.lines).decode().encode("utf-16").splitlines())


def test_a_ledger_never_goes_back_to_an_earlier_format(monkeypatch):
    ledger = Ledger()
    monkeypatch.setattr(ledger_format, "FORMAT", 1)
    assert "goes back from format 2 to 1" in refusal(ledger.hold().lines)


def test_a_sheet_that_was_put_away_on_disk_is_remembered(monkeypatch):
    monkeypatch.setattr(state, "SHEETS_IN_MEMORY", 1)
    ledger = Ledger().released().claim().record(0)
    other = copy.copy(ledger).decided(name="other")
    ledger.head = other.head
    assert verify_ledger(ledger.record(1).decide().lines).verdicts == 2
    other.head = ledger.head
    assert "had already begun" in refusal(other.release().lines)


def resealed(line, old, new):
    """The line with some of its text replaced, under a hash that matches."""
    body = b"{" + line.strip().partition(b",")[2].replace(old, new)
    return b'{"hash":"%s",%s' % (sha256_hex(body).encode(), body[1:])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"seq"', b'"hash":"%s","seq"' % (b"0" * 64), "a second hash"),
        (b'"format":2', b'"format":3', "upgrade Keepgate"),
        (b'"format":2', b'"format":3,"region":"north"', "upgrade Keepgate"),
        (b'"format":2', b'"format":2,"region":"north"', "not a ledger entry"),
    ],
)
def test_a_line_that_matches_its_hash_must_still_be_an_entry(whole, old, new, words):
    assert words in refusal([resealed(whole.lines[0], old, new)])


def test_an_entry_that_could_not_be_read_is_never_written():
    with pytest.raises(ValueError, match="role"):
        MemberAdded(name="lab-c", role="admin").as_written()


def test_any_changed_line_is_found(whole):
    chance, lines = random.Random(0), whole.lines
    for n, line in enumerate(lines[:-1]):
        at = chance.randrange(len(line) - 1)
        changed = line[:at] + bytes([line[at] ^ 1]) + line[at + 1 :]
        assert refusal([*lines[:n], changed, *lines[n + 1 :]]).startswith(f"line {n + 1}:")


def test_any_dropped_repeated_or_moved_line_is_found():
    lines = Ledger().decided().lines
    for n, line in enumerate(lines[:-1]):
        assert refusal(lines[:n] + lines[n + 1 :]).startswith(f"line {n + 1},")
        assert refusal(lines[: n + 1] + lines[n:]).startswith(f"line {n + 2},")
        assert refusal([*lines[:n], lines[n + 1], line, *lines[n + 2 :]]).startswith(f"line {n + 1},")


def test_no_entry_before_a_signed_review_can_be_rewritten(whole):
    for n in range(verify_ledger(whole.lines).signed_through):
        entries = entries_of(whole)
        entries[n]["at"] = entries[n]["at"].replace(":00.", ":01.")
        assert refusal(rehashed(entries))


def test_after_the_last_signature_a_rewritten_result_or_a_dropped_step_is_found(whole):
    entries = entries_of(whole)
    last = {entry["kind"]: n for n, entry in enumerate(entries)}
    for kind in ("released", "record", "slice_opened", "slice_scored", "verdict"):
        assert refusal(rehashed(entries[: last[kind]] + entries[last[kind] + 1 :]))
    for score in entries[last["slice_scored"]]["data"]["scores"]:
        score["metrics"]["top1"] += 1
    assert "it says negative, but the records give KEEP" in refusal(rehashed(entries))


def test_a_cut_tail_shows_against_a_saved_head(whole):
    assert verify_ledger(whole.lines[:7]).entries == 7
    assert verify_ledger(whole.lines, head=entries_of(whole)[6]["hash"].upper()).entries == len(whole.lines)
    assert "tail was cut" in refusal(whole.lines[:7], head=whole.head)
    assert "no entries" in refusal([])


def test_a_ledger_forged_whole_shows_against_the_owners_key(whole):
    assert "another's ledger" in refusal(Ledger().decided().lines, owner_key=whole.first_key)
    assert "another's ledger" in refusal(whole.lines, owner_key="")


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (lambda x: x.change_key(endorser=STRANGER), "neither the old key"),
        (lambda x: x.stage().stage(by="lab-b", noise=1), "belongs to lab-a"),
        (lambda x: x.stage().note(Kind.WITHDRAWN, "lab-b"), "belongs to lab-a"),
        (
            lambda x: x.stage().note(Kind.WITHDRAWN, "lab-a").note(Kind.REVIEWER_INVITED, "lab-a", name="r"),
            "had been withdrawn",
        ),
        (lambda x: x.stage().review().review("NOT_FIT").stage(noise=1).stage(), "had been found NOT_FIT"),
        (lambda x: rejected(x).review(), "does not answer entry"),
        (lambda x: rejected(x).review(answers=[len(x.lines) - 1]), "does not answer entry"),
        (
            lambda x: x.stage().review().aside(lambda y: y.stage(name="b").review("NOT_FIT")).release(),
            "answer",
        ),
        (
            lambda x: x.stage().aside(lambda y: y.stage(**AFTER).review().aside(amend_and_decide).release()),
            "amended after the review",
        ),
        (lambda x: x.stage().aside(claim_with_the_seeds_of_an_amended_sheet), "amended after the review"),
        (lambda x: x.stage().review(mood="good"), "unknown field `mood`"),
        (lambda x: x.stage().review(by="lab-a"), "it is an author"),
        (lambda x: x.stage().review(by="pod-1"), "not a member with the role"),
        (lambda x: x.stage().review().review("NOT_FIT").review(), "already ended"),
        (lambda x: x.stage().review().review("NOT_FIT").release(), "FIT that the owner signed for"),
        (lambda x: x.stage().review().stage(noise=1).release(), "FIT that the owner signed for"),
        (lambda x: x.stage().review().release(key=STRANGER), "owner's signature"),
        (lambda x: x.stage().review().release(by="lab-a"), "role owner"),
        (
            lambda x: x.released().stage(name="other").note(Kind.RELEASED, "owner", **x.signed),
            "another sheet",
        ),
        (lambda x: x.released().revoke().note(Kind.RELEASED, "owner", **x.signed), "already given once"),
        (lambda x: x.released().release(), "already has a release"),
        (lambda x: x.decided().release(), "had already begun"),
        (lambda x: x.released().claim().stage(noise=1), "had already begun"),
        (
            lambda x: x.decided().released(name="b", after={"sheet": "trial", "verdict": "negative"}),
            "`after`",
        ),
        (lambda x: x.decided().released(**FROM_FIRST), "starts from another model"),
        (lambda x: x.released().revoke().claim(), "no release in force"),
        (lambda x: x.released().stage(noise=1).claim(), "no release in force"),
        (lambda x: x.released().review("NOT_FIT").claim(), "no release in force"),
        (lambda x: x.released().note(Kind.WITHDRAWN, "lab-a").claim(), "no release in force"),
        (lambda x: x.released().wait(8).claim(), "had expired"),
        (lambda x: x.released(tags=["big"]).hold("BIG").claim(), "despite the hold freeze"),
        (lambda x: x.stage().review().release(waived=["freeze"]).hold().claim(), "despite the hold freeze"),
        (lambda x: x.released().record(), "no worker claimed"),
        (lambda x: x.released().claim().record(0, seed=3), "does not cover"),
        (lambda x: x.released().claim().record(0).record(0), "already has a record"),
        (lambda x: x.released().claim().record(0).claim(0), "run again"),
        (lambda x: x.released().claim().record(0, code_digest="0" * 64), "code_digest is not"),
        (lambda x: x.released(device="host").claim().record(0), "rehearsal is not"),
        (lambda x: x.released().claim().record(0, steps=[0]), "lacks its last step"),
        (lambda x: x.released().claim().record(0, steps=[0, 7, 100]), "did not register"),
        (lambda x: x.released().claim().record(0, status="stopped", stopped_by_owner=True), "never stopped"),
        (lambda x: x.released(**STOPS).claim().record(0, top1=1), "stop rule low"),
        (lambda x: x.released(**STOPS).claim().record(0, steps=[0, 100]), "skips a checkpoint"),
        (lambda x: x.released().claim().record(0).decide(), "not every run"),
        (lambda x: x.released().claim().record(top1=1).decide(verdict="KEEP"), "records give negative"),
        (lambda x: x.released().claim().record().decide(basis="fresh"), "its basis"),
        (lambda x: x.released().claim().record().decide(deciding_arm="B"), "its deciding_arm"),
        (lambda x: x.decided().again(by="lab-a"), "only the service"),
        (lambda x: x.released().claim().record(0).again(by="lab-a"), "role worker"),
        (lambda x: x.stage().member(Kind.MEMBER_REVOKED, "lab-b").review(), "lab-b had been revoked"),
        (lambda x: x.released().claim().member(Kind.MEMBER_REVOKED, "pod-1").record(), "had been revoked"),
        (lambda x: x.released().claim().record().hold(), "was dropped"),
        (lambda x: x.decided().decide(), "already decided"),
        (lambda x: x.decided().retry(0), "nothing to retry"),
        (lambda x: x.released().claim().record(0).record(1, **FAILED).decide().retry(0), "had not failed"),
        (lambda x: x.released(**FRESH).claim().record().decide(), "before the fresh slice"),
        (lambda x: x.released(**FRESH).claim().record().confirm(), "never opened"),
        (lambda x: x.released(**FRESH).claim().record(top1=1).open_slice(), "no arm would"),
        (
            lambda x: [x.released(name=n, **FRESH).claim().record().open_slice() for n in "ab"],
            "opened before",
        ),
        (lambda x: x.released(**FRESH).claim().record().restore(SLICE).open_slice(), "opened before"),
        (lambda x: x.add(Kind.CORRECTION, "owner", None, entry=1, hash=x.head, text="."), "not the one that"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_whole_chain_that_breaks_the_gate_is_refused(forge, words):
    ledger = Ledger()
    forge(ledger)
    assert words in refusal(ledger.lines)


@pytest.mark.parametrize(
    "live",
    [
        lambda x: x.hold().stage().review().release(waived=["freeze"]).claim(),
        lambda x: x.hold("other").released().claim(0).wait(30).claim(1).record().decide(),
        lambda x: rejected(x).review(answers=[len(x.lines) - 1], comment="It was mistaken.").release(),
        lambda x: x.released().change_key().claim().record().decide(),
        lambda x: x.member(Kind.MEMBER_REVOKED, "lab-b").member(Kind.TOKEN_REPLACED, "lab-b").released(),
        lambda x: (
            x.decided().stage(**FROM_FIRST).review().release(starts={"A": {"1": "0" * 64, "2": f"{1:064}"}})
        ),
    ],
)
def test_what_the_gate_allows_verifies(live):
    assert verify_ledger(live(Ledger()).lines).signed_through


def test_an_entry_of_any_shape_is_a_refusal_and_no_crash(whole):
    chance, refused = random.Random(0), 0
    # An entry is reached by replaying all that is before it, so the first of each kind stands for the rest.
    firsts = {entry["kind"]: entry["seq"] for entry in reversed(entries_of(whole))}
    for count in [*firsts.values()] * 7:
        entries = [json.loads(line) for line in whole.lines[:count]]
        last = entries[-1]
        place, key = chance.choice(
            [(last, "actor"), (last, "sheet"), *((last["data"], key) for key in last["data"])]
        )
        place[key] = chance.choice([None, 7, -1, 1e308, "\x1b", "\ud800", [], [[]], {}, {"a": None}])
        try:
            verify_ledger(rehashed(entries))
        except VerifyError as error:
            refused += str(error).isprintable()
    assert refused > 5 * len(firsts)


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_of_entry_has_a_type_and_is_checked(kind):
    assert (1 if kind is Kind.CONFIRMED else FORMAT, kind) in TYPES
    assert kind in _REPLAY


def test_a_long_ledger_may_correct_any_entry_at_any_time():
    ledger, chance = Ledger(), random.Random(0)
    for _ in range(200):
        named = json.loads(chance.choice(ledger.lines))
        text = "x" * chance.randint(1, 4000)
        ledger.add(Kind.CORRECTION, "owner", None, entry=named["seq"], hash=named["hash"], text=text)
    assert verify_ledger(ledger.lines).head == ledger.head
