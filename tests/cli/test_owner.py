import json

from keepgate_service.views.inbox import MOST_OF_A_STATE
from tests.cli.shell import finish, plain
from tests.support.small import sheet_text


def fit(lab, name, **changes):
    """A `cuda` sheet: no worker here takes it, so its release stays unused."""
    return lab.make_fit(sheet_text(name, device="cuda", **changes))


def type_release(shell, line, passphrase, more=""):
    terminal = shell.terminal(line)
    terminal.expect(r"type: (release \S+ [0-9a-f]{8})")
    page, offered = plain(terminal.before), terminal.match[1]
    terminal.expect("Phrase: ")
    terminal.sendline(offered + more)
    terminal.type_unseen("Passphrase: ", passphrase)
    return page, *finish(terminal)


def test_a_typed_release_shows_sheet_review_and_holds_and_can_be_revoked(lab, owner):
    name = fit(lab, "typed", tags=["costly"])
    owner("hold add budget --tag costly --reason", "month end")
    assert "typed" in owner("inbox")
    page, status, rest = type_release(owner, f"release {name} --json", lab.passphrase, more=" despite budget")
    for shown in ("beat the unigram", "FIT by reviewer", "HOLDS IT", "month end"):
        assert shown in page
    assert status == 0
    assert lab.passphrase not in rest
    released = json.loads(rest)
    assert (released["state"], released["release"]["waived"]) == ("released", ["budget"])
    assert "is fit" in owner(f"revoke {name}")


def test_a_mistyped_release_releases_nothing(lab, owner):
    name = fit(lab, "mistyped")
    terminal = owner.terminal(f"release {name}")
    terminal.expect("Phrase: ")
    terminal.sendline(f"release {name} 00000000")
    status, rest = finish(terminal)
    assert (status, lab.owner.sheet(name)["phrase"] in rest, "Passphrase" in rest) == (1, True, False)
    _, status, rest = type_release(owner, f"release {name}", "not the passphrase")
    assert (status, "not the passphrase" in rest) == (1, True)
    assert lab.owner.sheet(name)["state"] == "fit"


def test_release_refuses_a_pipe_a_labs_shell_and_a_labs_token(lab, owner, author):
    name = fit(lab, "refused")
    piped = f"{lab.owner.sheet(name)['phrase']}\n{lab.passphrase}\n"
    assert "no terminal" in owner.refused(f"release {name}", stdin=piped)
    for shell, why in ((owner.using(UOR_LAB=""), "UOR_LAB is set"), (author, "only an owner")):
        status, shown = finish(shell.terminal(f"release {name}"))
        assert (status, why in shown) == (1, True)
    assert lab.owner.sheet(name)["state"] == "fit"


def test_a_tag_brings_a_sheet_under_a_hold_that_only_the_passphrase_lifts(lab, owner):
    name = fit(lab, "tagged")
    owner("hold add pause --tag later")
    assert "later" in owner(f"tag {name} later")
    assert [hold["applies"] for hold in lab.owner.sheet(name)["holds"] if hold["name"] == "pause"] == [True]
    assert "--passphrase-stdin" in owner.refused("hold lift pause")
    owner.refused("hold lift pause --passphrase-stdin", stdin="not the passphrase\n")
    assert "pause" in owner("hold list")
    assert "UTF-8" in owner.refused("hold lift pause --passphrase-stdin", stdin=b"caf\xe9\n")
    owner("hold lift pause --passphrase-stdin", stdin=f"\ufeff{lab.passphrase}\r\n")
    assert "pause" not in owner("hold list")


def test_what_cannot_go_ahead_says_so_before_any_passphrase_is_typed(lab, owner, reviewer):
    first = fit(lab, "earlier", tags=["slow"])
    lab.author.stage(sheet_text("later", device="cuda", after={"sheet": first, "verdict": "KEEP"}))
    said = reviewer("review later --verdict fit --measures m --computable c --reachable r --timely t")
    assert "cannot be released yet" in said
    status, shown = finish(owner.terminal("release later"))
    assert (status, "has no verdict yet" in shown) == (1, True)
    assert "covers nothing: no sheet is tagged `slwo`" in owner.call("hold add typo --tag slwo").stderr
    assert not owner.call("hold add patience --tag slow").stderr
    assert "add, lift, list" in owner.call("hold patience").stderr
    lab.release(first)
    assert "Next: it is held by patience" in owner(f"sheet show {first}")


def test_the_inbox_counts_what_it_does_not_show(lab, owner):
    for number in range(len(list(lab.owner.sheets(state="staged"))), MOST_OF_A_STATE + 2):
        lab.author.stage(sheet_text(f"many-{number}"))
    assert "2 more sheets are staged" in owner("inbox")


def test_members_get_replaced_and_revoked_tokens(lab, owner):
    first = owner.using(KEEPGATE_TOKEN=owner.json("member add guest-1 --role viewer")["token"])
    assert "guest-1 (viewer)" in first("member me")
    second = owner.using(KEEPGATE_TOKEN=owner.json("member token guest-1")["token"])
    assert "token" in first.refused("member me")
    assert second.json("member me")["name"] == "guest-1"
    owner("member revoke guest-1")
    assert "token" in second.refused("member me")
    assert lab.owner_key in owner("member add pod-9 --role worker --passphrase-stdin", stdin=lab.passphrase)


def test_the_passphrase_is_changed_and_then_recovered(lab, owner):
    piped = f"{lab.passphrase}\nanother passphrase\n"
    changed = owner.json("passphrase change --passphrase-stdin", stdin=piped)
    assert changed["owner_key"] != lab.owner_key
    assert "passphrase" in owner.refused("passphrase change --passphrase-stdin", stdin=piped)
    shown = owner("passphrase recover --passphrase-stdin", stdin=f"{lab.recovery_code}\n{lab.passphrase}\n")
    assert "New recovery code" in shown
    assert lab.release(fit(lab, "after-recovery"))["state"] == "released"
