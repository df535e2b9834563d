"""A dataset's board, in the API and on its page; and how a result leads with what was found."""

import re

import pytest

from keepgate.cli import board as board_command
from keepgate.cli import views
from keepgate_service.views import board as board_view
from tests.dashboard.visitor import leads_to, words
from tests.support.desk import LAST, ok, point

COMMAND = {"command": "mine", "digest": "ab" * 32, "metrics": ["top1"]}


def decide(desk, name, scores, trainers=None, **changes):
    """`scores` has each arm's, seed by seed; None is a run that the owner stops."""
    arms = {arm: {"kept_cells": place} for place, arm in enumerate(scores, 1)}
    desk.launch(name, arms=arms, **{"device": "cuda", "seeds": [1, 2, 3]} | changes)
    pod = desk.pod(**{"trainers": trainers} if trainers else {})
    claim = pod.claim()
    for run in claim["runs"]:
        one = claim | {"runs": [run]}
        if (score := scores[run["arm"]][run["seed"] - 1]) is None:
            ok(desk.post("owner", f"runs/{run['id']}/stop"))
            ok(pod.each(one, end={"outcome": "stopped"}))
        else:
            ok(pod.finish(one, score))
    pod.leave()


def measure(desk, name, metrics, scores, **changes):
    """A command's sheet. `scores` has each arm's metrics."""
    arms = {arm: {"rate": place} for place, arm in enumerate(scores)}
    desk.launch(name, trainer=COMMAND | {"metrics": metrics}, arms=arms, noise=None, **changes)
    pod = desk.pod(trainers=[{"name": "mine", "code_digest": COMMAND["digest"], "most_runs": 8}])
    claim = pod.claim()
    for arm, own in scores.items():
        ok(pod.finish(claim | {"runs": [run for run in claim["runs"] if run["arm"] == arm]}, metrics=own))
    pod.leave()


def test_the_board_ranks_whole_arms_and_sets_apart_what_it_cannot_vouch_for(desk, visit):
    viewer = visit("viewer")
    assert "No scores yet" in viewer.read(leads_to(viewer.get("/board")))
    decide(desk, "first", {"low": [300, 301, 302], "high": [398, 400, 402]})
    decide(desk, "second", {"worse": [200, 201, 202], "lucky": [499, 498, None]})
    decide(desk, "third", {"better": [410, 411, 412]})
    decide(desk, "host", {"a": [450, 451, 452]}, device="host")
    offer = {"name": "mine", "code_digest": COMMAND["digest"], "most_runs": 8}
    decide(desk, "own", {"a": [490, 491, 492]}, [offer], trainer=COMMAND)

    board = desk.get("datasets/text/board")
    assert [arm["arm"] for arm in board["arms"]] == ["better", "high", "low", "worse"]
    assert [arm["sheet"] for arm in board["rehearsals"] + board["self_reported"]] == ["host", "own"]
    assert [record["estimate"] for record in board["best_so_far"]["arms"]] == [400, 411]
    high = board["arms"][1]
    assert (high["low"], high["high"]) == pytest.approx((395.03, 404.97), abs=0.01)
    assert (high["verdict"], high["standing"], high["settings"]) == ("KEEP", "provisional", {"kept_cells": 2})
    assert (high["tries"]["arms"], board["tries"]["arms"]) == (2, 7)
    assert board["baselines"]["unigram"] == desk.get("datasets/text")["baselines"]["unigram"]["top1"]
    assert len(desk.get("datasets/text/board", limit=1)["arms"]) == 1

    page = viewer.read("/datasets/text/board")
    assert "first / high kept_cells 2 provisional KEEP" in page and "400 (395 to 405)" in page
    assert page.index("third / better") < page.index("Self-reported") < page.index("own / a")
    assert "did you mean top1?" in words(viewer.get("/datasets/text/board?metric=top"))


def test_a_result_leads_with_effects_and_no_page_has_a_bare_keep(desk, visit):
    decide(
        desk,
        "s",
        {"base": [300, 301, 302], "good": [349, 351, 353], "fine": [320, 322, 321]},
        controls=["base"],
        noise=None,
        bars={"up": "top1 > base.top1"},
    )
    viewer = visit("viewer")
    page = viewer.read("/sheets/s/result")
    assert re.search(r"good best provisional KEEP .*?\+50 \(47.5 to 52.5\) base .*? kept_cells 2", page)
    assert page.index("labs can read") < page.index("What was found") < page.index("Curves")
    run = desk.get("runs", arm="good")["items"][0]["id"]
    for path in (
        "/",
        "/sheets",
        "/sheets/s",
        "/sheets/s/result",
        "/runs",
        f"/runs/{run}",
        f"/compare?run={run}",
        "/ledger",
    ):
        shown = re.sub(r"(?s)<select.*?</select>|If KEEP", "", viewer.get(path).text)
        assert shown.count("KEEP") == shown.count("provisional KEEP") > 0, path


def test_a_faulty_control_is_marked_and_has_neither_a_place_nor_effects(desk, visit, capsys):
    scores = {
        "a": [400, 401, 402],
        "leaky": [490, 491, 492],
        "impossible": [9000, 9001, 9002],
        "fine": [1, 2, 3],
    }
    decide(desk, "s", scores, controls=["leaky", "impossible", "fine"], checks={"no_leak": "top1 != 491"})
    arms = desk.get("datasets/text/board")["arms"]
    assert [arm["arm"] for arm in arms] == ["a", "fine"]
    assert [effect["against"] for effect in arms[0]["effects"]] == ["fine"]
    page = visit("viewer").read("/sheets/s/result")
    assert re.findall(r"(\w+) faulty control", page) == ["impossible", "leaky"]
    assert re.findall(r"\) (\w+) on the", page) == ["fine"]
    views.judgement(desk.sheet()["judgement"])
    shown = capsys.readouterr().out
    assert re.findall(r"the control (\w+) had", shown) == ["impossible", "leaky"]
    assert re.findall(r"a +(\w+) +top1 ", shown) == ["fine"]


@pytest.mark.parametrize(
    ("facts", "losses", "shown"),
    [
        ({"better": "lower"}, (7, 1, 4), "b best c a"),
        ({}, (4, 7, 1), "b a c"),
    ],
)
def test_the_best_arm_is_ahead_on_the_main_metric_in_its_declared_direction(
    desk, visit, facts, losses, shown
):
    scores = {arm: {"loss": loss, "top1": 400 + loss} for arm, loss in zip("abc", losses, strict=True)}
    measure(desk, "s", {"loss": facts, "top1": {}}, scores, bars={"low": "loss < 9"})
    assert (
        " ".join(re.findall(r"\b([abc](?: best)?) provisional", visit("viewer").read("/sheets/s/result")))
        == shown
    )


def test_effects_on_each_metric_have_their_own_heading_and_axis(desk, visit):
    scores = {
        "a": {"loss": 1, "top1": 400},
        "tied": {"loss": 1, "top1": 410},
        "base": {"loss": 3, "top1": 300},
    }
    metrics = {"loss": {"better": "lower"}, "top1": {}}
    measure(desk, "s", metrics, scores, controls=["unigram", "base"], bars={"low": "loss < 9"})
    loss, top1 = visit("viewer").read("/sheets/s/result").partition("Curves")[0].split("On top1")
    assert re.search(r"loss less the control's; lower is better Arm Verdict (−?\d )+Effect", loss)
    assert "top1 less the control's; higher is better Arm Verdict 0 200 " in top1
    assert [re.findall(r"(base|unigram) on the", each) for each in (loss, top1)] == [
        ["base"] * 2,
        ["unigram"] * 2,
    ]
    assert "best" not in loss


def test_the_owner_is_shown_alpha_and_a_test_has_one_row_for_all_seeds(desk, visit):
    command = COMMAND | {"metrics": {"top1": {"better": "lower"}}}
    offer = {"name": "mine", "code_digest": COMMAND["digest"], "most_runs": 9}
    scores = {"base": [300, 301, 302], "less": [249, 251, 253], "more": [320, 322, 321]}
    decide(
        desk,
        "s",
        scores,
        [offer],
        trainer=command,
        controls=["base"],
        alpha=0.2,
        noise=None,
        bars={"down": "beats(base)"},
    )
    owner = visit("owner")
    assert re.search(r"top1 \(lower is better\).* Alpha 0.2 ", owner.read("/sheets/s"))
    assert re.search("holds on 1 of 2 .* less all .* holds more all .* false", owner.read("/sheets/s/result"))


def test_a_board_falls_back_on_a_commands_own_metric_and_its_direction(desk, visit, capsys):
    command = COMMAND | {"metrics": {"val/loss": {"better": "lower"}}}
    arms = {"a": {"rate": 1}, "b": {"rate": 2}}
    desk.launch(trainer=command, arms=arms, controls=["a"], noise=None, bars={"less": "`val/loss` < 9"})
    pod = desk.pod(trainers=[{"name": "mine", "code_digest": COMMAND["digest"], "most_runs": 1}])
    for loss in ("2.5", "2.75", "1.5", "1.25"):
        ok(pod.finish(pod.claim(), metrics={"val/loss": loss}))
    board = desk.get("datasets/text/board")
    assert (board["metric"], board["better"]["self_reported"], board["arms"]) == ("val/loss", "lower", [])
    assert [(arm["arm"], arm["estimate"]) for arm in board["self_reported"]] == [("b", 1.375), ("a", 2.625)]
    page = visit("viewer").read("/datasets/text/board")
    assert "val/loss on the development panel by top1" in page and "Self-reported: lower is better" in page
    board_command._show(board)
    assert "Self-reported: lower is better" in capsys.readouterr().out


def test_each_list_has_the_direction_that_its_own_sheets_declare(desk, monkeypatch):
    def ranked(metric):
        board = desk.get("datasets/text/board", metric=metric)
        return [(board["better"][group], board[group][0]["arm"]) for group in ("arms", "self_reported")]

    monkeypatch.setattr(board_view, "LATEST_SHEETS", 1)
    desk.launch(device="cuda", arms={"low": {}, "high": {"kept_cells": 2}})
    pod = desk.pod(most_runs=2)
    for _ in range(2):
        claim = pod.claim()
        score = {"low": 10, "high": 90}[claim["runs"][0]["arm"]]
        ok(pod.finish(claim, metrics=point(LAST, score, loss=score)["metrics"]))
    pod.leave()
    scores = {"low": {"loss": 10, "top1": 10}, "high": {"loss": 90, "top1": 90}}
    bars = {"low": "top1 < 60"}
    measure(desk, "said", {"top1": {"better": "lower"}, "loss": {"better": "higher"}}, scores, bars=bars)
    assert ranked("top1") == [("higher", "high"), ("lower", "low")]
    measure(desk, "unsaid", ["loss", "top1"], {"least": {"loss": 1, "top1": 50}}, bars=bars)
    assert ranked("loss") == [("lower", "low"), ("higher", "high")]
