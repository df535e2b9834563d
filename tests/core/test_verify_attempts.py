"""Whole chains whose attempts hide something."""

import pytest

from keepgate.verify.ledger import VerifyError, verify_ledger
from tests.support.ledgers import Ledger

COMMAND = {"command": "mine", "digest": "a" * 64, "metrics": ["top1"]}
FRESH = {"again": "top1 > unigram.top1"}


def tried_twice(ledger, step, top1):
    ledger.released().claim().claim()
    first, second = ledger.attempts[0]
    first["set_aside"] = [{"step": step or 0, "metrics": {"top1": top1}}]
    if step is None:
        first["set_aside"][0]["step"] = ledger.sheet.arm(ledger.runs[0][0]).last_step
    return ledger.record(0, attempts=[first, second])


def looked(ledger):
    ledger.released(trainer=COMMAND, fresh=FRESH, checks={}, bars={"b": "top1 > unigram.top1"}).claim()
    for run in ledger.runs:
        ledger.record(run, top1=500 + run)
    return ledger.claim(kind="confirm").open_slice()


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (
            lambda x: x.released().claim().claim().record(0, attempts=x.attempts[0][1:]),
            "leaves out an attempt",
        ),
        (lambda x: tried_twice(x, None, 1), "sets a last score aside"),
        (lambda x: tried_twice(x, 0, "NaN"), "not finite"),
        (lambda x: looked(x).claim(kind="confirm"), "a second look"),
        (
            lambda x: x.released().claim().record().decide(data_supplied_by=["lab-b"]),
            "lab-a supplied the data",
        ),
    ],
)
def test_it_is_refused(forge, words):
    with pytest.raises(VerifyError, match=words):
        verify_ledger(forge(Ledger()).lines)


def test_an_early_score_may_be_set_aside():
    assert verify_ledger(tried_twice(Ledger(), 0, 1).lines).runs == 1
